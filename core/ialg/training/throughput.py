"""How fast a training goes, and how long it has left."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ialg.config import Stage
from ialg.runs.folder import Run, Status
from ialg.training.recorder import Position
from ialg.training.schedule import planned_flop

_QUIET_SECONDS = 0.25


class Pace:
    def __init__(self, run: Run, tell: Callable[[Status, dict[str, float]], None]) -> None:
        self.compiles, self.steps, self.tell = run.config.machine.compile, run.config.steps, tell
        self.flop = planned_flop(run.config, run.task)
        self.lengths: set[int] = set()
        self.start: tuple[float, int, float] | None = None  # seconds, tokens and FLOP
        self.told = 0.0

    @contextmanager
    def timing(self, at: Position, stage: Stage) -> Iterator[None]:
        """Wrap one step. The first at each length warms up or compiles, so timing starts anew."""
        length = stage.lengths[at.step % len(stage.lengths)]
        if length not in self.lengths:
            self.lengths.add(length)
            self.start = None
            if self.compiles:
                self.tell(Status(step=at.step, message="compiling"), {})
        elif self.start is None:
            self.start = time.monotonic(), at.tokens, at.flop
        yield

    def report(self, at: Position, row: dict[str, float], *, stopped: bool = False) -> None:
        now = time.monotonic()
        if (
            "loss" not in row
            and row
            and "next_stage" not in row
            and now - self.told < _QUIET_SECONDS
        ):
            return
        self.told = now
        speed, left = 0.0, None
        if self.start is not None:
            began, tokens, flop = self.start
            speed = (at.tokens - tokens) / (now - began)
            left = max(self.flop - at.flop, 0) * (now - began) / (at.flop - flop)
        self.tell(Status(at.step, speed, 0.0 if at.step == self.steps else left, stopped), row)
