"""Few-shot prompts of one length: ` hot: cold`, a new line, and so on, then ` big:`."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ialg.errors import InputError
from ialg.induction.words import WORD_TASKS
from ialg.pretrained.language import Language
from ialg.task import Batch, Ints


@dataclass(frozen=True, eq=False)
class Words:
    """Pairs of one task whose words are one token each."""

    name: str
    language: Language
    pairs: Ints  # [pair, 2]

    @classmethod
    def halves(
        cls, name: str, language: Language, shots: int, rng: np.random.Generator
    ) -> tuple[Self, Self]:
        """Pairs to find heads with, and others to test them on."""
        ids = [[language.ids.get(f" {word}", -1) for word in pair] for pair in WORD_TASKS[name]]
        pairs = rng.permutation(np.array([pair for pair in ids if min(pair) >= 0]).reshape(-1, 2))
        if len(pairs) // 2 <= shots:
            raise InputError(
                f"{shots} examples need {2 * shots + 2} pairs of {name} whose words are one token "
                f"each, and this tokenizer has {len(pairs)}."
            )
        return cls(name, language, pairs[::2]), cls(name, language, pairs[1::2])

    def prompts(
        self, rng: np.random.Generator, n: int, shots: int, *, shuffled: bool = False
    ) -> Batch:
        """The queries go through the pairs in turn, and none is among its own examples.

        If `shuffled`, every example has another example's answer.
        """
        count, encode = len(self.pairs), self.language.encode
        queries = np.arange(n) % count
        offsets = rng.permuted(np.tile(np.arange(1, count), (n, 1)), axis=1)[:, :shots]
        words = self.pairs[(queries[:, None] + offsets) % count]
        answers = np.roll(words[..., 1], 1, axis=1) if shuffled else words[..., 1]
        colon, newline = (np.tile(encode(mark), (n, 1)) for mark in (":", "\n"))
        columns = [np.full(n, self.language.alphabet.start)]
        for shot in range(shots):
            columns += [words[:, shot, 0], colon, answers[:, shot], newline]
        tokens = np.column_stack([*columns, self.pairs[queries, 0], colon])
        about = f"{n} prompts of {shots} examples"
        return Batch(self.name, about, tokens, self.pairs[queries, 1], np.zeros(n))
