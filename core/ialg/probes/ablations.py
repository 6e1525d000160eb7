"""The interventions that a request names by their places."""

from io import BytesIO

import numpy as np

from ialg import limits
from ialg.errors import InputError
from ialg.files import read_bytes, user_path
from ialg.probes.circuits.saved import read_circuit
from ialg.probes.engine.interventions import (
    Intervention,
    ablate,
    keep,
    patch,
    steer,
)
from ialg.probes.loaded import LoadedModel
from ialg.probes.request import Intervened


def ablations(loaded: LoadedModel, request: Intervened) -> list[Intervention]:
    """All but the saved subspace. Unless a place says where, it is taken at every position."""
    patched = getattr(request, "patched", ())
    if both := set(map(_spelled, request.ablate)) & set(map(_spelled, patched)):
        raise InputError(f"--patched would undo --ablate at {min(both)}. Choose one.")
    named = [
        *(ablate(place, request.mode) for place in request.ablate),
        *(patch(_somewhere(place)) for place in patched),
    ]
    interventions = list({intervention.name: intervention for intervention in named}.values())
    interventions += map(_steering, request.steer)
    if request.keep:
        interventions.append(keep(read_circuit(request.keep), request.mode))
    interventions += loaded.given.interventions
    for intervention in interventions:
        loaded.model.shape.check(intervention)
    return interventions


def _somewhere(place: str) -> str:
    return place if "@" in place else f"{place}@:"


def _spelled(place: str) -> str:
    return "".join(place.split()).removesuffix("@:")


def _steering(text: str) -> Intervention:
    place, _, file = text.partition("=")
    if not file:
        raise InputError(f"Write --steer as PLACE=FILE.npy, and not as {text[:80]!r}.")
    content = BytesIO(read_bytes(user_path(file), limits.SMALL_FILE_BYTES))
    try:
        vector = np.lib.format.read_array(content, allow_pickle=False)
    except (ValueError, EOFError, MemoryError) as error:
        raise InputError(f"{file} is not an array from numpy.save: {error}.") from error
    return steer(_somewhere(place), vector, name=file)
