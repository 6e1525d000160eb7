"""The interventions that a request switches on."""

from ialg.probes.circuits.saved import read_circuit
from ialg.probes.engine.interventions import SOURCE_OF_MODE, Intervention, ablate, keep
from ialg.probes.loaded import LoadedModel
from ialg.probes.request import Intervened
from ialg.probes.subspaces.alignment import swaps
from ialg.probes.subspaces.saved import load_subspace


def ablations(loaded: LoadedModel, request: Intervened) -> list[Intervention]:
    named = (ablate(place, request.mode) for place in request.ablate)
    interventions = list({intervention.name: intervention for intervention in named}.values())
    if request.keep:
        interventions.append(keep(read_circuit(request.keep), request.mode))
    for intervention in interventions:
        loaded.model.shape.check(intervention)
    return interventions


def active(loaded: LoadedModel, request: Intervened) -> list[Intervention]:
    """The ablations, then the saved subspace, whose coordinates are replaced in the same mode."""
    interventions = ablations(loaded, request)
    if request.patch is not None:
        saved = load_subspace(loaded.its_run(), request.patch)
        name = f"{request.patch} ({request.mode})"
        interventions += swaps(saved.fitted.layers, saved.basis, SOURCE_OF_MODE[request.mode], name)
    return interventions
