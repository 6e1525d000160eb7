"""The interventions that a request switches on."""

from ialg.experiments.request import Intervened
from ialg.probes.engine.interventions import SOURCE_OF_MODE, Intervention, ablate, parse_part
from ialg.probes.subject import Subject
from ialg.probes.subspaces.alignment import swaps
from ialg.probes.subspaces.saved import load_subspace


def ablations(subject: Subject, request: Intervened) -> list[Intervention]:
    parts = dict.fromkeys(map(parse_part, request.ablate))
    interventions = [ablate(part, request.mode) for part in parts]
    for intervention in interventions:
        subject.model.shape.check(intervention)
    return interventions


def active(subject: Subject, request: Intervened) -> list[Intervention]:
    """The ablations, then the saved subspace, whose coordinates are replaced in the same mode."""
    interventions = ablations(subject, request)
    if request.patch is not None:
        saved = load_subspace(subject.its_run(), request.patch)
        name = f"{request.patch} ({request.mode})"
        interventions += swaps(saved.fitted.layers, saved.basis, SOURCE_OF_MODE[request.mode], name)
    return interventions
