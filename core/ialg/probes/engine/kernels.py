"""The operations that inference spends its time in, each by the fastest route on a CPU."""

from functools import lru_cache
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional

from ialg.model.hardware import fast_bfloat16
from ialg.model.transformer import EPSILON, Norm, Sites

_HAS_ONEDNN = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
_ONEDNN = [torch.float32, *[torch.bfloat16] * fast_bfloat16("cpu")] * _HAS_ONEDNN  # its types
_ROWS = 512  # below this, setting up a faster route costs more than it saves
_QUERIES = 32


def _wide(x: Tensor) -> bool:
    return x.numel() >= _ROWS * x.shape[-1] and x.is_cpu and not x.requires_grad


def normalise(norm: Norm, x: Tensor) -> Tensor:
    """torch's own kernel takes three times as long on rows this short."""
    if not _wide(x):
        return norm.forward(x, Sites({}))
    y = x.to(torch.float32, copy=True)
    y -= y.mean(-1, keepdim=True)
    y *= (torch.linalg.vector_norm(y, dim=-1, keepdim=True) ** 2 / y.shape[-1] + EPSILON).rsqrt()
    return norm.affine(y.to(x.dtype))


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, plus: Tensor | None = None) -> Tensor:
    """`plus + x @ weight.T + bias`. On AMD processors oneDNN is twice as fast as torch's MKL."""
    if not (x.dtype in _ONEDNN and _wide(x)):
        y = functional.linear(x, weight, bias)
    elif plus is None:
        y = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    else:
        y, plus = torch.ops.mkldnn._linear_pointwise.binary(x, plus, weight, bias, "add"), None
    return y if plus is None else y + plus


def rectified(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """The ReLU of `linear`, in the same pass."""
    if not (x.dtype in _ONEDNN and _wide(x)):
        return functional.linear(x, weight, bias).relu_()
    y: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "relu", [], "")
    return y


@lru_cache(maxsize=2)
def _mask(positions: int, dtype: torch.dtype) -> Tensor:
    return torch.full((positions, positions), -torch.inf, dtype=dtype).triu(1)


def causal_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """From and to [sequence, position, head, d_head].

    torch's CPU kernel skips masked keys only in blocks of 512, so shorter blocks are cut here.
    """
    positions = q.shape[1]
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    if not q.is_cpu or not 2 * _QUERIES < positions <= 512:
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2)
    mask, blocks = _mask(positions, q.dtype), []
    attend = functional.scaled_dot_product_attention if q.dtype == torch.float32 else _unfused
    for start, end in pairwise([0, *reversed(range(positions, _QUERIES // 2, -_QUERIES))]):
        z = attend(q[:, :, start:end], k[:, :, :end], v[:, :, :end], mask[start:end, :end])
        blocks.append(z.transpose(1, 2))
    return torch.cat(blocks, 1)


def _unfused(q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
    """In bfloat16 this takes half the fused kernel's time. Softmax is faster down columns."""
    scores = k.contiguous() @ q.contiguous().mT
    torch.add(mask.T.contiguous(), scores, alpha=q.shape[-1] ** -0.5, out=scores)
    return scores.softmax(-2).mT @ v
