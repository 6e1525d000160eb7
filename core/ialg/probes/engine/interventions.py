"""The one kind of intervention: at a site, replace the base's activation by a function of it and
a source's. Ablation, patching, a subspace swap and steering are all that, and they combine.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

from ialg.errors import InputError, unknown
from ialg.lazy import Tensor, torch
from ialg.options import Mode

LAST = (-1,)
Positions = tuple[int, ...] | None  # None is all
Source = Literal["other", "mean", "paired", "none"]
"""Another sequence of the set, the set's mean at each position, or the base's partner in a pair."""


@dataclass(frozen=True, eq=False)
class Intervention:
    name: str
    site: str  # whose activation is [sequence, position, ...], with heads next if it has them
    change: Callable[[Tensor, Tensor], Tensor]  # of the base's activation and the source's
    source: Source = "none"  # then `change` gets the base's twice
    head: int | None = None
    positions: Positions = None

    @property
    def independent(self) -> bool:
        """Whether chunks may take it apart. They share a mean, and a caller's function's state."""
        ours = str(getattr(self.change, "__module__", "")).startswith("ialg.")
        return ours and self.source != "mean"

    def at_last(self, length: int) -> "Intervention | None":
        """What it does to the last of `length` positions, if anything."""
        if self.positions == LAST:
            return self
        reaches = self.positions is None or not {-1, length - 1}.isdisjoint(self.positions)
        return replace(self, positions=LAST) if reaches else None


@dataclass(frozen=True, eq=False)
class Edit:
    """An intervention with its source's activation, ready for a forward pass."""

    intervention: Intervention
    source: Tensor | None

    def write(self, activation: Tensor) -> None:
        """Change `activation` in place. Under LAST, it need hold no position but the last."""
        head, positions = self.intervention.head, self.intervention.positions
        at: slice | list[int] = slice(None) if positions is None else list(positions)
        where = (slice(None), slice(-1, None) if positions == LAST else at)
        index = (*where, ... if head is None else head)
        base = activation[index]
        source = base if self.source is None else self.source[index]
        activation[index] = self.intervention.change(base, source)


@dataclass(frozen=True)
class Part:
    """A head, or a layer's MLP."""

    layer: int
    head: int | None = None

    def __str__(self) -> str:
        return f"mlp.{self.layer}" if self.head is None else f"{self.layer}.{self.head}"

    @property
    def site(self) -> str:
        return f"blocks.{self.layer}.{'hook_mlp_out' if self.head is None else 'attn.hook_z'}"


def parse_part(part: str | Part) -> Part:
    if isinstance(part, Part):
        return part
    match = re.fullmatch(r"(mlp|\d{1,9})\.(\d{1,9})", str(part).strip().lower())
    if not match:
        raise InputError(
            f"{str(part)[:40]!r} is neither a head nor an MLP. "
            "Write LAYER.HEAD or mlp.LAYER, counting from 0, such as 1.2 or mlp.1."
        )
    return Part(int(match[2])) if match[1] == "mlp" else Part(int(match[1]), int(match[2]))


def locate(site: str) -> tuple[int | None, str]:
    """A site's layer, and its name within the block."""
    match = re.fullmatch(r"blocks\.(\d+)\.(.*)", site)
    return (int(match[1]), match[2]) if match else (None, site)


def attention_site(layer: int) -> str:
    """What the layer's heads write together."""
    return f"blocks.{layer}.hook_attn_out"


def take_source(base: Tensor, source: Tensor) -> Tensor:
    return source


def _zero(base: Tensor, source: Tensor) -> Tensor:
    return torch.zeros_like(base)


SOURCE_OF_MODE: dict[Mode, Source] = {"resample": "other", "mean": "mean", "zero": "none"}


def ablate(part: str | Part, mode: Mode = "resample", positions: Positions = None) -> Intervention:
    """Switch off a head (`3.2`) or an MLP (`mlp.1`)."""
    if mode not in get_args(Mode):
        raise unknown("mode", mode, get_args(Mode))
    part, change = parse_part(part), _zero if mode == "zero" else take_source
    name = f"{part} ({mode})"
    return Intervention(name, part.site, change, SOURCE_OF_MODE[mode], part.head, positions)


def patch(part: str | Part, positions: Positions = LAST) -> Intervention:
    """Give a head or an MLP the output that it has on the paired source."""
    part = parse_part(part)
    return Intervention(f"{part} (patched)", part.site, take_source, "paired", part.head, positions)


def swapped(base: Tensor, source: Tensor, basis: Tensor) -> Tensor:
    """The source's coordinates inside a subspace, and the base's outside it."""
    return base + (source - base) @ basis @ basis.mT


def swap(
    site: str, basis: Tensor, source: Source = "paired", name: str = "a subspace"
) -> Intervention:
    """Swap the span of `basis` [d_model, rank], whose columns are orthonormal, at the last
    position. With no source, its coordinates become zero.
    """

    def change(base: Tensor, other: Tensor) -> Tensor:
        return swapped(base, other * (source != "none"), basis.to(base))

    return Intervention(name, site, change, source, positions=LAST)


def steer(site: str, vector: Tensor, positions: Positions = LAST) -> Intervention:
    """Add the same vector to every sequence's activation."""
    name = f"a vector added at {site}"
    return Intervention(name, site, lambda base, _: base + vector.to(base), positions=positions)


def describe(interventions: Sequence[Intervention]) -> str:
    return "with " + ", ".join(i.name for i in interventions) if interventions else ""
