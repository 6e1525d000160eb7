"""The interventions that a request switches on."""

from ialg.probes.ablations import ablations
from ialg.probes.engine.interventions import (
    SOURCE_OF_MODE,
    Intervention,
)
from ialg.probes.loaded import LoadedModel
from ialg.probes.request import Intervened
from ialg.probes.subspaces.saved import own_subspace
from ialg.probes.subspaces.sites import swaps


def active(loaded: LoadedModel, request: Intervened) -> list[Intervention]:
    """The ablations, then the saved subspace, whose coordinates are replaced in the same mode."""
    interventions = ablations(loaded, request)
    if request.patch is not None:
        saved = own_subspace(loaded, request.patch)
        name = f"{request.patch} ({request.mode})"
        interventions += swaps(saved.fitted.places, saved.basis, SOURCE_OF_MODE[request.mode], name)
    return interventions
