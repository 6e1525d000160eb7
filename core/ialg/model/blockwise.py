"""The trainer's causal attention, on heads' vectors [batch, head, position, d_head].

Its backward pass is written out, and gives first derivatives only.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from ialg.model.compiled import take

BLOCK = 128  # the most queries at a time, so that their scores stay in cache
_LOG2_E = 1.4426950408889634


class Toll(NamedTuple):
    """Gradients are taken as if the loss held `price` times all attention past the window."""

    window: int  # the latest tokens, counting the query's own
    price: Tensor


def attend(
    q: Tensor, k: Tensor, v: Tensor, rows: Tensor | None, toll: Toll | None = None
) -> Tensor:
    """`rows` are the queries' positions, where they are not every position."""
    if q.device.type == "cpu" or toll is not None:
        flat = (x.flatten(0, 1) for x in (q * q.shape[-1] ** -0.5, k, v))
        z: Tensor = _Blockwise.apply(*flat, rows, *toll or (0, None))
        return z.view_as(q)
    mask = None if rows is None else rows[:, None] >= torch.arange(k.shape[2], device=k.device)
    return scaled_dot_product_attention(q, k, v, attn_mask=mask, is_causal=rows is None)


def _blocks(queries: int, keys: int, rows: Tensor | None) -> list[tuple[slice, int]]:
    """Each block's queries, and how many keys they can see.

    Small blocks skip more masked scores, and large ones multiply faster. Their size is a multiple
    of 32, the CPU's vector width.
    """
    size = BLOCK if rows is not None else min(-(-queries // 128) * 32, BLOCK)
    ends = [*reversed(range(queries, size // 2, -size))] or [queries]
    return [(slice(a, b), b if rows is None else keys) for a, b in pairwise([0, *ends])]


def _masks(k: Tensor, rows: Tensor | None, window: int) -> Tensor:
    """[2, key, query]: what is added to a score, and 1 where the key is past the window."""
    every = torch.arange(k.shape[1], device=k.device)
    queries, keys = every if rows is None else rows, every[:, None]
    hidden, paying = (x.to(k.dtype) for x in (keys > queries, keys + window <= queries))
    masks = torch.stack([hidden * -1e30, paying])
    return take(masks, 1, every)  # stored, so that compiled loops only load it


class _Blockwise(torch.autograd.Function):
    """Batched products over causal blocks. The fused kernel's backward pass is slow on a CPU.

    Scores are [key, query], so that sums over keys add whole vectors. A query's weights are never
    divided by their total. The narrow vectors beside them are.
    """

    @staticmethod
    def forward(
        ctx: Any,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        rows: Tensor | None,
        window: int,
        price: Tensor | None,
    ) -> Tensor:
        ctx.blocks = _blocks(q.shape[1], k.shape[1], rows)
        hidden, paying = _masks(k, rows, window)
        kept, totals, fars, outputs = [], [], [], []
        for queries, keys in ctx.blocks:
            qs, ks, vs = (x.contiguous() for x in (q[:, queries], k[:, :keys], v[:, :keys]))
            scores = ks @ qs.mT + hidden[:keys, queries]
            weights = ((scores - scores.amax(1, keepdim=True)) * _LOG2_E).exp2()  # faster than exp
            kept += [qs, ks, vs, weights]
            outputs.append(weights.mT @ vs)  # before the sums, or the compiler repeats the powers
            totals.append(weights.sum(1, dtype=torch.float32))
            if price is not None:
                fars.append((weights * paying[:keys, queries]).sum(1, dtype=torch.float32))
        share = 1 / torch.cat(totals, 1)
        z = (torch.cat(outputs, 1) * share[..., None]).to(q.dtype)
        far = torch.cat(fars, 1) * share if fars else None
        ctx.save_for_backward(z, paying, price, share, far, *kept)
        return z

    @staticmethod
    def backward(ctx: Any, dz: Tensor) -> tuple[Tensor | None, ...]:
        z, paying, price, share, far, *kept = ctx.saved_tensors
        mean = (dz.float() * z).sum(-1)  # of d(pattern), under the pattern
        mean = (mean if price is None else mean + price * far) * share
        dq, dk, dv = [], [], []
        for block, (queries, keys) in enumerate(ctx.blocks):
            qs, ks, vs, weights = kept[4 * block : 4 * block + 4]
            dzs = (dz[:, queries] * share[:, queries, None]).to(z.dtype).contiguous()
            dweights = vs @ dzs.mT - mean[:, None, queries]
            if price is not None:
                dweights = dweights + price * share[:, None, queries] * paying[:keys, queries]
            dscores = (weights * dweights).to(z.dtype)
            dq.append(dscores.mT @ ks)
            dk.append(dscores @ qs)
            dv.append(weights @ dzs)
        return torch.cat(dq, 1), _overlaid(dk), _overlaid(dv), None, None, None


def _overlaid(parts: list[Tensor]) -> Tensor:
    """The sum of tensors [batch, key, d_head] that each cover the first keys, the last all."""
    total = parts.pop()
    for part in parts:
        total = total + torch.nn.functional.pad(part, (0, 0, 0, total.shape[1] - part.shape[1]))
    return total
