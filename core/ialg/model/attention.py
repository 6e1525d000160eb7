"""Causal attention, with an optional cache of the earlier positions' keys and values."""

from dataclasses import dataclass
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from ialg.model import blockwise, compiled, one_query
from ialg.model.config import ModelConfig
from ialg.model.linear import Linear, linear
from ialg.model.parts import Pattern
from ialg.model.rotary import rotate
from ialg.model.sites import BLOCK_SITES, NO_HOOKS, Sites
from ialg.model.tricks import LayerTraining

# Queries go a block at a time, each against the keys that it can see. torch's CPU kernel skips
# masked keys only in blocks of 512, and unfused attention would hold every score at once.
_FEW_QUERIES, _MANY_QUERIES = 32, 256
_KEYS_TO_FOLD = 8  # with fewer, taking the query back through their weights spares nothing
_BEFORE_Z = [
    name.removeprefix("attn.")
    for name, site in BLOCK_SITES.items()
    if name.startswith("attn.") and site.stage != "output"
]


@dataclass
class KVCache:
    """One layer's keys and values, of the positions before the input. A pass adds its own.

    With `alternatives`, the input's rows are variants of one position. Each sees the cache and
    itself, and the cache stays as it is. Nothing reads a `spent` one after the pass, which so need
    not add to it.
    """

    keys: Tensor | None = None  # [batch, head, position, d_head], smeared and rotated
    values: Tensor | None = None
    unsmeared: Tensor | None = None  # the keys before that, in a model that smears them
    alternatives: bool = False
    spent: bool = False

    @property
    def length(self) -> int:
        return 0 if self.keys is None else self.keys.shape[2]

    @property
    def tensors(self) -> list[Tensor]:
        return [x for x in (self.keys, self.values, self.unsmeared) if x is not None]

    def before(self, position: int, *, alternatives: bool = False, spent: bool = False) -> KVCache:
        keys, values, unsmeared = (
            None if x is None else x[:, :, :position]
            for x in (self.keys, self.values, self.unsmeared)
        )
        return KVCache(keys, values, unsmeared, alternatives, spent)


def _appended(earlier: Tensor | None, new: Tensor) -> Tensor:
    return new.contiguous() if earlier is None else torch.cat([earlier, new], 2)


class Lookup(NamedTuple):
    """The first layer's input, where it depends on the token alone: few rows to project."""

    picks: Tensor  # [batch, position, token], one-hot
    table: Tensor  # [token, width]


class Attention(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.heads, self.head_width = config.heads, config.head_width
        self.turning = config.rotary_dims if config.positions == "rotary" else 0
        self.widths = list(config.qkv_widths)
        self.qkv = Linear(config.width, sum(self.widths), config.biases != "none")
        self.out = Linear(self.widths[0], config.width, config.biases == "all")
        self.smear = nn.Parameter(torch.zeros(config.heads, 1)) if config.smeared_keys else None
        self.clamps: tuple[tuple[int, Pattern], ...] = ()  # see Transformer.clamp

    def by_head(self, x: Tensor, dim: int) -> Tensor:
        """Split an axis into heads. Heads that share keys and values each get a copy."""
        dim %= x.ndim
        x = torch.unflatten(x, dim, (-1, self.head_width))
        sharing = self.heads // x.shape[dim]
        return x if sharing == 1 else x.repeat_interleave(sharing, dim)

    def weights(self, route: int) -> tuple[Tensor, Tensor | None]:
        """The rows of `qkv` that make the queries (0), keys (1) or values (2), and their bias."""
        weight, bias = self.qkv.weight, cast(Tensor | None, self.qkv.bias)
        return (
            torch.split(weight, self.widths)[route],
            None if bias is None else torch.split(bias, self.widths)[route],
        )

    def forward(
        self,
        inputs: list[Tensor],
        rotary: Tensor | None,
        sites: Sites,
        cache: KVCache | None = None,
        table: Tensor | None = None,
        training: LayerTraining | None = None,
    ) -> Tensor:
        """z [batch, position, head, d_head], from the inputs of the queries, keys and values.

        The queries may be fewer than the keys: they are the last ones, or the trainer's rows.
        """
        if training is None and table is None and self._has_one_query(inputs, sites, cache):
            return self._from_one_query(inputs[0], inputs[1], rotary, cache or KVCache())
        q, k, v = self._project(inputs, table, fused=training is None)
        q, k, v = sites("hook_q", q), sites("hook_k", k), sites("hook_v", v)
        rows = None if training is None else training.rows
        if self.smear is not None:
            previous = self._previous_keys(k, cache)
            k = (previous + self.smear.sigmoid() * (k - previous)).to(k.dtype)
        if rotary is not None:
            compiling = training is not None and torch.compiler.is_compiling()
            turn = compiled.Rotate.apply if compiling else rotate
            of_queries = (
                rotary[:, -q.shape[1] :] if rows is None else compiled.take(rotary, 1, rows)
            )
            q, k = sites("hook_rot_q", turn(q, of_queries)), sites("hook_rot_k", turn(k, rotary))

        q, k, v = (x.transpose(1, 2) for x in (q, k, v))
        if cache is not None and cache.alternatives:
            hidden = self._masks(torch.full((1,), cache.length, device=q.device), cache.length + 1)
            return _attend_apart(q, k, v, cache, hidden, sites).transpose(1, 2)
        if cache is not None:
            k = cache.keys = _appended(cache.keys, k)
            v = cache.values = _appended(cache.values, v)
        keys = k.shape[2]
        queries = torch.arange(keys - q.shape[2], keys, device=q.device) if rows is None else rows
        if sites.wants("hook_attn_scores", "hook_pattern"):
            return _attend(q, k, v, self._masks(queries, keys).to(q.dtype), sites).transpose(1, 2)
        if training is None:
            z = _attend_in_blocks(q, k, v)
        else:
            z = blockwise.attend(q, k, v, rows, training.toll).transpose(1, 2)
        for head, pattern in self.clamps:
            clamped = _mask(queries, keys, pattern).softmax(-1).to(v.dtype) @ v[:, head]
            z = z.select_scatter(clamped.to(z.dtype), 2, head)
        return z

    def _has_one_query(self, inputs: list[Tensor], sites: Sites, cache: KVCache | None) -> bool:
        """Whether one position attends to many, whose keys and values nothing else reads."""
        queries, keys, values = inputs
        return (
            queries.shape[1] == 1
            and keys.shape[1] >= _KEYS_TO_FOLD
            and keys is values
            and queries.ndim == keys.ndim == 3
            and (cache is None or cache.spent)
            and not (sites.wants(*_BEFORE_Z) or self.clamps or self.smear is not None)
        )

    def _from_one_query(
        self, last: Tensor, x: Tensor, rotary: Tensor | None, cache: KVCache
    ) -> Tensor:
        keys, values = (
            one_query.Projection(self.by_head(w, 0), None if b is None else self.by_head(b, 0))
            for w, b in map(self.weights, (1, 2))
        )
        q = self.by_head(linear(last, *self.weights(0)), -1) * self.head_width**-0.5
        q = (q if rotary is None else rotate(q, rotary[:, -1:])).transpose(1, 2)
        scores = one_query.scores(q[:, :, 0], x, keys, rotary, self.turning)
        if cache.keys is None or cache.values is None:
            return one_query.mixed(scores.softmax(-1), x, values)[:, None]
        pattern = torch.cat([(q @ cache.keys.mT)[:, :, 0], scores], -1).softmax(-1)
        earlier = (pattern[:, :, None, : cache.length] @ cache.values)[:, :, 0]
        return (earlier + one_query.mixed(pattern[..., cache.length :], x, values))[:, None]

    def _masks(self, queries: Tensor, keys: int) -> Tensor:
        """What is added to the scores: [query, key], or [head, query, key] if a head is clamped."""
        if not self.clamps:
            return _mask(queries, keys)
        clamps = dict(self.clamps)
        return torch.stack([_mask(queries, keys, clamps.get(head)) for head in range(self.heads)])

    def write(self, z: Tensor, sites: Sites) -> Tensor:
        """What the heads add to the residual stream."""
        z = sites("hook_z", z)
        if not sites.wants("hook_result"):
            return cast(Tensor, self.out(z.flatten(2)))
        by_head = torch.einsum("bphe,dhe->bphd", z, self.by_head(self.out.weight, 1))
        total = sites("hook_result", by_head).sum(2)
        return total if self.out.bias is None else total + self.out.bias

    def _project(self, inputs: list[Tensor], table: Tensor | None, fused: bool) -> list[Tensor]:
        """Each input is [batch, position, width], has an axis of heads, or picks from `table`."""
        if fused and table is None and inputs[0] is inputs[1] is inputs[2] and inputs[0].ndim == 3:
            return [self.by_head(y, -1) for y in torch.split(self.qkv(inputs[0]), self.widths, -1)]
        projected = []
        for route, x in enumerate(inputs):
            weight, bias = self.weights(route)
            if table is not None:
                weight, bias = functional.linear(table, weight, bias).T, None
            if x.ndim == 3:
                projected.append(self.by_head(linear(x, weight, bias), -1))
            else:
                y = torch.einsum("bphd,hed->bphe", x, self.by_head(weight, 0))
                projected.append(y if bias is None else y + self.by_head(bias, 0))
        return projected

    @staticmethod
    def _previous_keys(k: Tensor, cache: KVCache | None) -> Tensor:
        """The key before each. The first position stands in for its own."""
        first = k[:, :1]
        if cache is not None:
            if cache.length and cache.unsmeared is not None:
                first = cache.unsmeared[:, :, -1:].transpose(1, 2)
            if cache.alternatives:
                return first if cache.length else k
            cache.unsmeared = _appended(cache.unsmeared, k.transpose(1, 2))
        return torch.cat([first, k[:, :-1]], 1)


def _mask(queries: Tensor, keys: int, clamp: Pattern | None = None) -> Tensor:
    """[query, key]: 0 where the query at each position may attend, and minus infinity elsewhere."""
    query, key = queries[:, None], torch.arange(keys, device=queries.device)
    if clamp == "previous-token":
        seen = key == (query - 1).clamp(min=0)  # the first token has only itself
    elif clamp == "current-token":
        seen = key == query
    elif clamp == "first-token":
        seen = key == torch.zeros_like(query)
    else:
        seen = key <= query
    return torch.where(seen, 0.0, -torch.inf)


def _pattern(scores: Tensor, sites: Sites) -> Tensor:
    return sites("hook_pattern", sites("hook_attn_scores", scores).softmax(-1))


def _attend(q: Tensor, k: Tensor, v: Tensor, hidden: Tensor, sites: Sites = NO_HOOKS) -> Tensor:
    return _pattern(q * q.shape[-1] ** -0.5 @ k.mT + hidden, sites) @ v


def _attend_in_blocks(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """z [batch, position, head, d_head]. The fused kernel has no second or forward derivatives."""
    attend = _attend if torch.is_grad_enabled() else functional.scaled_dot_product_attention
    queries, keys = q.shape[2], k.shape[2]
    size = _FEW_QUERIES if q.is_cpu and keys <= 512 else _MANY_QUERIES
    latest = torch.arange(keys - min(queries, size + size // 2), keys, device=q.device)
    hidden, blocks = _mask(latest, keys).to(q.dtype), []
    starts = range(0, max(queries - size // 2, 1), size)  # a short remainder joins the last block
    for start, stop in zip(starts, [*starts[1:], queries], strict=True):
        seen = keys - queries + stop
        mask = hidden[start - stop :, -seen:]
        z = attend(q[:, :, start:stop], k[:, :, :seen], v[:, :, :seen], mask)
        blocks.append(z.transpose(1, 2))
    return torch.cat(blocks, 1) if len(blocks) > 1 else blocks[0]


def _attend_apart(
    q: Tensor, k: Tensor, v: Tensor, cache: KVCache, hidden: Tensor, sites: Sites
) -> Tensor:
    """Each row attends to the cache, and to its own key as the last."""
    assert cache.keys is not None and cache.values is not None
    q = q * q.shape[-1] ** -0.5
    scores = torch.cat([q @ cache.keys.mT, (q * k).sum(-1, keepdim=True)], -1)
    pattern = _pattern(scores + hidden.to(scores.dtype), sites)
    return pattern[..., :-1] @ cache.values + pattern[..., -1:] * v
