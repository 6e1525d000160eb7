"""In-context algebra, behind the task interface.

Opening a run makes its task, so the samplers are imported only when they are used.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta
lazy import numpy as np

from ialg import limits
from ialg.algebra.measures import MEASURES
from ialg.algebra.roles import ROLE_NAMES, role_positions
from ialg.algebra.solvers import ALGORITHMS
from ialg.algebra.structures import TRAINING, expand, structure
from ialg.algebra.tokens import (
    COMMA,
    EQUALS,
    SYMBOLS,
    TOKENS_PER_FACT,
    VOCABULARY,
    to_facts,
    to_tokens,
)
from ialg.errors import InputError, within
from ialg.settings import Settings, convert
from ialg.task import Batch, Bools, Floats, Ints, Pairs, Prompt, SequenceFile, Task, TrainBatch
lazy from ialg.algebra.baselines import shallow_rules
lazy from ialg.algebra.embeddings import OutOfReach
lazy from ialg.algebra.ideal import Prior, of_drawn
lazy from ialg.algebra.pairs import PAIR_NAMES, named_pairs
lazy from ialg.algebra.sampler import sample
lazy from ialg.algebra.stages import Data, draw_facts
lazy from ialg.algebra.text import read, read_prompts
lazy from ialg.algebra.tracking import AlgebraTracker


class AlgebraSettings(Settings, frozen=True, kw_only=True):
    structures: tuple[str, ...] = TRAINING
    withhold_zero: bool = True  # in training, no identity gets symbol 0
    facts: Annotated[int, Meta(ge=4, le=limits.FACTS)] = 20  # in the tracked sequences


class Algebra(Task):
    vocabulary: tuple[str, ...] = VOCABULARY
    mechanisms: tuple[str, ...] = ALGORITHMS
    measures: tuple[str, ...] = MEASURES
    unit = "facts"
    separator = ""
    role_names = ROLE_NAMES
    copied_from = "same.answer"
    interchangeable = tuple(range(SYMBOLS))
    ordinary_set = "train"
    variable_pairs = "closure"

    def __init__(self, table: Mapping[str, Any]) -> None:
        self.settings = convert(table, AlgebraSettings, "task")
        self.structures = expand(self.settings.structures)
        self.usual_length = self.settings.facts

    @cached_property
    def chance_levels(self) -> dict[str, float]:
        return self.tracker(128).chance_levels()

    def resolved(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self.settings) | {"structures": list(self.structures)}

    def tokens_in(self, length: int) -> int:
        return length * TOKENS_PER_FACT

    def check(self, data: Mapping[str, Any], length: int) -> None:
        within("The number of facts", length, 2, limits.FACTS)
        self._stage(data)

    def unused_data(self, data: Mapping[str, Any]) -> list[tuple[str, tuple[str, ...], str]]:
        how, structures = self._stage(data)
        unused: list[tuple[str, tuple[str, ...], str]] = []
        if not (how.pool or how.swapped):
            unused.append(("pool_size", ("pool", "swapped"), "that stage's pool is 0"))
        if not how.repeat:
            unused.append(("repeat_chance", ("repeat",), "that stage's repeat is 0"))
        if how.swapped and all(structure(name).axioms.commutative for name in structures):
            unused.append(("swapped", ("max_order",), "all of that stage's structures commute"))
        return unused

    def train_batch(
        self, rng: np.random.Generator, data: Mapping[str, Any], n: int, length: int
    ) -> TrainBatch:
        how, structures = self._stage(data)
        facts, emphasis = draw_facts(rng, structures, how, n, length, self.settings.withhold_zero)
        tokens = to_tokens(facts)
        is_answer, weights = tokens[0] == EQUALS, None
        if emphasis is not None:
            weights = np.ones(tokens.shape)
            weights[:, is_answer] = emphasis
        padded = np.pad(tokens, ((0, 0), (0, 1)), constant_values=COMMA)
        return TrainBatch(padded, is_answer, weights=weights)

    def test_set(self, name: str, n: int, length: int, seed: int) -> Batch:
        return sample(name, n, length, seed, structures=self.structures)

    def length_of(self, prompt_tokens: int) -> int:
        return (prompt_tokens + 1) // TOKENS_PER_FACT

    def varied_set(
        self, name: str, n: int, length: int, seed: int, options: Mapping[str, Any]
    ) -> Batch:
        return sample(name, n, length, seed, **{"structures": self.structures, **options})

    def baseline(self, batch: Batch) -> float | None:
        known = batch[batch.answers >= 0]
        if not known.tokens.size:
            return None
        facts = to_facts(known.tokens)
        facts[:, -1, 2] = known.answers
        return max(shallow_rules(facts).values())

    def ideal(self, batch: Batch) -> Floats | None:
        """None unless the sampler drew the batch, and its worlds are few enough to count."""
        if not isinstance(batch.generator, Prior):
            return None
        try:
            found = of_drawn(to_facts(batch.tokens), batch.generator)
        except OutOfReach:
            return None
        return np.pad(found, ((0, 0), (0, len(VOCABULARY) - SYMBOLS)))

    def floors(self, n: int) -> dict[str, float]:
        return self.tracker(n).floors()

    @cached_property
    def pair_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return PAIR_NAMES

    def pairs(self, name: str, n: int, length: int, seed: int, *, fitting: bool = False) -> Pairs:
        return self.varied_pairs(name, n, length, seed, {}, fitting=fitting)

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
        options = {"structures": self.structures, **options}
        return named_pairs(name, n, length, seed, options, fitting=fitting)

    def role(self, name: str, tokens: Ints) -> Bools:
        return role_positions(name, tokens)

    def read_prompts(
        self, prompts: Sequence[str], answers: Sequence[str]
    ) -> tuple[list[Prompt], list[int]]:
        return read_prompts(prompts, answers)

    def read_file(self, path: Path) -> SequenceFile:
        return read(path)

    def tracker(self, n: int) -> AlgebraTracker:
        return AlgebraTracker(n, self.usual_length, self.structures)

    def _stage(self, data: Mapping[str, Any]) -> tuple[Data, list[str]]:
        """A stage's `data` table, and the structures that it allows."""
        how = convert(data, Data, "data")
        structures = [name for name in self.structures if structure(name).order <= how.max_order]
        if not structures:
            raise InputError(f"No structure of this task has an order of {how.max_order} or less.")
        return how, structures
