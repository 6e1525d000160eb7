"""Linear layers, by the faster of torch's two float32 libraries for the CPU.

torch multiplies float32 matrices with MKL, which leaves AVX-512 unused on AMD's processors. There
oneDNN is twice as fast, at the same precision. It lacks most derivatives, so only no_grad has it.
"""

from functools import cache

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn import functional

# Below these, setting it up costs most of the gain. Smaller weights need many more rows.
_LEAST_ROWS, _LARGE_WEIGHTS, _LEAST_PRODUCTS = 16, 2**17, 2**24
_MANY_ROWS = 256


@cache
def _onednn_is_faster() -> bool:
    cpu = torch.cpu.get_capabilities()
    is_amd = "AMD" in cpu.get("cpu_name", "")
    has_onednn: bool = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
    return is_amd and bool(cpu.get("avx512_f")) and has_onednn


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if torch.is_grad_enabled() or not _suits_onednn(x, weight):
        return functional.linear(x, weight, bias)
    rows = x.reshape(-1, x.shape[-1])
    # oneDNN compiles and keeps half a megabyte for each shape, so use four sizes to a doubling.
    count = rows.shape[0]
    missing = -count % max(2 ** count.bit_length() // 8, _LEAST_ROWS)
    padded = torch.cat([rows, rows[:missing]]) if missing else rows
    if count < _MANY_ROWS:
        products = functional.linear(padded.to_mkldnn(), weight, bias).to_dense()
    else:
        products = _as_convolution(padded, weight, bias)
    return products[:count].view(*x.shape[:-1], -1)


def _as_convolution(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """This copies the weights, and not the rows. torch gives oneDNN batches of 16 or more."""
    images = rows.contiguous().view(_LEAST_ROWS, -1, 1, rows.shape[1]).permute(0, 3, 1, 2)
    products = functional.conv2d(images, weight[:, :, None, None], bias)
    return products.permute(0, 2, 3, 1).flatten(0, 2)


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    rows, weights = x.shape[:-1].numel(), weight.numel()
    return (
        (weights >= _LARGE_WEIGHTS or rows * weights >= _LEAST_PRODUCTS)
        and rows >= _LEAST_ROWS
        and x.is_cpu
        and x.dtype == weight.dtype == torch.float32
        and _onednn_is_faster()
        and not torch.is_autocast_enabled("cpu")
        and all(map(_is_plain, (x, weight)))
    )


def _is_plain(x: Tensor) -> bool:
    """It is not when vmap or a forward derivative follows it, as they do under no_grad too."""
    if torch.func.debug_unwrap(x) is not x:
        return False
    return forward_ad.unpack_dual(x).tangent is None  # type: ignore[no-untyped-call]


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)
