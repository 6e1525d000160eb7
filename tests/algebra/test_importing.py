import json
import os
from pathlib import Path

import pytest
import torch
from torch.nn import functional

import ialg
from ialg.runs.summary import summarise
from ialg.runs.weights import load_model

AUTHORS = Path(__file__).parents[3] / "shared/reference/authors-run"
TOKENS = torch.randint(19, (3, 24), generator=torch.Generator().manual_seed(0))


def foreign_weights(seed):
    generator = torch.Generator().manual_seed(seed)
    shapes = {"ln_1": (8,), "attn.c_attn": (24, 8), "attn.c_proj": (8, 8)}
    shapes |= {"ln_2": (8,), "mlp.c_fc": (32, 8), "mlp.c_proj": (8, 32)}
    shapes = {f"h.0.{name}": shape for name, shape in shapes.items()} | {"ln_f": (8,)}
    shapes = {
        f"{name}.{kind}": shape if kind == "weight" else shape[:1]
        for name, shape in shapes.items()
        for kind in ("weight", "bias")
    } | {"wte.weight": (32, 8), "wpe.weight": (40, 8)}
    weights = {
        f"transformer.{n}": torch.randn(s, generator=generator) / 2 for n, s in shapes.items()
    }
    weights["transformer.h.0.attn.bias"] = torch.ones(1, 1, 40, 40).tril()
    return weights | {"lm_head.weight": weights["transformer.wte.weight"]}


def plain_logits(weights, encoding="rope"):
    """One layer of GPT-2, written out."""

    def layer(name, x):
        w, b = (weights[f"transformer.{name}.{kind}"] for kind in ("weight", "bias"))
        return functional.layer_norm(x, (8,), w, b) if w.ndim == 1 else x @ w.T + b

    def turn(x):
        angles = torch.arange(24)[:, None] * torch.tensor([1, 0.01]) * (encoding == "rope")
        even, odd, cos, sin = x[..., ::2], x[..., 1::2], angles.cos(), angles.sin()
        return torch.cat([even * cos - odd * sin, even * sin + odd * cos], -1)

    x = weights["transformer.wte.weight"][TOKENS]
    x = x + weights["transformer.wpe.weight"][:24] * (encoding != "rope")
    qkv = layer("h.0.attn.c_attn", layer("h.0.ln_1", x))
    q, k, v = qkv.view(3, 24, 3, 2, 4).permute(2, 0, 3, 1, 4)
    z = functional.scaled_dot_product_attention(turn(q), turn(k), v, is_causal=True)
    x = x + layer("h.0.attn.c_proj", z.transpose(1, 2).flatten(2))
    x = x + layer("h.0.mlp.c_proj", functional.gelu(layer("h.0.mlp.c_fc", layer("h.0.ln_2", x))))
    return layer("ln_f", x) @ weights["lm_head.weight"].T


def describe(folder, **changes):
    shape = {"n_embd": 8, "n_layer": 1, "n_head": 2, "block_size": 40, "vocab_size": 32}
    metadata = {
        "args": {"k_shots": 6, "batch_size": 4, "n_steps": 1001, "lr": 1e-5, "seed": 1},
        "model_params": shape | {"positional_encoding": "rope"} | changes,
    }
    (folder / "metadata.json").write_text(json.dumps(metadata))


@pytest.fixture
def foreign(tmp_path):
    (models := tmp_path / "theirs/models").mkdir(parents=True)
    describe(models.parent)
    for seed, name in enumerate((0, 200, 1000, "best")):
        prefix = "_orig_mod." * (name == 1000)
        state = {prefix + key: value for key, value in foreign_weights(seed).items()}
        torch.save(state, models / f"algebra_gpt_{name}.pt")
    return models.parent


@pytest.mark.skipif(not AUTHORS.exists(), reason="the authors' run is not in ../shared")
def test_the_authors_checkpoints_give_their_logits(tmp_path):
    expected = json.loads((AUTHORS / "expected.json").read_text())
    whole = ialg.import_run(AUTHORS, tmp_path / "whole", n=4)
    best = ialg.import_run(AUTHORS / "models/algebra_gpt_best.pt", tmp_path / "best", n=4)
    for name, run, step in (("0", whole, 0), ("5000", whole, 5000), ("best", best, None)):
        logits = load_model(run, step)(torch.tensor(expected["tokens"]))[:, -1, :19]
        assert (logits - torch.tensor(expected["final_logits"][name])).abs().max() < 1e-4


@pytest.mark.parametrize("encoding", ["rope", "learned"])
def test_each_checkpoint_gives_the_logits_of_a_plain_gpt(foreign, tmp_path, encoding):
    describe(foreign, positional_encoding=encoding)
    run = ialg.import_run(foreign, tmp_path / "ours", n=4)
    assert run.steps() == [0, 200, 1000]
    for seed, step in enumerate(run.steps()):
        expected = plain_logits(foreign_weights(seed), encoding)
        torch.testing.assert_close(load_model(run, step)(TOKENS), expected, atol=1e-4, rtol=0)


def test_an_import_has_curves_and_takes_probes(foreign, tmp_path):
    run = ialg.import_run(foreign, tmp_path / "deep/ours", n=4)
    summary = summarise(run)
    assert (summary.state, summary.tokens) == ("finished", 1000 * 4 * 30)
    assert str(foreign) in summary.origin
    steps, losses = run.metrics().curve("loss")
    assert steps.tolist() == [0, 200, 1000]
    assert len(set(losses)) == 3
    assert not ialg.measure("eval", run, n=4, dist="copy").notes
    assert "train" in " ".join(ialg.measure("eval", run, n=4, dist="copy", facts=8).notes)


def test_a_checkpoint_without_a_step_claims_no_amount_of_training(foreign, tmp_path):
    best = foreign / "models/algebra_gpt_best.pt"
    summary = summarise(ialg.import_run(best, tmp_path / "best", n=4))
    assert (summary.tokens, summary.flop) == (None, None)
    assert "not known" in summary.origin
    assert ialg.import_run(best, tmp_path / "told", step=700, n=4).steps() == [700]


class _Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def without(name):
    return lambda weights, _: {key: w for key, w in weights.items() if key != name}


def having(name, value):
    return lambda weights, _: weights | {name: value}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (without("transformer.ln_f.bias"), "transformer.ln_f.bias is missing"),
        (having("transformer.h.1.ln_1.bias", torch.ones(8)), "h.1.ln_1.bias is not part"),
        (having("transformer.ln_f.bias", torch.ones(9)), r"ln_f.bias has shape \[9\], not \[8\]"),
        (having("transformer.ln_f.bias", torch.full((8,), torch.nan)), "not finite"),
        (having("transformer.h.0.attn.bias", torch.ones(1, 1, 40, 40)), "not a causal mask"),
        (having("lm_head.weight", torch.ones(32, 8)), "not tied"),
        (having("_orig_mod.lm_head.weight", torch.ones(32, 8)), "twice"),
        (lambda weights, _: {"model": weights}, "'model' is not a dense tensor"),
        (lambda weights, _: [1], "holds a list"),
        (lambda weights, folder: {"x": _Trap(folder / "ran")}, "would run code"),
    ],
)
def test_a_bad_checkpoint_is_named_and_leaves_nothing_behind(foreign, tmp_path, spoil, message):
    torch.save(spoil(foreign_weights(0), tmp_path), foreign / "models/algebra_gpt_200.pt")
    with pytest.raises(ialg.InputError, match=f"algebra_gpt_200.pt.*{message}"):
        ialg.import_run(foreign, tmp_path / "deep/ours", n=1)
    assert list(tmp_path.iterdir()) == [foreign]


def test_a_truncated_checkpoint_is_refused(foreign, tmp_path):
    os.truncate(foreign / "models/algebra_gpt_0.pt", 1000)
    with pytest.raises(ialg.InputError, match="damaged"):
        ialg.import_run(foreign, tmp_path / "ours")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n_embd": 10**6}, "model.width"),
        ({"n_head": 3}, "cannot hold"),
        ({"n_layer": "two"}, "n_layer"),
        ({"positional_encoding": "alibi"}, "alibi"),
    ],
)
def test_metadata_that_cannot_be_met_is_refused(foreign, tmp_path, change, message):
    describe(foreign, **change)
    with pytest.raises(ialg.InputError, match=message):
        ialg.import_run(foreign, tmp_path / "ours")


def test_an_import_never_overwrites(foreign):
    with pytest.raises(ialg.InputError, match="already exists"):
        ialg.import_run(foreign, foreign)


def test_an_imported_checkpoint_can_be_forked(foreign, tmp_path):
    run = ialg.import_run(foreign, tmp_path / "ours", n=4)
    fork = ialg.fork(run, 200, tmp_path / "fork", steps=1)
    assert fork.metrics().at("loss", 200) == pytest.approx(run.metrics().at("loss", 200), abs=1e-5)
    assert fork.steps() == [200, 201]
