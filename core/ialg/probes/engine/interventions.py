"""The one kind of intervention: at a place, replace the base's activation by a function of it and
a source's. Ablation, patching, a subspace swap and steering are all that, and they combine.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
lazy import torch

from ialg.errors import InputError, unknown
from ialg.options import Mode
from ialg.probes.engine.edges import EMBEDDING
from ialg.probes.engine.graph import Edge, Graph, is_edge, parse_edge
from ialg.probes.engine.places import (
    LAST,
    Part,
    Place,
    Positions,
    parse_place,
    parse_positions,
)
from ialg.task import Bools
from ialg.tensor import Tensor

Source = Literal["other", "mean", "paired", "none"]
"""Another sequence of the set, the set's mean at each position, or the base's partner in a pair."""


@dataclass(frozen=True, eq=False)
class Intervention:
    name: str
    site: str  # whose activation is [sequence, position, ...], with heads next if it has them
    change: Callable[[Tensor, Tensor], Tensor]  # of the base's activation and the source's
    source: Source = "none"  # then `change` gets the base's twice
    head: int | None = None  # or a neuron
    positions: Positions = None

    @property
    def pointwise(self) -> bool:
        """Whether it may be given some positions and not others, and in any order.

        ialg's own functions treat each position alone. A caller's may not, and may keep state.
        """
        return str(getattr(self.change, "__module__", "")).startswith("ialg.")


@dataclass(frozen=True, eq=False, kw_only=True)
class Compound(Intervention):
    """An intervention on edges, which spans several sites. It follows those on single sites."""

    edges: tuple[Edge, ...]
    keeps: bool = False  # these are the only edges that it leaves alone

    @property
    def pointwise(self) -> bool:
        return False

    def cuts(self, graph: Graph) -> Bools:
        named = graph.mask(self.edges)
        return graph.every & ~named if self.keeps else named


def take_source(base: Tensor, source: Tensor) -> Tensor:
    return source


def _zero(base: Tensor, source: Tensor) -> Tensor:
    return torch.zeros_like(base)


SOURCE_OF_MODE: dict[Mode, Source] = {"resample": "other", "mean": "mean", "zero": "none"}
_UNSAID: Any = sentinel("_UNSAID")


def _placed(place: str | Part | Place, positions: Any, usual: Positions) -> tuple[Place, Positions]:
    """The place with the positions that apply, and those. None is all."""
    found = parse_place(place)
    if positions is _UNSAID:
        where = usual if found.where is None else found.where
    elif found.where is None:
        where = parse_positions(positions)
    else:
        raise InputError(f"{found} says where already, so it takes no `positions`.")
    where = None if where == slice(None) else where
    return replace(found, where=where), where


def _on_edge(text: object, positions: Any, source: Source, how: str) -> Compound:
    written, at, where = str(text).partition("@")
    edge = parse_edge(written)
    place = Place(str(edge), EMBEDDING, None, parse_positions(where) if at else None)
    place, found = _placed(place, positions, None)
    return Compound(f"{place} ({how})", EMBEDDING, take_source, source, None, found, edges=(edge,))


def keep(edges: Iterable[str | Edge] | str, mode: Mode | Literal["patch"] = "resample") -> Compound:
    """Switch off every edge but these. Under `patch`, the others come from the paired source."""
    if mode not in (*get_args(Mode), "patch"):
        raise unknown("mode", str(mode), (*get_args(Mode), "patch"))
    kept = tuple(dict.fromkeys(map(parse_edge, [edges] if isinstance(edges, str) else edges)))
    source: Source = "paired" if mode == "patch" else SOURCE_OF_MODE[mode]
    named = " ".join(map(str, kept)) if 0 < len(kept) <= 3 else f"{len(kept):,} edges"
    name = f"only {named} (the rest: {mode})"
    return Compound(name, EMBEDDING, take_source, source, edges=kept, keeps=True)


def ablate(
    part: str | Part | Place | Edge, mode: Mode = "resample", positions: Positions = _UNSAID
) -> Intervention:
    """Switch off a place, such as `3.2`, `3.2.k@-1` or `0.3->1.2.k`. By default, everywhere."""
    if mode not in get_args(Mode):
        raise unknown("mode", str(mode), get_args(Mode))
    if isinstance(part, Edge) or is_edge(part):
        return _on_edge(part, positions, SOURCE_OF_MODE[mode], mode)
    place, where = _placed(part, positions, None)
    change, source = _zero if mode == "zero" else take_source, SOURCE_OF_MODE[mode]
    return Intervention(f"{place} ({mode})", place.site, change, source, place.index, where)


def patch(part: str | Part | Place | Edge, positions: Positions = _UNSAID) -> Intervention:
    """Give a place its activation on the paired source.

    By default a part is patched at the last position, and an edge at all.
    """
    if isinstance(part, Edge) or is_edge(part):
        return _on_edge(part, positions, "paired", "patched")
    place, where = _placed(part, positions, LAST)
    return Intervention(f"{place} (patched)", place.site, take_source, "paired", place.index, where)


def swapped(base: Tensor, source: Tensor, basis: Tensor) -> Tensor:
    """The source's coordinates inside a subspace, and the base's outside it."""
    return base + (source - base) @ basis @ basis.mT


def swap(
    site: str | Place, basis: Any, source: Source = "paired", name: str = "a subspace"
) -> Intervention:
    """Swap the span of `basis` [width, rank], whose columns are orthonormal. By default, at the
    last position. With no source, its coordinates become zero.
    """
    if source not in get_args(Source):
        raise unknown("source", str(source), get_args(Source))
    place, where = _placed(site, _UNSAID, LAST)
    columns = _numbers(basis, "basis")
    if columns.ndim != 2 or not columns.numel():
        raise InputError(f"A basis is [width, rank], and this one is {list(columns.shape)}.")
    products = (columns.mT @ columns).cpu()
    if (error := float((products - torch.eye(len(products))).abs().max())) > 1e-3:
        raise InputError(
            f"The columns of the basis are {error:.2g} from orthonormal. "
            "torch.linalg.qr(basis).Q has the same span."
        )

    def change(base: Tensor, other: Tensor) -> Tensor:
        if base.shape[-1] != len(columns):
            raise InputError(f"{place} is {base.shape[-1]} wide, and the basis {len(columns)}.")
        return swapped(
            base, torch.zeros_like(base) if source == "none" else other, columns.to(base)
        )

    return Intervention(name, place.site, change, source, place.index, where)


def steer(
    site: str | Place, vector: Any, positions: Positions = _UNSAID, name: str = "a vector"
) -> Intervention:
    """Add the same vector to every sequence's activation. By default, at the last position."""
    place, where = _placed(site, positions, LAST)
    added = _numbers(vector, "vector")

    def change(base: Tensor, _: Tensor) -> Tensor:
        each = base.shape[2:]  # a neuron is a single number
        if added.numel() == each.numel():
            return base + added.to(base).view(each)
        if added.shape != base.shape[-1:] or not each:
            raise InputError(f"{place} has the shape {list(each)}, not {list(added.shape)}.")
        return base + added.to(base)

    return Intervention(f"{name} added at {place}", place.site, change, "none", place.index, where)


def _numbers(given: Any, what: str) -> Tensor:
    """A float32 copy, so that what was checked is what is applied."""
    try:
        values = given if torch.is_tensor(given) else torch.tensor(np.array(given, np.float32))
    except (TypeError, ValueError) as error:
        raise InputError(f"The {what} must be an array of numbers: {error}.") from error
    copy: Tensor = values.detach().to(torch.float32, copy=True)
    if not copy.isfinite().all():
        raise InputError(f"The {what} holds values that are not finite numbers.")
    return copy


def listed(interventions: Intervention | Iterable[Intervention] | None) -> tuple[Intervention, ...]:
    """One or several, as a caller gave them."""
    several = isinstance(interventions, Iterable) and not isinstance(interventions, str)
    given: tuple[Any, ...] = () if interventions is None else (interventions,)
    given = tuple(*given) if several else given
    for one in given:
        if not isinstance(one, Intervention):
            raise InputError(
                f"{str(one)[:40]!r} is not an intervention. Make one with ialg.ablate, ialg.patch, "
                "ialg.swap or ialg.steer."
            )
    return given


def describe(interventions: Sequence[Intervention]) -> str:
    return "with " + ", ".join(i.name for i in interventions) if interventions else ""
