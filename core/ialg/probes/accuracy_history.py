"""`eval-history`: accuracy at each checkpoint, intact and under interventions."""

from dataclasses import dataclass

from ialg.options import Count, Topic
from ialg.probes.accuracy import (
    ExtraMetric,
    Score,
    before_and_after,
    drawn_about,
    ready_sets,
    summarise,
)
from ialg.probes.active import active
from ialg.probes.history import Checkpoints, checkpoints, span_of, training_marks
from ialg.probes.loaded import LoadedModel
from ialg.probes.pairs import metric_of
from ialg.probes.progress import each
from ialg.probes.roles import RoleCounts
from ialg.probes.sets import Sets
from ialg.results import Result
from ialg.task import Progress
from ialg.views import Chart, Series, View


class EvalHistory(Sets, frozen=True, kw_only=True):
    """Follow the ablated accuracy through training, beside the intact one."""

    name = "eval-history"
    title = "Accuracy through training"
    topic = Topic.ACCURACY
    slow = True
    spans_training = True

    metric: ExtraMetric = "accuracy"
    n: Count = 128
    checkpoints: Checkpoints = 40

    def run(self, loaded: LoadedModel, progress: Progress) -> AccuracyHistory:
        return accuracy_history(loaded, self, progress)


@dataclass(frozen=True)
class Curve:
    name: str
    intact: tuple[float, ...]
    accuracy: tuple[float, ...]  # under the interventions
    low: tuple[float, ...]
    high: tuple[float, ...]
    chance: float
    n: int
    scores: tuple[Score, ...] = ()  # of a metric other than accuracy


@dataclass(frozen=True, kw_only=True, repr=False)
class AccuracyHistory(Result):
    steps: tuple[int, ...]
    stages: tuple[tuple[float, str], ...]
    intervened: bool
    curves: tuple[Curve, ...]

    def view(self) -> View:
        def chart(title: str, *series: Series) -> Chart:
            return Chart(title, "step", "accuracy", series, self.stages, (0, 1))

        def line(name: str, curve: Curve) -> Series:
            return Series(name, self.steps, curve.accuracy, curve.low, curve.high)

        if not self.intervened:
            charts = [chart("Accuracy", *(line(curve.name, curve) for curve in self.curves))]
        else:
            charts = [
                chart(
                    curve.name,
                    Series("intact", self.steps, curve.intact),
                    line("with the interventions", curve),
                )
                for curve in self.curves
            ]
        scored = [self._scored(curve) for curve in self.curves if curve.scores]
        return self._view("Accuracy through training", *scored, *charts)

    def _scored(self, curve: Curve) -> Chart:
        measured = [score.value for score in curve.scores]
        intact = [score.intact or score.value for score in curve.scores]
        series = [Series.of("intact", self.steps, intact)]
        if self.intervened:
            series.append(Series.of("with the interventions", self.steps, measured))
        return Chart(curve.name, "step", curve.scores[0].metric, tuple(series), self.stages)


def accuracy_history(
    loaded: LoadedModel, request: EvalHistory, progress: Progress
) -> AccuracyHistory:
    under, metric = active(loaded, request), metric_of(loaded, request)
    notes, roles = list[str](), RoleCounts(loaded, under)
    sets = [asked for asked, _ in ready_sets(loaded, request, under, notes)]
    for asked in sets:
        roles.add(asked)
    notes += roles.require().notes()
    steps, found = [], []
    for then, part in checkpoints(loaded, request.checkpoints, progress):
        steps.append(then.step or 0)
        measured = ((q, before_and_after(then, q, under, p, metric)) for q, p in each(sets, part))
        found.append([summarise(asked, *sides) for asked, sides in measured])
    curves = tuple(
        Curve(
            points[0].name,
            tuple(p.accuracy if p.intact is None else p.intact for p in points),
            tuple(p.accuracy for p in points),
            tuple(p.low for p in points),
            tuple(p.high for p in points),
            points[0].chance,
            points[0].n,
            tuple(p.score for p in points if p.score),
        )
        for points in zip(*found, strict=True)
    )
    about = span_of(steps, drawn_about(found[-1]))
    return AccuracyHistory(
        measured_on=loaded.measured_on(request, about, under),
        notes=tuple(notes),
        steps=tuple(steps),
        stages=training_marks(loaded),
        intervened=bool(under),
        curves=curves,
    )
