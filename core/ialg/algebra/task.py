"""In-context algebra, behind the task interface."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta

from ialg import limits
from ialg.algebra.lessons import Data, draw_facts
from ialg.algebra.sampler import sample
from ialg.algebra.solvers import ALGORITHMS
from ialg.algebra.structures import TRAINING, expand, structure
from ialg.algebra.tokens import COMMA, EQUALS, TOKENS_PER_FACT, VOCABULARY, to_tokens
from ialg.algebra.tracking import MEASURES, AlgebraTracker
from ialg.errors import InputError, within
from ialg.settings import Settings, convert
from ialg.task import Batch, Lesson, Tracker


class AlgebraSettings(Settings, frozen=True, kw_only=True):
    structures: tuple[str, ...] = TRAINING
    withhold_zero: bool = True  # in training, no identity gets symbol 0
    facts: Annotated[int, Meta(ge=4, le=limits.FACTS)] = 20  # in the tracked sequences


class Algebra:
    vocabulary: tuple[str, ...] = VOCABULARY
    mechanisms: tuple[str, ...] = ALGORITHMS
    measures: tuple[str, ...] = MEASURES

    def __init__(self, table: Mapping[str, Any]) -> None:
        self.settings = convert(table, AlgebraSettings, "task")
        self.structures = expand(self.settings.structures)
        self.usual_length = self.settings.facts

    @cached_property
    def chance_levels(self) -> dict[str, float]:
        return AlgebraTracker(128, self.usual_length, self.structures).chance_levels()

    def resolved(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self.settings) | {"structures": list(self.structures)}

    def tokens_in(self, length: int) -> int:
        return length * TOKENS_PER_FACT

    def check(self, data: Mapping[str, Any], length: int) -> None:
        within("The number of facts", length, 2, limits.FACTS)
        self._structures_for(convert(data, Data, "data"))

    def lesson(
        self, rng: np.random.Generator, data: Mapping[str, Any], n: int, length: int
    ) -> Lesson:
        how = convert(data, Data, "data")
        structures = self._structures_for(how)
        tokens = to_tokens(draw_facts(rng, structures, how, n, length, self.settings.withhold_zero))
        return Lesson(np.pad(tokens, ((0, 0), (0, 1)), constant_values=COMMA), tokens[0] == EQUALS)

    def test_set(self, name: str, n: int, length: int, seed: int) -> Batch:
        return sample(name, n, length, seed, structures=self.structures)

    def tracker(self, n: int) -> Tracker:
        return AlgebraTracker(n, self.usual_length, self.structures)

    def _structures_for(self, data: Data) -> list[str]:
        names = [name for name in self.structures if structure(name).order <= data.max_order]
        if not names:
            raise InputError(f"No structure of this task has an order of {data.max_order} or less.")
        return names
