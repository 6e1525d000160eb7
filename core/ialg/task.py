"""What a task gives the trainer and the probes. numpy only."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, Self

lazy import numpy as np
lazy from numpy.typing import NDArray

from ialg.errors import InputError, unknown

type Ints = NDArray[np.integer[Any]]
type Floats = NDArray[np.floating[Any]]
type Bools = NDArray[np.bool_]

type Progress = Callable[[float, str], None]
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
    drawn: bool = False  # its rows are independent draws, so each can stand in for its neighbour
    spans: Mapping[str, Bools] = field(default_factory=dict)  # marked positions [n, position]
    vocabulary: tuple[str, ...] = field(default=(), repr=False)  # its task's, where that is known
    generator: Hashable = None  # what drew them, as the task's `ideal` needs to know it

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, rows: slice | Ints | Bools) -> Self:
        return replace(
            self,
            tokens=self.tokens[rows],
            answers=self.answers[rows],
            chance=self.chance[rows],
            drawn=self.drawn and isinstance(rows, slice),  # other picks may sort them by answer
            spans={name: marked[rows] for name, marked in self.spans.items()},
        )


@dataclass(frozen=True, eq=False)
class Pairs:
    """Counterfactual pairs of one length: a base to run, and a source of activations."""

    base: Batch
    source: Batch
    targets: Ints  # [n], what a subspace's patch should give. Usually the source's answer

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: slice | Ints | Bools) -> Self:
        return replace(
            self, base=self.base[rows], source=self.source[rows], targets=self.targets[rows]
        )


@dataclass(frozen=True, eq=False)
class Prompt:
    """A text that a user wrote, as a model reads it."""

    tokens: Ints  # [position]
    texts: tuple[str, ...]  # each token as it stands in the text


class SequenceFile(Protocol):
    """A user's sequences, which may differ in length."""

    @property
    def lines(self) -> Sequence[int]:
        """Each one's line number."""

    def batches(self) -> list[tuple[Ints, Batch]]:
        """For each length, shortest first: which sequences have it, and their questions."""

    def text(self, row: int) -> str: ...

    def symbols(self, row: int) -> Sequence[str]:
        """Each token's text, by id, as that sequence names it."""


@dataclass(frozen=True)
class TrainBatch:
    """One training batch: position i of `tokens[:, :-1]` is to predict `tokens[:, i + 1]`."""

    tokens: Ints  # [n, position + 1]
    answer_positions: Bools  # [position] or [n, position], where the prediction is an answer
    weights: Floats | None = None  # [n, position], which multiply the predictions' losses
    scored: Bools | None = None  # [n, position], False where a row is only padded. None is all


class Predictor(Protocol):
    def __call__(self, tokens: Ints, *, last: bool = False) -> Floats:
        """Log-probabilities [n, position, token], or [n, token] at the last position alone."""


class Observer(Predictor, Protocol):
    def attention(self, tokens: Ints, pattern: Callable[[Ints], Bools]) -> Floats:
        """[layer, head]: mean attention on the places [n, query, key] that `pattern` marks."""

    def weight(self, name: str) -> Floats:
        """One of the model's tensors, by its name in a checkpoint, such as `embed.weight`."""


type Tracker = Callable[[Observer], Mapping[str, float]]
"""Measures a model on fixed sequences. It gives `loss`, `answer_loss` and each mechanism."""


class Task(ABC):
    """A task, made from the `[task]` table of a config."""

    vocabulary: tuple[str, ...]  # each token's text, by id
    mechanisms: tuple[str, ...]  # the test sets that are tracked, and shown beside an ablation
    measures: tuple[str, ...]  # every name that the tracker gives
    usual_length: int  # of tests, unless the user asks for another
    unit = "tokens"  # of a length
    separator = " "  # between tokens, where a sequence is shown
    pair_names: tuple[str, ...] = ()  # the first is the default
    role_names: tuple[str, ...] = ()
    copied_from = ""  # the role at which an answer stands, where it can be copied
    prompt_note = ""  # what `read_prompts` adds to a text, for a result to say
    interchangeable: tuple[int, ...] = ()  # tokens that can be renamed among themselves
    ordinary_set: str | None = None  # a test set of any length that is drawn as training's are
    variable_pairs: str | None = None  # the pairs to fit a subspace on, if not the first
    notes: tuple[str, ...] = ()  # about its data, for whoever trains it or reads its figures
    folder: Path | None = None  # where its run keeps `kept_files`. None before there is a run

    @classmethod
    def beside(cls, table: Mapping[str, Any], folder: Path) -> Mapping[str, Any]:
        """The table of a config file in `folder`, with the files that it names found from there."""
        return table

    @classmethod
    def inherited(
        cls, table: Mapping[str, Any], parents: Mapping[str, Any], changed: bool
    ) -> tuple[Mapping[str, Any], bool]:
        """The table to make a new fork's task from, and whether that reads the parent's `folder`.

        `changed` says that the user set one of its keys. A `kept_digest` vouches for the files in
        that folder, so it is the parent's.
        """
        return {**table, **{key: parents[key] for key in parents.keys() & {"kept_digest"}}}, True

    @property
    def training_length(self) -> int:
        """Of a config that has no stages."""
        return self.usual_length

    @cached_property
    def chance_levels(self) -> Mapping[str, float]:
        """Each tracked skill, which is a measure that rises, and what a blind guess scores."""
        return {}

    def resolved(self) -> Mapping[str, Any]:
        """Settings to store in a new run, in place of those that name the user's files."""
        return {}

    def kept_files(self) -> Mapping[str, bytes]:
        """Files for a new run to keep, by name. The run's own task then finds them in `folder`."""
        return {}

    def tokens_in(self, length: int) -> int:
        """Tokens in a sequence of this length."""
        return length

    def length_of(self, prompt_tokens: int) -> int:
        """The length of a prompt of so many tokens, in the task's unit."""
        return prompt_tokens

    @abstractmethod
    def check(self, data: Mapping[str, Any], length: int) -> None:
        """Raise InputError unless `train_batch` can serve this `data` table of a stage."""

    def unused_data(self, data: Mapping[str, Any]) -> list[tuple[str, tuple[str, ...], str]]:
        """Each key that would do nothing in this `data` table, the keys that cause it, and why."""
        return []

    @abstractmethod
    def train_batch(
        self, rng: np.random.Generator, data: Mapping[str, Any], n: int, length: int
    ) -> TrainBatch:
        """Training sequences, drawn as a stage's `data` table says."""

    @abstractmethod
    def test_set(self, name: str, n: int, length: int, seed: int) -> Batch: ...

    def test_groups(self, name: str, n: int, length: int | None, seed: int) -> list[Batch]:
        """A test set as a batch for each of its lengths. None asks for its own lengths."""
        return [self.test_set(name, n, self.usual_length if length is None else length, seed)]

    def spare_groups(self, length: int) -> list[Batch]:
        """Training sequences with every answer, for ablations on a set that has few answers."""
        return []

    def varied_set(
        self, name: str, n: int, length: int, seed: int, options: Mapping[str, Any]
    ) -> Batch:
        """A test set under options of the task's own sampler."""
        raise InputError(f"This task's sequences have no option {min(options)}.")

    @abstractmethod
    def tracker(self, n: int) -> Tracker:
        """A Tracker with `n` sequences a test set."""

    def tracked_on(self, n: int) -> str:
        """What `tracker(n)` measures on, in words."""
        return f"{n:,} sequences a set, of {self.tokens_in(self.usual_length):,} tokens each"

    def baseline(self, batch: Batch) -> float | None:
        """The best accuracy of a shallow rule on these questions, if the task has such rules."""
        return None

    def ideal(self, batch: Batch) -> Floats | None:
        """[n, token]: the exact posterior over each answer, where that can be computed."""
        return None

    def floors(self, n: int) -> Mapping[str, float]:
        """The ideal observer's level of each loss that `tracker(n)` gives. It can take a second."""
        return {}

    def pairs(self, name: str, n: int, length: int, seed: int, *, fitting: bool = False) -> Pairs:
        """One of `pair_names`. Pairs for `fitting` may share sequences, and others may not."""
        raise unknown("kind of pair", name, self.pair_names)

    def varied_pairs(
        self,
        name: str,
        n: int,
        length: int,
        seed: int,
        options: Mapping[str, Any],
        *,
        fitting: bool = False,
    ) -> Pairs:
        """Pairs under options of the task's own sampler, if there are any."""
        if options:
            raise InputError(f"This task's pairs have no option {min(options)}.")
        return self.pairs(name, n, length, seed, fitting=fitting)

    def role(self, name: str, tokens: Ints) -> Bools:
        """[n, position]: where each prompt has one of `role_names`."""
        raise unknown("role", name, self.role_names)

    def read_prompts(
        self, prompts: Sequence[str], answers: Sequence[str]
    ) -> tuple[list[Prompt], list[int]]:
        """Texts that belong together, such as a pair, and the one token of each answer."""
        ids, _ = self._reader
        read = [tuple(self.split(text)) for text in prompts]
        answers = [answer if answer in ids else answer.strip() for answer in answers]
        for token in (token for texts in (*read, answers) for token in texts):
            if token not in ids:
                raise unknown("token", token, ids)
        found = [Prompt(np.array([ids[token] for token in texts], int), texts) for texts in read]
        return found, [ids[answer] for answer in answers]

    def doubts(self, batches: Sequence[Batch]) -> tuple[str, ...]:
        """Notes on a user's prompts that were read as written, and may not be what was meant."""
        return ()

    def split(self, text: str) -> list[str]:
        """A text's tokens, the longest first. Spaces between them are optional."""
        return self._reader[1].findall(text)

    def read_file(self, path: Path) -> SequenceFile | None:
        """Sequences in the task's own notation. None leaves it to `read_prompts`, line by line."""
        return None

    @cached_property
    def _reader(self) -> tuple[dict[str, int], re.Pattern[str]]:
        ids = {token: index for index, token in enumerate(self.vocabulary)}
        longest_first = "|".join(map(re.escape, sorted(ids, key=len, reverse=True)))
        return ids, re.compile(rf"{longest_first}|\S+")
