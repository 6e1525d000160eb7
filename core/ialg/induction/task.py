"""Induction, behind the task interface. Lengths count tokens."""

from collections.abc import Mapping
from functools import cached_property
from string import ascii_letters, digits
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from ialg import limits
from ialg.errors import InputError, within
from ialg.induction import corpus
from ialg.induction.corpus import Corpus
from ialg.induction.tracking import MEASURES, PATTERNS, SEED, InductionTracker
from ialg.probes.repeats import SETS, SHORTEST, Alphabet
from ialg.settings import Settings, convert
from ialg.task import Batch, Ints, Task, Tracker, TrainBatch

VOCABULARY = (*ascii_letters, *digits, "^")  # the last is the start token


class InductionSettings(Settings, frozen=True, kw_only=True):
    length: Annotated[int, Meta(ge=SHORTEST, le=limits.CONTEXT)] = 64  # of the tracked sequences
    jump: Annotated[float, Meta(ge=0, le=1)] = 0.1  # that a copy goes on from a random place
    text: Annotated[str, Meta(max_length=4096, pattern=r"^[^\x00]*$")] = ""  # a file to train on
    # A run fills these in when it starts on a text.
    text_digest: str = ""
    text_bytes: tuple[Annotated[int, Meta(ge=0, lt=corpus.START)], ...] = ()


class Data(Settings, frozen=True, kw_only=True):
    """A stage's `data` table, which has nothing to choose."""


class Induction(Task):
    mechanisms: tuple[str, ...] = tuple(SETS)
    measures: tuple[str, ...] = MEASURES
    example = "quick brown flags quick brow"

    def __init__(self, table: Mapping[str, Any]) -> None:
        self.settings = settings = convert(table, InductionSettings, "task")
        self.usual_length = settings.length
        self.vocabulary: tuple[str, ...] = corpus.VOCABULARY if settings.text else VOCABULARY
        start = len(self.vocabulary) - 1
        common = settings.text_bytes if settings.text else ()
        self.alphabet = Alphabet(start, np.unique(common) if common else np.arange(start))

    def resolved(self) -> dict[str, Any]:
        if not self.settings.text:
            return {}
        text = Corpus.read(self.settings.text)
        text.check(self.usual_length)
        return {
            "text": str(text.path),
            "text_digest": text.digest,
            "text_bytes": text.common_bytes(),
        }

    @cached_property
    def corpus(self) -> Corpus:
        if not self.settings.text_digest:
            raise InputError("This run records no digest of its text, so the text is not read.")
        return Corpus.read_again(self.settings.text, self.settings.text_digest)

    @cached_property
    def chance_levels(self) -> dict[str, float]:
        """Of attention that is spread evenly, and of a guess among the tokens shown."""
        sets = {name: self.test_set(name, 128, self.usual_length, SEED) for name in SETS}
        levels = {}
        for name, pattern in PATTERNS.items():
            targets = pattern(sets["repeat"].tokens[:2]).sum(2)
            levels[name] = float(
                (targets / np.arange(1, self.usual_length + 1))[targets > 0].mean()
            )
        return levels | {name: float(batch.chance.mean()) for name, batch in sets.items()}

    def encode(self, text: str) -> Ints:
        """A typed text's tokens. Among random letters and digits, spaces mean nothing."""
        if self.settings.text:
            return np.frombuffer(text.encode(errors="replace"), np.uint8)
        symbols = "".join(text.split()).removeprefix(VOCABULARY[-1])
        if stray := next((symbol for symbol in symbols if symbol not in VOCABULARY[:-1]), None):
            raise InputError(f"{stray!r} is not a token of this run. Use a-z, A-Z and 0-9.")
        return np.array([VOCABULARY.index(symbol) for symbol in symbols], dtype=np.int64)

    def tokens_in(self, length: int) -> int:
        return length

    def check(self, data: Mapping[str, Any], length: int) -> None:
        within("The number of tokens in a sequence", length, SHORTEST, limits.CONTEXT)
        convert(data, Data, "data")

    def train_batch(
        self, rng: np.random.Generator, data: Mapping[str, Any], n: int, length: int
    ) -> TrainBatch:
        return TrainBatch(
            self._draw(rng, n, length, held_out=False), np.arange(length) >= length // 2
        )

    def held_out(self, n: int, length: int, seed: int) -> tuple[Ints, str]:
        """Sequences [n, length + 1] like those of training but never in it, and what they are."""
        what = "held-out text" if self.settings.text else "copies of a random passage"
        tokens = self._draw(np.random.default_rng([seed, 0, 1]), n, length, held_out=True)
        return tokens, f"{n:,} sequences of {length:,} tokens, seed {seed}: {what}"

    def test_set(self, name: str, n: int, length: int, seed: int) -> Batch:
        return self.alphabet.test_set(name, n, length, seed)

    def tracker(self, n: int) -> Tracker:
        return InductionTracker(self.held_out(n, self.usual_length, SEED)[0], self.alphabet)

    def _draw(self, rng: np.random.Generator, n: int, length: int, *, held_out: bool) -> Ints:
        if not self.settings.text:
            return self.alphabet.copies(rng, n, length, self.settings.jump)
        within("The number of tokens in a set", n * length, 1, limits.TOKENS)
        return self.corpus.excerpts(rng, n, length, held_out=held_out)
