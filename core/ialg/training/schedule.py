"""What happens at which step. All of it follows from the config, so a resumed run agrees."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from ialg.config import RunConfig, Stage
from ialg.task import Task

LOG_EVERY = 10
FEWEST_CHECKPOINTS = 10
FORK_WARMUP = 20
EAGER_STEPS = 20


def schedule_span(config: RunConfig) -> tuple[int, int]:
    """The steps that shares are shares of. A fork keeps its parent's, unless it goes past them."""
    return config.fork.schedule if config.fork else (0, config.steps)


def rate_factor(config: RunConfig, step: int) -> float:
    """What multiplies every learning rate in the update that follows `step` earlier ones."""
    optimiser, (first, last) = config.optimiser, schedule_span(config)
    warm = (step + 1 - first) / max(optimiser.warmup * (last - first), 1)
    left = min((last - step) / max(optimiser.cooldown * (last - first), 1), 1)
    cool = left if optimiser.cooldown_shape == "linear" else (1 - math.cos(math.pi * left)) / 2
    if config.start:  # a checkpoint has no optimiser state, and a new Adam's first steps are large
        cool *= min((step + 1 - config.start) / FORK_WARMUP, 1)
    return min(warm, cool)


def is_compiled(config: RunConfig, step: int) -> bool:
    """The first steps never are, so that the curves move before the compiler's long wait."""
    return config.machine.compile is True and step >= config.start + EAGER_STEPS


def measuring_steps(config: RunConfig) -> list[int]:
    """From the first step to the last, and denser early, where skills arrive closer together."""
    steps = config.steps - config.start
    count = min(max(steps // config.tracking.every, FEWEST_CHECKPOINTS), steps)
    spare = steps - count
    return [config.start + i + round(spare * (i / count) ** 1.7) for i in range(count + 1)]


def checkpoint_steps(config: RunConfig) -> list[int]:
    """The planned checkpoints, spread evenly over the measurements."""
    steps = measuring_steps(config)
    gaps = config.tracking.checkpoints - 1
    return sorted({steps[round(i * (len(steps) - 1) / gaps)] for i in range(gaps + 1)})


def stage_steps(config: RunConfig, stage: Stage) -> int:
    """The most steps that a stage lasts, unless it is the last."""
    first, last = schedule_span(config)
    return max(round(stage.share * (last - first)), 1)


@dataclass(frozen=True)
class BatchSize:
    length: int  # in the task's unit
    sequences: int
    positions: int
    flop: int

    @property
    def tokens(self) -> int:
        return self.sequences * self.positions


def batch_size(config: RunConfig, task: Task, length: int) -> BatchSize:
    positions = task.tokens_in(length)
    sequences = max(config.batch_tokens // positions, 1)
    return BatchSize(
        length, sequences, positions, sequences * config.model.training_flop(positions)
    )


def planned_stages(config: RunConfig) -> Iterator[tuple[int, int, int]]:
    """Each stage's number, start and end. One that ends on a measure is taken to be short."""
    first, end = (config.fork.stage, config.fork.stage_start) if config.fork else (0, 0)
    for number, stage in enumerate(config.stages[first:], first):
        start = max(end, config.start)
        end += 0 if stage.until else stage_steps(config, stage)
        end = config.steps if stage is config.stages[-1] else min(max(end, start), config.steps)
        yield number, start, end


def planned_steps(config: RunConfig) -> dict[int, float]:
    """How many steps have each length."""
    steps: dict[int, float] = {}
    for number, start, end in planned_stages(config):
        lengths = config.stages[number].lengths
        for length in lengths:
            steps[length] = steps.get(length, 0) + (end - start) / len(lengths)
    return steps


def planned_flop(config: RunConfig, task: Task) -> float:
    steps = planned_steps(config)
    return sum(n * batch_size(config, task, length).flop for length, n in steps.items())
