"""Places in a model, written `PART[@WHERE]`, such as `3.4.k@same.answer` or `mlp.1.17@-1`."""

import re
from dataclasses import dataclass
from operator import index as as_index

from ialg.errors import InputError
from ialg.probes.engine.graph import is_edge

LAST = (-1,)
type Positions = tuple[int, ...] | slice | str | None
"""Indices, a range, the name of a role or a marked span, or None for all."""

_N = r"(\d{1,9})"
_BLOCK = "blocks.{0}."
_PARTS = {  # each part's site. A second number picks a head or a neuron
    rf"{_N}\.{_N}(?:\.z)?": _BLOCK + "attn.hook_z",
    rf"{_N}\.{_N}\.(q|k|v|pattern)": _BLOCK + "attn.hook_{2}",
    rf"mlp\.{_N}": _BLOCK + "hook_mlp_out",
    rf"mlp\.{_N}\.{_N}": _BLOCK + "mlp.hook_post",
    rf"attn\.{_N}": _BLOCK + "hook_attn_out",
    rf"resid\.{_N}": _BLOCK + "hook_resid_pre",
    "embed": "blocks.0.hook_resid_pre",
    "logits": "logits",
}
_SITE = re.compile(r"[\w.]*hook_\w+")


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


@dataclass(frozen=True)
class Place:
    part: str  # as it is written, without its positions
    site: str
    index: int | None = None  # of a head or a neuron
    where: Positions = None

    def __str__(self) -> str:
        return self.part if self.where is None else f"{self.part}@{positions_text(self.where)}"


def positions_text(where: tuple[int, ...] | slice | str) -> str:
    if isinstance(where, slice):
        return ":".join("" if end is None else str(end) for end in (where.start, where.stop))
    return where if isinstance(where, str) else "+".join(map(str, where))


def _text(place: object) -> str:
    if not isinstance(place, str | Part | Place):
        raise InputError(
            f"Write a place as text, such as '1.10', and not as the {type(place).__name__} "
            f"{str(place)[:40]}. As a number, 1.10 would be head 1.1."
        )
    return str(place).strip()


def parse_part(part: str | Part) -> Part:
    match = re.fullmatch(rf"(mlp|\d{{1,9}})\.{_N}", _text(part).lower())
    if not match:
        raise InputError(
            f"{str(part)[:40]!r} is neither a head nor an MLP. "
            "Write LAYER.HEAD or mlp.LAYER, counting from 0, such as 1.2 or mlp.1."
        )
    return Part(int(match[2])) if match[1] == "mlp" else Part(int(match[1]), int(match[2]))


def parse_place(place: str | Part | Place) -> Place:
    """The part may also be a site in TransformerLens's names, such as `blocks.1.hook_attn_out`."""
    if isinstance(place, Place):
        return place
    part, at, where = (piece.strip() for piece in _text(place).partition("@"))
    positions, part = parse_positions(where) if at else None, part.lower()
    if is_edge(part):
        raise InputError(f"{part[:40]!r} is an edge, which can only be ablated or patched.")
    if _SITE.fullmatch(part):
        return Place(part, part, None, positions)
    for pattern, site in _PARTS.items():
        if match := re.fullmatch(pattern, part):
            words = [str(int(word)) if word.isdecimal() else word for word in match.groups()]
            index = int(words[1]) if len(words) > 1 else None
            name = re.sub(r"\d+", lambda number: str(int(number[0])), part).removesuffix(".z")
            return Place(name, site.format(*words), index, positions)
    raise InputError(
        f"{part[:40]!r} is not a part of a model. Write LAYER.HEAD, counting from 0, such as 1.2. "
        "There are also 1.2.q, .k, .v and .pattern, mlp.1, a neuron mlp.1.17, attn.1 and resid.1."
    )


def parse_positions(where: object) -> Positions:
    """From text (`-1`, `4:9`, `2+5`, `same.answer`), a number, a slice or several numbers."""
    if where is None:
        return None
    if isinstance(where, str):
        number, where = r"-?\d{1,9}", where.strip()
        if re.fullmatch(rf"{number}(\+{number})*", where):
            return tuple(map(int, where.split("+")))
        if ends := re.fullmatch(rf"({number})?:({number})?", where):
            return slice(*(None if end is None else int(end) for end in ends.groups()))
        if re.fullmatch(r"[^\W\d][\w.-]*", where):
            return where
    elif isinstance(where, slice):
        if where.step in (None, 1):
            return where
    else:
        try:
            if numbers := tuple(map(as_index, where if hasattr(where, "__len__") else [where])):  # type: ignore[call-overload]
                return numbers
        except TypeError:
            pass
    raise InputError(
        f"{str(where)[:40]!r} names no positions. Write an index such as -1, a range such as 4:9, "
        "or the name of a role or a marked span."
    )


def attention_site(layer: int) -> str:
    """What the layer's heads write together."""
    return f"blocks.{layer}.hook_attn_out"
