"""Induction, behind the task interface. Lengths count tokens."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from ialg import limits
from ialg.errors import InputError, within
from ialg.induction.score import HeldOut, windows
from ialg.induction.sources import ByteText, InductionSettings, RandomCopies, Source
from ialg.induction.tracking import MEASURES, PATTERNS, SEED, InductionTracker
from ialg.probes.repeats import SETS, SHORTEST, Alphabet, Repeating
from ialg.settings import Settings, convert
from ialg.task import Ints, Tracker, TrainBatch
lazy from ialg.induction.byte_pairs import BytePairText  # only it needs `tokenizers`


class Data(Settings, frozen=True, kw_only=True):
    """A stage's `data` table."""

    # Each sequence is the one of so many that repeats the most pairs of tokens.
    candidates: Annotated[int, Meta(ge=1, le=64)] = 1


def most_repetitive(tokens: Ints) -> Ints:
    """Of tokens [n, candidate, position], the candidates with the fewest distinct pairs."""
    pairs = np.sort(tokens[..., :-1].astype(np.int64) << 32 | tokens[..., 1:])
    repeats = (pairs[..., 1:] == pairs[..., :-1]).sum(-1)
    return np.asarray(tokens[np.arange(len(tokens)), repeats.argmax(1)])


class Induction(Repeating):
    measures: tuple[str, ...] = MEASURES

    def __init__(self, table: Mapping[str, Any]) -> None:
        self.settings = convert(table, InductionSettings, "task")
        self.usual_length = self.settings.length
        if self.settings.vocabulary and not self.settings.text:
            raise InputError("task.vocabulary needs a task.text to learn its tokens from.")
        if self.settings.text:
            self.separator = ""

    @cached_property
    def source(self) -> Source:
        if not self.settings.text:
            return RandomCopies(self.settings, self.folder)
        if not self.settings.vocabulary:
            return ByteText(self.settings, self.folder)
        return BytePairText(self.settings, self.folder)

    @cached_property
    def vocabulary(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.source.vocabulary

    @cached_property
    def alphabet(self) -> Alphabet:  # type: ignore[override]
        return self.source.alphabet

    @cached_property
    def example(self) -> str:  # type: ignore[override]
        return self.source.example

    def encode(self, text: str) -> Ints:
        return self.source.encode(text)

    def resolved(self) -> dict[str, Any]:
        return self.source.resolved()

    def kept_files(self) -> Mapping[str, bytes]:
        return self.source.kept_files()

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

    def check(self, data: Mapping[str, Any], length: int) -> None:
        within("The number of tokens in a sequence", length, SHORTEST, limits.CONTEXT)
        convert(data, Data, "data")

    def train_batch(
        self, rng: np.random.Generator, data: Mapping[str, Any], n: int, length: int
    ) -> TrainBatch:
        candidates = convert(data, Data, "data").candidates
        drawn = self.source.draw(rng, n * candidates, length, held_out=False)
        tokens = most_repetitive(drawn.reshape(n, candidates, -1))
        return TrainBatch(tokens, np.arange(length) >= length // 2)

    def held_out(self, n: int, length: int | None, seed: int) -> HeldOut:
        """Sequences like those of training, but never in it."""
        source, length = self.source, length or self.source.score_length
        within("The number of tokens in a sequence", length, SHORTEST, limits.CONTEXT)
        within("The number of tokens in a set", n * length, 1, limits.TOKENS)
        tokens = source.draw(np.random.default_rng([seed, 0, 1]), n, length, held_out=True)
        what = f"{n:,} sequences of {length:,} tokens, seed {seed}: {source.what}"
        return HeldOut(tokens, what, windows(length), source.paired)

    def tracker(self, n: int) -> Tracker:
        sets = {name: self.test_set(name, n, self.usual_length, SEED) for name in SETS}
        return InductionTracker(self.held_out(n, None, SEED), sets)
