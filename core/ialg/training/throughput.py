"""How fast a training goes, and how long it has left."""

import time
from collections.abc import Callable
from typing import NamedTuple

from ialg.config import Stage
from ialg.runs.folder import Run, Status
from ialg.training.recorder import TrainState
from ialg.training.schedule import is_compiled, planned_flop

_QUIET_SECONDS = 0.25  # between reports that hold only a training loss


class _Start(NamedTuple):
    seconds: float
    tokens: int
    flop: float


class Throughput:
    def __init__(self, run: Run, tell: Callable[[Status, dict[str, float]], None]) -> None:
        self.config, self.tell = run.config, tell
        inherited = run.config.fork.flop if run.config.fork else 0
        self.last_flop = inherited + planned_flop(run.config, run.task)
        self.seen: set[object] = set()
        self.start: _Start | None = None
        self.told = 0.0

    def before_step(self, state: TrainState, stage: Stage) -> None:
        """The first step of each kind warms up or compiles, so timing starts anew after it."""
        compiled = is_compiled(self.config, state.step)
        kind = stage.lengths[state.step % len(stage.lengths)], compiled
        if kind not in self.seen:
            self.seen.add(kind)
            self.start = None
            if compiled:
                self.tell(Status(step=state.step, message="compiling", since=time.time()), {})
        elif self.start is None:
            self.start = _Start(time.monotonic(), state.tokens, state.flop)

    def report(self, state: TrainState, row: dict[str, float], *, stopped: bool = False) -> None:
        now = time.monotonic()
        routine = bool(row) and "loss" not in row and "next_stage" not in row
        if routine and now - self.told < _QUIET_SECONDS:
            return
        self.told = now
        speed, left = 0.0, None
        if self.start is not None:
            seconds = now - self.start.seconds
            speed = (state.tokens - self.start.tokens) / seconds
            left = max(self.last_flop - state.flop, 0) * seconds / (state.flop - self.start.flop)
        if state.step == self.config.steps:
            left = 0.0
        self.tell(Status(state.step, speed, left, stopped), row)
