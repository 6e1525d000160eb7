"""Causal attention on heads' vectors [batch, head, position, d_head], without the pattern."""

from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from ialg.model.compiled import take

BLOCK = 128  # the most queries at a time, so that their scores stay in cache


def visible(rows: Tensor, keys: int) -> Tensor:
    """[row, key]: whether the query at each of these positions may read each key."""
    return rows[:, None] >= torch.arange(keys, device=rows.device)


class Toll(NamedTuple):
    """Gradients are taken as if the loss held `price` times all attention past the window."""

    window: int  # the latest tokens, counting the query's own
    price: Tensor


def attend(
    q: Tensor, k: Tensor, v: Tensor, rows: Tensor | None, toll: Toll | None = None
) -> Tensor:
    """`rows` are the queries' positions, where they are not every position."""
    if q.requires_grad and (q.device.type == "cpu" or toll is not None):
        flat = (x.flatten(0, 1) for x in (q * q.shape[-1] ** -0.5, k, v))
        z: Tensor = _Blockwise.apply(*flat, rows, *toll or (0, None))  # type: ignore[no-untyped-call]
        return z.view_as(q)
    mask = None if rows is None else visible(rows, k.shape[2])
    return scaled_dot_product_attention(q, k, v, attn_mask=mask, is_causal=rows is None)


def _blocks(queries: int, keys: int, rows: Tensor | None) -> list[tuple[slice, int]]:
    """Each block's queries, and how many keys they can see.

    Small blocks skip more masked scores, and large ones multiply faster. Vectors hold 32 numbers.
    """
    size = BLOCK if rows is not None else min(-(-queries // 128) * 32, BLOCK)
    ends = [*range(size, queries - size // 2, size), queries]
    return [(slice(a, b), b if rows is None else keys) for a, b in pairwise([0, *ends])]


def _past(places: Tensor, keys: Tensor, distance: int) -> Tensor:
    """[row, key]: 1 where the key is at least so far back. Booleans would not be vectorised."""
    return (places[:, None] - (distance - 1) - keys).clamp(0, 1)


class _Blockwise(torch.autograd.Function):
    """Batched products over causal blocks. The fused kernel's backward pass is slow on a CPU.

    A row of weights is never divided by its total. The narrow vectors beside it are.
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
        ctx.blocks, ctx.window = _blocks(q.shape[1], k.shape[1], rows), window
        every = torch.arange(k.shape[1], device=q.device)
        keys_at = take(every.float(), 0, every)  # stored, so that compiled loops only load it
        queries_at = keys_at if rows is None else take(keys_at, 0, rows)
        kept, totals, fars, outputs = [], [], [], []
        for queries, keys in ctx.blocks:
            places = queries_at[queries], keys_at[:keys]
            qs, ks, vs = (x.contiguous() for x in (q[:, queries], k[:, :keys], v[:, :keys]))
            scores = qs @ ks.mT + (_past(*places, 0) - 1) * 1e30
            weights = (scores - scores.amax(-1, keepdim=True)).exp()
            totals.append(weights.sum(-1, keepdim=True))
            if price is not None:
                fars.append((weights * _past(*places, window)).sum(-1, keepdim=True))
            kept += [qs, ks, vs, weights.to(q.dtype)]
            outputs.append(kept[-1] @ vs)
        share = 1 / torch.cat(totals, 1)
        z = (torch.cat(outputs, 1) * share).to(q.dtype)
        far = torch.cat(fars, 1) * share if fars else None
        ctx.save_for_backward(z, queries_at, keys_at, price, share, far, *kept)
        return z

    @staticmethod
    def backward(ctx: Any, dz: Tensor) -> tuple[Tensor | None, ...]:
        z, queries_at, keys_at, price, share, far, *kept = ctx.saved_tensors
        mean = (dz.float() * z).sum(-1, keepdim=True)  # of d(pattern), under the pattern
        mean = (mean if price is None else mean + price * far) * share
        dq, dk, dv = [], [], []
        for block, (queries, keys) in enumerate(ctx.blocks):
            qs, ks, vs, weights = kept[4 * block : 4 * block + 4]
            dzs = (dz[:, queries] * share[:, queries]).to(z.dtype).contiguous()
            dweights = dzs @ vs.mT - mean[:, queries]
            if price is not None:
                paying = _past(queries_at[queries], keys_at[:keys], ctx.window)
                dweights = dweights + price * share[:, queries] * paying
            dscores = (weights * dweights).to(z.dtype)
            dq.append(dscores @ ks)
            dk.append(dscores.mT @ qs)
            dv.append(weights.mT @ dzs)
        return torch.cat(dq, 1), _overlaid(dk), _overlaid(dv), None, None, None


def _overlaid(parts: list[Tensor]) -> Tensor:
    """The sum of tensors [batch, key, d_head] that each cover the first keys, the last all."""
    total = parts.pop()
    for part in parts:
        total = total + torch.nn.functional.pad(part, (0, 0, 0, total.shape[1] - part.shape[1]))
    return total
