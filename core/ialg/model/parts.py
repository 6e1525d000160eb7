"""The weights that make up each part of a model, and the patterns that a head can be clamped to."""

import re
from typing import Literal, NamedTuple

from ialg.errors import InputError, within
from ialg.model.config import ModelConfig

Pattern = Literal["previous-token", "current-token", "first-token", "uniform"]
_ALL = slice(None)


class Weights(NamedTuple):
    """A slice of every parameter whose name begins with `prefix`."""

    prefix: str
    where: tuple[slice, ...] = (_ALL,)

    def covers(self, other: Weights) -> bool:
        return other.prefix.startswith(self.prefix) and self.where in ((_ALL,), other.where)


def weights_of(part: str, config: ModelConfig) -> list[Weights]:
    if part == "embed":
        return [Weights("embed."), Weights("pos_embed.")]
    if part == "unembed":
        if config.tied:
            raise InputError("This model's unembedding is tied to its embedding. Name embed.")
        return [Weights("unembed."), Weights("ln_final.")]
    if match := re.fullmatch(r"attn\.([0-9]{1,9})", part):
        block = _block(int(match[1]), config)
        return [Weights(f"{block}.attn."), Weights(f"{block}.ln1.")]
    if match := re.fullmatch(r"mlp\.([0-9]{1,9})(?:\.([0-9]{1,9}))?", part):
        return _mlp(_block(int(match[1]), config), match[2], config)
    if head := parse_head(part):
        return _head(*head, config)
    raise InputError(
        f"{part!r} is not a part with weights. Write a head (1.2), its 1.2.q, 1.2.k, 1.2.v or "
        "1.2.pattern, mlp.1, a neuron (mlp.1.17), attn.1, embed or unembed. "
        "Training acts on all positions, so leave out any @."
    )


def parse_head(part: str) -> tuple[int, int, str] | None:
    """The layer, the head and what is named inside it, if the part is in a head."""
    match = re.fullmatch(r"([0-9]{1,9})\.([0-9]{1,9})(?:\.(q|k|v|pattern))?", part)
    return (int(match[1]), int(match[2]), match[3] or "") if match else None


def _block(layer: int, config: ModelConfig) -> str:
    within("The layer", layer, 0, config.layers - 1)
    return f"blocks.{layer}"


def _mlp(block: str, neuron: str | None, config: ModelConfig) -> list[Weights]:
    if not config.mlp_width:
        raise InputError("This model has no MLPs.")
    if neuron is None:
        return [Weights(f"{block}.mlp."), Weights(f"{block}.ln2.")]
    within("The neuron", int(neuron), 0, config.mlp_width - 1)
    own = slice(int(neuron), int(neuron) + 1)
    reading = [Weights(f"{block}.mlp.{name}.", (own,)) for name in ("up", "gate")]
    return [*reading, Weights(f"{block}.mlp.down.weight", (_ALL, own))]


def _head(layer: int, head: int, inside: str, config: ModelConfig) -> list[Weights]:
    attn, size = f"{_block(layer, config)}.attn", config.head_width
    within("The head", head, 0, config.heads - 1)
    if config.key_heads != config.heads:
        raise InputError("This model's heads share keys and values. Name a layer, as in attn.1.")

    def rows(route: int) -> slice:
        first = (route * config.heads + head) * size
        return slice(first, first + size)

    q, k, v = ([Weights(f"{attn}.qkv.", (rows(route),))] for route in range(3))
    k.append(Weights(f"{attn}.smear", (slice(head, head + 1),)))
    out = Weights(f"{attn}.out.weight", (_ALL, rows(0)))
    return {"q": q, "k": k, "v": v, "pattern": q + k, "": [*q, *k, *v, out]}[inside]
