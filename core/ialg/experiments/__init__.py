"""The catalog of experiments. It imports neither torch nor numpy until one is run.

A new experiment is a Request, its function, and one line in EXPERIMENTS. The command line, the
app and `ialg.measure` then all offer it.
"""

from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from ialg.errors import InputError, unknown
from ialg.experiments.accuracy import Eval, EvalHistory
from ialg.experiments.copying import FactAttention, HeadOutput, Misleading
from ialg.experiments.generalisation import Lengths, Structures, ZeroIdentity
from ialg.experiments.heads import Heads, HeadsHistory, MinimalHeads
from ialg.experiments.identity import IdentityHeads, IdentityPca, Steering
from ialg.experiments.induction import (
    Attention,
    Circuit,
    Composition,
    FunctionVectors,
    Icl,
    InductionAblation,
    PhaseChange,
)
from ialg.experiments.phases import Phases
from ialg.experiments.report import Report
from ialg.experiments.request import Request
from ialg.experiments.sequence import OneSequence
from ialg.experiments.subspaces import Subspace, SubspaceRanks, SubspaceReadout
from ialg.settings import convert

if TYPE_CHECKING:
    from ialg.probes.subject import Subject
    from ialg.results import Result
    from ialg.runs.folder import Run
    from ialg.task import Progress

__all__ = ["EXPERIMENTS", "Request", "make_request", "measure"]

_REQUESTS: tuple[type[Request], ...] = (
    Eval,
    EvalHistory,
    Heads,
    HeadsHistory,
    MinimalHeads,
    Subspace,
    SubspaceRanks,
    SubspaceReadout,
    OneSequence,
    Lengths,
    Structures,
    ZeroIdentity,
    FactAttention,
    HeadOutput,
    Misleading,
    IdentityPca,
    IdentityHeads,
    Steering,
    Phases,
    Attention,
    Icl,
    PhaseChange,
    InductionAblation,
    Circuit,
    Composition,
    FunctionVectors,
    Report,
)
EXPERIMENTS = {kind.name: kind for kind in _REQUESTS}


def make_request(name: str, options: Mapping[str, Any], *, pretrained: bool = False) -> Request:
    """The named experiment's request, with every option checked."""
    if name not in EXPERIMENTS:
        raise unknown("experiment", name, EXPERIMENTS)
    plain = {key: str(v) if isinstance(v, Path) else v for key, v in options.items()}
    kind = EXPERIMENTS[name]
    return convert({**(kind.smaller_defaults() if pretrained else {}), **plain}, kind)


def measure(
    run: "str | Path | Run | Subject | None",
    step: int | None,
    request: Request,
    progress: "Progress | None" = None,
    *,
    model: str | None = None,
) -> "Result":
    """Run an experiment on a run at a step (None is the last), or on a pretrained `model`."""
    from ialg.probes.subject import open_subject
    from ialg.task import silent

    subject = open_subject(run, step, model)
    if not request.applies_to(subject.task_name):
        raise InputError(
            f"{request.name} applies to the {' or '.join(request.tasks or ())} task, "
            f"and the task of {subject.name} is {subject.task_name}."
        )
    result: Result = resolve_name(request.function)(subject, request, progress or silent)
    return result
