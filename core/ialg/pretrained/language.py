"""Text, in a pretrained model's own tokens."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

import numpy as np

from ialg.errors import InputError, unknown
from ialg.pretrained.tokens import Tokenizer
from ialg.probes.repeats import SETS, SHORTEST, Alphabet, Repeating
from ialg.task import Batch, Ints, Prompt, Tracker, TrainBatch

NAME = "pretrained"
RECASED = "recased"
_NOT_TRAINED = "A pretrained model is measured here, and not trained."
_WORDS = 1000  # with the lowest ids, which are the most common


class Language(Repeating):
    mechanisms = (*SETS, RECASED)
    example = "Dr Velmorath grew pears. Everyone liked Dr Velmor"
    separator = ""

    def __init__(
        self, read_tokenizer: Callable[[], Tokenizer], context: int, measures: tuple[str, ...] = ()
    ) -> None:
        """The tokenizer is read when it is first needed, since a run's curves do not need it."""
        self._read_tokenizer, self.context, self.measures = read_tokenizer, context, measures
        self.usual_length = max(min(context, 64), SHORTEST)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return self._read_tokenizer()

    @cached_property
    def vocabulary(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.tokenizer.texts

    @cached_property
    def ids(self) -> dict[str, int]:
        return {text: token for token, text in enumerate(self.vocabulary)}

    @cached_property
    def alphabet(self) -> Alphabet:  # type: ignore[override]
        start = self.tokenizer.start or 0
        ordinary = np.setdiff1d(np.arange(self.tokenizer.size), [start, *self.tokenizer.special])
        return Alphabet(start, ordinary)

    @cached_property
    def prompt_note(self) -> str:  # type: ignore[override]
        if (start := self.tokenizer.start) is None:
            return "no start token added, as the tokenizer has none"
        return f"the start token {self.vocabulary[start]} added"

    def check_length(self, tokens: int) -> None:
        if tokens > self.context:
            raise InputError(
                f"This model reads at most {self.context:,} tokens, "
                f"and the sequence has {tokens:,}."
            )

    def encode(self, text: str) -> Ints:
        """The tokens of a piece of text where it follows other text."""
        return np.array(self.tokenizer.fragment(text), dtype=np.int64)

    def read_prompts(
        self, prompts: Sequence[str], answers: Sequence[str]
    ) -> tuple[list[Prompt], list[int]]:
        """Each answer is read after its own prompt, and any further ones after the last."""
        found = [self._prompt(text) for text in prompts]
        before = [*prompts, *[prompts[-1] if prompts else "."] * len(answers)]
        return found, [self._answer(*both) for both in zip(before, answers, strict=False)]

    def _prompt(self, text: str) -> Prompt:
        tokens, spans = self.tokenizer.spans(text)
        if not tokens:
            raise InputError("The prompt is empty.")
        cuts = [0, *(end for _, end in spans[:-1]), len(text)]
        texts = [text[start:end] for start, end in pairwise(cuts)]
        for i, ((_, end), (start, _)) in enumerate(pairwise(spans)):
            if not text[start:end].isascii():  # they share a character, so show its bytes
                texts[i : i + 2] = (self.vocabulary[token] for token in tokens[i : i + 2])
        if (start_token := self.tokenizer.start) is not None and tokens[0] != start_token:
            tokens, texts = [start_token, *tokens], [self.vocabulary[start_token], *texts]
        self.check_length(len(tokens))
        return Prompt(np.array(tokens, dtype=np.int64), tuple(texts))

    def _answer(self, prompt: str, answer: str) -> int:
        tokens = self.tokenizer.after(prompt, answer)
        if tokens is None:
            hint = "Move the space from the prompt's end to the answer's start."
            raise InputError(
                f"The model reads the end of {prompt[-20:]!r} and the start of {answer[:40]!r} as "
                f"one token. {hint if prompt[-1:] == ' ' else 'Does the answer lack its space?'}"
            )
        if len(tokens) != 1:
            pieces = ", ".join(repr(self.vocabulary[token]) for token in tokens[:8])
            spaced = self.tokenizer.after(prompt, f" {answer}") or ()
            raise InputError(
                f"An answer must be one token, and {answer[:40]!r} is {len(tokens)}: {pieces}. "
                + (
                    f"With its space, {' ' + answer!r} is one."
                    if len(spaced) == 1 and tokens
                    else "Choose another, or move all but its last token into the prompt."
                )
            )
        return tokens[0]

    def doubts(self, batches: Sequence[Batch]) -> tuple[str, ...]:
        """Many words are one token without their space too, which a model seldom predicts."""
        ends = (zip(batch.tokens[:, -1], batch.answers, strict=True) for batch in batches)
        texts = ((self.vocabulary[a], self.vocabulary[b]) for a, b in chain(*ends) if b >= 0)
        for last, answer in texts:
            if last[-1:].isalpha() and answer[:1].isalpha() and f" {answer}" in self.ids:
                return (
                    f"The answer {answer!r} has no space before it, so the text reads "
                    f"{(last + answer).strip()!r}. For a word of its own, write {' ' + answer!r}.",
                )
        return ()

    def check(self, data: Mapping[str, Any], length: int) -> None:
        raise InputError(_NOT_TRAINED)

    def train_batch(
        self, rng: np.random.Generator, data: Mapping[str, Any], n: int, length: int
    ) -> TrainBatch:
        raise InputError(_NOT_TRAINED)

    def tracker(self, n: int) -> Tracker:
        raise InputError(_NOT_TRAINED)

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
