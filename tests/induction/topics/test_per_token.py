"""The loss on each token: its fall, its components, and ablation with the patterns held."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy

import ialg
from ialg import InputError, measure
from ialg.induction.topics.components import principal
from ialg.induction.topics.passage import KINDS, kinds_of


def losses(model, tokens):
    tokens = torch.tensor(tokens).long()
    return cross_entropy(model(tokens[:, :-1]).mT, tokens[:, 1:], reduction="none").detach().numpy()


@given(st.lists(st.integers(0, 3), min_size=2, max_size=12))
def test_a_tokens_kind_says_what_a_lookup_would_do(row):
    for i, kind in enumerate(kinds_of(np.array([row]))[0]):
        followers = [row[j + 1] for j in range(i) if row[j] == row[i]]
        right = "copying is right" if row[i + 1] in followers else "copying is wrong"
        assert KINDS[kind] == (right if followers else "nothing to copy")


def test_a_passage_is_coloured_where_the_planted_head_copies(keyed):
    found = measure("passage", keyed, before=0, text="wxyzwxyq", n=16)
    tokens = [[62, *keyed.task.encode("wxyzwxyq")]]
    before, after = (losses(ialg.load(keyed, step), tokens)[0] for step in (0, 10))
    assert np.allclose(found.falls, before - after, atol=1e-5)
    assert "".join(found.tokens) == "wxyzwxyq" and found.falls[5:7].min() > 3 > -1 > found.falls[7]
    right, wrong, new = (kind.fall for kind in found.kinds)
    assert right.low > 2 and wrong.high < 0 and abs(new.value) < 0.5
    assert found.view().panels[0].values == tuple(found.falls.tolist())


def test_a_passage_is_read_at_the_checkpoints_around_the_window():
    found, window = measure("passage", "induction", n=2), measure("phase-change", "induction")
    assert (window.runs[0].window.start, window.runs[0].window.end) == (405, 527)
    assert (found.before, found.after) == (360, 527)
    with pytest.raises(InputError, match="no phase change"):
        measure("passage", "induction-1l")
    with pytest.raises(InputError, match="must be earlier"):
        measure("passage", "induction", before=1000)


def test_components_are_the_eigenvectors_of_the_covariance():
    table = np.random.default_rng(0).normal(size=(6, 9)) * np.arange(1, 10)
    points, directions, variance = principal(table)
    values, vectors = np.linalg.eigh(np.cov(table.T))
    assert np.allclose(variance, values[:-3:-1] / values.sum())
    assert np.allclose(np.abs(directions @ vectors[:, :-3:-1]), np.eye(2))
    assert np.allclose(points * 3, (table - table.mean(0)) @ directions.T)


def test_the_path_leaves_that_of_one_layer_at_the_phase_change():
    found = measure("loss-components", "induction", others=["induction-1l"], checkpoints=6, n=8)
    deep, shallow = found.runs
    apart = np.linalg.norm(deep.points[:, None] - shallow.points, axis=2).min(1)
    steps = np.array(deep.steps)
    assert apart[steps < 405].max() < 0.3 and apart[steps >= 527].min() > 1
    assert found.copying[0] > 0.6 and len(found.view().panels[0].series) == 2


def test_held_patterns_are_the_intact_ones(dense):
    hooked, tokens = ialg.load(dense), dense.task.held_out(4, 24, 0).tokens
    _, intact = hooked.run_with_cache(tokens[:, :-1])
    hooks = [("blocks.0.attn.hook_z", lambda z, hook: z * torch.tensor([[1], [0]]))]
    hooks += [
        (f"blocks.{i}.attn.hook_pattern", lambda _, hook: intact[hook.name]) for i in range(3)
    ]
    asked = {"n": 4, "ablate": ["0.1"], "mode": "zero"}
    held, free = (measure("icl", dense, hold_patterns=h, **asked).loss for h in (True, False))
    with hooked.hooks(hooks):
        assert np.allclose(held, losses(hooked, tokens).mean(0), atol=1e-5)
    assert np.abs(held - free).max() > 1e-3
    with pytest.raises(InputError, match="changes a pattern"):
        measure("icl", dense, hold_patterns=True, ablate=["1.0.k"])


def test_with_patterns_held_a_head_that_only_feeds_keys_has_little_part(keyed):
    found = measure("heads", keyed, score="icl-effect-held", mode="mean", n=16).scores
    assert found[1, 1] > 2 and abs(found[0, 2]) < 0.3  # it still changes the final norm's scale
