"""Repeated random tokens: a start token, a passage of distinct tokens, then copies of it.

Each sequence has its own passage length, so no fixed offset finds the earlier occurrence.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

lazy import numpy as np

from ialg import limits
from ialg.errors import InputError, unknown, within
from ialg.task import Batch, Bools, Ints, Pairs, Prompt, Task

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
        passages, period = self.passages(rng, n, length)
        return self.started(np.take_along_axis(passages, np.arange(length) % period, 1))

    def test_set(self, name: str, n: int, length: int, seed: int) -> Batch:
        """Prompts of `length` tokens, whose last token came before and had the answer after it."""
        if name not in SETS:
            raise unknown("distribution", name, SETS)
        rng = np.random.default_rng(seed)
        draw = {"repeat": self.repeats, "noisy": self._noisy, "lookup": self._lookup}[name]
        tokens = draw(rng, n, length)
        shown = 1 + (np.diff(np.sort(tokens[:, 1:-1]), axis=1) != 0).sum(1)
        about = f"{n:,} sequences of {length:,} tokens, seed {seed}: {SETS[name]}"
        return Batch(name, about, tokens[:, :-1], tokens[:, -1], 1 / shown, drawn=True)

    def _noisy(self, rng: np.random.Generator, n: int, length: int) -> Ints:
        passages, period = self.passages(rng, n, length)
        t = np.arange(length)
        clean = np.take_along_axis(passages, t % period, 1)
        noise = rng.choice(self.symbols, clean.shape)
        spared = (t < period) | (t >= length - 2) | (noise == clean[:, -2:-1])
        spared |= np.roll(clean == clean[:, -2:-1], 1, axis=1)  # the query has one continuation
        return self.started(np.where(spared | (rng.random(clean.shape) >= _NOISE), clean, noise))

    def _lookup(self, rng: np.random.Generator, n: int, length: int) -> Ints:
        passages, period = self.passages(rng, n, length)
        pairs, slots = period // 2, np.arange(length // 2)
        # The last pair may not be the one before it again, and the first round shows every pair.
        order = np.argsort(slots // pairs + rng.random((n, len(slots))), axis=1) % pairs
        order[:, -1:] = (order[:, -2:-1] + rng.integers(1, pairs)) % pairs
        index = (2 * order[:, :, None] + np.arange(2)).reshape(n, -1)
        index = np.pad(index, ((0, 0), (length % 2, 0)), constant_values=1)  # a value, never a key
        return self.started(np.take_along_axis(passages, index, 1))

    def passages(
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

    def started(self, tokens: Ints) -> Ints:
        return np.pad(tokens, ((0, 0), (1, 0)), constant_values=self.start)


class Repeating(Task):
    """A task whose model reads running text after a start token, and is tested on repeats."""

    mechanisms: tuple[str, ...] = tuple(SETS)
    pair_names: tuple[str, ...] = ("repeat", "answer")
    role_names: tuple[str, ...] = ("query", "match", "match.next")
    copied_from = "match.next"
    alphabet: Alphabet
    example: str  # a short text that repeats itself

    @abstractmethod
    def encode(self, text: str) -> Ints:
        """A text's tokens, without the start token."""

    def test_set(self, name: str, n: int, length: int, seed: int) -> Batch:
        batch = self.alphabet.test_set(name, n, length, seed)
        return replace(batch, vocabulary=tuple(self.vocabulary))

    def baseline(self, batch: Batch) -> float:
        """The accuracy of a literal lookup: what followed the last token, when it last occurred."""
        follows = self.role("match.next", batch.tokens)
        latest = follows.shape[1] - 1 - follows[:, ::-1].argmax(1)
        right = follows.any(1) & (batch.tokens[np.arange(len(batch)), latest] == batch.answers)
        return float(right[batch.answers >= 0].mean())

    def role(self, name: str, tokens: Ints) -> Bools:
        """The last token, its earlier occurrences, or the tokens that followed them."""
        if name not in self.role_names:
            raise unknown("role", name, self.role_names)
        last = np.broadcast_to(np.arange(tokens.shape[1]) == tokens.shape[1] - 1, tokens.shape)
        match = (tokens == tokens[:, -1:]) & ~last
        roles = {"query": last, "match": match, "match.next": np.roll(match, 1, axis=1)}
        return np.asarray(roles[name])

    def pairs(self, name: str, n: int, length: int, seed: int, *, fitting: bool = False) -> Pairs:
        """A `repeat` pair shares nothing. An `answer` pair differs only in the token to copy."""
        if name not in self.pair_names:
            raise unknown("kind of pair", name, self.pair_names)
        both, rng = (
            self.alphabet.test_set("repeat", 2 * n, length, seed),
            np.random.default_rng(seed),
        )
        base = both[:n]
        source = base if name == "answer" else both[n:]
        tokens, answers = source.tokens.copy(), source.answers.copy()
        pool = rng.permutation(self.alphabet.symbols)[: 2 * length]
        for row in np.flatnonzero(answers == base.answers):
            if not len(unused := np.setdiff1d(pool, tokens[row])):
                raise InputError("These sequences use every token. Ask for shorter ones.")
            new = rng.choice(unused)
            tokens[row, tokens[row] == answers[row]] = new
            answers[row] = new
        other = "another answer" if name == "answer" else "another passage"
        about = f"{n:,} pairs of {length:,} tokens, seed {seed}: {SETS['repeat']}, and {other}"
        source = replace(source, about=about, tokens=tokens, answers=answers)
        return Pairs(replace(base, about=about), source, answers)

    def read_prompts(
        self, prompts: Sequence[str], answers: Sequence[str]
    ) -> tuple[list[Prompt], list[int]]:
        read = [np.array([self.alphabet.start, *self.encode(text)]) for text in prompts]
        encoded = [self.encode(answer) for answer in answers]
        for answer, tokens in zip(answers, encoded, strict=True):
            if len(tokens) != 1:
                raise InputError(f"An answer is one token, and {answer[:40]!r} is {len(tokens)}.")
        found = [Prompt(tokens, tuple(self.vocabulary[t] for t in tokens)) for tokens in read]
        return found, [int(tokens[0]) for tokens in encoded]
