"""The trainer's operations, restated so that torch's CPU compiler makes fast backward passes."""

from typing import Any, cast

import torch
from torch import Tensor


def take(x: Tensor, dim: int, index: Tensor) -> Tensor:
    """`index_select` of distinct places. The compiler would index anew in each loop after it."""
    if not torch.compiler.is_compiling():
        return x.index_select(dim, index)
    return cast(Tensor, _select(x, dim, index))


@torch.library.custom_op("ialg::select", mutates_args=())
def _select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    return x.index_select(dim, index)


@torch.library.custom_op("ialg::spread", mutates_args=())
def _spread(x: Tensor, dim: int, index: Tensor, shape: list[int]) -> Tensor:
    whole = x.new_zeros(shape)
    whole[(slice(None),) * dim + (index,)] = x
    return whole


def _remember(ctx: Any, inputs: tuple[Tensor, int, Tensor], output: Tensor) -> None:
    x, ctx.dim, index = inputs
    ctx.shape = list(x.shape)
    ctx.save_for_backward(index)


_select.register_fake(lambda x, dim, index: x.index_select(dim, index))
_spread.register_fake(lambda x, dim, index, shape: x.new_empty(shape))
_select.register_autograd(
    lambda ctx, dy: (_spread(dy, ctx.dim, *ctx.saved_tensors, ctx.shape), None, None),
    setup_context=_remember,
)


class Relu(torch.autograd.Function):
    """The stock one is compiled to store a mask of booleans, which takes longer than a product."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        y = x.relu()
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Tensor:
        (y,) = ctx.saved_tensors
        return dy * torch.clamp(y * 1e30, max=1)


class Rotate(torch.autograd.Function):
    """Rotary positions without complex numbers or strides, neither of which is vectorised."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, rotary: Tensor) -> Tensor:
        ctx.save_for_backward(rotary)
        return (x * rotary[0] + _partners(x) * rotary[1]).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, None]:
        (rotary,) = ctx.saved_tensors
        return (dy * rotary[0] - _partners(dy) * rotary[1]).to(dy.dtype), None


def _partners(x: Tensor) -> Tensor:
    """Swap each adjacent pair, as the two halves of one integer twice as wide."""
    bits = 8 * x.element_size()
    pairs = x.contiguous().view(torch.int32 if bits == 16 else torch.int64)
    swapped: Tensor = pairs << bits | pairs >> bits & 2**bits - 1
    return swapped.view(x.dtype)
