"""What happened to a run at which step, for its curves to mark."""

from typing import Literal, NamedTuple

from msgspec import UNSET

from ialg.config import RunConfig
from ialg.runs.folder import Run
from ialg.runs.metrics import Metrics


class Mark(NamedTuple):
    step: int
    kind: Literal["stage", "fork", "intervention"]
    label: str


def marks(run: Run, metrics: Metrics) -> list[Mark]:
    """In order of step. Interventions are marked ahead of a training that has not reached them."""
    stages = run.config.stages
    changes = [
        Mark(step, "stage", stages[stage].name)
        for step, stage in metrics.stage_starts()
        if 0 <= stage < len(stages)
    ]
    return sorted([*planned_marks(run.config), *changes], key=lambda mark: mark.step)


def planned_marks(config: RunConfig) -> list[Mark]:
    """Those that follow from the config alone."""
    found = [Mark(config.start, "fork", "fork")] if config.fork else []
    for intervention in config.interventions:
        start = max(intervention.start, config.start)
        if start < config.steps and intervention.binds(start):
            found.append(Mark(start, "intervention", intervention.label))
            if intervention.end is not UNSET and intervention.end < config.steps:
                found.append(Mark(intervention.end, "intervention", f"{intervention.part} freed"))
    return found
