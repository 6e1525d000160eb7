"""Our transformer's forward pass in stages, so that the engine can start at any of them.

A block has two. `attend` mixes positions and gives the heads' outputs z. `finish` treats each
position alone, and so its position axis may as well hold variants of the last position.
"""

from typing import NamedTuple, cast

import torch
from torch import Tensor

from ialg.model.transformer import Block, Sites, Transformer, rotation
from ialg.probes.engine.kernels import causal_attention, linear, normalise, rectified

NO_SITES = Sites({})


class Past(NamedTuple):
    """What the last position reads of the earlier ones, in one layer."""

    keys: Tensor  # [sequence, head, position - 1, d_head], rotated
    values: Tensor
    previous_key: Tensor  # [sequence, 1, head, d_head], as smeared keys need it


class Stages:
    """For sequences of one length."""

    def __init__(self, module: Transformer, positions: int) -> None:
        self.module, self.config = module, module.config
        self.blocks = cast(list[Block], list(module.blocks))
        turn = rotation(self.config, positions, module.embed.weight.device)
        self._turn = None  # [position, head, pair]
        if turn is not None:
            turn = turn[..., 1::2].repeat(1, 1, self.config.heads, 1)
            self._turn = torch.complex(turn[0], turn[1])

    def attend(self, layer: int, x: Tensor, tokens: Tensor | None = None) -> tuple[Tensor, Past]:
        """z at every position. Give `tokens` where x is still their embedding."""
        q, k, v = self._project(layer, x, 0, tokens)
        k, past = self._remember(layer, k, v)
        return causal_attention(self._rotate(q), k, v), past

    def past(self, layer: int, x: Tensor, tokens: Tensor | None = None) -> Past:
        """Before the last layer, it equals what `attend` gives to the last bit."""
        skip_queries = layer == self.config.layers - 1
        return self._remember(layer, *self._project(layer, x, skip_queries, tokens)[-2:])[1]

    def attend_last(self, layer: int, x: Tensor, past: Past) -> tuple[Tensor, Tensor]:
        """z and the pattern [sequence, head, variant, key], from x [sequence, variant, width]."""
        q, k, v = self._project(layer, x, 0)
        k = self._smear(layer, k, past.previous_key)
        q, k = (self._rotate(y, last=True).transpose(1, 2) for y in (q, k))
        q = q * q.shape[-1] ** -0.5
        earlier = q @ past.keys.contiguous().mT  # or the product would copy them transposed
        pattern = torch.cat([earlier, (q * k).sum(-1, keepdim=True)], -1).softmax(-1)
        z = pattern[..., :-1] @ past.values + pattern[..., -1:] * v.transpose(1, 2)
        return z.transpose(1, 2), pattern

    def finish(self, layer: int, x: Tensor, z: Tensor, sites: Sites) -> Tensor:
        out = self.blocks[layer].attn.out
        z = sites("attn.hook_z", z).flatten(-2)
        return self.feed_forward(layer, _write(out, z, x, sites, "hook_attn_out"), sites)

    def feed_forward(self, layer: int, x: Tensor, sites: Sites) -> Tensor:
        norm, mlp = self.blocks[layer].ln2, self.blocks[layer].mlp
        if norm is not None and mlp is not None:
            x = sites("hook_resid_mid", x)
            up = normalise(norm, x), mlp.up.weight, mlp.up.bias
            relu = self.config.activation == "relu"
            hidden = rectified(*up) if relu else mlp.activation(linear(*up))
            x = _write(mlp.down, hidden, x, sites, "hook_mlp_out")
        return sites("hook_resid_post", x)

    def logits(self, x: Tensor) -> Tensor:
        return self.module.logits(x, NO_SITES)

    def _project(
        self, layer: int, x: Tensor, first: int, tokens: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        """Queries, keys and values from the `first` of them, [sequence, position, head, d_head]."""
        block, rows = self.blocks[layer], slice(first * self.config.width, None)
        weight, bias = block.attn.qkv.weight, block.attn.qkv.bias
        if self.module.pos_embed is not None or self.config.vocabulary > x.shape[:2].numel():
            tokens = None
        x = normalise(block.ln1, x if tokens is None else self.module.embed.weight)
        y = linear(x, weight[rows], None if bias is None else bias[rows])
        y = y if tokens is None else torch.nn.functional.embedding(tokens, y)
        return torch.unflatten(y, -1, (3 - first, self.config.heads, -1)).unbind(2)

    def _remember(self, layer: int, k: Tensor, v: Tensor) -> tuple[Tensor, Past]:
        previous = k[:, -2:-1].clone()
        if self.config.smeared_keys:
            k = self._smear(layer, k, torch.cat([k[:, :1], k[:, :-1]], 1))
        k = self._rotate(k)
        return k, Past(k[:, :-1].transpose(1, 2), v[:, :-1].transpose(1, 2), previous)

    def _smear(self, layer: int, k: Tensor, previous: Tensor) -> Tensor:
        smear = self.blocks[layer].attn.smear
        return k if smear is None else previous + smear.sigmoid() * (k - previous)

    def _rotate(self, x: Tensor, last: bool = False) -> Tensor:
        if self._turn is None:
            return x
        pairs = torch.view_as_complex(torch.unflatten(x, -1, (-1, 2)))
        turned = pairs * self._turn[-1] if last else pairs.mul_(self._turn)
        return torch.view_as_real(turned).flatten(-2)


def _write(layer: torch.nn.Linear, inner: Tensor, x: Tensor, sites: Sites, site: str) -> Tensor:
    """Add a projection of `inner` to the residual stream x."""
    if sites.wants(site):
        return x + sites(site, linear(inner, layer.weight, layer.bias))
    return linear(inner, layer.weight, layer.bias, plus=x)
