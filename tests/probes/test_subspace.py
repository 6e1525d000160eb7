import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from ialg import InputError, measure
from ialg.algebra.pairs import subspace_pairs
from ialg.algebra.solvers import closure, eliminated
from ialg.algebra.tokens import to_facts
from ialg.algebra.topics.readout import logistic
from ialg.model.config import ModelConfig
from ialg.model.init import initialise
from ialg.probes.engine.model import Model, Shape, Unembedding
from ialg.probes.engine.native import Native
from ialg.probes.loaded import LoadedModel
from ialg.probes.pair_sets import PairSet
from ialg.probes.subspaces import alignment, spill
from ialg.probes.subspaces.alignment import Aim, fit, random_basis
from ialg.probes.subspaces.outcomes import outcomes
from ialg.probes.subspaces.saved import load_subspace, save_subspace, saved_subspaces
from ialg.probes.subspaces.sites import USUAL_SITE, places_in, swaps
from ialg.results import to_json

TURN = random_basis(160, 160, seed=7).T  # a row for each of the heads' 160 outputs
PLANTED = {"closure": TURN[80:96].T, "elimination": TURN[:16].T}
SMALL = {"n": 24, "facts": 8, "rank": 4, "updates": 10}
at = partial(places_in, USUAL_SITE)


class Canceller(Model):
    """Head 1.2 writes the closure, head 1.0 the eliminated, and the logits are the difference.
    Everything else in the layer's output is noise that depends on the sequence.
    """

    shape = Shape(layers=2, heads=4, width=160, vocabulary=19, has_mlps=False)
    chunk_tokens = 2**14
    attention_input = embedding = None  # it has no weights but those below
    unembedding = Unembedding(
        6 * torch.nn.functional.pad(PLANTED["closure"] - PLANTED["elimination"], (0, 3)),
        torch.zeros(19),
        1e-5,
    )

    def __init__(self, early=0):
        self.early = early  # layer 0 writes this many of the closure's symbols, in layer 1's stead
        self.key = f"canceller {early}"

    def attention_output(self, layer):
        return TURN.view(4, 40, 160), torch.zeros(160)

    def forward(self, tokens, hooks, last):
        def write(layer, z):
            z = hooks.get(f"blocks.{layer}.attn.hook_z", lambda x: x)(z.view(-1, 1, 4, 40))
            return hooks.get(f"blocks.{layer}.hook_attn_out", lambda x: x)(z.flatten(2) @ TURN)

        facts = to_facts(tokens.numpy())
        z = 0.3 * (tokens.float() @ random_basis(160, tokens.shape[1], seed=8).T).sin()
        z[:, 80:96], z[:, :16] = torch.tensor(closure(facts)), torch.tensor(eliminated(facts))
        first = z * ((torch.arange(160) >= 80) & (torch.arange(160) < 80 + self.early))
        return (write(0, first) + write(1, z - first)) @ self.unembedding.matrix


def retrain(run):
    """Other weights at the last step, under the same record."""
    with safe_open(path := run.checkpoint(40), "np") as file:
        record = file.metadata()
    save_file({name: 1.01 * weight for name, weight in load_file(path).items()}, path, record)


@pytest.fixture
def canceller(planted):
    return LoadedModel(
        name="planted",
        model=Canceller(),
        task=planted.task,
        task_name="algebra",
        run=planted,
        step=10,
    )


@pytest.mark.parametrize("layers", [[0], [2], [0, 1, 2]])
def test_running_a_shared_sequence_once_changes_no_fit(module, layers, monkeypatch):
    pairs = subspace_pairs("closure", 150, 8, 0, chained=True)
    job = partial(fit, Native(module), [pairs], at(layers), [Aim(3, pairs.targets)], 4, 0)
    shared = job()
    monkeypatch.setattr(
        "ialg.probes.subspaces.alignment._each_once",
        lambda bases, sources: (np.vstack([bases, sources]), np.arange(len(bases)) + len(bases)),
    )
    torch.testing.assert_close(shared, job(), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("kind", "writer"), [("closure", "1.2"), ("elimination", "1.0")])
def test_the_fit_finds_a_planted_subspace_and_every_control_fails(canceller, kind, writer):
    options = {"kind": kind, "n": 512, "facts": 8, "updates": 100}
    found = measure("subspace", canceller, **options)
    assert found.accuracy > 0.97 and found.on.target == found.accuracy
    assert found.off.base_answer == 1 and found.on.base_answer < 0.03
    assert set(found.controls) == {"none", "whole", "random", "unembedding", "shuffled"}
    assert max(found.controls.values()) < 0.4 and found.controls["whole"] == 0
    basis = torch.from_numpy(load_subspace(canceller.run, found.name).basis[0])
    assert (basis.T @ PLANTED[kind]).square().sum() / 16 > 0.7  # a random one has 0.1

    assert found.layer == 1 and found.by_layer[0] == 0 and not found.notes

    options["layer"] = 1
    read = measure("subspace-readout", canceller, **options)
    assert read.name == found.name
    assert read.writers[0].head == writer and read.writers[0].accuracy > 0.99
    assert sum(one.share for one in read.writers) == pytest.approx(1, abs=1e-4)
    assert read.probes.accuracy > 0.9 > read.controls["random"].accuracy

    broken = measure(
        "subspace", canceller, ablate=[{"1.2": "1.0", "1.0": "1.2"}[writer]], **options
    )
    assert broken.accuracy < 0.6 and broken.name == found.name


def test_a_set_that_two_layers_share_is_said_to_be_and_found_in_both_together(canceller):
    shared, options = replace(canceller, model=Canceller(8)), {"n": 256, "facts": 8, "updates": 60}
    one = measure("subspace", shared, **options)
    assert one.accuracy < 0.7 and min(one.by_layer) > 0.15 and "--all-layers" in one.notes[0]
    both = measure("subspace", shared, all_layers=True, **options)
    assert both.accuracy > 0.93 and max(both.controls.values()) < 0.5 and both.layer is None
    read = measure("subspace-readout", shared, patch=both.name, n=256, facts=8)
    assert {writer.head for writer in read.writers[:2]} == {"0.2", "1.2"}
    assert sum(one.share for one in read.writers) == pytest.approx(1, abs=1e-4)
    off = measure("eval", shared, dist="cancel", facts=8, n=64, patch=both.name).results[0]
    assert off.intact == 1 and off.accuracy < 0.5


def test_accuracy_rises_with_the_rank_up_to_the_planted_one(canceller):
    found = measure(
        "subspace-ranks", canceller, layers=[1], ranks=[2, 16], n=256, facts=8, updates=60
    )
    assert found.accuracy[0][0] < 0.4 and found.accuracy[0][1] > 0.9


def test_pairs_past_the_memory_limit_are_fitted_a_portion_at_a_time(monkeypatch):
    monkeypatch.setattr(alignment, "_PORTION", 300_000)
    pairs, fresh = (subspace_pairs("closure", 700, 8, seed) for seed in (0, 1))
    (basis,) = fit(Canceller(), [pairs], at([1]), [Aim(16, pairs.targets)], 100, 0)
    (scored,) = outcomes(Canceller(), PairSet.of(fresh, ""), [swaps(at([1]), basis)])
    assert scored.accuracy.value > 0.9


def test_pairs_that_wait_on_disk_give_the_same_subspace(monkeypatch):
    config = ModelConfig(layers=2, heads=2, width=16, mlp_width=16)
    model = Native(initialise(config, 0, all_random=True).requires_grad_(False))
    pairs, bases = subspace_pairs("closure", 300, 8, 0), []
    for small in (0, 2**40):
        monkeypatch.setattr(spill, "_SMALL", small)
        bases += fit(model, [pairs], at([0]), [Aim(4, pairs.targets)], 9, 0)
    torch.testing.assert_close(*bases)
    assert not torch.allclose(bases[0][0], random_basis(16, 4, 0), atol=0.01)


@pytest.mark.parametrize("layer", [0, 1])
def test_a_reloaded_subspace_is_orthonormal_and_scores_the_same(run, layer, monkeypatch):
    first = measure("subspace", run, layer=layer, **SMALL)
    (basis,) = load_subspace(run, first.name).basis
    assert np.allclose(basis.T @ basis, np.eye(4), atol=1e-5)
    monkeypatch.delattr("ialg.probes.subspaces.fitting.fit")
    assert to_json(measure("subspace", run, layer=layer, **SMALL)) == to_json(first)
    by_name = measure("subspace", run, patch=first.name, n=24, facts=8)
    assert (by_name.on, by_name.controls) == (first.on, first.controls)


def test_other_weights_or_options_never_reuse_a_saved_fit(run):
    first = measure("subspace", run, **SMALL)
    changes = [
        {"all_layers": True},
        {"seed": 1},
        {"updates": 11},
        {"n": 25},
        {"facts": 9},
        {"kind": "elimination"},
    ]
    names = {first.name} | {measure("subspace", run, **SMALL | change).name for change in changes}
    retrain(run)
    names.add(measure("subspace", run, **SMALL).name)
    assert len(names) == 8 and names == {fitted.name for fitted in saved_subspaces(run)}


def test_a_saved_subspace_is_patched_at_other_steps_and_with_ablations(run):
    name = measure("subspace", run, **SMALL).name
    early = measure("subspace", run, run.steps()[-2], patch=name, n=24, facts=8)
    assert early.fitted_step == 40 != early.measured_on.step

    def answer_probabilities(**options):
        found = measure("eval", run, dist="cancel", n=8, show="all", **options)
        return tuple(example.probability for example in found.results[0].examples)

    ways = [{}, {"patch": name}, {"ablate": ["0.0"]}, {"patch": name, "ablate": ["0.0"]}]
    assert len({answer_probabilities(**way) for way in ways}) == 4
    seen = measure("sequence", run, patch=name, ablate=["0.0"])
    assert seen.pushes.names[-1] == "patch" and np.abs(seen.pushes.logits[-1]).max() > 1e-4
    assert np.allclose(seen.pushes.logits.sum(0), seen.logits, atol=1e-4)


def test_a_damaged_subspace_is_refused_by_name_and_fitted_again_by_request(run):
    name = measure("subspace", run, **SMALL).name
    path, saved = run.path / "subspaces" / f"{name}.safetensors", load_subspace(run, name)
    saved.basis[:] *= 2
    for spoil, message in [
        (lambda: save_subspace(run, saved), "not orthonormal"),
        (lambda: save_file(load_file(path), path), "damaged"),
        (lambda: path.write_bytes(path.read_bytes()[:-9]), "damaged"),
    ]:
        spoil()
        assert saved_subspaces(run) == []
        with pytest.raises(InputError, match=message):
            measure("eval", run, patch=name)
        assert measure("subspace", run, **SMALL).name == name
    with pytest.raises(InputError, match="Unknown subspace"):
        measure("eval", run, patch="../run")


def test_a_subspace_of_another_model_is_refused(run):
    name = measure("subspace", run, **SMALL).name
    retrain(run)
    for experiment in ("eval", "subspace"):
        with pytest.raises(InputError, match="fitted on another model"):
            measure(experiment, run, patch=name)


@pytest.mark.parametrize("site", ["resid.1@same.answer", "1.1.v@-5", "resid@copied"])
def test_a_variable_of_the_users_own_is_found_where_it_was_planted(planted, tmp_path, site):
    rng, rows = np.random.default_rng(0), []
    for i in range(600):
        a, b, c, d, e = (f"{symbol:x}" for symbol in rng.permutation(16)[:5])
        before = f"{e}{e}={e}," * (i % 3)
        base, source = (f"{before}{a}{b}={answer},{a}{b}=" for answer in (c, d))
        rows.append(
            {"base": base, "source": source, "answer": c, "source_answer": d, "@copied": -5}
        )
    (file := tmp_path / "mine.jsonl").write_text("\n".join(map(json.dumps, rows)))
    found = measure("subspace", planted, pairs=file, site=site, updates=40)
    assert found.accuracy > 0.9 and found.controls["whole"] == 1 and 290 < found.n < 310
    assert max(found.controls[name] for name in ("none", "shuffled", "untrained")) < 0.6
    assert found.example.on == found.example.target == found.example.source[-1]
    assert measure("subspace", planted, pairs=file, patch=found.name).on == found.on
    with pytest.raises(InputError, match="Name some with --pairs"):
        measure("subspace", planted, patch=found.name)


def test_a_subspace_is_followed_through_training(planted):
    options = {"pairs": "copy", "site": "attn.1", "n": 256, "updates": 30}
    found = measure("subspace-history", planted, **options)
    assert found.parts[0] == "the fitted subspace" and len(found.parts) == 7
    assert found.values[0, 0] < 0.3 and found.values[1, 0] > 0.9
    assert found.values[1, found.parts.index("the unembedding's span")] == 1


def test_a_subspace_that_cannot_be_saved_is_still_reported(run):
    (run.path / "subspaces").write_text("in the way")
    assert "not saved" in measure("subspace", run, **SMALL).notes[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 17}, "from 1 to 16"),
        ({"layer": 2}, "no layer 2"),
        ({"layer": 0, "all_layers": True}, "give one"),
        ({"layer": 0, "site": "resid.1"}, "give one"),
        ({"site": "mlp.0.3"}, "cannot live in"),
        ({"site": "0.7"}, "no head 0.7"),
        ({"site": "0.1", "rank": 9}, "from 1 to 8"),
        ({"kind": "closure", "pairs": "copy"}, "Choose one"),
        ({"patch": "any", "rank": 2}, "--rank says how to fit"),
    ],
)
def test_a_subspace_that_the_model_cannot_hold_is_refused(tiny_run, options, message):
    with pytest.raises(InputError, match=message):
        measure("subspace", tiny_run, **options)


def test_logistic_regression_recovers_the_weights_that_drew_the_labels():
    generator = torch.Generator().manual_seed(0)
    x = 3 + torch.randn(20_000, 2, generator=generator) * torch.tensor([1, 10])
    truth = torch.tensor([[1.0], [-0.1]])
    y = torch.bernoulli((x @ truth - 2).sigmoid(), generator=generator)
    slopes, bias = logistic(x, y)
    assert torch.allclose(slopes, truth, rtol=0.06) and bias == pytest.approx(-2, abs=0.15)
