import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import scaled_dot_product_attention
from torch.testing import assert_close

from ialg.probes.engine.one_key import Attended

LENGTH = 7


@given(st.integers(0, 2**31), st.integers(0, LENGTH - 2), st.sampled_from([0, 1, 30, 300]))
def test_replacing_a_key_equals_attending_again_however_saturated(seed, position, sharpness):
    q, k, v, new = torch.randn(4, 3, 2, LENGTH, 4, generator=torch.Generator().manual_seed(seed))
    q = q * sharpness
    scores = q @ k.mT / 2 + torch.full((LENGTH, LENGTH), -torch.inf).triu(1)
    later = Attended.of(q.transpose(1, 2), scores, v).last(LENGTH - position - 1)
    keys, values = (torch.stack([x[:, :, position], new[:, :, i]], 2) for i, x in enumerate((k, v)))
    found = later.replacing(position, keys, values)

    k[:, :, position], v[:, :, position] = new[:, :, 0], new[:, :, 1]
    wanted = scaled_dot_product_attention(q.double(), k.double(), v.double(), is_causal=True)
    assert_close(found.transpose(1, 2), wanted[:, :, position + 1 :].float(), atol=1e-4, rtol=0)
