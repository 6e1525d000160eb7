import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import scaled_dot_product_attention

from ialg.errors import InputError
from ialg.model import compiled
from ialg.model.attention import KVCache
from ialg.model.blockwise import Toll, attend
from ialg.model.config import ModelConfig
from ialg.model.init import initialise
from ialg.model.rotary import rotary_table, rotate
from ialg.model.sites import NO_HOOKS
from ialg.model.tricks import Training

configs = st.builds(
    ModelConfig,
    layers=st.integers(1, 3),
    heads=st.sampled_from([1, 2]),
    width=st.sampled_from([8, 40]),  # the first layer looks its tokens up in the wider
    mlp_width=st.sampled_from([0, 12]),
    activation=st.sampled_from(["relu", "gelu"]),
    positions=st.sampled_from(["rotary", "learned"]),
    rotary_dims=st.sampled_from([0, 2, 4]),
    context=st.just(16),
    biases=st.sampled_from(["none", "qkv", "all"]),
    norm_gains=st.booleans(),
    tied=st.booleans(),
    smeared_keys=st.booleans(),
    norm=st.sampled_from(["layer", "rms"]),
    gated_mlp=st.booleans(),
    parallel=st.booleans(),
    kv_heads=st.sampled_from([0, 1]),
    d_head=st.sampled_from([0, 6]),
)
CLOSE = {"atol": 1e-4, "rtol": 1e-4}
TOKENS = torch.randint(19, (3, 12), generator=torch.Generator().manual_seed(0))


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def gradients(model, logits):
    return torch.autograd.grad(logits.square().mean(), list(model.parameters()))


@given(configs)
def test_the_config_counts_the_parameters_that_the_model_has(config):
    assert config.parameters == sum(p.numel() for p in initialise(config, 0).parameters())


@given(configs)
def test_no_position_sees_a_later_token(config):
    model = initialise(config, 0, all_random=True)
    torch.testing.assert_close(model(TOKENS)[:, :7], model(TOKENS[:, :7]))


@given(configs)
def test_computing_some_rows_gives_those_rows_of_the_whole(config):
    model, rows = initialise(config, 0, all_random=True), torch.tensor([0, 5, 11])
    some, whole = model(TOKENS, training=Training(rows)), model(TOKENS)[:, rows]
    torch.testing.assert_close(some, whole)
    torch.testing.assert_close(
        gradients(model, some), gradients(model, whole), atol=1e-5, rtol=1e-4
    )


def test_the_graphs_that_the_compiler_sees_give_the_plain_gradients():
    config = ModelConfig(layers=2, heads=2, width=40, mlp_width=12, rotary_dims=4)
    plain, traced = (initialise(config, 0, all_random=True) for _ in range(2))
    for block in traced.blocks:
        block.compile(backend="aot_eager", dynamic=False, fullgraph=True)
    lean = Training(torch.tensor([0, 5, 11]), torch.eye(3), (Toll(5, torch.tensor(0.1)),) * 2)
    torch.testing.assert_close(
        *(gradients(model, model(TOKENS, training=lean)) for model in (plain, traced))
    )


def test_where_the_residual_is_not_kept_the_last_attention_replaces_it():
    model, seen = initialise(ModelConfig(layers=2, width=32), 0, all_random=True), []
    hooks = {
        "blocks.1.hook_attn_out": lambda x: seen.append(x) or x,
        "blocks.1.hook_resid_mid": lambda x: torch.where(TOKENS[..., None] < 9, x, seen[0]),
    }
    torch.testing.assert_close(
        model(TOKENS, training=Training(None, (TOKENS < 9).float())), model(TOKENS, hooks)
    )


@given(configs, st.sampled_from(["attn.hook_pattern", "attn.hook_result", "hook_k_input"]))
def test_watching_a_site_changes_nothing(config, site):
    model, seen = initialise(config, 0, all_random=True), []
    hooks = {f"blocks.0.{site}": lambda x: seen.append(x) or x, "ln_final.hook_scale": lambda x: x}
    torch.testing.assert_close(model(TOKENS, hooks), model(TOKENS), atol=1e-4, rtol=1e-4)
    assert len(seen) == 1


@given(st.integers(4, 600), st.booleans())
def test_blockwise_attention_has_the_fused_kernels_values_and_gradients(keys, every_row):
    rows = None if every_row else torch.arange(3, keys, 2)
    queries = keys if rows is None else len(rows)
    q, k, v = (
        normal(2, 2, n, 8, seed=i).requires_grad_() for i, n in enumerate([queries, keys, keys])
    )
    mask = (torch.arange(keys) if rows is None else rows)[:, None] >= torch.arange(keys)
    ours, theirs = attend(q, k, v, rows), scaled_dot_product_attention(q, k, v, mask)
    upstream = normal(*ours.shape, seed=9)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(
        torch.autograd.grad(ours, (q, k, v), upstream),
        torch.autograd.grad(theirs, (q, k, v), upstream),
    )


@pytest.mark.parametrize("rows", [None, torch.arange(3, 300, 2)])
def test_a_toll_gives_the_gradients_of_a_penalty_on_far_attention(rows):
    positions = torch.arange(300) if rows is None else rows
    q, k, v = (
        normal(2, 2, n, 8, seed=i).requires_grad_()
        for i, n in enumerate([len(positions), 300, 300])
    )
    distance = positions[:, None] - torch.arange(300)
    pattern = (q @ k.mT / 8**0.5).masked_fill(distance < 0, -torch.inf).softmax(-1)
    plain = (pattern @ v).square().sum() + 3 * pattern[..., distance >= 5].sum()
    ours = attend(q, k, v, rows, Toll(5, torch.tensor(3.0))).square().sum()
    torch.testing.assert_close(
        *(torch.autograd.grad(loss, (q, k, v)) for loss in (ours, plain)), atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_compilers_operations_equal_the_plain_ones(dtype):
    turn = rotary_table(ModelConfig(width=16, heads=2, rotary_dims=4), torch.arange(9))
    x, upstream = (
        normal(2, 9, 2, 8).to(dtype).requires_grad_(),
        normal(2, 9, 2, 8, seed=1).to(dtype),
    )
    pairs = [(compiled.Rotate.apply(x, turn), rotate(x, turn)), (compiled.Relu.apply(x), x.relu())]
    for ours, plain in pairs:
        torch.testing.assert_close(ours, plain)
        torch.testing.assert_close(*(torch.autograd.grad(y, x, upstream) for y in (ours, plain)))


def test_making_a_model_leaves_the_global_generator_alone():
    before = torch.get_rng_state()
    initialise(ModelConfig(), 3)
    assert torch.equal(before, torch.get_rng_state())


def test_a_sequence_past_the_learned_positions_is_refused():
    with pytest.raises(InputError, match="learned 8 positions"):
        initialise(ModelConfig(positions="learned", context=8), 0)(TOKENS)


@given(configs, st.integers(1, 11))
def test_positions_after_a_cache_equal_those_of_a_whole_pass(config, cut):
    model = initialise(config, 0, all_random=True)
    x, caches = model.embedding(TOKENS), {layer: KVCache() for layer in range(config.layers)}
    parts = [model.run_blocks(part, NO_HOOKS, caches=caches) for part in (x[:, :cut], x[:, cut:])]
    torch.testing.assert_close(model.logits(torch.cat(parts, 1)), model(TOKENS), **CLOSE)
    torch.testing.assert_close(model(TOKENS, last=True), model(TOKENS)[:, -1:], **CLOSE)

    apart = {layer: cache.before(11, alternatives=True) for layer, cache in caches.items()}
    endings = [torch.cat([TOKENS[:, :-1], torch.full((3, 1), token)], 1) for token in (2, 7)]
    rows = torch.stack([model.embedding(tokens)[:, -1] for tokens in endings], 1)
    whole = torch.stack([model(tokens)[:, -1] for tokens in endings], 1)
    together = model.logits(model.run_blocks(rows, NO_HOOKS, caches=apart))
    torch.testing.assert_close(together, whole, **CLOSE)


def test_second_derivatives_agree_with_finite_differences():
    config = ModelConfig(layers=2, heads=2, width=8, mlp_width=6, rotary_dims=2, activation="gelu")
    model = initialise(config, 0, all_random=True).double()

    def loss(x):
        return model(TOKENS[:1, :4], {"hook_embed": lambda _: x}).logsumexp(-1).sum()

    x = normal(1, 4, 8).double().requires_grad_()
    assert torch.autograd.gradgradcheck(loss, x)
    torch.testing.assert_close(torch.func.grad(loss)(x), *torch.autograd.grad(loss(x), x))


@given(configs, st.integers(0, 4))
def test_the_last_position_alone_attends_as_it_does_among_all(config, cached):
    """It then makes no keys or values, and adds none to a spent cache."""
    model = initialise(config, 0, all_random=True)
    x, whole = model.embedding(TOKENS), model(TOKENS)[:, -1:]
    caches = {layer: KVCache() for layer in range(config.layers)}
    model.run_blocks(x, NO_HOOKS, caches=caches)
    caches = {layer: cache.before(cached, spent=True) for layer, cache in caches.items()}
    alone = model.logits(model.run_blocks(x[:, cached:], NO_HOOKS, caches=caches, last=True))
    torch.testing.assert_close(alone, whole, **CLOSE)
    torch.testing.assert_close(gradients(model, alone), gradients(model, whole), **CLOSE)
    assert config.smeared_keys or caches[config.layers - 1].length == cached
