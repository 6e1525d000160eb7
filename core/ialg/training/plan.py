"""What a training will cost, before it starts."""

import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from ialg.config import RunConfig
from ialg.tasks import make_task
from ialg.training.distributed import Team
from ialg.training.machine import settle
from ialg.training.schedule import (
    LOG_EVERY,
    checkpoint_steps,
    planned_flop,
    planned_steps,
    shape,
)
from ialg.training.trainer import Trainer

LONG_FLOP = 1e14  # from here on, a run is worth a few seconds of timing first
_ROW_BYTES = 100
_TRIAL_SECONDS = 2.0


@dataclass(frozen=True)
class Plan:
    config: RunConfig  # with this machine's choices
    tokens: float
    flop: float
    disk_bytes: int
    free_bytes: int
    seconds: float | None  # in one process, without the compiler. None if it was not timed


def plan(config: RunConfig, out: Path, *, timed: bool = False) -> Plan:
    """A long run is always timed, on a few updates of a throwaway model."""
    task = make_task(config.task)
    config = settle(config, task, config.machine.processes or 1)
    steps, flop = planned_steps(config), planned_flop(config, task)
    tokens = sum(n * shape(config, task, length).tokens for length, n in steps.items())
    stored = len(checkpoint_steps(config)) * (2 if config.tracking.store == "float16" else 4)
    resumable = 2 * 12  # weights and two moments, twice while the file is being replaced
    disk = config.model.parameters * (stored + resumable) + config.steps // LOG_EVERY * _ROW_BYTES
    free = shutil.disk_usage(next(p for p in out.absolute().parents if p.exists())).free
    seconds = flop / _flop_per_second(config) if timed or flop > LONG_FLOP else None
    return Plan(config, tokens, flop, disk, free, seconds)


def _flop_per_second(config: RunConfig) -> float:
    machine = replace(config.machine, compile=False)
    one_pass = min(config.batch_tokens, machine.pass_tokens)
    config = replace(config, machine=machine, batch_tokens=one_pass)
    learner, stage = Trainer(config, make_task(config.task), Team()), config.stages[-1]
    learner.learn(0, stage)
    began, flop, step = time.monotonic(), 0, 0
    while time.monotonic() - began < _TRIAL_SECONDS or step % len(stage.lengths):
        _, size = learner.learn(step, stage)
        flop, step = flop + size.sequences * config.model.training_flop(size.positions), step + 1
    return flop / (time.monotonic() - began)
