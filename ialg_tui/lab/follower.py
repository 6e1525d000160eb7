"""Following a run folder while its trainer writes it."""

from contextlib import suppress
from functools import cached_property

from msgspec import Struct, field
from msgspec.structs import replace
lazy import numpy as np

from ialg.errors import InputError
from ialg.runs.folder import MANIFEST, METRICS, Run, State, Status, open_run
from ialg.runs.marks import Mark, marks
from ialg.runs.metrics import Metrics
from ialg.runs.onsets import Onset, onsets
from ialg.task import Floats
from ialg_tui.worker.jobs import stamp

_SLICE_BYTES = 8 * 2**20


class Curves(Struct, frozen=True, eq=False):
    """The metrics as they were at one moment. Its identity is the key of what is drawn from it."""

    series: dict[str, tuple[Floats, Floats]] = field(default_factory=dict)
    marks: tuple[Mark, ...] = ()  # as far as the run has come
    onsets: tuple[Onset, ...] = ()
    last_step: int = 0
    warning: str = ""
    parent: Curves | None = None  # a fork's, from which its own branch
    bands: dict[str, tuple[Floats, Floats]] = field(default_factory=dict)  # of a mean over seeds

    def at(self, name: str, step: int) -> tuple[int, float] | None:
        """The last point of a curve at or before `step`."""
        if name not in self.series:
            return None
        steps, values = self.series[name]
        index = int(np.searchsorted(steps, step, "right")) - 1
        return (int(steps[index]), float(values[index])) if index >= 0 else None

    def transitions(self) -> list[int]:
        """Where a skill arrives, or the training changes."""
        arrivals = (onset.step for onset in self.onsets if onset.step is not None)
        return sorted({*arrivals, *(mark.step for mark in self.marks)})


class Snapshot(Struct, frozen=True):
    steps: tuple[int, ...] = ()
    state: State | None = None
    status: Status = field(default_factory=Status)
    curves: Curves = field(default_factory=Curves)
    loading: bool = False
    gone: bool = False  # the folder was moved or deleted, or holds another run now


class Follower:
    """`poll` may take a while, so it runs in a thread. Others read only `snapshot`."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.snapshot = Snapshot(tuple(run.steps()), run.state(), run.status(), loading=True)
        self._metrics = run.log()
        self._listed = self._checked = stamp("")

    def poll(self) -> bool:
        """Read what is new, or a slice of it. Say whether anything changed."""
        before, run = self.snapshot, self.run
        if not self._is_there():
            self.snapshot = replace(before, state=None, loading=False, gone=True)
            return self.snapshot != before
        state, curves, more = run.state(), before.curves, False
        try:
            if self._metrics.refresh(_SLICE_BYTES):
                curves, more = self._curves(), before.loading
        except InputError as error:
            curves = curves if curves.warning == str(error) else replace(curves, warning=str(error))
        listed, self._listed = self._listed, stamp(run.path / "steps")
        settled = bool(listed) and listed == self._listed and "running" not in (state, before.state)
        steps = before.steps if settled else tuple(run.steps())
        self.snapshot = Snapshot(steps, state, run.status(), curves, more)
        return self.snapshot != before

    def _is_there(self) -> bool:
        manifest = stamp(self.run.path / MANIFEST)
        if not manifest:  # a series of Hugging Face checkpoints has none
            return self.run.is_there()
        if manifest and manifest != self._checked:
            with suppress(InputError):
                if open_run(self.run.path) == self.run:
                    self._checked = manifest
        return manifest == self._checked

    def _curves(self) -> Curves:
        metrics = self._metrics
        series = _series(metrics)
        last = int(max((steps[-1] for steps, _ in series.values()), default=0))
        reached = tuple(mark for mark in marks(self.run, metrics) if mark.step <= last)
        found = tuple(onsets(self.run, metrics))
        return Curves(series, reached, found, last, self._warning(series), self._parent)

    @cached_property
    def _parent(self) -> Curves | None:
        metrics = self.run.parent_metrics()
        return None if metrics is None else Curves(_series(metrics))

    def _warning(self, series: dict[str, tuple[Floats, Floats]]) -> str:
        for name, (steps, values) in series.items():
            if name.endswith("loss") and len(broken := steps[~np.isfinite(values)]):
                return f"{name} was not a finite number at step {broken[0]:,.0f}."
        if damaged := self._metrics.damaged:
            return f"Left out of {METRICS}: {len(damaged):,} damaged, from line {damaged[0]:,}."
        return ""


def _series(metrics: Metrics) -> dict[str, tuple[Floats, Floats]]:
    return {name: metrics.curve(name) for name in metrics.names}
