"""`eval`: accuracy on drawn sets, a file or pairs, intact and under interventions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import isfinite
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from ialg.errors import InputError
from ialg.options import Topic
from ialg.probes.active import active
from ialg.probes.engine.evaluation import Evaluation, evaluate_each, pooled
from ialg.probes.engine.interventions import Intervention
from ialg.probes.engine.metrics import Metric, MetricName
from ialg.probes.examples import Example, examples
from ialg.probes.loaded import LoadedModel
from ialg.probes.pairs import metric_of
from ialg.probes.progress import each
from ialg.probes.roles import RoleCounts
from ialg.probes.sets import QuestionSet, Sets, named_sets
from ialg.reproduce import refuse_unused
from ialg.results import Result, partial
from ialg.stats import Estimate, wilson
from ialg.task import Progress, silent
from ialg.views import Bar, Bars, Panel, Table, View

ExtraMetric = Annotated[
    MetricName, Meta(description="Also read this off the last logits. logit-diff needs pairs.")
]


class Eval(Sets, frozen=True, kw_only=True):
    """Measure each mechanism's accuracy, intact and with heads ablated."""

    name = "eval"
    title = "Accuracy, intact and ablated"
    topic = Topic.ACCURACY

    metric: ExtraMetric = "accuracy"
    show: Annotated[
        Literal["none", "wrong", "broken", "all"],
        Meta(description="List the sequences that were wrong, or that the interventions broke."),
    ] = "none"
    most: Annotated[int, Meta(ge=1, description="The most sequences to list for a set.")] = 20

    def run(self, loaded: LoadedModel, progress: Progress) -> Accuracies:
        return measure_accuracy(loaded, self, progress)


@dataclass(frozen=True)
class Score:
    """A metric other than accuracy."""

    metric: str
    value: Estimate
    intact: Estimate | None = None
    change: Estimate | None = None


@dataclass(frozen=True, kw_only=True)
class SetAccuracy:
    name: str
    accuracy: float
    low: float
    high: float
    chance: float
    baseline: float | None = None  # the best that a shallow rule scores
    ceiling: float | None = None  # the ideal observer's accuracy
    n: int
    intact: float | None = None
    change: float | None = None
    change_low: float | None = None
    change_high: float | None = None
    score: Score | None = None
    about: str
    examples: tuple[Example, ...] = ()


@dataclass(frozen=True, kw_only=True, repr=False)
class Accuracies(Result):
    results: tuple[SetAccuracy, ...]

    def view(self) -> View:
        panels: list[Panel] = [self._bars()]
        if scores := [(r.name, r.score) for r in self.results if r.score is not None]:
            rows = tuple(
                (name, what, e.value, e.low, e.high)
                for name, s in scores
                for what, e in (("intact", s.intact), ("measured", s.value), ("change", s.change))
                if e is not None
            )
            columns = "set", "model", scores[0][1].metric, "low", "high"
            panels.append(Table(f"{scores[0][1].metric}, with 95% intervals", columns, rows))
        for result in self.results:
            if listed := tuple(
                (e.answer, e.prediction, e.intact_prediction, e.probability, e.text)
                for e in result.examples
            ):
                headings = ("answer", "predicted", "intact", "p(answer)", "sequence")
                panels.append(Table(f"From {result.name}", headings, listed))
        return self._view("Accuracy", *panels)

    def _bars(self) -> Bars:
        changed = any(r.intact is not None for r in self.results)
        offered = ("chance", "baseline", "ceiling")
        levels = [
            name for name in offered if any(getattr(r, name) is not None for r in self.results)
        ]
        columns = ["accuracy", "low", "high", *levels, "n"]
        if changed:
            columns = ["intact", *columns[:3], "change", "change_low", "change_high", *columns[3:]]
        rows = tuple((r.name, *(getattr(r, column) for column in columns)) for r in self.results)
        bars = []
        for r in self.results:
            known = ((getattr(r, name), name) for name in levels)
            marks = tuple((x, name) for x, name in known if x is not None and isfinite(x))
            if r.intact is not None:
                before = wilson(round(r.intact * r.n), r.n) if r.n else None
                low, high = (before.low, before.high) if before else (None, None)
                bars.append(Bar(r.name, r.intact, low, high, "intact"))
            series = "with the interventions" if changed else ""
            bars.append(Bar(r.name, r.accuracy, r.low, r.high, series, marks))
        table = Table("Accuracy, with 95% intervals", ("set", *columns), rows)
        return Bars(table.title, "accuracy", tuple(bars), (0, 1), table)


def evaluate_set(
    loaded: LoadedModel,
    asked: QuestionSet,
    variants: Sequence[Sequence[Intervention]],
    progress: Progress,
    metric: Metric | None = None,
    *,
    keep_logits: bool = False,
) -> list[Evaluation]:
    """One Evaluation for each set of interventions, with its rows in the set's order.

    A role may be absent from the set: `RoleCounts` tells.
    """
    parts = [
        evaluate_each(
            loaded.model,
            group.batch,
            variants,
            paired=group.paired,
            others=group.others,
            metric=metric,
            keep_logits=keep_logits,
            absent_roles=True,
            progress=part,
        )
        for group, part in each(asked.groups, progress)
    ]
    order = np.concatenate(asked.rows)
    if len(parts) == 1 and np.array_equal(order, np.arange(len(order))):
        return parts[0]
    return [pooled(side, asked.name, asked.about, order) for side in zip(*parts, strict=True)]


def before_and_after(
    loaded: LoadedModel,
    asked: QuestionSet,
    under: Sequence[Intervention],
    progress: Progress,
    metric: Metric | None = None,
) -> tuple[Evaluation, Evaluation]:
    """Intact, and under the interventions. Without any, the two are one."""
    found = evaluate_set(loaded, asked, [(), under] if under else [under], progress, metric)
    return found[0], found[-1]


def summarise(asked: QuestionSet, intact: Evaluation, after: Evaluation) -> SetAccuracy:
    result = SetAccuracy(
        name=asked.name,
        accuracy=after.accuracy,
        low=after.low,
        high=after.high,
        chance=after.chance,
        n=after.n,
        score=None if after.values is None else Score(after.metric, after.score),
        about=asked.about,
    )
    if not after.interventions:
        return result
    change = replace(after, values=None) - replace(intact, values=None)
    return replace(
        result,
        intact=intact.accuracy,
        change=change.value,
        change_low=change.low,
        change_high=change.high,
        score=result.score and replace(result.score, intact=intact.score, change=after - intact),
    )


def levels(loaded: LoadedModel, asked: QuestionSet) -> tuple[float | None, float | None]:
    """The baseline and the ceiling, where the task has them for each of the set's lengths."""
    task = loaded.task
    known = [g.batch[g.batch.answers >= 0] for g in asked.groups if (g.batch.answers >= 0).any()]
    posteriors = map(task.ideal, known)
    ceilings = [None if p is None else float(p.max(1).mean()) for p in posteriors]

    def overall(shares: list[float | None]) -> float | None:
        if not shares or None in shares:
            return None
        return float(np.average(np.array(shares), weights=[len(batch) for batch in known]))

    return overall([task.baseline(batch) for batch in known]), overall(ceilings)


def ready_sets(
    loaded: LoadedModel,
    request: Sets,
    under: Sequence[Intervention],
    notes: list[str],
    progress: Progress = silent,
) -> Iterator[tuple[QuestionSet, Progress]]:
    """The request's sets, ready for these interventions. `notes` gets what a reader should know."""
    longest = 0
    for asked, part in named_sets(loaded, request, notes, progress):
        asked = asked.for_interventions(loaded, request, under)
        notes += asked.notes
        longest = max(longest, asked.longest)
        yield asked, part
    notes += (*loaded.length_notes(loaded.task.length_of(longest)), *loaded.task.notes)


def drawn_about(sets: Sequence[SetAccuracy]) -> str:
    """How these sets were drawn, in one phrase."""
    if len(sets) == 1:
        return sets[0].about
    if len(shared := {one.about.replace(f"{one.name} ", "", 1) for one in sets}) == 1:
        return f"in each set, {shared.pop()}"
    if len(shared := {one.about.partition(": ")[0] for one in sets}) == 1:
        return f"in each set, {shared.pop()}"
    return "; ".join(one.about for one in sets)


def measure_accuracy(loaded: LoadedModel, request: Eval, progress: Progress) -> Accuracies:
    under, metric = active(loaded, request), metric_of(loaded, request)
    if request.show == "broken" and not under:
        raise InputError("Nothing is ablated, so nothing is broken. Add --ablate, or show `wrong`.")
    if request.show == "none" and request.file is None:
        refuse_unused(request, ["most"], "limits the sequences that --show lists. Add that")
    results, notes, roles = list[SetAccuracy](), list[str](), RoleCounts(loaded, under)

    def so_far() -> Accuracies:
        return Accuracies(
            measured_on=loaded.measured_on(request, drawn_about(results), under),
            notes=(*notes, *roles.notes()),
            results=tuple(results),
        )

    for asked, part in ready_sets(loaded, request, under, notes, progress):
        roles.add(asked)
        intact, after = before_and_after(loaded, asked, under, part, metric)
        if missing := len(asked) - after.n:
            notes.append(f"{missing:,} of the sequences have no answer, and are not counted.")
        baseline, ceiling = levels(loaded, asked)
        listed = examples(loaded, request, asked, intact, after)
        found = summarise(asked, intact, after)
        results.append(replace(found, baseline=baseline, ceiling=ceiling, examples=listed))
        partial(progress, so_far())
    roles.require()
    return so_far()
