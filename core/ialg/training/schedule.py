"""What happens at which step. All of it follows from the config, so a resumed run agrees."""

import math
from dataclasses import dataclass

from ialg.config import RunConfig, Stage
from ialg.task import Task

LOG_EVERY = 10
FEWEST_CHECKPOINTS = 10


def rate_factor(config: RunConfig, step: int) -> float:
    """What multiplies every learning rate in the update that follows `step` earlier ones."""
    optimiser = config.optimiser
    warm = (step + 1) / max(optimiser.warmup * config.steps, 1)
    left = min((config.steps - step) / max(optimiser.cooldown * config.steps, 1), 1)
    cool = left if optimiser.cooldown_shape == "linear" else (1 - math.cos(math.pi * left)) / 2
    return min(warm, cool)


def measuring_steps(config: RunConfig) -> list[int]:
    """From 0 to the last step, and denser early, where skills arrive closer together."""
    count = min(max(config.steps // config.tracking.every, FEWEST_CHECKPOINTS), config.steps)
    spare = config.steps - count
    return [i + round(spare * (i / count) ** 1.7) for i in range(count + 1)]


def checkpoint_steps(config: RunConfig) -> list[int]:
    """The planned checkpoints, spread evenly over the measurements."""
    steps = measuring_steps(config)
    gaps = config.tracking.checkpoints - 1
    return sorted({steps[round(i * (len(steps) - 1) / gaps)] for i in range(gaps + 1)})


def stage_steps(config: RunConfig, stage: Stage) -> int:
    """The most steps that a stage lasts, unless it is the last."""
    return max(round(stage.share * config.steps), 1)


@dataclass(frozen=True)
class Shape:
    """The size of one step's batch."""

    length: int  # in the task's unit
    sequences: int
    positions: int

    @property
    def tokens(self) -> int:
        return self.sequences * self.positions


def shape(config: RunConfig, task: Task, length: int) -> Shape:
    positions = task.tokens_in(length)
    return Shape(length, max(config.batch_tokens // positions, 1), positions)


def planned_steps(config: RunConfig) -> dict[int, float]:
    """How many steps have each length. A stage that ends on a measure is taken to be short."""
    left = config.steps
    steps: dict[int, float] = {}
    for stage in config.stages:
        most = 0 if stage.until else stage_steps(config, stage)
        taken = left if stage is config.stages[-1] else min(most, left)
        left -= taken
        for length in stage.lengths:
            steps[length] = steps.get(length, 0) + taken / len(stage.lengths)
    return steps


def planned_flop(config: RunConfig, task: Task) -> float:
    shapes = ((shape(config, task, length), n) for length, n in planned_steps(config).items())
    return sum(n * s.sequences * config.model.training_flop(s.positions) for s, n in shapes)
