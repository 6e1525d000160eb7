"""The faster linear layer is torch's own, to rounding."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.autograd import forward_ad
from torch.nn import functional
from torch.testing import assert_close

from ialg.model import linear as module
from ialg.model.linear import linear

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")


@pytest.fixture(autouse=True, scope="module")
def on_any_processor():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "_onednn_is_faster", lambda: True)
        yield


def random(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


@given(st.integers(0, 40), st.integers(1, 30), st.booleans(), st.booleans())
def test_any_shape_and_layout_gives_the_float64_product(batch, positions, biased, transposed):
    x = random(positions, batch, 192).transpose(0, 1)
    weight = random(192, 700).T if transposed else random(800, 192)[100:]
    bias = random(700) if biased else None
    with torch.no_grad():
        found = linear(x, weight, bias)
    exact = x.double() @ weight.double().T + (bias if biased else 0)
    assert_close(found, exact.float(), atol=1e-4, rtol=0)


@torch.no_grad()
def test_vmap_and_forward_derivatives_still_work_under_no_grad():
    x, weight = random(2, 256, 192), random(700, 192)
    wanted, close = functional.linear(x, weight), {"atol": 1e-4, "rtol": 0}
    assert_close(torch.vmap(linear, (0, None))(x, weight), wanted, **close)
    assert_close(torch.func.jvp(lambda x: linear(x, weight), (x,), (x,))[1], wanted, **close)
    with forward_ad.dual_level():
        dual = linear(forward_ad.make_dual(x, x), weight)
        assert_close(forward_ad.unpack_dual(dual).tangent, wanted, **close)
