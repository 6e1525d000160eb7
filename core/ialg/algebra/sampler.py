"""Seeded sets of sequences, from the paper's distribution, the hold-out one and the targeted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ialg import limits
from ialg.algebra.decoys import CHAIN_FACTS, DECOYS, arrangement, lures_of, propose_chains, spare
from ialg.algebra.distributions import PROPOSERS, Proposal
from ialg.algebra.ideal import Prior
from ialg.algebra.solvers import ALGORITHMS, solved
from ialg.algebra.structures import TRAINING, expand, listed
from ialg.algebra.tokens import TOKENS_PER_FACT, to_batch
from ialg.algebra.worlds import Worlds, draw_worlds
from ialg.errors import InputError, Unattainable, unknown, within
from ialg.task import Batch, Ints

DISTRIBUTIONS = (*PROPOSERS, *DECOYS)

_NEEDS = {
    "copy": (2, "the query and an earlier copy of it"),
    "commute": (2, "the query and its commuted fact"),
    "identity": (2, "the query and a fact that shows the identity"),
    "cancel": (2, "the query and a fact of its row or column"),
    "associate": (4, "the query and three facts that compose to it"),
    **dict.fromkeys(DECOYS, (CHAIN_FACTS, "the query and two chains of three")),
}
_NEEDS_OF_STRUCTURES = {
    "copy": "a query of two different symbols, neither an identity",
    "commute": "two different elements that commute",
    "identity": "a structure with an identity",
    "cancel": "a row and column that, in so few facts, eliminate every symbol but the answer",
    "associate": "three different facts that compose to a query without an identity",
    **dict.fromkeys(DECOYS, "a structure large enough for two chains of three facts"),
}
_CHUNK_FACTS = 2**18
_CHUNK_SEQUENCES = 1024
_PATIENCE = 8192  # proposals before a request can be judged hopeless
_RAREST = 1000  # proposals for each sequence kept


@dataclass(frozen=True, eq=False)
class Sample:
    name: str
    about: str
    facts: Ints  # [n, k, 3], the query last
    worlds: Worlds
    prior: Prior | None = field(default=None, kw_only=True)  # None for a set made in another way

    @cached_property
    def batch(self) -> Batch:
        return replace(
            to_batch(self.facts, self.name, self.about), drawn=True, generator=self.prior
        )


@dataclass(frozen=True, eq=False)
class Decoys(Sample):
    lures: Ints  # [n]: the answer at the end of the broken chain


def draw(
    dist: str,
    n: int,
    facts: int,
    seed: int,
    *,
    pure: bool = False,
    mix: float = 0.7,
    structures: Sequence[str] = TRAINING,
    withhold_zero: bool = False,
) -> Sample:
    """`n` sequences of `facts` facts, counting the query, with the worlds that they are true in.

    In a `pure` set, no algorithm but the targeted one solves a sequence.
    """
    if dist not in DISTRIBUTIONS:
        raise unknown("distribution", dist, DISTRIBUTIONS)
    if pure and dist not in ALGORITHMS:
        raise InputError(f"{dist} has no pure form. These do: {', '.join(ALGORITHMS)}.")
    check_size(n, facts, seed)
    least, parts = _NEEDS.get(dist, (1, "the query"))
    if facts < least:
        raise Unattainable(f"{dist} sequences need at least {least} facts: {parts}.")
    members = expand(structures)
    target = [algorithm == dist for algorithm in ALGORITHMS]

    def propose(rng: np.random.Generator, size: int) -> Proposal:
        worlds = draw_worlds(rng, size, members, mix, withhold_zero)
        if dist in DECOYS:
            return propose_chains(rng, worlds, dist)
        worlds, proposed = PROPOSERS[dist](rng, worlds, facts, pure)
        if not any(target):
            return worlds, proposed
        agrees = solved(proposed) == target
        good = (agrees if pure else agrees[:, target]).all(1)
        return worlds[good], proposed[good]

    name = f"pure {dist}" if pure else dist
    among = listed(structures)
    wanted = f"{name} sequences of {facts:,} facts"
    needs = _NEEDS_OF_STRUCTURES.get(dist, "")
    if pure:
        needs += ", and no other algorithm may solve it"
    zero = ", no identity at symbol 0" if withhold_zero else ""
    about = f"{n:,} {wanted} from {among}, mix {mix:g}{zero}, seed {seed}"
    if pure and dist == "associate":
        about += " (no other algorithm ever solves these, but a shortcut does: see the decoys)"
    proposed = CHAIN_FACTS if dist in DECOYS else facts
    worlds, kept = collect(propose, n, proposed, seed, f"{wanted} in {among}", needs)
    prior = Prior(dist, mix, members, withhold_zero)
    if dist not in DECOYS:
        return Sample(name, about, kept, worlds, prior=prior)
    places = arrangement(np.random.default_rng([seed, 1]), facts, spare(kept))
    arranged = kept[np.arange(n)[:, None], places]
    return Decoys(name, about, arranged, worlds, lures_of(kept), prior=prior)


def sample(
    dist: str = "train",
    n: int = 512,
    facts: int = 20,
    seed: int = 0,
    *,
    pure: bool = False,
    mix: float = 0.7,
    structures: Sequence[str] = TRAINING,
    withhold_zero: bool = False,
) -> Batch:
    """`n` algebra sequences of `facts` facts, counting the query, as questions for a model."""
    return draw(
        dist, n, facts, seed, pure=pure, mix=mix, structures=structures, withhold_zero=withhold_zero
    ).batch


def check_size(n: int, facts: int, seed: int) -> None:
    within("The number of sequences", n, 1, limits.SEQUENCES)
    within("The number of facts", facts, 1, limits.FACTS)
    within("The number of tokens in a set", n * facts * TOKENS_PER_FACT, 1, limits.TOKENS)
    if seed < 0:
        raise InputError(f"The seed must be 0 or more, not {seed}.")


def collect(
    propose: Callable[[np.random.Generator, int], Proposal],
    n: int,
    facts: int,
    seed: int,
    wanted: str,
    needs: str,
) -> Proposal:
    """The first `n` sequences proposed, in chunks. Gives up where they are too rare."""
    rng = np.random.default_rng(seed)
    kept = np.empty((n, facts, 3), np.int16)
    homes: list[Worlds] = []
    have = tried = 0
    while have < n:
        if tried >= _PATIENCE and have * _RAREST < tried:
            raise Unattainable(
                f"Cannot draw {wanted}: {have or 'none'} of {tried:,} tries gave one. "
                f"Each needs {needs}."
            )
        enough = int(1.2 * (n - have) * tried / max(have, 1)) + 16 if tried else n
        size = min(enough, _CHUNK_SEQUENCES, _CHUNK_FACTS // facts)
        worlds, proposed = propose(rng, size)
        homes.append(worlds[: n - have])
        kept[have : have + len(homes[-1])] = proposed[: n - have]
        have, tried = have + len(homes[-1]), tried + size
    return Worlds.concatenate(homes), kept
