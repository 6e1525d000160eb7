"""A task made from a sampler and a vocabulary. All else has a default."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from hashlib import sha256
from typing import Any, ClassVar

import numpy as np

from ialg import limits
from ialg.errors import InputError, Unattainable, unknown, within
from ialg.settings import Settings, convert
from ialg.task import Batch, Floats, Ints, Observer, Pairs, Task, Tracker, TrainBatch
from ialg.tasks import defined_at

TRACKING_SEED = 7_000_001  # far from the seeds that users try
_LENGTH = 32  # asked of a sampler whose task states no usual length
_LOGITS = 2**24  # that the tracker holds at once


class SampledTask(Task):
    """Give `vocabulary` and `sample`. A length counts the tokens before the answer."""

    Options: ClassVar[type[Settings]] = Settings  # what the config's [task] table may hold
    mechanisms: tuple[str, ...] = ("test",)
    pair_names: tuple[str, ...] = ("other-answer",)
    answers_everywhere = False  # or only the last token is an answer
    answers_only = False  # the other tokens have no loss

    def __init__(self, table: Mapping[str, Any] | None = None) -> None:
        self.options: Any = convert(table or {}, self.Options, "task")

    @abstractmethod
    def sample(self, rng: np.random.Generator, n: int, length: int) -> Ints:
        """Token ids [n, length + 1] to train on. The last of each row is its answer."""

    def sample_test(self, name: str, rng: np.random.Generator, n: int, length: int) -> Ints:
        """The same for one of `mechanisms`. By default, fresh draws of the training sampler."""
        return self.sample(rng, n, length)

    @cached_property
    def usual_length(self) -> int:  # type: ignore[override]
        """Right also for a sampler that has only one length."""
        drawn = self.sample(np.random.default_rng(0), 1, _LENGTH)
        return len(self._checked(drawn, self.sample)[0]) - 1

    @cached_property
    def measures(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("loss", "answer_loss", *self.mechanisms)

    @cached_property
    def chance(self) -> float:
        """The accuracy of a blind guess among the tokens that occur as answers."""
        drawn = self.sample(np.random.default_rng(TRACKING_SEED), 4096, self.usual_length)
        return 1 / len(np.unique(self._checked(drawn, self.sample)[:, -1]))

    @cached_property
    def chance_levels(self) -> Mapping[str, float]:
        return dict.fromkeys(self.mechanisms, self.chance)

    def resolved(self) -> Mapping[str, Any]:
        """With every default, so that a later change to one leaves the run as it was."""
        values = {name: getattr(self.options, name) for name in self.Options.__struct_fields__}
        return {name: value for name, value in values.items() if value is not None}

    def check(self, data: Mapping[str, Any], length: int) -> None:
        within("The number of tokens in a sequence", length, 1, limits.CONTEXT)
        self.train_batch(np.random.default_rng(0), data, 2, length)
        convert(data, Settings, "data")

    def train_batch(
        self, rng: np.random.Generator, data: Mapping[str, Any], n: int, length: int
    ) -> TrainBatch:
        tokens = self._checked(self.sample(rng, n, length), self.sample, length)
        answers = np.arange(length) >= (0 if self.answers_everywhere else length - 1)
        scored = np.broadcast_to(answers, (len(tokens), length)) if self.answers_only else None
        return TrainBatch(tokens, answers, scored=scored)

    def test_set(self, name: str, n: int, length: int, seed: int) -> Batch:
        if name not in self.mechanisms:
            raise unknown("test set", name, self.mechanisms)
        within("The number of tokens in a set", n * length, 1, limits.TOKENS)
        rng = np.random.default_rng([seed, 0, 1])  # no training step has this stream
        tokens = self._checked(self.sample_test(name, rng, n, length), self.sample_test, length)
        about = f"{len(tokens):,} {name} sequences of {length:,} tokens, seed {seed}"
        return self.batch(name, about, tokens)

    def batch(self, name: str, about: str, sequences: Ints) -> Batch:
        """Questions from sequences [n, length + 1] that end in their answers."""
        chance = np.full(len(sequences), self.chance)
        prompts, answers, vocabulary = sequences[:, :-1], sequences[:, -1], tuple(self.vocabulary)
        return Batch(name, about, prompts, answers, chance, drawn=True, vocabulary=vocabulary)

    def pairs(self, name: str, n: int, length: int, seed: int, *, fitting: bool = False) -> Pairs:
        """Sequences of the first test set, each with a random source that has another answer.

        A set may be small, so its sequences are split by content: one half is only for fitting.
        """
        if name != "other-answer":
            raise unknown("kind of pair", name, self.pair_names)
        batch = self.test_set(self.mechanisms[0], 3 * n + 64, length, seed)
        halves = np.array([sha256(row.tobytes()).digest()[0] % 2 for row in batch.tokens])
        batch = batch[halves == fitting]
        batch = replace(batch, about=f"pairs from one half of {batch.about}")
        base = batch[:n]
        if len(np.unique(batch.answers)) < 2:
            raise Unattainable(f"Every {batch.name} sequence that was drawn has the same answer.")
        rng, rows = np.random.default_rng([seed, 0, 2]), np.zeros(len(base), int)
        for answer in np.unique(base.answers):
            mine = base.answers == answer
            rows[mine] = rng.choice(np.flatnonzero(batch.answers != answer), mine.sum())
        return Pairs(base, batch[rows], batch.answers[rows])

    def tracked_on(self, n: int) -> str:
        return f"up to {n:,} sequences a set. The losses are those of {self.mechanisms[0]}"

    def tracker(self, n: int) -> Tracker:
        sets = {name: self.test_groups(name, n, None, TRACKING_SEED) for name in self.mechanisms}

        def track(model: Observer) -> dict[str, float]:
            scores = {name: self._scores(model, groups) for name, groups in sets.items()}
            loss, answer_loss, _ = scores[self.mechanisms[0]].mean(0)
            accuracies = {name: float(rows[:, 2].mean()) for name, rows in scores.items()}
            return {"loss": float(loss), "answer_loss": float(answer_loss), **accuracies}

        return track

    def _scores(self, model: Observer, groups: Sequence[Batch]) -> Floats:
        """[sequence, 3]: the loss on all tokens, the loss on answers, and whether it is right."""
        scores = []
        for group in groups:
            size = max(_LOGITS // (group.tokens.shape[1] * len(self.vocabulary)), 1)
            for batch in (group[start : start + size] for start in range(0, len(group), size)):
                predicted = model(batch.tokens)
                targets = np.column_stack([batch.tokens[:, 1:], batch.answers])
                losses = -np.take_along_axis(predicted, targets[..., None], 2)[..., 0]
                on_answers = losses.mean(1) if self.answers_everywhere else losses[:, -1]
                on_all = on_answers if self.answers_only else losses.mean(1)
                right = predicted[:, -1].argmax(1) == batch.answers
                scores.append(np.column_stack([on_all, on_answers, right]))
        return np.concatenate(scores)

    def _checked(self, drawn: Any, sampler: Any, length: int | None = None) -> Ints:
        tokens, fault = np.asarray(drawn), ""
        if tokens.ndim != 2 or tokens.dtype.kind not in "iu" or tokens[:, 1:].size == 0:
            fault = f"must give token ids [n, length + 1], not {tokens.dtype} {tokens.shape}"
        elif tokens.min() < 0 or tokens.max() >= len(self.vocabulary):
            ids = f"{tokens.min()} to {tokens.max()}"
            fault = f"gave ids from {ids}, and the vocabulary has {len(self.vocabulary):,} tokens"
        elif length is not None and tokens.shape[1] != length + 1:
            fault = (
                f"gave {tokens.shape[1] - 1:,} tokens before the answer, and a length of "
                f"{length:,} was asked for"
            )
        if fault:
            if getattr(sampler, "__func__", None) is SampledTask.sample_test:
                sampler = self.sample
            raise InputError(f"{defined_at(sampler)}: the sampler {fault}.")
        return tokens.astype(np.int64, copy=False)
