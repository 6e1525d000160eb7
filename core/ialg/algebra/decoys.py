"""Decoys: a chain that composes to the query, beside one with a broken link.

The chain `ag=f, gd=b, fd=c` answers `ab=`. Each of its links g, f and d is a symbol that stands in
two facts. The second chain is as true, but one link has another symbol at each end, so it leads to
a wrong answer, the lure. Half are mirrored, as `db=f, gd=a, gf=c`.

Chains are facts [n, 7, 3]: the whole chain, the broken one and the query.
"""

import numpy as np
from numpy.random import Generator

from ialg.algebra.cells import at, choose
from ialg.algebra.distributions import Proposal
from ialg.algebra.solvers import ALGORITHMS, eliminated, solved
from ialg.algebra.worlds import Worlds
from ialg.task import Bools, Ints

DECOYS = ("decoy-g", "decoy-f", "decoy-d")
CHAIN_FACTS = 7

_FAR_ENDS = {"decoy-g": (1, 0), "decoy-f": (2, 0), "decoy-d": (2, 1)}  # the link's fact and operand


def propose_chains(rng: Generator, worlds: Worlds, name: str) -> Proposal:
    """Sound chains in each world's first structure, from one try a world."""
    rows, mirrored = np.arange(len(worlds)), rng.random(len(worlds)) < 0.5
    table = np.where(mirrored[:, None, None], worlds.table.transpose(0, 2, 1), worlds.table)
    a, b, g, other_g, stray = choose(rng, (worlds.group == 0) & ~worlds.is_identity, 5).T

    def chain(g: Ints, broken: str) -> list[tuple[Ints, Ints]]:
        far_g = stray if broken == "decoy-g" else g
        d = (table[rows, far_g] == b[:, None]).argmax(1)
        far_f = stray if broken == "decoy-f" else table[rows, a, g]
        return [(a, g), (far_g, d), (far_f, stray if broken == "decoy-d" else d)]

    left, right = np.array([*chain(g, ""), *chain(other_g, name), (a, b)]).transpose(1, 2, 0)
    chains = np.stack([left, right, table[rows[:, None], left, right]], 2).astype(np.int16)
    good = (chains >= 0).all((1, 2)) & (chains[:, [1, 4], 2] == b[:, None]).all(1)
    good &= ~(at(worlds.is_identity, left) | at(worlds.is_identity, right)).any(1)
    chains[mirrored] = chains[mirrored][..., [1, 0, 2]]
    good[good] = sound(chains[good])
    return worlds[good], chains[good]


def lures_of(chains: Ints) -> Ints:
    """[n]: the answer at the end of the broken chain."""
    return chains[:, 5, 2]


def sound(chains: Ints) -> Bools:
    """[n]: whether the whole chain gives the answer, and no count tells that from the lure."""
    operands, answers = chains[:, -1, :2], chains[:, -1, 2]
    rivals = np.stack([answers, lures_of(chains)], 1)
    cells = np.concatenate([chains[..., :2], operands[:, None, ::-1]], 1)  # with `ba=`
    repeated = np.tril((cells[:, :, None] == cells[:, None, :6]).all(3), -1).any((1, 2))
    balance = _balance(chains).sum(1)
    return np.asarray(
        ~repeated
        & (answers == chains[:, 2, 2])
        & (answers != lures_of(chains))
        & (rivals[:, :, None] != operands[:, None]).all((1, 2))
        & ~at(eliminated(chains), rivals).any(1)
        & (balance[:, :2].sum(1) == 0)
        & (balance[:, 2] == 0)
        & spare(chains).any(1)
        & (solved(chains) == [name == "associate" for name in ALGORITHMS]).all(1)
    )


def mended(chains: Ints, name: str) -> Ints:
    """The same chains with the break moved from the second to the first, which two symbols do.

    The second now leads to the answer. These facts need not be true in any structure.
    """
    rows, (fact, operand) = np.arange(len(chains)), _FAR_ENDS[name]
    mirrored = (chains[:, [0, 3], 0] != chains[:, -1:, 0]).any(1)
    left, right = 1 * mirrored, 1 - mirrored
    near_ends: dict[str, tuple[int, Ints | int]] = {
        "decoy-g": (3, right),
        "decoy-f": (3, 2),
        "decoy-d": (4, right),
    }
    near_fact, near_slot = near_ends[name]
    slot = right if operand else left
    moved = chains.copy()
    moved[rows, fact, slot] = chains[rows, 3 + fact, slot]
    moved[rows, 3 + fact, slot] = chains[rows, near_fact, near_slot]
    moved[:, -1, 2] = lures_of(chains)
    return moved


def arrangement(rng: Generator, k: int, spares: Bools) -> Ints:
    """[n, k]: which of its chains' facts stands at each place of a sequence, the query last.

    All six come equally often. The places left over go to both chains' facts at one of the
    `spares` [n, 3].
    """
    n, (rounds, left_over) = len(spares), divmod(k - 1, 6)
    filler = choose(rng, spares)
    sides = (np.arange(left_over) + rng.integers(2, size=(n, 1))) % 2
    context = np.hstack([np.tile(np.arange(6), (n, rounds)), filler + 3 * sides])
    return np.hstack([rng.permuted(context, axis=1), np.full((n, 1), 6)])


def _balance(chains: Ints) -> Ints:
    """[n, fact, slot]: 1 where the answer stands, and -1 where the lure does."""
    context = chains[:, :-1]
    return np.asarray(
        1 * (context == chains[:, -1:, 2:]) - (context == lures_of(chains)[:, None, None])
    )


def spare(chains: Ints) -> Bools:
    """[n, 3]: the places in a chain at which neither chain holds the answer or the lure."""
    return np.asarray(~_balance(chains).reshape(len(chains), 2, 3, 3).any((1, 3)))
