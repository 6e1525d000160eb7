from itertools import pairwise, product

import numpy as np
import pytest

import ialg
from tests.plugins.conftest import EXAMPLES


@pytest.fixture
def grokking():
    return ialg.load_plugin(EXAMPLES / "grokking.py")


@pytest.fixture
def markov():
    return ialg.load_plugin(EXAMPLES / "markov.py")


def test_no_unseen_sum_is_trained_on_in_either_order(grokking):
    task, rng = grokking.Addition({"modulus": 13}), np.random.default_rng(0)
    trained = {frozenset(row[:2]) for row in task.sample(rng, 5000, 3).tolist()}
    unseen = task.test_set("unseen", 1000, 3, 0)
    assert not trained & {frozenset(row[:2]) for row in unseen.tokens.tolist()}
    assert (unseen.tokens[:, :2].sum(1) % 13 == unseen.answers).all()
    assert len(unseen) + len(task.test_set("seen", 1000, 3, 0)) == 13 * 13


class Waves:
    """The algorithm that a grokked model has, at frequencies 2 and 5 of 13."""

    def __call__(self, tokens, last):
        gaps = tokens[:, :2].sum(1, keepdims=True) - np.arange(13)
        return 20 * sum(np.cos(2 * np.pi * k * gaps / 13) for k in (2, 5))

    def weight(self, name):
        angles = 2 * np.pi * np.outer(np.arange(13), (2, 5)) / 13
        return np.hstack([np.cos(angles), np.sin(angles)])


def test_a_planted_algorithm_is_all_in_its_key_frequencies(grokking):
    task, model = grokking.Addition({"modulus": 13}), Waves()
    np.testing.assert_allclose(grokking.power(model.weight("")), [0, 0.5, 0, 0, 0.5, 0], atol=1e-9)
    assert grokking.split_loss(task, model, restricted=True) < 0.01
    assert grokking.split_loss(task, model, restricted=False) == pytest.approx(np.log(13))


def test_the_grokking_preset_first_memorises(grokking, tmp_path):
    small = ["task.modulus=13", "batch_tokens=300", "machine.device=cpu", "tracking.sequences=200"]
    metrics = ialg.train("grokking", tmp_path / "run", steps=150, settings=small).metrics()
    assert metrics.at("seen", 150) > 0.9
    assert metrics.at("unseen", 150) < 0.2
    assert {"restricted_loss", "excluded_loss"} <= set(metrics.names)


def test_the_algebras_symbols_have_no_spectrum(grokking):
    spectrum = ialg.measure("spectrum", "demo")
    assert len(spectrum.power) == 8
    assert spectrum.peak < spectrum.shuffled


def test_the_bigram_rule_is_the_exact_posterior(markov):
    """Against the prior's integral, on a grid over both rows of a chain of two states."""
    task = markov.Markov({"states": 2})
    to_one = np.stack(np.meshgrid(*[(np.arange(400) + 0.5) / 400] * 2)).reshape(2, -1)
    for tokens in product((0, 1), repeat=5):
        steps = [to_one[a] if b else 1 - to_one[a] for a, b in pairwise(tokens)]
        expected = np.average(to_one[tokens[-1]], weights=np.prod(steps, 0))
        found = task.predict("bigram", np.array([tokens]))[0, -1, 1]
        assert found == pytest.approx(expected, abs=1e-4)


def test_the_bigram_rule_is_calibrated_on_the_samplers_chains(markov):
    task = markov.Markov({})
    batch = task.test_set("test", 20_000, 16, 0)
    ideal = task.ideal(batch)
    assert (ideal.argmax(1) == batch.answers).mean() == pytest.approx(ideal.max(1).mean(), abs=0.01)


def test_the_markov_preset_passes_from_unigrams_to_bigrams(markov, tmp_path):
    small = [
        "batch_tokens=1024",
        "machine.device=cpu",
        "tracking.every=50",
        "tracking.sequences=64",
    ]
    faster = ["optimiser.matrix_rate=0.003", "optimiser.embedding_rate=0.003"]
    metrics = ialg.train("markov", tmp_path / "run", steps=400, settings=small + faster).metrics()
    uniform, unigram, bigram, induction = (
        metrics.curve(name)[1] for name in ("kl_uniform", "kl_unigram", "kl_bigram", "induction")
    )
    nearest = np.argmin([uniform, unigram, bigram], 0)
    assert list(dict.fromkeys(nearest)) == [0, 1, 2]
    assert induction[-1] > induction[0] + 0.25
