"""What a task gives the trainer and the probes. numpy only."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Bools = NDArray[np.bool_]

Progress = Callable[[float, str], None]
"""Told the share of a job that is done, and what is going on. It may raise, to cancel the job."""


def silent(done: float, what: str) -> None:
    """The Progress that nobody watches."""


@dataclass(frozen=True)
class Batch:
    """Questions of one length. The model reads each prompt, and answers at its last position."""

    name: str
    about: str  # how they were drawn, in words
    tokens: Ints  # [n, position], without the answer
    answers: Ints  # [n], -1 where it is not known
    chance: Floats  # [n], the accuracy of a blind guess

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, rows: slice | Ints | Bools) -> Self:
        return replace(
            self, tokens=self.tokens[rows], answers=self.answers[rows], chance=self.chance[rows]
        )


@dataclass(frozen=True)
class Lesson:
    """One training batch: position i of `tokens[:, :-1]` is to predict `tokens[:, i + 1]`."""

    tokens: Ints  # [n, position + 1]
    answer_positions: Bools  # [position], where the prediction is an answer


class Predictor(Protocol):
    def __call__(self, tokens: Ints, *, last: bool = False) -> Floats:
        """Log-probabilities [n, position, token], or [n, token] at the last position alone."""


class Observer(Predictor, Protocol):
    def attention(self, tokens: Ints, pattern: Callable[[Ints], Bools]) -> Floats:
        """[layer, head]: mean attention on the places [n, query, key] that `pattern` marks."""


Tracker = Callable[[Observer], Mapping[str, float]]
"""Measures a model on fixed sequences. It gives `loss`, `answer_loss` and each mechanism."""


class Task(Protocol):
    """A task, made from the `[task]` table of a config."""

    @property
    def vocabulary(self) -> tuple[str, ...]:
        """Each token's text, by id."""

    @property
    def mechanisms(self) -> tuple[str, ...]:
        """The test sets whose accuracy is tracked, and shown beside an ablation."""

    @property
    def measures(self) -> tuple[str, ...]:
        """Every name that the tracker gives."""

    @property
    def chance_levels(self) -> Mapping[str, float]:
        """Each tracked skill, which is a measure that rises, and what a blind guess scores."""

    @property
    def usual_length(self) -> int:
        """The length that tests have unless the user asks for another, in the task's unit."""

    def resolved(self) -> Mapping[str, Any]:
        """Settings to store in a new run, in place of those that name the user's files."""

    def tokens_in(self, length: int) -> int:
        """Tokens in a sequence of this length. Algebra counts length in facts."""

    def check(self, data: Mapping[str, Any], length: int) -> None:
        """Raise InputError unless `lesson` can serve this `data` table of a stage."""

    def lesson(
        self, rng: np.random.Generator, data: Mapping[str, Any], n: int, length: int
    ) -> Lesson:
        """Training sequences, drawn as a stage's `data` table says."""

    def test_set(self, name: str, n: int, length: int, seed: int) -> Batch: ...

    def tracker(self, n: int) -> Tracker:
        """A Tracker with `n` sequences a test set."""
