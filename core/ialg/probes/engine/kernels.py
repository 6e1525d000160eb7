"""The operations that inference spends its time in, each by the fastest route on a CPU."""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

from ialg.model.transformer import EPSILON, Norm, Sites

_ONEDNN = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
_ROWS = 512  # below this, setting up a faster route costs more than it saves
_QUERIES = 32


def _wide(x: Tensor) -> bool:
    large = x.numel() >= _ROWS * x.shape[-1]
    return large and x.is_cpu and x.dtype == torch.float32 and not x.requires_grad


def normalise(norm: Norm, x: Tensor) -> Tensor:
    """torch's own kernel takes three times as long on rows this short."""
    if not _wide(x):
        return norm.forward(x, Sites({}))
    y = x - x.mean(-1, keepdim=True)
    y *= (torch.linalg.vector_norm(y, dim=-1, keepdim=True) ** 2 / y.shape[-1] + EPSILON).rsqrt()
    return norm.affine(y)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, plus: Tensor | None = None) -> Tensor:
    """`plus + x @ weight.T + bias`. On AMD processors oneDNN is twice as fast as torch's MKL."""
    if not (_ONEDNN and _wide(x)):
        y = functional.linear(x, weight, bias)
    elif plus is None:
        y = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    else:
        y, plus = torch.ops.mkldnn._linear_pointwise.binary(x, plus, weight, bias, "add"), None
    return y if plus is None else y + plus


def rectified(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """The ReLU of `linear`, in the same pass."""
    if not (_ONEDNN and _wide(x)):
        return functional.linear(x, weight, bias).relu_()
    y: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "relu", [], "")
    return y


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
