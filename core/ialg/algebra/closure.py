"""The paper's measure of closure: does the model expect a right operand from the left one's group?

It is read after the query's left operand. At the `=`, any skill that finds answers would raise it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb

import numpy as np

from ialg.algebra import distributions
from ialg.algebra.cells import at, products
from ialg.algebra.sampler import check_size, collect
from ialg.algebra.structures import TRAINING
from ialg.algebra.tokens import SYMBOLS, to_tokens
from ialg.algebra.worlds import Worlds, draw_worlds
from ialg.task import Bools, Floats, Ints

STRICT, LOOSE = "closure_strict", "closure_loose"


@dataclass(frozen=True, eq=False)
class ClosureTest:
    tokens: Ints  # [n, position], ending at the query's left operand
    shown: Bools  # [n, symbol]
    own: Bools  # [n, symbol]: those of the shown that are in the operand's group

    def levels(self, scores: Floats) -> dict[str, float]:
        """From logits or log-probabilities [n, token] at the last position.

        With K of the group's symbols shown, the loose measure is their share of the top K
        predictions, and the strict one is how often that share is 1.
        """
        ranks = np.argsort(-scores, axis=1, kind="stable").argsort(1)[:, :SYMBOLS]
        size = self.own.sum(1)
        found = (self.own & (ranks < size[:, None])).sum(1)
        return {STRICT: float((found == size).mean()), LOOSE: float((found / size).mean())}

    def chance_levels(self) -> dict[str, float]:
        """Of a model that puts the symbols shown first, in a random order."""
        shown, size = self.shown.sum(1), self.own.sum(1)
        strict = [1 / comb(*counts) for counts in zip(shown.tolist(), size.tolist(), strict=True)]
        return {STRICT: float(np.mean(strict)), LOOSE: float((size / shown).mean())}


def closure_test(
    n: int, facts: int, seed: int, structures: Sequence[str] = TRAINING
) -> ClosureTest:
    """On hold-out sequences that show several groups. Unattainable if no two fit in one."""
    check_size(n, facts, seed)

    def propose(rng: np.random.Generator, size: int) -> distributions.Proposal:
        worlds = draw_worlds(rng, size, structures)
        worlds, drawn = distributions.holding_out(rng, worlds, products(worlds) >= 0, facts)
        test = _test(worlds, drawn)
        several = np.flatnonzero((test.shown & ~test.own).any(1))
        return worlds[several], drawn[several]

    wanted = f"hold-out sequences of {facts:,} facts that show several groups"
    return _test(*collect(propose, n, facts, seed, wanted, "two structures that fit in 16 symbols"))


def _test(worlds: Worlds, facts: Ints) -> ClosureTest:
    tokens = to_tokens(facts)[:, :-3]
    shown = (tokens[..., None] == np.arange(SYMBOLS)).any(1)
    return ClosureTest(tokens, shown, shown & (worlds.group == at(worlds.group, tokens[:, -1:])))
