"""Modular addition with fixed symbols, which a model first memorises and then groks.

    ialg --plugin examples/grokking.py train --preset grokking --out grokked
    ialg spectrum grokked
    ialg --plugin examples/grokking.py spectrum demo

The measures are those of Nanda et al., "Progress measures for grokking via mechanistic
interpretability" (2023). The key frequencies are those with more than an even share of each
checkpoint's own embedding.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from ialg import InputError, plugin
from ialg.views import Bar, Bars


class Addition(plugin.SampledTask):
    """`a b = c`, where c is a + b modulo a prime. Training sees a fixed share of the table."""

    class Options(plugin.Settings, frozen=True):
        modulus: Annotated[int, Meta(ge=13, le=199)] = 53
        share: Annotated[float, Meta(ge=0.05, le=0.95)] = 0.6

    mechanisms = ("unseen", "seen")
    answers_only = True

    def __init__(self, table):
        super().__init__(table)
        p = self.options.modulus
        self.vocabulary = (*map(str, range(p)), "=")
        a, b = np.indices((p, p)).reshape(2, -1)
        self.table = np.stack([a, b, np.full(p * p, p), (a + b) % p], axis=1)
        drawn = np.random.default_rng(0).random((p, p)) < self.options.share
        self.seen = drawn[np.minimum(a, b), np.maximum(a, b)]  # so b + a never gives a + b away

    def sample(self, rng, n, length):
        return rng.choice(self.table[self.seen], n)

    def sample_test(self, name, rng, n, length):
        """No cell twice, so that an interval counts each once."""
        return rng.permutation(self.table[self.seen if name == "seen" else ~self.seen])[:n]


def power(embedding):
    """Each frequency's share of the variance of the rows [symbol, width], from frequency 1 up."""
    spectrum = (np.abs(np.fft.fft(embedding, axis=0)) ** 2).sum(1)[1:]
    frequency = np.minimum(np.arange(1, len(embedding)), np.arange(1, len(embedding))[::-1])
    return np.bincount(frequency, spectrum)[1:] / spectrum.sum()


def split_loss(task, model, restricted):
    """The loss with only the logits' key waves in a + b, or with all but those."""
    p, (a, b, _, answers) = task.options.modulus, task.table.T
    logits = model(task.table[:, :-1], last=True)
    shares = power(model.weight("embed.weight")[:p])
    key = 1 + np.flatnonzero(shares > shares.mean())
    angles = 2 * np.pi * np.outer(a + b, key) / p
    waves = np.hstack([np.cos(angles), np.sin(angles)]) * np.sqrt(2) / p  # orthonormal columns
    carried = waves @ (waves.T @ logits)
    logits = carried + logits.mean(0) if restricted else logits - carried
    losses = np.logaddexp.reduce(logits, axis=1) - logits[np.arange(p * p), answers]
    return losses[~task.seen if restricted else task.seen].mean()


@dataclass(frozen=True, kw_only=True, repr=False)
class Spectrum(plugin.Result):
    power: np.ndarray  # each frequency's share, from 1 up
    peak: float  # the largest share
    shuffled: float  # what the largest stays under in 95% of random orders of the symbols

    def view(self):
        marks = ((self.shuffled, "largest, with symbols shuffled (95%)"),)
        bars = (Bar(str(k), float(share), marks=marks) for k, share in enumerate(self.power, 1))
        return self._view("Fourier spectrum", Bars("By frequency", "share of variance", (*bars,)))


class EmbeddingSpectrum(plugin.Request, frozen=True, kw_only=True):
    """Give the Fourier spectrum of the symbols' embedding, beside that of shuffled symbols."""

    name, title, topic = "spectrum", "The embedding's Fourier spectrum", "Grokking"

    seed: Annotated[plugin.Seed, Meta(description="The seed of the shuffles.")] = 0

    def run(self, loaded, progress) -> Spectrum:
        symbols = [i for i, token in enumerate(loaded.task.vocabulary) if token.isalnum()]
        if len(symbols) < 4:
            raise InputError(f"{loaded.name} has too few symbols for a spectrum.")
        rows = loaded.model.embedding[symbols].cpu().numpy()
        rng = np.random.default_rng(self.seed)
        peaks = [power(rng.permutation(rows)).max() for _ in range(200)]
        return Spectrum(
            measured_on=loaded.measured_on(self, f"the embedding of {len(symbols):,} symbols"),
            power=power(rows),
            peak=float(power(rows).max()),
            shuffled=float(np.quantile(peaks, 0.95)),
        )


plugin.add_task("grokking", Addition)
plugin.add_measure("grokking", "restricted_loss", lambda task, model: split_loss(task, model, True))
plugin.add_measure("grokking", "excluded_loss", lambda task, model: split_loss(task, model, False))
plugin.add_experiments(EmbeddingSpectrum)
plugin.add_preset(
    "grokking",
    """
    # Modular addition: one layer memorises part of the table, and much later groks the rest.
    steps = 5000
    batch_tokens = 1536
    task = { name = "grokking" }
    tracking = { every = 50, sequences = 2000, jump = 100 }
    machine = { precision = "float32", compile = false }

    [model]
    layers = 1
    heads = 4
    width = 64
    mlp_width = 256
    positions = "learned"
    context = 3

    [optimiser]
    name = "adamw"
    matrix_rate = 0.002
    embedding_rate = 0.002
    bias_rate = 0.002
    matrix_decay = 1.0
    other_decay = 1.0
    betas = [0.9, 0.98]
    cooldown = 0.1
    """,
)
