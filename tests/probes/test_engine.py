import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from ialg.algebra.sampler import sample
from ialg.errors import InputError
from ialg.probes.engine import incremental
from ialg.probes.engine import running as engine
from ialg.probes.engine.evaluation import evaluate
from ialg.probes.engine.interventions import Intervention, ablate, patch, steer, swap, take_source
from ialg.probes.engine.model import Model
from ialg.probes.engine.native import Native
from ialg.probes.engine.places import LAST
from ialg.probes.engine.running import chunks, other_rows
from ialg.tasks import make_task

BASE, SOURCE = (sample("train", 8, 4, seed) for seed in (0, 1))
CLOSE = {"atol": 2e-5, "rtol": 1e-4}


class Plain(Native):
    """As a foreign model is run: whole forward passes with hooks."""

    trace = Model.trace

    def forward(self, tokens, hooks, last):
        return self.module(tokens, hooks)


def logits(model, variants, batch=BASE, last=True, **sources):
    model.task = make_task({})
    sources.setdefault("paired", SOURCE.tokens if batch is BASE else None)
    parts = [
        torch.stack(list(chunk.logits(variants, last=last)))
        for chunk in chunks(model, batch.tokens, **sources)
    ]
    return torch.cat(parts, 1)


def every_kind(shape):
    vector = torch.linspace(-1, 1, shape.width)
    basis = torch.linalg.qr(torch.arange(3.0 * shape.width).view(-1, 3).sin())[0]
    parts = [
        *map(str, shape.all_heads),
        *(f"mlp.{i}" for i in range(shape.layers * shape.has_mlps)),
    ]
    found = [ablate(part, mode) for part in parts for mode in ("resample", "mean", "zero")]
    found += [patch(part, positions) for part in parts for positions in (LAST, None, (2, 5), (18,))]
    for block in (f"blocks.{layer}." for layer in range(shape.layers)):
        found += [
            swap(block + "hook_attn_out", basis),
            swap(block + "hook_attn_out", basis, "other"),
            steer(block + "hook_resid_pre", vector),
            steer(block + "hook_resid_pre", vector, (3,)),
            steer(block + "hook_resid_post", vector, None),
            Intervention("keys", block + "hook_k_input", take_source, "paired", 1),
        ]
    for layer in range(shape.layers):
        inside = [f"{layer}.1.{route}" for route in ("q", "k", "v", "pattern")]
        inside += [f"attn.{layer}", f"resid.{layer + 1}"]
        inside += [f"mlp.{layer}.5"] if shape.has_mlps else []
        found += [patch(part + where) for part in inside for where in ("", "@:", "@7:12", "@other")]
        found += [ablate(part + "@query.left", "mean") for part in inside]
    return found


@pytest.mark.parametrize("last", [True, False])
def test_the_fast_path_equals_the_plain_one_for_every_intervention_and_mixture(any_module, last):
    kinds = every_kind(Native(any_module).shape)
    rng = np.random.default_rng(0)
    narrow = [kind for kind in kinds if kind.positions == LAST]
    mixtures = [list(rng.choice(pool, 3)) for pool in (kinds, narrow) for _ in range(12)]
    variants = [[], *([kind] for kind in kinds), *mixtures]
    for shared in ([ablate("0.1"), kinds[-2]], [kinds[-3]], [patch("0.0", (2, 18))]):
        variants += [shared, *([kind, *shared] for kind in narrow[::2])]
    fast, plain = (logits(kind(any_module), variants, last=last) for kind in (Native, Plain))
    assert_close(fast, plain, **CLOSE)
    assert (plain[1:] - plain[0]).abs().flatten(1).amax(1).median() > 1e-2


@pytest.mark.parametrize("under", ["", "0.1", "resid.0@4", "0.0.k@4", "mlp.0@4"])
def test_the_residual_stream_at_each_single_position_is_patched_as_by_hooks(any_module, under):
    config = any_module.config
    shared = [ablate(under)] if under and (config.mlp_width or "mlp" not in under) else []
    places = [f"resid.{layer}@{at}" for layer in range(config.layers) for at in range(19)]
    variants = [[*shared, patch(place)] for place in places]
    variants += [[*shared, patch(place), ablate("0.0", "mean")] for place in places[::5]]
    assert_close(*(logits(kind(any_module), variants) for kind in (Native, Plain)), **CLOSE)


def test_a_long_sweep_reports_progress_and_stops_within_a_pass(module, monkeypatch):
    monkeypatch.setattr(incremental, "_TOGETHER", BASE.tokens.size)
    passes, reports = [], []
    watching = module.blocks[-1].register_forward_hook(lambda *_: passes.append(1))
    model = Native(module)
    (chunk,) = chunks(model, BASE.tokens, progress=lambda done, _: reports.append(done))
    with watching:
        sweep = chunk.logits([[ablate(f"mlp.0.{i}", "zero")] for i in range(20)])
        for _ in range(5):
            next(sweep)
    assert len(passes) == 5
    assert reports[-1] == pytest.approx(4 / 20)


def test_reading_only_the_answer_changes_no_logit(any_module):
    variants = [[kind] for kind in every_kind(Native(any_module).shape)]
    whole = logits(Plain(any_module), variants, last=False)
    assert_close(logits(Native(any_module), variants), whole[:, :, -1], **CLOSE)


@pytest.mark.parametrize("facts", [30, 120])
def test_long_sequences_take_other_kernels_to_the_same_logits(any_module, facts):
    batch = sample("train", 5, facts, 0)
    variants = [[], [ablate("0.0")], [ablate("0.1", positions=LAST)]]
    fast, plain = (logits(kind(any_module), variants, batch) for kind in (Native, Plain))
    assert_close(fast, plain, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("last", "under"),
    [(False, []), (True, []), (True, [ablate("0.1"), ablate("0.0", "zero", LAST)])],
)
def test_the_fast_path_reads_the_activations_of_the_plain_one(any_module, last, under):
    names = ["hook_resid_pre", "attn.hook_z", "hook_attn_out", "hook_resid_post"]
    names += ["mlp.hook_post", "hook_mlp_out"] if any_module.config.mlp_width else []
    names += ["attn.hook_pattern", "attn.hook_k"] if last else []
    sites = [f"blocks.{i}.{name}" for i in range(any_module.config.layers) for name in names]
    fast, plain = (
        next(chunks(kind(any_module), BASE.tokens)).read(sites, under, last=last)
        for kind in (Native, Plain)
    )
    assert_close(fast, plain, **CLOSE)


@pytest.mark.parametrize("start", [0, 5, -1])
def test_a_tail_gives_the_logits_and_gradients_of_the_whole_model(any_module, start):
    for layer in range(any_module.config.layers):
        for site in (f"blocks.{layer}.hook_resid_pre", f"blocks.{layer}.hook_attn_out"):
            found = []
            for kind in (Native, Plain):
                push = torch.linspace(-1, 1, 19 * 16).view(19, 16).requires_grad_()
                moved = push * (torch.arange(19) >= start % 19)[:, None]
                tail = next(chunks(kind(any_module), BASE.tokens)).tail(site, start)
                out = tail({site: lambda x, moved=moved: x + moved[-x.shape[1] :]})
                found.append((out, *torch.autograd.grad(out[:, 3].sum(), push)))
            assert_close(*found, **CLOSE)


def test_windows_hold_the_patterns_of_a_whole_pass(any_module, monkeypatch):
    monkeypatch.setattr(incremental, "_NUMBERS", 1)
    tokens, site = sample("train", 3, 9, 0).tokens, "blocks.0.attn.hook_pattern"
    site = site.replace("0", str(any_module.config.layers - 1))
    chunk = next(chunks(Native(any_module), tokens))
    under = [ablate("0.1.pattern@9:30"), ablate("0.0.k")]
    whole, windows = chunk.read([site], under, last=False)[site], [*chunk.windows([site], under)]
    assert len(windows) == 3
    for rows, seen in windows:
        assert_close(seen[site], whole[:, :, rows, : rows.stop], **CLOSE)


def test_a_role_is_patched_row_by_row_from_where_the_source_has_it(module):
    task, (base, source) = make_task({}), (sample("copy", 6, 4, seed, pure=True) for seed in (2, 3))
    here, there = (task.role("same.answer", batch.tokens) for batch in (base, source))
    once = (here.sum(1) == 1) & (there.sum(1) == 1)
    assert (here != there)[once].any()
    site, seen = "blocks.1.hook_resid_pre", []
    module(torch.tensor(source.tokens[once]).long(), {site: lambda x: seen.append(x) or x})

    def put(x):
        x[torch.tensor(here[once])] = seen[0][torch.tensor(there[once])]
        return x

    expected = module(torch.tensor(base.tokens[once]).long(), {site: put})[:, -1]
    found = logits(Native(module), [[patch("resid.1@same.answer")]], base, paired=source.tokens)
    assert_close(found[0, once], expected, **CLOSE)


def test_a_callers_own_function_sees_every_position_that_it_names(module):
    flip = Intervention("flip", "blocks.2.attn.hook_z", lambda base, _: base.flip(1))
    expected = module(torch.tensor(BASE.tokens).long(), {flip.site: lambda z: z.flip(1)})[:, -1]
    assert_close(logits(Native(module), [[flip], [flip, patch("2.0")]])[0], expected, **CLOSE)


def test_the_logits_can_be_steered(module):
    vector = 100 * np.eye(19)[7]
    assert set(evaluate(module, BASE, steer("logits", vector)).predictions) == {7}


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_no_result_depends_on_the_size_of_a_chunk(module, rows):
    variants = [[ablate("1.0", mode), patch("2.1")] for mode in ("resample", "mean", "zero")]
    small = Native(module)
    small.chunk_tokens = rows * BASE.tokens.shape[1]
    assert_close(logits(small, variants), logits(Native(module), variants), **CLOSE)
    others = SOURCE.tokens[:3]
    expected = logits(Native(module), variants, others=others)
    assert_close(logits(small, variants, others=others), expected, **CLOSE)


@given(st.lists(st.integers(0, 2), min_size=1), st.none() | st.lists(st.integers(0, 2), min_size=1))
def test_resampling_never_takes_a_sequences_own_activations(own, others):
    tokens = np.array(own)[:, None]
    pool = tokens if others is None else np.array(others)[:, None]
    if len(set(pool.flat)) == 1 and pool[0, 0] in own:
        with pytest.raises(InputError, match="second, different sequence"):
            other_rows(tokens, pool)
    else:
        assert (pool[other_rows(tokens, pool)] != tokens).all()


@pytest.mark.parametrize("mode", ["resample", "mean"])
def test_one_sequence_cannot_stand_in_for_itself(module, mode):
    with pytest.raises(InputError, match="second, different sequence"):
        evaluate(module, BASE[:1], [ablate("0.0", mode)])
    ablated = evaluate(module, BASE[:1], [ablate("0.0", mode)], others=SOURCE)
    assert abs(ablated.probabilities - evaluate(module, BASE[:1]).probabilities) > 1e-5


class Cancelled(Exception):
    pass


@pytest.mark.parametrize("kind", [Native, Plain])
def test_after_an_error_or_a_cancelled_job_the_next_result_is_a_fresh_models(module, kind):
    variants = [[], [ablate("0.1")], [ablate("1.0", "mean")], [patch("0.0")]]
    fresh = logits(kind(module), variants)
    cached = kind(module, key=f"cancelled {kind}")

    def spoil(base, source):
        base.zero_()
        raise Cancelled

    for site in ("blocks.0.attn.hook_z", "blocks.1.hook_resid_pre"):
        for positions in (None, LAST):
            assert_close(logits(cached, variants), fresh, **CLOSE)
            with pytest.raises(Cancelled):
                logits(cached, [[Intervention("faulty", site, spoil, positions=positions)]])
    for patience in range(5):
        left = iter(range(patience))

        def cancel(done, what, left=left):
            if next(left, None) is None:
                raise Cancelled

        with pytest.raises(Cancelled):
            logits(cached, variants, progress=cancel)
        assert_close(logits(cached, variants), fresh, **CLOSE)
    assert torch.is_grad_enabled()


def test_a_second_ablation_reuses_the_intact_pass_over_a_small_set(module):
    model, passes = Native(module, key="reused"), []
    watch = module.embed.register_forward_hook(lambda *_: passes.append(1))
    try:
        for head in ("0.0", "1.1", "2.0"):
            evaluate(model, BASE, [ablate(head)])
    finally:
        watch.remove()
    assert len(passes) == 1
    assert engine._TRACES.currsize <= engine._TRACES.maxsize


def test_no_digit_depends_on_what_the_cache_holds(any_module):
    batch, cached = sample("train", 30, 10, 0), Native(any_module, key=repr(any_module.config))
    variants = [[ablate(head, positions=LAST)] for head in cached.shape.all_heads]
    logits(cached, [[ablate(cached.shape.all_heads[-1])]], batch, last=False)
    assert torch.equal(logits(cached, variants, batch), logits(Native(any_module), variants, batch))


def test_a_model_that_is_edited_in_place_is_never_answered_from_a_cache(module):
    before = evaluate(module, BASE).probabilities
    module.unembed.weight.neg_()
    try:
        assert not np.allclose(evaluate(module, BASE).probabilities, before)
    finally:
        module.unembed.weight.neg_()


def peak_bytes(work):
    with torch.profiler.profile(profile_memory=True) as profile:
        work()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    return np.cumsum([e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())]).max()


@pytest.mark.parametrize("mode", ["resample", "mean"])
def test_ten_times_the_sequences_take_no_more_tensor_memory(module, mode):
    model = Native(module)
    model.chunk_tokens = 1000
    few, many = (
        peak_bytes(lambda n=n: evaluate(model, sample("copy", n, 10, 0), [ablate("0.0", mode)]))
        for n in (60, 600)
    )
    assert 100_000 < many <= 1.2 * few


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ablate("3.0"), "no head 3.0: the layers are 0 to 2, and each has heads 0 to 1"),
        (lambda: ablate("0.2"), "no head 0.2"),
        (lambda: ablate("mlp.3"), "no layer 3"),
        (lambda: ablate("-1.0"), "not a part of a model"),
        (lambda: ablate("1"), "LAYER.HEAD"),
        (lambda: ablate("1.0", "means"), "Did you mean 'mean'"),
        (lambda: ablate("1.0", positions=(19,)), "past the 19 tokens"),
        (lambda: ablate(1.10), "1.10 would be head 1.1"),
        (lambda: ablate("mlp.0.24"), "no head or neuron 24"),
        (lambda: ablate("1.0@5:2"), "covers none"),
        (lambda: ablate("1.0@5:40"), "past the 19 tokens"),
        (lambda: ablate("1.0@4:x"), "names no positions"),
        (lambda: ablate("1.0@-1", positions=(2,)), "says where already"),
        (lambda: steer("attn.1", torch.full((16,), torch.nan)), "not finite"),
        (lambda: steer("attn.1", np.ones(15)), r"shape \[16\], not \[15\]"),
        (lambda: swap("attn.1", torch.ones(16, 2)), "from orthonormal"),
        (lambda: swap("attn.1", np.eye(8), "none"), "16 wide, and the basis 8"),
        (lambda: patch("1.0"), "needs a source"),
        (lambda: steer("blocks.1.hook_nothing", torch.ones(16)), "no site blocks.1.hook_nothing"),
    ],
)
def test_an_intervention_that_cannot_be_made_says_why(module, make, message):
    with pytest.raises(InputError, match=message):
        evaluate(module, BASE, [make()])


def test_a_difference_is_paired_and_needs_the_same_sequences(module):
    batch = sample("copy", 200, 3, 0)
    intact, ablated = evaluate(module, batch), evaluate(module, batch, [ablate("0.0", "zero")])
    change = ablated - intact
    assert change.value == pytest.approx(ablated.accuracy - intact.accuracy)
    assert change.low < change.value < change.high
    assert "n=200" in str(change)
    with pytest.raises(InputError, match="same sequences"):
        intact - evaluate(module, sample("copy", 200, 3, 1))
