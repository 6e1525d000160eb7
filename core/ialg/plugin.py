"""What a plugin or a study calls to add to the lab, and the classes that it builds on."""

from collections.abc import Callable, Sequence

import numpy as np
import tomli

from ialg.errors import InputError
from ialg.options import Count, Length, Seed, Topic
from ialg.probes.heads import DRAWING, HEAD_SCORES, INTERVENING, Heads, HeadScore, Scores
from ialg.probes.loaded import LoadedModel
from ialg.probes.request import Request, add_experiments
from ialg.report.claim import CLAIMS, Claim, ReportContext, Verdict
from ialg.results import Result
from ialg.sampled_task import SampledTask
from ialg.settings import Settings
from ialg.task import Batch, Floats, Pairs, Progress, Task
from ialg.tasks import (
    MEASURES,
    PAIRS,
    PRESETS,
    RESERVED,
    ROLES,
    DrawPairs,
    FindRole,
    Measure,
    add_task,
    defined_at,
)

__all__ = [
    "Batch",
    "Claim",
    "Count",
    "Length",
    "LoadedModel",
    "Pairs",
    "ReportContext",
    "Request",
    "Result",
    "SampledTask",
    "Scores",
    "Seed",
    "Settings",
    "Task",
    "Topic",
    "Verdict",
    "add_claims",
    "add_experiments",
    "add_head_score",
    "add_measure",
    "add_pairs",
    "add_preset",
    "add_role",
    "add_task",
]


def add_preset(name: str, toml: str) -> None:
    """A config for `--preset`. A comment on its first line says what it is."""
    try:
        tomli.loads(toml)
    except tomli.TOMLDecodeError as error:
        raise InputError(f"The preset {name} is not valid TOML: {error}.") from error
    PRESETS.add(name, toml.lstrip())


def add_pairs(task: str, name: str, draw: DrawPairs) -> None:
    """`draw(task, n, length, seed)` gives the Pairs that `--pairs NAME` asks for."""
    PAIRS.add_to(task, name, draw)


def add_role(task: str, name: str, find: FindRole) -> None:
    """`find(task, tokens)` marks the positions [n, position] that `PART@NAME` means."""
    ROLES.add_to(task, name, find)


def add_measure(task: str, name: str, measure: Measure) -> None:
    """`measure(task, model)` gives a number, which becomes a curve of each new run."""
    if name in RESERVED:
        raise InputError(f"Every run already records {name!r}. Rename the measure.")
    MEASURES.add_to(task, name, measure)


def add_head_score(
    name: str,
    score: Callable[[LoadedModel, Heads, Progress], Scores | Floats],
    about: str,
    tasks: Sequence[str] | None = None,
    *,
    leads: bool = False,
    also_takes: Sequence[str] = (),
) -> None:
    """`score(loaded, request, progress)` gives Scores, or an array [layer, head] from the weights.

    A score that `leads` comes before the general ones, and the first is its tasks' default. Of
    the options of `heads` it gets `n`, `facts`, `seed`, the interventions and those that it
    `also_takes`. The rest are refused.
    """

    def checked(loaded: LoadedModel, request: Heads, progress: Progress) -> Scores:
        found = score(loaded, request, progress)
        if not isinstance(found, Scores):
            found = Scores(values=np.asarray(found, float), sequences="from the weights")
        shape = (loaded.model.shape.layers, loaded.model.shape.heads)
        if found.values.shape != shape:
            raise InputError(
                f"{defined_at(score)}: the score {name} must have the shape {shape} of layers "
                f"and heads, not {found.values.shape}."
            )
        return found

    takes = (*DRAWING, *INTERVENING, *also_takes)
    HEAD_SCORES.add(name, HeadScore(checked, about, tuple(tasks) if tasks else None, leads, takes))


def add_claims(task: str, *claims: Claim) -> None:
    """Rows for the report on a run of this task."""
    for claim in claims:
        CLAIMS.add_to(task, claim.id, claim)
