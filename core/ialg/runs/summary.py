"""What a run is and how far it has come, read without torch."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import numpy as np

from ialg.config import Fork
from ialg.errors import InputError
from ialg.exports.points import thin
from ialg.runs.folder import Run, open_run
from ialg.runs.marks import marks
from ialg.runs.metrics import Metrics
from ialg.runs.onsets import inherited_note, onsets
from ialg.runs.places import SHIPPED_NAMES
from ialg.tasks import TASKS
from ialg.views import Cell, Chart, Panel, Series, Table, View

_BUCKETS = 500  # a curve keeps its highest and lowest point in each


@dataclass(frozen=True)
class Summary:
    """`tokens` and `flop` are those spent by the last checkpoint, where the metrics say."""

    name: str
    path: str
    task: str
    origin: str
    fork: Fork | None
    interventions: tuple[str, ...]  # those of its training, in words
    state: str
    message: str  # the trainer's last
    step: int  # the last that was recorded
    planned_steps: int
    steps: list[int]  # the checkpoints
    layers: int
    heads: int  # in each layer
    width: int
    parameters: int
    tokens: int | None
    flop: float | None
    measured_on: str
    measures: dict[str, float | None]  # each one's latest value
    onsets: dict[str, int | None]
    notes: tuple[str, ...]
    charts: tuple[Chart, ...] = field(repr=False)

    def view(self) -> View:
        span = f", from step {self.steps[0]:,} to {self.steps[-1]:,}" if self.steps else ""
        spent = [f"{self.tokens:,} tokens"] if self.tokens else []
        spent += [f"{self.flop:.3g} FLOP"] if self.flop else []
        facts = {
            "state": f"{self.state}, at step {self.step:,} of {self.planned_steps:,}",
            "message": self.message,
            "task": self.task,
            "model": f"{self.layers} layers of {self.heads} heads, width {self.width}, "
            f"{self.parameters:,} parameters",
            "training": ", ".join(spent),
            "checkpoints": f"{len(self.steps)}{span}",
            "origin": self.origin,
            "changes": (", ".join(self.fork.changes) or "none") if self.fork else "",
            "trained with": ", ".join(self.interventions),
            "folder": self.path,
        }
        stated = tuple(fact for fact in facts.items() if fact[1])
        panels: list[Panel] = [Table("", ("property", "value"), stated)]
        if self.measures:
            rows = tuple((name, v, self.onsets.get(name)) for name, v in self.measures.items())
            panels += [chart for chart in self.charts if chart.series]
            panels.append(Table("Measures", ("measure", "latest", "onset step"), rows))
        return View(self.name, self.measured_on, tuple(panels), self.notes)


def summarise(run: str | Path | Run) -> Summary:
    run = open_run(run)
    config, metrics, steps = run.config, run.metrics(), run.steps()
    tokens, flop = run.spent(steps[-1] if steps else 0, metrics)
    tracked = [name for name in run.task.measures if name in metrics.names]
    recorded = (int(metrics.curve(name)[0][-1]) for name in metrics.names)
    found = onsets(run, metrics)
    notes = [*run.task.notes, *inherited_note([(run, found)])]
    if doubtful := [onset.measure for onset in found if onset.on_boundary]:
        notes.append(f"A change of training data came just before these: {', '.join(doubtful)}.")
    if metrics.damaged:
        notes.append(
            f"Left out {len(metrics.damaged):,} unreadable lines of {metrics.path.name}. "
            f"The first is line {metrics.damaged[0]}."
        )
    marked = tuple((float(mark.step), mark.label) for mark in marks(run, metrics))
    losses = _series(run, metrics, (name for name in tracked if name.endswith("loss")))
    mechanisms = _series(run, metrics, (name for name in tracked if name in run.task.mechanisms))
    charts = [
        Chart("Loss", "step", "nats", losses, marked),
        Chart("Mechanisms", "step", "accuracy", mechanisms, marked, y_range=(0, 1)),
    ]
    others = [n for n in tracked if not n.endswith("loss") and n not in run.task.mechanisms]
    if others and not TASKS.built_in(config.task_name):  # a study has its own experiments for them
        charts.append(
            Chart("Other measures", "step", "value", _series(run, metrics, others), marked)
        )
    return Summary(
        name=run.name,
        path=str(run.path),
        task=config.task_name,
        origin=run.manifest.origin,
        fork=config.fork or None,
        interventions=tuple(map(str, config.interventions)),
        state=run.state(),
        message=run.status().message,
        step=max([0, *steps, *recorded]),
        planned_steps=config.steps,
        steps=steps,
        layers=config.model.layers,
        heads=config.model.heads,
        width=config.model.width,
        parameters=config.model.parameters,
        tokens=tokens,
        flop=flop,
        measured_on=run.tracked_on,
        measures={name: metrics.finite_at(name, np.inf) for name in tracked},
        onsets={onset.measure: onset.step for onset in found},
        notes=tuple(notes),
        charts=tuple(charts),
    )


def _series(run: Run, metrics: Metrics, names: Iterable[str]) -> tuple[Series, ...]:
    """A fork's curves come with its parent's, from which they branch."""
    sources = {"": metrics, "parent's ": run.parent_metrics()}
    series = []
    for name, (whose, source) in product(names, sources.items()):
        if source is not None and name in source.names:
            steps, values = source.curve(name)
            kept = thin(steps, values, _BUCKETS)
            x, y = (tuple(axis[kept].tolist()) for axis in (steps, values))
            series.append(Series(whose + name, x, y))
    return tuple(series)


@dataclass(frozen=True)
class Listed:
    name: str
    path: str
    state: str  # a run's, or `unreadable`
    message: str
    task: str | None = None
    step: int | None = None  # of the last checkpoint
    planned_steps: int | None = None
    parameters: int | None = None


@dataclass(frozen=True)
class Listing:
    runs: tuple[Listed, ...]

    def view(self) -> View:
        columns = ("run", "state", "task", "step", "of", "parameters", "folder")
        rows: tuple[tuple[Cell, ...], ...] = tuple(
            (r.name, r.state, r.task, r.step, r.planned_steps, r.parameters, r.path)
            for r in self.runs
        )
        if not rows:
            return View("No runs", "`ialg train` starts one.", ())
        notes = tuple(f"{run.name}: {run.message}" for run in self.runs if run.message)
        return View("Runs", "", (Table("", columns, rows),), notes)


def list_runs(paths: Iterable[Path]) -> Listing:
    """A run that cannot be opened is listed with the reason."""
    return Listing(tuple(map(_listed, paths)))


def _listed(path: Path) -> Listed:
    try:
        run = open_run(path)
    except InputError as error:
        return Listed(path.name, str(path), "unreadable", str(error))
    config, message = run.config, run.status().message
    if run.name in SHIPPED_NAMES and not run.shipped and not message:
        message = f"This name also belongs to a shipped run. To open yours, give {run.path}."
    return Listed(
        run.name,
        str(run.path),
        run.state(),
        message,
        config.task_name,
        max(run.steps(), default=None),
        config.steps,
        config.model.parameters,
    )
