"""A measure at each checkpoint of a run."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Protocol, TypeVar

import numpy as np
from msgspec import Meta

from ialg.errors import InputError
from ialg.options import Count, Topic
from ialg.probes.accuracy import before_and_after, drawn_about, ready_sets, summarise
from ialg.probes.active import active
from ialg.probes.heads import Heads, JointSize, measure_heads
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import announce_download, each, portion
from ialg.probes.roles import RoleCounts
from ialg.probes.sets import Sets
from ialg.reproduce import refuse_unused
from ialg.results import MeasuredOn, Result, partial
from ialg.stats import Estimate
from ialg.task import Floats, Progress
from ialg.views import Chart, Grid, Series, View

Checkpoints = Annotated[
    int, Meta(ge=2, description="The most checkpoints to measure, evenly spaced in the list.")
]
_LEADING = 5  # the curves that a chart draws
_MAPPED = 24  # the rows that a map shows


class EvalHistory(Sets, frozen=True, kw_only=True):
    """Follow the ablated accuracy through training, beside the intact one."""

    name = "eval-history"
    title = "Accuracy through training"
    topic = Topic.ACCURACY
    slow = True
    spans_training = True

    n: Count = 128
    checkpoints: Checkpoints = 40

    def run(self, loaded: LoadedModel, progress: Progress) -> "AccuracyHistory":
        return accuracy_history(loaded, self, progress)


class HeadsHistory(Heads, frozen=True, kw_only=True):
    """Map a head score by heads and checkpoints, to see when each head takes up its job."""

    name = "heads-history"
    title = "Head scores through training"
    slow = True
    spans_training = True

    joint: JointSize = 0
    n: Count = 64
    checkpoints: Checkpoints = 40

    def run(self, loaded: LoadedModel, progress: Progress) -> Result:
        return heads_history(loaded, self, progress)


def checkpoints(
    loaded: LoadedModel, most: int, progress: Progress
) -> Iterator[tuple[LoadedModel, Progress]]:
    """The run at up to `most` checkpoints, from its first to the one that is loaded."""
    run = loaded.its_run()
    if loaded.given.changed_model:
        raise InputError(
            "This model was changed after loading, and its earlier checkpoints were not."
        )
    steps = [step for step in run.steps() if step <= (loaded.step or 0)]
    if not steps:
        raise InputError(f"{run.name} has no checkpoint.")
    picks = np.linspace(0, len(steps) - 1, min(most, len(steps))).round().astype(int)
    steps = [steps[pick] for pick in picks]
    sizes = [size for size in map(run.download_bytes, steps) if size]
    announce_download(f"{len(sizes)} checkpoints of {run.name}", sum(sizes), progress)
    for step, part in each(steps, progress):
        then = replace(loaded.at(step), given=loaded.given)
        yield then, portion(part, 0, 1, f"Measuring step {step:,}")


def stage_marks(loaded: LoadedModel) -> tuple[tuple[float, str], ...]:
    """Where the training data changed, since that is not a transition of the model's own."""
    run = loaded.its_run()
    stages = run.config.stages
    starts = run.metrics().stage_starts() if len(stages) > 1 else []
    return tuple(
        (step, stages[stage].name)
        for step, stage in starts
        if 0 < stage < len(stages) and step <= (loaded.step or 0)
    )


def _span(steps: list[int], sequences: str) -> str:
    return f"{len(steps):,} checkpoints from step {steps[0]:,} up to it; {sequences}"


@dataclass(frozen=True)
class Curve:
    name: str
    intact: tuple[float, ...]
    accuracy: tuple[float, ...]  # under the interventions
    low: tuple[float, ...]
    high: tuple[float, ...]
    chance: float
    n: int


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
                    curve.name, Series("intact", self.steps, curve.intact), line("ablated", curve)
                )
                for curve in self.curves
            ]
        return self._view("Accuracy through training", *charts)


def accuracy_history(
    loaded: LoadedModel, request: EvalHistory, progress: Progress
) -> AccuracyHistory:
    under = active(loaded, request)
    notes, roles = list[str](), RoleCounts(loaded, under)
    sets = [asked for asked, _ in ready_sets(loaded, request, under, notes)]
    for asked in sets:
        roles.add(asked)
    notes += roles.require().notes()
    steps, found = [], []
    for then, part in checkpoints(loaded, request.checkpoints, progress):
        steps.append(then.step or 0)
        found.append(
            [summarise(q, *before_and_after(then, q, under, p)) for q, p in each(sets, part)]
        )
    curves = tuple(
        Curve(
            points[0].name,
            tuple(p.accuracy if p.intact is None else p.intact for p in points),
            tuple(p.accuracy for p in points),
            tuple(p.low for p in points),
            tuple(p.high for p in points),
            points[0].chance,
            points[0].n,
        )
        for points in zip(*found, strict=True)
    )
    about = _span(steps, drawn_about(found[-1]))
    return AccuracyHistory(
        measured_on=loaded.measured_on(request, about, under),
        notes=tuple(notes),
        steps=tuple(steps),
        stages=stage_marks(loaded),
        intervened=bool(under),
        curves=curves,
    )


@dataclass(frozen=True, kw_only=True, repr=False)
class ScoreHistory(Result):
    score: str
    about: str
    n: int
    steps: tuple[int, ...]
    stages: tuple[tuple[float, str], ...]
    scores: Floats  # [checkpoint, layer, head]

    def view(self) -> View:
        names = tuple(f"{layer}.{head}" for layer, head in np.ndindex(self.scores.shape[1:]))
        by_head = self.scores.reshape(len(self.steps), -1).T
        cells = tuple(tuple(x if np.isfinite(x) else None for x in row) for row in by_head.tolist())
        leading = np.argsort(-np.nan_to_num(np.abs(by_head)).max(1), kind="stable")[:4]
        series = tuple(Series(names[i], self.steps, tuple(by_head[i].tolist())) for i in leading)
        return self._view(
            f"Heads through training: {self.score}",
            Grid(
                f"{self.about}, by head and step",
                names,
                tuple(map(str, self.steps)),
                cells,
                "head",
                "step",
                self.score,
            ),
            Chart("The heads that score most", "step", self.score, series, self.stages),
        )


def heads_history(loaded: LoadedModel, request: HeadsHistory, progress: Progress) -> ScoreHistory:
    refuse_unused(request, ["joint"], "does not apply through training")
    found = [
        measure_heads(then, request, part)
        for then, part in checkpoints(loaded, request.checkpoints, progress)
    ]
    steps, last = [result.measured_on.step or 0 for result in found], found[-1]
    return ScoreHistory(
        measured_on=replace(last.measured_on, sequences=_span(steps, last.measured_on.sequences)),
        notes=last.notes,
        score=last.score,
        about=last.about,
        n=last.n,
        steps=tuple(steps),
        stages=stage_marks(loaded),
        scores=np.stack([result.scores for result in found]),
    )


class Measurement(Protocol):
    """A result that can be followed through training."""

    @property
    def measured_on(self) -> MeasuredOn: ...
    @property
    def notes(self) -> tuple[str, ...]: ...
    @property
    def value_label(self) -> str: ...
    def curves(self) -> Mapping[str, Estimate]: ...


@dataclass(frozen=True, kw_only=True, repr=False)
class History(Result):
    measure: str
    steps: tuple[int, ...]
    stages: tuple[tuple[float, str], ...]
    parts: tuple[str, ...]
    values: Floats  # [checkpoint, part]
    low: Floats
    high: Floats

    def view(self) -> View:
        order = np.argsort(-np.abs(np.nan_to_num(self.values)).max(0), kind="stable")
        tables = self.values, self.low, self.high
        series = tuple(
            Series(self.parts[i], self.steps, *(tuple(x[:, i].tolist()) for x in tables))
            for i in order[:_LEADING]
        )
        shown = np.sort(order[:_MAPPED])
        rows = self.values.T[shown].tolist()
        cells = tuple(tuple(x if np.isfinite(x) else None for x in row) for row in rows)
        names = tuple(self.parts[i] for i in shown), tuple(map(str, self.steps))
        which = "Each" if len(shown) == len(order) else f"The {len(shown)} largest"
        return self._view(
            self.measured_on.request.title,
            Chart("The largest", "step", self.measure, series, self.stages),
            Grid(f"{which}, by step", *names, cells, "part", "step", self.measure),
        )


R = TypeVar("R")


def through_training(
    loaded: LoadedModel,
    request: R,
    measure: Callable[[LoadedModel, R, Progress], Measurement],
    progress: Progress,
) -> History:
    """The same measurement at each of the request's `checkpoints`."""
    asked: Any = request
    steps, table, stages = list[int](), list[Floats](), stage_marks(loaded)
    for then, part in checkpoints(loaded, asked.checkpoints, progress):
        found = measure(then, request, part)
        curves, on = found.curves(), found.measured_on
        steps.append(then.step or 0)
        table.append(np.array([(e.value, e.low, e.high) for e in curves.values()]).T)
        values, low, high = np.stack(table, 1)
        history = History(
            measured_on=replace(on, request=asked, sequences=_span(steps, on.sequences)),
            notes=found.notes,
            measure=found.value_label,
            steps=tuple(steps),
            stages=stages,
            parts=tuple(curves),
            values=values,
            low=low,
            high=high,
        )
        partial(progress, history)
    return history
