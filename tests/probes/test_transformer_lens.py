"""The engine beside TransformerLens's own hooks, on its own model with the same weights."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from ialg.algebra.pairs import copy_pairs
from ialg.algebra.topics.copying import indirect_effects
from ialg.model.hooked import HookedModel
from ialg.model.lens import to_transformer_lens
from ialg.probes.engine.evaluation import evaluate
from ialg.probes.engine.interventions import ablate, swap
from ialg.probes.engine.native import Native
from ialg.probes.engine.running import chunks
from ialg.tasks import make_task

PAIRS = copy_pairs("verbatim", 12, 6, 0)
BASE, SOURCE = (torch.tensor(side.tokens).long() for side in (PAIRS.base, PAIRS.source))


@pytest.fixture(scope="module")
def peer(module):
    return to_transformer_lens(module)


def ours(module, interventions):
    chunk = next(chunks(Native(module), PAIRS.base.tokens, paired=PAIRS.source.tokens))
    return next(chunk.logits([interventions]))


def put(index, value):
    def hook(x, hook):
        x = x.clone()
        x[index] = value[index]
        return x

    return hook


@pytest.mark.parametrize("mode", ["resample", "mean", "zero"])
def test_ablations_agree_with_transformer_lens(module, peer, mode):
    everywhere = slice(None)
    parts = {
        "0.1": ("blocks.0.attn.hook_z", (everywhere, everywhere, 1)),
        "mlp.1": ("blocks.1.hook_mlp_out", everywhere),
        "2.0": ("blocks.2.attn.hook_z", (everywhere, everywhere, 0)),
    }
    stand_in = {
        "resample": lambda x: x.roll(1, 0),
        "mean": lambda x: x.mean(0).expand_as(x),
        "zero": torch.zeros_like,
    }[mode]
    _, cache = peer.run_with_cache(BASE)
    hooks = {part: (site, put(at, stand_in(cache[site]))) for part, (site, at) in parts.items()}
    for chosen in (*([part] for part in parts), list(parts)):
        theirs = peer.run_with_hooks(BASE, fwd_hooks=[hooks[part] for part in chosen])[:, -1]
        assert_close(ours(module, [ablate(p, mode) for p in chosen]), theirs, atol=1e-4, rtol=0)


def test_indirect_effects_agree_with_a_transformer_lens_loop(module, peer):
    def target(logits):
        return logits[:, -1].softmax(-1)[range(12), PAIRS.targets.tolist()].mean().item()

    heads, (_, cache) = Native(module).shape.all_heads, peer.run_with_cache(SOURCE)
    theirs = []
    for head in heads:
        hook = put((slice(None), -1, head.head), cache[head.site])
        theirs.append(target(peer.run_with_hooks(BASE, fwd_hooks=[(head.site, hook)])))
    found = indirect_effects(Native(module), PAIRS, [[head] for head in heads])
    assert np.allclose([e.value for e in found], np.array(theirs) - target(peer(BASE)), atol=1e-6)
    assert max(abs(effect.value) for effect in found) > 1e-3


def test_a_subspace_swap_agrees_with_transformer_lens_interchange(module, peer):
    from transformer_lens.tools.analysis import interchange

    site, basis = "blocks.1.hook_attn_out", interchange.random_basis(16, 5, seed=0)
    theirs = interchange.run_with_intervention(
        peer,
        site,
        interchange.SubspaceInterchange(basis),
        BASE,
        peer.run_with_cache(SOURCE)[1][site][:, -1],
        lambda tokens: peer(tokens)[:, -1],
        positions=torch.full((12,), BASE.shape[1] - 1),
    )
    assert_close(ours(module, [swap(site, basis)]), theirs, atol=1e-4, rtol=0)


def test_a_hook_that_the_user_added_stays_in_force(module):
    hooked = HookedModel(module, make_task({}))
    hooked.add_hook("blocks.0.attn.hook_z", lambda z, hook: z * torch.tensor([[0], [1]]))
    found = evaluate(hooked, PAIRS.base, [ablate("0.1", "zero")])
    expected = evaluate(module, PAIRS.base, [ablate("0.0", "zero"), ablate("0.1", "zero")])
    assert np.allclose(found.probabilities, expected.probabilities, atol=1e-6)
