"""Repeated random tokens: a start token, a passage of distinct tokens, then copies of it.

Each sequence has its own passage length, so no fixed offset finds the earlier occurrence.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ialg import limits
from ialg.errors import InputError, unknown, within
from ialg.induction.score import windows
from ialg.task import Batch, Ints

SHORTEST = 16
SETS = {
    "repeat": "a random passage, repeated",
    "noisy": "a repeated passage, with about a third of the copies' tokens replaced at random",
    "lookup": "random key-value pairs in a new order each time, then a key",
}
_NOISE = 1 / 3
_POOL = 8  # tokens for each position, drawn once for a set from a vocabulary that is larger


@dataclass(frozen=True, eq=False)
class Alphabet:
    """The tokens that sequences are made of."""

    start: int
    symbols: Ints

    def repeats(self, rng: np.random.Generator, n: int, length: int) -> Ints:
        """[n, length + 1]: a passage of a quarter to half the length, over and over."""
        passages, period = self._passages(rng, n, length)
        return self._started(np.take_along_axis(passages, np.arange(length) % period, 1))

    def copies(self, rng: np.random.Generator, n: int, length: int, jump: float) -> Ints:
        """[n, length + 1], to train on. With probability `jump` a copy goes on from a random place.

        The passage covers the score's early positions and never its late ones. It may reach
        anywhere between, since a model learns to look back only as far as passages have reached.
        """
        early, late = windows(length)
        passages, period = self._passages(rng, n, length, early.stop, late.start)
        t = np.arange(length)
        jumps = (rng.random((n, length)) < jump) & (t >= period)
        latest = np.maximum.accumulate(jumps * t, axis=1)
        offsets = np.take_along_axis(jumps * rng.integers(0, period, (n, length)), latest, 1)
        return self._started(np.take_along_axis(passages, (t + offsets) % period, 1))

    def test_set(self, name: str, n: int, length: int, seed: int) -> Batch:
        """Prompts of `length` tokens, whose last token came before and had the answer after it."""
        if name not in SETS:
            raise unknown("distribution", name, SETS)
        rng = np.random.default_rng(seed)
        draw = {"repeat": self.repeats, "noisy": self._noisy, "lookup": self._lookup}[name]
        tokens = draw(rng, n, length)
        shown = 1 + (np.diff(np.sort(tokens[:, 1:-1]), axis=1) != 0).sum(1)
        about = f"{n:,} sequences of {length:,} tokens, seed {seed}: {SETS[name]}"
        return Batch(name, about, tokens[:, :-1], tokens[:, -1], 1 / shown)

    def _noisy(self, rng: np.random.Generator, n: int, length: int) -> Ints:
        passages, period = self._passages(rng, n, length)
        t = np.arange(length)
        clean = np.take_along_axis(passages, t % period, 1)
        noise = rng.choice(self.symbols, clean.shape)
        spared = (t < period) | (t >= length - 2) | (noise == clean[:, -2:-1])
        spared |= np.roll(clean == clean[:, -2:-1], 1, axis=1)  # the query has one continuation
        return self._started(np.where(spared | (rng.random(clean.shape) >= _NOISE), clean, noise))

    def _lookup(self, rng: np.random.Generator, n: int, length: int) -> Ints:
        passages, period = self._passages(rng, n, length)
        pairs, slots = period // 2, np.arange(length // 2)
        # The last pair may not be the one before it again, and the first round shows every pair.
        order = np.argsort(slots // pairs + rng.random((n, len(slots))), axis=1) % pairs
        order[:, -1:] = (order[:, -2:-1] + rng.integers(1, pairs)) % pairs
        index = (2 * order[:, :, None] + np.arange(2)).reshape(n, -1)
        index = np.pad(index, ((0, 0), (length % 2, 0)), constant_values=1)  # a value, never a key
        return self._started(np.take_along_axis(passages, index, 1))

    def _passages(
        self, rng: np.random.Generator, n: int, length: int, least: int = 0, most: int = 0
    ) -> tuple[Ints, Ints]:
        """Distinct tokens [n, longest], and how many of them each passage has, [n, 1]."""
        within("The number of tokens in a sequence", length, SHORTEST, limits.CONTEXT)
        within("The number of tokens in a set", n * length, 1, limits.TOKENS // _POOL)
        if len(self.symbols) < 8:
            raise InputError("Repeated random tokens need at least 8 different tokens.")
        longest = min(most or length // 2, len(self.symbols))
        pool = rng.choice(self.symbols, min(len(self.symbols), _POOL * length), replace=False)
        passages = rng.permuted(np.tile(pool.astype(np.int32), (n, 1)), axis=1)[:, :longest]
        return passages, rng.integers(min(least or longest, longest // 2), longest + 1, (n, 1))

    def _started(self, tokens: Ints) -> Ints:
        return np.pad(tokens, ((0, 0), (1, 0)), constant_values=self.start)
