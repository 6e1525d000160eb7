import json

import numpy as np
import pytest
import torch

from ialg import InputError, measure
from ialg.algebra.task import Algebra
from ialg.experiments import make_request
from ialg.probes.engine.native import Native
from ialg.probes.engine.places import parse_place
from ialg.probes.loaded import LoadedModel
from ialg.results import to_json
from ialg.stats import mean, paired

TASK = Algebra({"facts": 4})
PAIRS = TASK.pairs("copy-renamed", 6, 4, 0)


def patched(module, **options):
    model = Native(module)
    model.chunk_tokens = 60  # so that there are several chunks
    loaded = LoadedModel(name="random", model=model, task=TASK, task_name="algebra")
    return make_request("patch", {"pairs": "copy-renamed", "n": 6} | options).measure(loaded)


def logit_diff(logits, pairs=PAIRS):
    rows = np.arange(len(pairs))
    return logits[rows, -1, pairs.base.answers] - logits[rows, -1, pairs.source.answers]


def with_a_hook(module, part, run=PAIRS.base, other=PAIRS.source, share=1.0):
    """The logits with one place moved toward the other side's, by two whole passes."""
    place, seen = parse_place(part), {}
    module(torch.tensor(other.tokens).long(), {place.site: lambda x: seen.setdefault(0, x)})
    marks = np.zeros(run.tokens.shape, bool)
    if isinstance(place.where, str):
        marks = TASK.role(place.where, run.tokens)
    else:
        marks[:, list(place.where) if isinstance(place.where, tuple) else slice(None)] = True

    def hook(x):
        chosen = torch.zeros_like(x)
        view = chosen.transpose(1, 2) if part.count("pattern") else chosen
        (view if place.index is None else view[:, :, place.index])[torch.tensor(marks)] = 1
        return x + share * chosen * (seen[0] - x)

    return module(torch.tensor(run.tokens).long(), {place.site: hook}), marks.any(1)


SWEEPS = [
    {"over": "heads"},
    {"over": "heads", "site": "k", "at": "same.answer"},
    {"over": "heads", "site": "pattern"},
    {"over": "all", "at": "-1"},
    {"over": "positions"},
    {"over": "roles", "site": "attn"},
]


@pytest.mark.parametrize("options", SWEEPS, ids=str)
def test_exact_effects_are_those_of_plain_hooks(any_module, options):
    found = patched(any_module, **options)
    intact = logit_diff(any_module(torch.tensor(PAIRS.base.tokens).long()))
    assert found.base == pytest.approx(float(intact.mean()), abs=1e-5)
    for effect in found.effects[:: 1 + len(found.effects) // 12]:
        logits, present = with_a_hook(any_module, effect.part)
        wanted = mean((logit_diff(logits) - intact).numpy()[present])
        assert (effect.effect, effect.low, effect.n) == pytest.approx(
            (wanted.value, wanted.low, wanted.n), abs=2e-5, nan_ok=True
        )


@pytest.mark.parametrize("options", SWEEPS, ids=str)
def test_attribution_is_the_slope_of_a_small_patch(module, options):
    found = patched(module, method="attribution", check=3, **options)
    for effect in found.effects[:: 1 + len(found.effects) // 12]:
        share = torch.zeros((), requires_grad=True)
        logits, present = with_a_hook(module, effect.part, share=share)
        (slope,) = torch.autograd.grad(logit_diff(logits)[present].mean(), share)
        assert effect.effect == pytest.approx(float(slope), abs=2e-5)
    exact = {effect.part: effect.effect for effect in patched(module, **options).effects}
    largest = sorted(found.effects, key=lambda effect: -abs(effect.effect))
    assert [e.exact for e in largest[:3]] == pytest.approx([exact[e.part] for e in largest[:3]])
    assert {effect.exact for effect in largest[3:]} == {None}


def test_integrated_gradients_average_over_embeddings_from_the_source_to_the_base(module):
    found = patched(module, over="mlps", method="integrated", integration_steps=3, check=0)
    base, source = (torch.tensor(side.tokens).long() for side in (PAIRS.base, PAIRS.source))
    site, outputs, slopes = "blocks.1.hook_mlp_out", [], []
    for tokens in (base, source):
        module(tokens, {site: lambda x: outputs.append(x) or x})
    for share in (0, 1 / 3, 2 / 3):
        between = module.embed(source).lerp(module.embed(base), share)
        nudge = torch.zeros((), requires_grad=True)
        hooks = {
            "hook_embed": lambda _, x=between: x,
            site: lambda x, nudge=nudge: x + nudge * (outputs[1] - outputs[0]),
        }
        slopes += torch.autograd.grad(logit_diff(module(base, hooks)).mean(), nudge)
    assert found.effects[1].effect == pytest.approx(float(sum(slopes) / 3), abs=1e-5)


@pytest.mark.parametrize("metric", ["logit-diff", "kl"])
def test_denoising_runs_the_source_and_scores_the_bases_answer(module, metric):
    found = patched(module, direction="denoising", metric=metric)
    intact = module(torch.tensor(PAIRS.base.tokens).long())[:, -1].log_softmax(1)

    def score(logits):
        divergence = (intact.exp() * (intact - logits[:, -1].log_softmax(1))).sum(1)
        return float((divergence if metric == "kl" else logit_diff(logits)).mean())

    wanted = score(module(torch.tensor(PAIRS.source.tokens).long()))
    assert found.source == pytest.approx(wanted, rel=1e-6, abs=5e-7)  # float32's last bits
    for effect in found.effects:
        logits, _ = with_a_hook(module, effect.part, PAIRS.source, PAIRS.base)
        assert effect.effect == pytest.approx(score(logits) - found.source, abs=2e-5)


@pytest.mark.parametrize("method", ["exact", "attribution"])
def test_nothing_passes_through_a_head_that_is_switched_off(module, method):
    options = {"site": "v", "ablate": ["1.0"], "mode": "zero", "method": method}
    effects = {effect.part: effect.effect for effect in patched(module, **options).effects}
    assert effects["1.0.v"] == pytest.approx(0, abs=1e-6) and abs(effects["1.1.v"]) > 1e-4


def test_the_planted_heads_and_positions_are_found(planted):
    heads = measure("patch", planted, pairs="copy", metric="accuracy", n=40)
    assert [(e.part, e.effect) for e in heads.effects if e.effect] == [("1.1", -1)]
    wanted = paired(np.zeros(40, bool), np.ones(40, bool))
    assert (heads.base, heads.source, heads.effects[5].high) == (1, 0, wanted.high)
    roles = measure("patch", planted, pairs="copy", over="roles", metric="accuracy", n=40)
    assert [e.part for e in roles.effects if e.effect] == [
        "resid.0@same.answer",
        "resid.1@same.answer",
    ]
    through = measure("patch-history", planted, pairs="copy", metric="accuracy", n=40)
    assert through.steps == (0, 10) and through.values[1, through.parts.index("1.1")] == -1


def write(path, *rows):
    keys = "base", "source", "answer", "source_answer", "@copied"
    path.write_text("\n".join(json.dumps(dict(zip(keys, row, strict=False))) for row in rows))
    return path


def test_pairs_of_mixed_lengths_line_up_at_their_ends(planted, tmp_path):
    file = write(
        tmp_path / "mine.jsonl",
        ("xy=z,xy=", "xy=w,xy=", "z", "w", "z"),
        ("33=4,12=5,12=", "33=4,12=6,12=", "5", "6", "9"),
    )
    found = to_json(measure("patch", planted, pairs=file, over="positions", metric="accuracy"))
    effects = {e["part"]: e for e in found["effects"]}
    assert [part for part, e in effects.items() if e["effect"]] == ["resid.0@-5", "resid.1@-5"]
    assert (effects["resid.0@-5"]["n"], effects["resid.0@-14"]["n"]) == (2, 1)
    early = measure("eval", planted, pairs=file, patched=["resid.0@-14"])
    assert "without position -14 are left alone: 1 of 2" in early.notes[0]
    spans = measure("patch", planted, pairs=file, over="roles", metric="accuracy").effects
    assert [(e.part, e.effect) for e in spans] == [("resid.0@copied", -1), ("resid.1@copied", -1)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "attribution", "metric": "accuracy"}, "no gradient"),
        ({"method": "attribution", "metric": "kl"}, "no gradient at the intact base"),
        ({"check": 3}, "--check checks estimates"),
        ({"over": "mlps", "site": "q"}, "takes no --site"),
        ({"over": "positions", "at": "same"}, "Use --over roles"),
        ({"at": "99"}, "past the 19 tokens"),
        ({"at": "commuted"}, "None of these pairs has commuted"),
        ({"layers": [3]}, "no layer 3"),
        ({"pairs": "cpy"}, "Did you mean 'copy'"),
    ],
)
def test_a_bad_request_names_its_cause(module, options, message):
    with pytest.raises(InputError, match=message):
        patched(module, **options)
