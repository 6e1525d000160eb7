"""The interventions that a request switches on."""

import torch

from ialg.experiments.request import Intervened
from ialg.probes.engine.interventions import SOURCE_OF_MODE, Intervention, ablate, parse_part, swap
from ialg.probes.subject import Subject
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
        basis, source = torch.from_numpy(saved.basis), SOURCE_OF_MODE[request.mode]
        name = f"{request.patch} ({request.mode})"
        interventions.append(swap(saved.fitted.site, basis, source, name))
    return interventions
