"""Attention from the last position alone, without making the other positions' keys and values.

The query is taken back through the keys' weights, and meets the input itself. The input is mixed by
the pattern, and only that mix goes through the values' weights. So a position costs a product with
each head, and not with each of a head's coordinates. Only those that rotate are still projected.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ialg.model.linear import linear
from ialg.model.rotary import rotate


class Projection(NamedTuple):
    weight: Tensor  # [head, d_head, width]
    bias: Tensor | None  # [head, d_head]


def scores(q: Tensor, x: Tensor, keys: Projection, rotary: Tensor | None, turning: int) -> Tensor:
    """[batch, head, position], of a rotated q [batch, head, d_head] with the keys of x.

    The first `turning` coordinates of a head rotate.
    """
    weight, bias = keys
    still = q[..., turning:]
    found = (still.transpose(0, 1) @ weight[:, turning:]).transpose(0, 1) @ x.mT
    if bias is not None:
        found += (still * bias[:, turning:]).sum(-1, keepdim=True)
    if rotary is not None and turning:
        k = linear(x, weight[:, :turning].flatten(0, 1))
        k = k if bias is None else k.add_(bias[:, :turning].flatten())
        k = rotate(torch.unflatten(k, -1, (-1, turning)), rotary[..., :turning])
        # With each head's query in a block of its own, one product sums within the heads.
        apart = torch.diag_embed(q[..., :turning].mT, dim1=1, dim2=2).flatten(2)
        found += apart @ k.flatten(2).mT
    return found


def mixed(pattern: Tensor, x: Tensor, values: Projection) -> Tensor:
    """[batch, head, d_head]: the values of x, summed by a pattern [batch, head, position]."""
    weight, bias = values
    z = ((pattern @ x).transpose(0, 1) @ weight.mT).transpose(0, 1)
    return z if bias is None else z + pattern.sum(-1, keepdim=True) * bias
