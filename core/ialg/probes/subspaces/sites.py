"""Where a subspace lives: a part at some positions, in one layer or in each of several."""

import re
from collections.abc import Sequence
from dataclasses import replace

lazy import torch

from ialg.errors import InputError
from ialg.probes.engine.interventions import Intervention, Source, swap
from ialg.probes.engine.model import Model
from ialg.probes.engine.places import LAST, Place, parse_place, positions_text
from ialg.task import Floats
from ialg.tensor import Tensor

USUAL_SITE = "attn.{}"  # the paper's: a layer's attention output, at the last position


def read_site(text: str | None) -> tuple[str, int | None]:
    """The place with `{}` for its layer, and the layer if it names one."""
    part, at, where = (text or "attn").strip().partition("@")
    any_layer = part.lower() in ("resid", "attn", "mlp")
    place = parse_place(f"{part}.0{at}{where}" if any_layer else text or "")
    found = re.fullmatch(r"((?:resid|attn|mlp)\.)(\d+)()|()(\d+)(\.\d+(?:\.[qkv])?)", place.part)
    if found is None:
        raise InputError(
            f"A subspace cannot live in {place.part}. Name attn.1, resid.1, mlp.1, a head such as "
            "1.2, or its q, k or v."
        )
    before, layer, after = (piece for piece in found.groups() if piece is not None)
    positions = "" if place.where in (None, LAST) else f"@{positions_text(place.where)}"
    return f"{before}{{}}{after}{positions}", None if any_layer else int(layer)


def places_in(site: str, layers: Sequence[int]) -> list[Place]:
    """Unless the site says where, at the last position."""
    places = (parse_place(site.replace("{}", str(layer))) for layer in layers)
    return [replace(place, where=place.where or LAST) for place in places]


def width_at(model: Model, place: Place) -> int:
    model.shape.check(swap(place, torch.ones(1, 1)))
    return model.shape.width if place.index is None else model.attention_output(0)[0].shape[1]


def swaps(
    places: Sequence[Place],
    bases: Tensor | Floats,
    source: Source = "paired",
    name: str = "a subspace",
) -> list[Intervention]:
    """Swap each of `bases` [place, width, rank] at its place."""
    names = [name] if len(places) == 1 else [f"{name} in {place.part}" for place in places]
    each = zip(places, torch.as_tensor(bases), names, strict=True)
    return [swap(place, basis, source, its) for place, basis, its in each]
