import pytest
import torch
from torch.testing import assert_close

from ialg.algebra.sampler import sample
from ialg.probes.engine.attribution import attribute, lens, residual_sites
from ialg.probes.engine.interventions import ablate
from ialg.probes.engine.native import Native
from ialg.probes.engine.running import chunks

BATCH = sample("train", 5, 4, 0)


@pytest.mark.parametrize("under", [[], [ablate("0.1")]])
def test_the_parts_add_up_to_the_logits_and_the_lens_ends_at_them(any_module, under):
    model = Native(any_module)
    chunk = next(chunks(model, BATCH.tokens))
    seen, logits = chunk.read(residual_sites(model.shape), under), next(chunk.logits([under]))
    whole = attribute(model, seen)
    assert_close(whole.pushes.sum(1), logits, atol=1e-4, rtol=0)
    assert len(whole.names) == whole.pushes.shape[1]
    assert_close(lens(model, seen)[1][:, -1], logits, atol=1e-4, rtol=0)

    tokens = torch.tensor(BATCH.tokens[:, 1:3]).long()
    some = whole.pushes.take_along_dim(tokens[:, None], 2)
    assert_close(attribute(model, seen, tokens).pushes, some, atol=1e-5, rtol=0)


def test_a_head_that_is_zeroed_pushes_nothing(module):
    model = Native(module)
    seen = next(chunks(model, BATCH.tokens)).read(
        residual_sites(model.shape), [ablate("1.0", "zero")]
    )
    silent = attribute(model, seen).heads.abs().amax((0, 3)) == 0
    assert silent.nonzero().tolist() == [[1, 0]]
