"""What a training will cost, before it starts."""

import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from msgspec import UNSET
from msgspec.structs import replace

from ialg.config import RunConfig
from ialg.model.config import ModelConfig
from ialg.task import Task
from ialg.training.given import task_before_run
from ialg.training.machine import prepared, settle
from ialg.training.schedule import (
    LOG_EVERY,
    batch_size,
    checkpoint_steps,
    planned_flop,
    planned_steps,
)
from ialg.training.trainer import Trainer

LONG_FLOP = 1e14  # from here on, a run is worth a few seconds of timing first
_ROW_BYTES = 100
_RECORD_BYTES = 2500
_TRIAL_SECONDS = 2.0
_TRIAL_PARAMETERS = 4_000_000
_TRIAL_TOKENS = 1024  # in a sequence


@dataclass(frozen=True)
class Cost:
    config: RunConfig  # with this machine's choices
    tokens: float
    flop: float
    disk_bytes: int
    free_bytes: int
    seconds: float | None  # in one process, without the compiler. None if it was not timed


def estimate(config: RunConfig, out: Path, *, timed: bool = False) -> Cost:
    """A long run is always timed, on a few updates of a small stand-in for its model."""
    task = task_before_run(config)
    config = settle(config, task, config.machine.processes or 1)
    steps, flop = planned_steps(config), planned_flop(config, task)
    tokens = sum(n * batch_size(config, task, length).tokens for length, n in steps.items())
    weight_bytes = 2 if config.tracking.store == "float16" else 4
    stored = len(checkpoint_steps(config)) * (
        config.model.parameters * weight_bytes + _RECORD_BYTES
    )
    resumable = 2 * 12 * config.model.parameters  # weights and two moments, twice while replaced
    disk = stored + resumable + (config.steps - config.start) // LOG_EVERY * _ROW_BYTES
    free = shutil.disk_usage(next(p for p in out.absolute().parents if p.exists())).free
    seconds = flop / _flop_per_second(config, task) if timed or flop > LONG_FLOP else None
    return Cost(config, tokens, flop, disk, free, seconds)


def _flop_per_second(config: RunConfig, task: Task) -> float:
    stage, longest = config.stages[-1], task.length_of(_TRIAL_TOKENS)
    stage = replace(stage, lengths=tuple({min(length, longest) for length in stage.lengths}))
    config = replace(
        config,
        model=stand_in(config.model, len(task.vocabulary)),
        machine=replace(config.machine, compile=False),
        batch_tokens=min(config.batch_tokens, config.machine.pass_tokens, 32 * _TRIAL_TOKENS),
        interventions=(),
        fork=UNSET,
    )
    with prepared(config):
        trainer = Trainer(config, task)
        trainer.learn(0, stage)
        began, flop, step = time.monotonic(), 0, 0
        while time.monotonic() - began < _TRIAL_SECONDS:
            flop, step = flop + trainer.learn(step % config.steps, stage)[1].flop, step + 1
        return flop / (time.monotonic() - began)


def stand_in(model: ModelConfig, vocabulary: int) -> ModelConfig:
    """The model if it is small. Otherwise fewer and narrower layers, which multiply as fast."""
    if model.parameters <= _TRIAL_PARAMETERS:
        return model
    width = min(-(-model.width // 64) * 64, 384)
    return ModelConfig(
        layers=2,
        heads=width // 64,
        width=width,
        mlp_width=min(model.mlp_width, 4 * width),
        vocabulary=vocabulary,
    )
