"""A measure at each checkpoint of a run."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Protocol

import numpy as np
from msgspec import Meta

from ialg.errors import InputError
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import announce_download, each, portion
from ialg.results import MeasuredOn, Result, partial
from ialg.runs.marks import planned_marks
from ialg.stats import Estimate
from ialg.task import Floats, Progress
from ialg.views import Chart, Grid, Series, View

Checkpoints = Annotated[
    int, Meta(ge=2, description="The most checkpoints to measure, evenly spaced in the list.")
]
_LEADING = 5  # the curves that a chart draws
_MAPPED = 24  # the rows that a map shows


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


def training_marks(loaded: LoadedModel) -> tuple[tuple[float, str], ...]:
    """The stages, and where an intervention in training began or ended."""
    config, last = loaded.its_run().config, loaded.step or 0
    planned = ((m.step, m.label) for m in planned_marks(config) if config.start < m.step < last)
    return tuple(sorted([*stage_marks(loaded), *planned]))


def span_of(steps: list[int], sequences: str) -> str:
    return f"{len(steps):,} checkpoints from step {steps[0]:,} up to it; {sequences}"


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
        drawn = "Through training" if len(series) == len(order) else f"The {len(series)} largest"
        return self._view(
            self.measured_on.request.title,
            Chart(drawn, "step", self.measure, series, self.stages),
            Grid(f"{which}, by step", *names, cells, "part", "step", self.measure),
        )


def through_training[R](
    loaded: LoadedModel,
    request: R,
    measure: Callable[[LoadedModel, R, Progress], Measurement],
    progress: Progress,
) -> History:
    """The same measurement at each of the request's `checkpoints`."""
    asked: Any = request
    steps, table, stages = list[int](), list[Floats](), training_marks(loaded)
    for then, part in checkpoints(loaded, asked.checkpoints, progress):
        found = measure(then, request, part)
        curves, on = found.curves(), found.measured_on
        steps.append(then.step or 0)
        table.append(np.array([(e.value, e.low, e.high) for e in curves.values()]).T)
        values, low, high = np.stack(table, 1)
        history = History(
            measured_on=replace(on, request=asked, sequences=span_of(steps, on.sequences)),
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
