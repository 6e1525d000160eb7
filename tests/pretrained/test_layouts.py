"""Each layout's sites and weights, beside plain torch hooks on transformers' own model."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from ialg import InputError, measure
from ialg.pretrained.bridged import Bridged
from ialg.pretrained.hub import open_pretrained
from ialg.probes.composition import composition
from tests.pretrained.folders import (
    BRIDGED,
    HEADS,
    LAYOUTS,
    NOT_ADDITIVE,
    OURS,
    changing_input,
    heads_output,
    neurons_output,
    original,
    part,
)

TOKENS = torch.randint(1, 200, (3, 40), generator=torch.Generator().manual_seed(0))
CLOSE = {"atol": 2e-4, "rtol": 1e-4}
ADDITIVE = [*OURS, *BRIDGED]


def read(model, *sites):
    seen = {}
    hooks = {site: lambda x, site=site: seen.setdefault(site, x) for site in sites}
    model.forward(TOKENS, hooks, False)
    return [seen[site] for site in sites]


def without_head(x, head=1):
    return x * (torch.arange(HEADS) != head)[:, None]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_logits_attention_and_ablation_are_the_models_own(layout, folder_of):
    model, module = open_pretrained(folder_of(layout)).model, original(folder_of(layout))
    assert isinstance(model, Bridged) == (layout not in OURS)
    theirs = module(TOKENS, output_attentions=True)
    assert_close(model.forward(TOKENS, {}, False), theirs.logits, **CLOSE)
    assert_close(model.forward(TOKENS, {}, True)[:, -1], theirs.logits[:, -1], **CLOSE)
    assert_close(read(model, "blocks.2.attn.hook_pattern")[0], theirs.attentions[2], **CLOSE)

    def plainly(z):
        return without_head(z.unflatten(-1, (HEADS, -1))).flatten(-2)

    with changing_input(heads_output(module, 1), plainly):
        ablated = module(TOKENS).logits
    assert not torch.allclose(ablated, theirs.logits, atol=1e-2)
    hooks = {"blocks.1.attn.hook_z": without_head}
    assert_close(model.forward(TOKENS, hooks, False), ablated, **CLOSE)


@pytest.mark.parametrize("layout", [*ADDITIVE, *NOT_ADDITIVE])
def test_gradients_at_the_neurons_are_the_models_own(layout, folder_of):
    model, module = open_pretrained(folder_of(layout)).model, original(folder_of(layout))
    neurons = read(model, "blocks.1.mlp.hook_post")[0].shape[-1]
    ours, theirs = (torch.ones(neurons, requires_grad=True) for _ in range(2))
    with changing_input(neurons_output(module, 1), lambda x: x * theirs):
        module(TOKENS).logits[:, -1, 5].sum().backward()
    logits = model.forward(TOKENS, {"blocks.1.mlp.hook_post": lambda x: x * ours}, True)
    logits[:, -1, 5].sum().backward()
    assert_close(ours.grad, theirs.grad, **CLOSE)


@pytest.mark.parametrize("layout", ADDITIVE)
def test_folded_weights_give_the_queries_keys_values_and_logits(layout, folder_of):
    model = open_pretrained(folder_of(layout)).model
    before, after = read(model, "blocks.1.hook_resid_pre", "blocks.2.hook_resid_post")
    assert_close(model.unembedding(after), original(folder_of(layout))(TOKENS).logits, **CLOSE)
    for route, made in enumerate(read(model, *(f"blocks.1.attn.hook_{name}" for name in "qkv"))):
        assert_close(model.attention_input(1)(before, route, 3), made[:, :, 3], **CLOSE)


@pytest.mark.parametrize("layout", ["llama", "qwen2", "llama3", "qwen3", "phi3", "cohere"])
@pytest.mark.parametrize("site", ["hook_k_input", "attn.hook_k", "hook_v_input", "attn.hook_v"])
def test_a_head_that_shares_keys_and_values_can_be_given_its_own(layout, site, folder_of):
    """Heads 0 and 1 share. Changing what they share, and keeping head 0's output, is the same."""
    model, module = open_pretrained(folder_of(layout)).model, original(folder_of(layout))
    route, outputs = site.removesuffix("_input")[-1], []
    fused = layout == "phi3"
    projection = part(module, 1, "self_attn.qkv_proj" if fused else f"self_attn.{route}_proj")
    size = heads_output(module, 1).in_features // HEADS
    start = (HEADS + 2 * (route == "v")) * size if fused else 0

    def from_next_sequence(_, inputs, made):
        made[..., start : start + size] = made[..., start : start + size].roll(1, 0)

    with changing_input(heads_output(module, 1), outputs.append):
        module(TOKENS)
        hook = projection.register_forward_hook(from_next_sequence)
        module(TOKENS)
        hook.remove()
    intact, changed = outputs
    intact[..., size : 2 * size] = changed[..., size : 2 * size]
    with changing_input(heads_output(module, 1), lambda _: intact):
        expected = module(TOKENS).logits

    def only_head_1(x):
        return torch.where((torch.arange(HEADS) == 1)[:, None], x.roll(1, 0), x)

    assert_close(model.forward(TOKENS, {f"blocks.1.{site}": only_head_1}, False), expected, **CLOSE)


@pytest.mark.parametrize("layout", ["gpt2", "neox", "llama", "qwen3", "cohere"])
def test_the_mlps_input_is_changed_for_the_mlp_alone(layout, folder_of):
    model, module = open_pretrained(folder_of(layout)).model, original(folder_of(layout))
    reader = ["mlp"] if layout == "cohere" else ["ln_2", "post_attention_layernorm"]  # one norm
    with changing_input(part(module, 1, *reader), lambda x: x.roll(1, 0)):
        expected = module(TOKENS).logits
    hooks = {"blocks.1.hook_mlp_in": lambda x: x.roll(1, 0)}
    assert_close(model.forward(TOKENS, hooks, False), expected, **CLOSE)


@pytest.mark.parametrize("layout", ["llama", "qwen3"])
def test_composition_has_shared_keys_and_the_gains_of_queries_and_keys(layout, folder_of):
    layers = original(folder_of(layout)).model.layers

    def matrix(layer, name, head):  # [d_model, d_head]
        attention = layers[layer].self_attn
        rows = getattr(attention, f"{name}_proj").weight.unflatten(0, (-1, attention.head_dim))
        weight = rows[head if name == "q" else head // 2].T
        if hasattr(attention, f"{name}_norm"):
            weight = weight * getattr(attention, f"{name}_norm").weight
        return layers[layer].input_layernorm.weight[:, None] * weight

    writes = matrix(0, "v", 1) @ layers[0].self_attn.o_proj.weight.T.unflatten(0, (HEADS, -1))[1]
    reads = matrix(2, "k", 3) @ matrix(2, "q", 3).T
    expected = (writes @ reads).norm() / writes.norm() / reads.norm()
    found = composition(open_pretrained(folder_of(layout)).model)[1, 1, 2 * HEADS + 3]
    assert found == pytest.approx(expected.item(), rel=1e-4)


@pytest.mark.parametrize("layout", ["llama", "qwen3"])
def test_path_patching_works_with_shared_keys_and_values(layout, folder_of):
    scores = measure("heads", model=folder_of(layout), score="path-k", n=2, facts=16).scores
    assert np.nanmax(np.abs(scores)) > 0


@pytest.mark.parametrize("layout", NOT_ADDITIVE)
def test_weights_that_would_mislead_are_refused(layout, folder_of):
    asked = {"model": folder_of(layout), "n": 2, "facts": 16}
    assert measure("heads", **asked, ablate=["0.1"]).scores.shape == (3, HEADS)
    for score in ("copying", "k-composition", "path-k"):
        with pytest.raises(InputError, match="circuits cannot be read from its weights"):
            measure("heads", model=folder_of(layout), score=score)


@pytest.mark.parametrize(
    ("layout", "site", "message"),
    [
        ("experts", "mlp.hook_post", "has no site"),  # there the bridge shows the MLP's output
        ("opt-350m", "hook_k_input", "has no site"),
        ("opt-350m", "attn.hook_pattern", "can be read but not changed"),
        ("qwen3", "hook_resid_mid", "can be read but not changed"),
    ],
)
def test_a_site_that_would_not_apply_is_refused(layout, site, message, folder_of):
    model = open_pretrained(folder_of(layout)).model
    with pytest.raises(InputError, match=message):
        model.forward(TOKENS, {f"blocks.0.{site}": torch.zeros_like}, False)


def test_a_hook_that_raises_leaves_none_on(folder_of):
    model = open_pretrained(folder_of("qwen3")).model
    before = model.forward(TOKENS, {}, False)
    hooks = {"blocks.0.hook_k_input": torch.zeros_like, "blocks.1.attn.hook_z": lambda _: 1 / 0}
    with pytest.raises(ZeroDivisionError):
        model.forward(TOKENS, hooks, False)
    assert torch.equal(model.forward(TOKENS, {}, False), before)
