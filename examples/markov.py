"""A new Markov chain in each sequence, which a model must learn in context.

    ialg --plugin examples/markov.py train --preset markov --out chains
    ialg info chains
    ialg heads-history chains --score prefix-matching

After Edelman et al., "The evolution of statistical induction heads" (2024). The curves are the
model's KL divergence from three predictors: the nearest goes from uniform to unigram to bigram.
"""

from functools import partial
from typing import Annotated

import numpy as np
from msgspec import Meta

from ialg import plugin
from ialg.probes.patterns import prefix_matching
from ialg.sampled_task import TRACKING_SEED


class Markov(plugin.SampledTask):
    """Each row of a chain's matrix is drawn from a flat Dirichlet. The first state is uniform."""

    class Options(plugin.Settings, frozen=True):
        states: Annotated[int, Meta(ge=2, le=26)] = 3

    usual_length = 64
    answers_everywhere = True

    def __init__(self, table):
        super().__init__(table)
        self.vocabulary = tuple("abcdefghijklmnopqrstuvwxyz"[: self.options.states])

    def sample(self, rng, n, length):
        k = self.options.states
        thresholds = rng.dirichlet(np.ones(k), (n, k)).cumsum(2)[..., :-1]  # [n, from, to]
        tokens = [rng.integers(k, size=n)]
        for draw in rng.random((length, n, 1)):
            tokens.append((draw > thresholds[np.arange(n), tokens[-1]]).sum(1))
        return np.stack(tokens, axis=1)

    def predict(self, rule, tokens):
        """[n, position, state]: counts so far, plus one. For bigrams that is exactly Bayes."""
        seen = np.eye(self.options.states)[tokens]
        counts = seen.cumsum(1) if rule == "unigram" else np.zeros_like(seen)
        if rule == "bigram":
            steps = (seen[:, :-1, :, None] * seen[:, 1:, None, :]).cumsum(1)
            counts[:, 1:] = np.einsum("npf,npft->npt", seen[:, 1:], steps)
        return (counts + 1) / (counts + 1).sum(2, keepdims=True)

    def ideal(self, batch):
        return self.predict("bigram", batch.tokens)[:, -1]

    def baseline(self, batch):
        """The commonest state so far."""
        guesses = self.predict("unigram", batch.tokens)[:, -1].argmax(1)
        return float((guesses == batch.answers).mean())

    def floors(self, n):
        batch = self.test_set("test", n, self.usual_length, TRACKING_SEED)
        targets = np.column_stack([batch.tokens[:, 1:], batch.answers])[..., None]
        loss = -np.log(np.take_along_axis(self.predict("bigram", batch.tokens), targets, 2)).mean()
        return {"loss": float(loss), "answer_loss": float(loss)}


def divergence(rule, task, model):
    """KL(rule || model) in nats, over the second half of each sequence."""
    tokens = task.test_set("test", 256, task.usual_length, TRACKING_SEED).tokens
    expected = task.predict(rule, tokens)
    predicted = model(tokens)[..., : task.options.states]
    return (expected * (np.log(expected) - predicted)).sum(2)[:, task.usual_length // 2 :].mean()


def induction(task, model):
    """The best head's attention on what followed the current state before."""
    tokens = task.test_set("test", 32, task.usual_length, TRACKING_SEED).tokens
    return model.attention(tokens, prefix_matching).max()


plugin.add_task("markov", Markov)
for rule in ("uniform", "unigram", "bigram"):
    plugin.add_measure("markov", f"kl_{rule}", partial(divergence, rule))
plugin.add_measure("markov", "induction", induction)
plugin.add_preset(
    "markov",
    """
    # In-context Markov chains: two layers pass from unigram to bigram statistics.
    steps = 1000
    batch_tokens = 2048
    task = { name = "markov" }
    tracking = { every = 25, sequences = 512 }
    machine = { precision = "float32", compile = false }
    optimiser = { name = "adamw", matrix_rate = 0.001, embedding_rate = 0.001, bias_rate = 0.001 }

    [model]
    layers = 2
    heads = 1
    width = 32
    mlp_width = 0
    positions = "learned"
    context = 64
    """,
)
