"""Causal attention on heads' vectors [batch, head, position, d_head], without the pattern."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

BLOCK = 128  # queries at a time: small enough to skip most masked scores, and to stay in cache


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
    """Each block's queries, and how many keys they can see."""
    starts = range(0, queries, BLOCK)
    return [(slice(s, s + BLOCK), min(s + BLOCK, keys) if rows is None else keys) for s in starts]


class _Blockwise(torch.autograd.Function):
    """Batched products over causal blocks. The fused kernel's backward pass is slow on a CPU."""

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
        positions = torch.arange(q.shape[1], device=q.device) if rows is None else rows
        patterns, outputs = [], []
        for queries, keys in ctx.blocks:
            mask = torch.where(visible(positions[queries], keys), 0.0, -1e30).to(q.dtype)
            patterns.append(torch.baddbmm(mask, q[:, queries], k[:, :keys].mT).softmax(-1))
            outputs.append(patterns[-1] @ v[:, :keys])
        z = torch.cat(outputs, 1)
        ctx.save_for_backward(q, k, v, z, positions, price, *patterns)
        return z

    @staticmethod
    def backward(ctx: Any, dz: Tensor) -> tuple[Tensor | None, ...]:
        q, k, v, z, positions, price, *patterns = ctx.saved_tensors
        dz = dz.contiguous()
        mean = (dz.float() * z).sum(-1, keepdim=True).to(z.dtype)  # of d(pattern), under pattern
        dq, dk, dv = [], torch.zeros_like(k), torch.zeros_like(v)
        for (queries, keys), pattern in zip(ctx.blocks, patterns, strict=True):
            dpattern = dz[:, queries] @ v[:, :keys].mT - mean[:, queries]
            if price is not None:
                cost = (price * visible(positions[queries] - ctx.window, keys)).to(z.dtype)
                dpattern = dpattern + cost - (pattern * cost).sum(-1, keepdim=True)
            dscores = pattern * dpattern
            dq.append(dscores @ k[:, :keys])
            unseen = (0, 0, 0, k.shape[1] - keys)
            dk = dk + torch.nn.functional.pad(dscores.mT @ q[:, queries], unseen)
            dv = dv + torch.nn.functional.pad(pattern.mT @ dz[:, queries], unseen)
        return torch.cat(dq, 1), dk, dv, None, None, None
