"""The two products that inference spends its time in, each by the fastest route on a CPU."""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

_ONEDNN = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
_ONEDNN_ROWS = 512  # below this, its cost of setting up outweighs its speed
_QUERIES = 32


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, plus: Tensor | None = None) -> Tensor:
    """`plus + x @ weight.T + bias`. On AMD processors oneDNN is twice as fast as torch's MKL."""
    large = x.numel() >= _ONEDNN_ROWS * x.shape[-1]
    if not (_ONEDNN and large and x.is_cpu and x.dtype == torch.float32 and not x.requires_grad):
        y = functional.linear(x, weight, bias)
    elif plus is None:
        y = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    else:
        y, plus = torch.ops.mkldnn._linear_pointwise.binary(x, plus, weight, bias, "add"), None
    return y if plus is None else y + plus


@lru_cache(maxsize=2)
def _mask(positions: int) -> Tensor:
    return torch.full((positions, positions), -torch.inf).triu(1)


def causal_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """From and to [sequence, position, head, d_head].

    torch's CPU kernel skips masked keys only in blocks of 512, so shorter blocks are cut here.
    """
    positions = q.shape[1]
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    if not q.is_cpu or not 2 * _QUERIES < positions <= 512:
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2)
    mask, blocks = _mask(positions), []
    for start in range(0, positions, _QUERIES):
        rows, keys = slice(start, start + _QUERIES), slice(start + _QUERIES)
        z = functional.scaled_dot_product_attention(
            q[:, :, rows], k[:, :, keys], v[:, :, keys], mask[rows, keys]
        )
        blocks.append(z.transpose(1, 2))
    return torch.cat(blocks, 1)
