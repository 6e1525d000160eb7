"""Matched decoys: two sequences that differ only in which of their two chains is broken."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from ialg.algebra.decoys import CHAIN_FACTS, arrangement, mended, propose_chains, sound, spare
from ialg.algebra.distributions import Proposal
from ialg.algebra.embeddings import embedder
from ialg.algebra.sampler import check_size, collect
from ialg.algebra.structures import TRAINING, expand, listed
from ialg.algebra.tokens import TOKENS_PER_FACT, to_batch
from ialg.algebra.worlds import draw_worlds
from ialg.errors import Unattainable
from ialg.task import Batch, Bools, Ints, Pairs

SPANS = tuple(f"{chain}.{fact}" for chain in ("whole", "broken") for fact in ("ag", "gd", "fd"))
_TRIES = 16  # for each pair proposed, since few chains stay true when they are mended


def decoy_pairs(
    name: str, n: int, facts: int, seed: int, structures: Sequence[str] = TRAINING
) -> Pairs:
    """The source mends the base's broken link and breaks the same link of the other chain.

    So its answer is the base's lure. Both are sound decoys, and each is true in some structure.
    The base's facts are marked as SPANS, and their answers as `whole.fd.answer` and so on.
    """
    check_size(n, facts, seed)
    if facts < CHAIN_FACTS:
        raise Unattainable(f"{name} pairs need at least {CHAIN_FACTS} facts.")
    members = expand(structures)

    def propose(rng: Generator, size: int) -> Proposal:
        worlds, base = propose_chains(rng, draw_worlds(rng, _TRIES * size, members, mix=0), name)
        source = mended(base, name)
        good = sound(source[:, [3, 4, 5, 0, 1, 2, 6]]) & (spare(base) & spare(source)).any(1)
        good[good] = [_can_be_true(chains, members) for chains in source[good]]
        return worlds[good], np.hstack([base, source])[good]

    wanted = f"{name} pairs of {facts:,} facts from {listed(structures)}"
    _, both = collect(propose, n, 2 * CHAIN_FACTS, seed, wanted, "room for two chains")
    base, source = np.split(both, 2, axis=1)
    places = arrangement(np.random.default_rng([seed, 1]), facts, spare(base) & spare(source))
    about, spans = f"{n:,} {wanted}, seed {seed}", _spans(places)

    def side(chains: Ints, which: str) -> Batch:
        batch = to_batch(chains[np.arange(n)[:, None], places], f"{name} {which}", about)
        return replace(batch, drawn=True, spans=spans)

    return Pairs(side(base, "base"), side(source, "source"), source[:, -1, 2].copy())


def _can_be_true(chains: Ints, structures: tuple[str, ...]) -> bool:
    facts = {(a, b, c) for a, b, c in chains.tolist()}
    return len(embedder(structures).embed(facts, set(chains.ravel().tolist())).counts) > 0


def _spans(places: Ints) -> dict[str, Bools]:
    fact = places.repeat(TOKENS_PER_FACT, axis=1)[:, :-1]
    is_answer = np.arange(fact.shape[1]) % TOKENS_PER_FACT == TOKENS_PER_FACT - 1
    spans = {name: fact == index for index, name in enumerate(SPANS)}
    return spans | {f"{name}.answer": marked & is_answer for name, marked in spans.items()}
