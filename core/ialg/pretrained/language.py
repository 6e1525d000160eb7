"""The induction task in a pretrained model's own tokens."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ialg.errors import InputError, unknown
from ialg.probes.repeats import SETS, Alphabet, Repeating
from ialg.task import Batch, Ints, Tracker, TrainBatch

_NOT_TRAINED = "A pretrained model is measured here, and not trained."
RECASED = "recased"
_WORDS = 1000  # with the lowest ids, which are the most common


class Language(Repeating):
    mechanisms = (*SETS, RECASED)
    example = "Dr Velmorath grew pears. Everyone liked Dr Velmor"

    def __init__(self, tokenizer: Any, size: int, context: int) -> None:
        self.usual_length, self.measures = max(min(context, 64), 16), ()
        self.tokenizer = tokenizer
        ids = np.arange(min(size, len(tokenizer)))
        self.vocabulary = tuple(tokenizer.batch_decode(ids[:, None].tolist()))
        starts = (tokenizer.bos_token_id, tokenizer.eos_token_id, 0)
        start = next(token for token in starts if token is not None and token < len(ids))
        self.alphabet = Alphabet(start, np.setdiff1d(ids, [start, *tokenizer.all_special_ids]))

    def check(self, data: Mapping[str, Any], length: int) -> None:
        raise InputError(_NOT_TRAINED)

    def train_batch(
        self, rng: np.random.Generator, data: Mapping[str, Any], n: int, length: int
    ) -> TrainBatch:
        raise InputError(_NOT_TRAINED)

    def tracker(self, n: int) -> Tracker:
        raise InputError(_NOT_TRAINED)

    def encode(self, text: str) -> Ints:
        return np.array(self.tokenizer.encode(text, add_special_tokens=False), dtype=np.int64)

    @cached_property
    def ids(self) -> dict[str, int]:
        return {text: token for token, text in enumerate(self.vocabulary)}

    def test_set(self, name: str, n: int, length: int, seed: int) -> Batch:
        if name not in self.mechanisms:
            raise unknown("distribution", name, self.mechanisms)
        if name != RECASED:
            return super().test_set(name, n, length, seed)
        # Neither the query nor the answer has occurred, so no literal copy can help.
        lower, upper = self._cases
        words = Alphabet(0, np.arange(len(lower))).test_set("repeat", n, length, seed)
        whole = np.column_stack([words.tokens, words.answers])
        last_copy = np.arange(length, -1, -1) < np.rint(1 / words.chance)[:, None]
        tokens = np.where(last_copy, upper[whole], lower[whole])
        tokens[:, 0] = self.alphabet.start
        about = (
            f"{n:,} sequences of {length:,} tokens, seed {seed}: "
            "random words, repeated, and capitalised in the last copy"
        )
        return Batch(name, about, tokens[:, :-1], tokens[:, -1], words.chance)

    @cached_property
    def _cases(self) -> tuple[Ints, Ints]:
        words = [
            (token, self.ids[text.title()])
            for text, token in self.ids.items()
            if len(text) > 4 and text[0] == " " and text[1:].isalpha() and text.islower()
            if text.title() in self.ids
        ]
        if len(words) < 8:
            raise InputError(f"{RECASED} needs words that are one token both ways. This has none.")
        lower, upper = np.array(words[:_WORDS]).T
        return lower, upper
