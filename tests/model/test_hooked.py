"""`ialg.load`'s model under TransformerLens's own tools, and against its own model."""

import numpy as np
import pytest
import torch
from transformer_lens import HookedRootModule, head_detector, patching
from transformer_lens.tools.analysis.direct_logit_attribution import direct_logit_attribution
from transformer_lens.tools.analysis.interchange import fit_das

import ialg
from ialg.model import attention, transformer
from ialg.model.config import ModelConfig
from ialg.model.hooked import HookedModel
from ialg.model.lens import to_transformer_lens
from ialg.runs.weights import load_model
from ialg.tasks import make_task

SMALL = {"layers": 2, "heads": 2, "width": 16, "mlp_width": 24, "rotary_dims": 4, "context": 32}
SHAPES = {
    "small": SMALL,
    "paper": SMALL
    | {"activation": "gelu", "rotary_dims": 8, "rotary_base": 1e4, "vocabulary": 32}
    | {"biases": "all", "norm_gains": True, "tied": True},
    "attention-only": SMALL | {"mlp_width": 0, "positions": "learned", "biases": "none"},
    "no-positions": SMALL | {"rotary_dims": 0, "norm_gains": True},
}
TOKENS, OTHERS = torch.randint(19, (2, 3, 12), generator=torch.Generator().manual_seed(0))


def random_model(shape):
    """No weight is left at 0 or 1, where a dropped gain or bias would not show."""
    model, generator = transformer.Transformer(ModelConfig(**shape)), torch.Generator()
    for weight in model.requires_grad_(False).parameters():
        weight.normal_(0, 0.4, generator=generator)
    return HookedModel(model, make_task({}))


@pytest.fixture(params=SHAPES)
def model(request):
    return random_model(SHAPES[request.param])


def close(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=2e-5, rtol=1e-4)


def metric(logits):
    return logits[:, -1, 3].mean()


def test_logits_equal_those_of_transformer_lenss_own_model(model):
    close(model(TOKENS), to_transformer_lens(model)(TOKENS))


def test_activations_and_weights_equal_those_of_transformer_lenss_own_model(model):
    peer = to_transformer_lens(model)
    ours, theirs = (m.run_with_cache(TOKENS)[1] for m in (model, peer))
    for name in ("hook_resid_pre", "attn.hook_v", "attn.hook_pattern", "attn.hook_z"):
        close(ours[f"blocks.1.{name}"], theirs[f"blocks.1.{name}"])
    mlp = ("W_in", "W_out") if model.config.mlp_width else ()
    for name in ("W_Q", "W_K", "W_V", "W_O", "b_Q", "b_O", "W_E", "W_U", *mlp):
        close(getattr(model, name), getattr(peer, name))


def test_smeared_keys_are_named_as_what_transformer_lens_cannot_express():
    with pytest.raises(ialg.InputError, match="smeared_keys"):
        to_transformer_lens(random_model(SMALL | {"smeared_keys": True}))


def test_load_gives_the_checkpoint_as_a_hooked_root_module(tiny_run):
    before = torch.random.get_rng_state()
    model = ialg.load(tiny_run.path, step=0)
    assert isinstance(model, HookedRootModule)
    assert torch.equal(model(TOKENS), load_model(tiny_run, 0)(TOKENS))
    assert not torch.equal(model(TOKENS), ialg.load(tiny_run)(TOKENS))
    assert torch.equal(before, torch.random.get_rng_state())


def test_every_hook_point_fires(model):
    fired = set()
    model.run_with_hooks(TOKENS, fwd_hooks=[(bool, lambda _, hook: fired.add(hook.name))])
    assert fired == set(model.hook_dict)


def test_attention_stays_fused_until_the_pattern_is_hooked(monkeypatch):
    model, calls, attend = random_model(SMALL), [], attention._attend_in_blocks
    monkeypatch.setattr(attention, "_attend_in_blocks", lambda *x: calls.append(1) or attend(*x))
    model.run_with_cache(TOKENS, names_filter=lambda name: name.endswith("hook_z"))
    assert len(calls) == 2
    model.run_with_cache(TOKENS, names_filter="blocks.0.attn.hook_pattern")
    assert len(calls) == 3


def test_no_hook_outlasts_an_error_and_none_can_change_the_weights(model):
    def spoil(activation, hook):
        activation.zero_()
        if hook.name == "ln_final.hook_scale":
            raise ZeroDivisionError

    fresh = model(TOKENS[:1])
    with pytest.raises(ZeroDivisionError):
        model.run_with_hooks(TOKENS[:1], fwd_hooks=[(bool, spoil)])
    assert torch.equal(model(TOKENS[:1]), fresh)


def test_patching_each_head_agrees_with_the_same_patches_in_transformer_lenss_own_model(model):
    ours, theirs = (
        patching.get_act_patch_attn_head_out_all_pos(m, TOKENS, m.run_with_cache(OTHERS)[1], metric)
        for m in (model, to_transformer_lens(model))
    )
    close(ours, theirs)
    assert ours.std() > 1e-3


def test_patching_takes_queries_keys_values_and_patterns():
    model = random_model(SMALL)
    _, cache = model.run_with_cache(OTHERS)
    effects = patching.get_act_patch_attn_head_all_pos_every(model, TOKENS, cache, metric)
    assert effects.shape == (5, 2, 2)
    assert ((effects - metric(model(TOKENS))).abs() > 1e-5).all()


def test_the_head_detector_scores_attention_to_the_previous_token():
    model, text = random_model(SMALL), ",ab=c,ba=c"
    scores = head_detector.detect_head(model, text, "previous_token_head")
    pattern = model.run_with_cache(text)[1]["pattern", 1][0]
    close(scores[1], pattern.diagonal(-1, 1, 2).sum(1) / len(text))


def test_the_caches_full_decomposition_adds_up_to_the_residual(model):
    _, cache = model.run_with_cache(TOKENS)
    close(cache.get_full_resid_decomposition().sum(0), cache["resid_post", -1])
    heads = cache.stack_head_results(1).sum(0)
    close(heads + model.b_O[0], cache["attn_out", 0])


def test_direct_logit_attribution_adds_up_to_the_logit_through_the_final_norms_gain(model):
    parts = direct_logit_attribution(model, TOKENS, answer_tokens="a").attribution
    bias = 0 if model.ln_final.bias is None else model.ln_final.bias @ model.W_U[:, 10]
    close(parts.sum(0) + bias, model(TOKENS)[:, -1, 10])


def test_the_logit_lens_ends_at_the_logits(model):
    logits, cache = model.run_with_cache(TOKENS)
    close(cache.accumulated_resid(apply_ln=True)[-1] @ model.W_U, logits)
    close(cache.logit_lens().values[-1], logits[:, -1])


def test_fit_das_learns_as_it_does_on_transformer_lenss_own_model():
    model, last = random_model(SHAPES["paper"]), torch.full((3,), -1)
    ours, theirs = (
        fit_das(
            m,
            "blocks.0.hook_attn_out",
            TOKENS,
            OTHERS,
            torch.tensor([1, 2, 3]),
            lambda tokens, m=m: m(tokens)[:, -1],
            rank=4,
            base_positions=last,
            source_positions=last,
            epochs=5,
        ).losses
        for m in (model, to_transformer_lens(model))
    )
    assert ours[-1] < ours[0]
    assert ours == pytest.approx(theirs, abs=1e-3)


def test_backward_hooks_give_the_gradient_although_the_weights_are_frozen():
    model, site = random_model(SMALL), "blocks.1.hook_resid_pre"
    _, cache = model.run_with_cache(TOKENS, return_type="loss", incl_bwd=True, names_filter=site)
    residual = cache[site].clone().requires_grad_()
    model(TOKENS, {site: lambda _: residual}, return_type="loss").backward()
    close(cache[f"{site}_grad"], residual.grad)


def test_text_arrays_and_batches_are_read_as_the_same_tokens():
    model, ids = random_model(SMALL), [18, 10, 11, 16, 12, 18, 11, 10, 16]
    for given in (",ab=c, ba=", [",ab=c,ba="], ids, np.int16([ids]), ialg.parse("ab=c,ba=c")):
        assert model.to_tokens(given).tolist() == [ids]
    assert model.to_string(ids) == ",ab=c,ba="


@pytest.mark.parametrize("tokens", [",xy=", "", [[1, 2], [3]], [19], [-1], [0.5], None])
def test_bad_tokens_are_refused(tokens):
    with pytest.raises(ialg.InputError, match=r"[Tt]oken"):
        random_model(SMALL)(tokens)


def test_a_misspelt_site_is_refused_with_the_nearest():
    with pytest.raises(ialg.InputError, match=r"Did you mean 'blocks\.1\.attn\.hook_z'"):
        random_model(SMALL).run_with_cache(TOKENS, names_filter="blocks.1.hook_z")
