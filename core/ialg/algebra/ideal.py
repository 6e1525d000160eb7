"""The ideal observer: the exact posterior over a query's answer, under the generator.

Facts that share a symbol lie in one structure, so a context falls into connected parts. The weight
of an answer is a sum over the ways to put the parts into the structures of a mixture, of the
mixture's probability, the number of embeddings, and the chance of drawing these facts from it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import combinations
from math import log

import numpy as np

from ialg.algebra.embeddings import Fact, Maps, OutOfReach, embedder
from ialg.algebra.solvers import ALGORITHMS, candidates
from ialg.algebra.structures import TRAINING, expand, listed, structure
from ialg.algebra.tokens import SYMBOLS
from ialg.errors import InputError, within
from ialg.task import Floats, Ints

DISTRIBUTIONS = ("train", "holdout")
CERTAIN = 0.99  # from this posterior on, an answer counts as forced
_UNSHOWN = SYMBOLS  # a column for the answers that the sequence does not show
_ORDERS = SYMBOLS + 1


@dataclass(frozen=True)
class Prior:
    """The generator that the observer knows to have drawn a sequence."""

    dist: str = "train"
    mix: float = 0.7
    structures: tuple[str, ...] = TRAINING
    withhold_zero: bool = False

    def __str__(self) -> str:
        zero = ", no identity at symbol 0" if self.withhold_zero else ""
        return f"{self.dist} sequences from {listed(self.structures)}, mix {self.mix:g}{zero}"


PAPER = Prior()


def posteriors(facts: Ints, prior: Prior = PAPER, *, drawn: bool = False) -> Floats:
    """[n, symbol], from facts [n, k, 3] whose query's answer is not read.

    A row is NaN where the generator cannot give that sequence. If the sequences are known to have
    been `drawn` by it, the search stops as soon as an answer is forced.
    """
    if prior.dist not in DISTRIBUTIONS:
        raise InputError(f"The ideal observer knows train and holdout, not {prior.dist!r}.")
    within("mix", prior.mix, 0, 1)
    found = np.zeros((len(facts), SYMBOLS))
    if drawn:
        groups = all(structure(name).axioms.kind == "group" for name in expand(prior.structures))
        proofs = ("copy", "identity", "associate") if groups else ("copy",)
        found[candidates(facts)[:, [ALGORITHMS.index(name) for name in proofs]].any(1)] = 1
    for row in np.flatnonzero(~found.any(1)):
        known = facts[row].astype(np.uint8).tobytes()[:-1]
        found[row] = _posterior(known, prior, drawn)
    return found


def of_drawn(facts: Ints, prior: Prior) -> Floats:
    """[n, symbol], for sequences that any of the sampler's distributions drew.

    A targeted one keeps only what its algorithm solves, so one who knows that is always right.
    """
    if prior.dist in DISTRIBUTIONS:
        return posteriors(facts, prior, drawn=True)
    algorithm = prior.dist if prior.dist in ALGORITHMS else "associate"  # the decoys'
    return candidates(facts)[:, ALGORITHMS.index(algorithm)].astype(float)


def answer_loss_floor(facts: Ints, prior: Prior = PAPER) -> float:
    """The ideal observer's mean loss on every answer of drawn sequences [n, k, 3]."""
    rows = np.arange(len(facts))
    chances = [
        posteriors(facts[:, : place + 1], prior, drawn=True)[rows, facts[:, place, 2]]
        for place in range(facts.shape[1])
    ]
    return float(-np.log(chances).mean())


@dataclass(frozen=True)
class _Part:
    """Facts and symbols that lie in one structure."""

    facts: frozenset[Fact]
    symbols: frozenset[int]

    def __or__(self, other: _Part) -> _Part:
        return _Part(self.facts | other.facts, self.symbols | other.symbols)


@lru_cache(maxsize=2**15)
def _posterior(known: bytes, prior: Prior, drawn: bool) -> Floats:
    """From the symbols of a prompt, three for each fact of the context and the query's two."""
    context = set(zip(known[:-2:3], known[1::3], known[2::3], strict=False))
    a, b = known[-2:]
    if prior.dist == "holdout" and any(fact[:2] in ((a, b), (b, a)) for fact in context):
        return np.full(SYMBOLS, np.nan)
    observer, (asking, *others) = _observer(prior), _parts(context, a, b)
    alone = observer.answers(asking, a, b)
    possible = np.asarray(alone.any(0))
    if drawn and possible.sum() == 1 and not possible[_UNSHOWN]:
        return possible[:SYMBOLS].astype(float)

    def weigh(others: list[_Part]) -> Floats:
        weights = np.zeros((len(observer.mixtures), SYMBOLS + 1))
        for joined, rest in _joinings(asking, others, observer.largest):
            packings = observer.packings(rest)
            if packings.any():
                weights += packings @ (
                    alone if joined is asking else observer.answers(joined, a, b)
                )
        return weights

    shown, weights = set(known), weigh(others)
    if prior.withhold_zero and 0 not in shown:  # it is an element that no fact names, or unused
        shown.add(0)
        unnamed = weigh([*others, _Part(frozenset(), frozenset({0}))])
        weights = unnamed + weights * observer.unused[:, None]

    live = weights.any(1)
    if not live.any():
        return np.full(SYMBOLS, np.nan)
    cells, withheld = observer.cells[live], len({a, b}) if prior.dist == "holdout" else 0
    logs = observer.log_priors[live] - np.log(cells) - len(known) // 3 * np.log(cells - withheld)
    total = np.exp(logs - logs.max()) @ weights[live]
    unshown = [symbol for symbol in range(SYMBOLS) if symbol not in shown]
    total[unshown] = total[_UNSHOWN] / max(len(unshown), 1)
    return np.asarray(total[:SYMBOLS] / total[:SYMBOLS].sum())


def _parts(context: set[Fact], a: int, b: int) -> list[_Part]:
    """The context's connected parts, the query's first."""
    linked = [{a, b}]
    for fact in context:
        touched = [symbols for symbols in linked if not symbols.isdisjoint(fact)]
        linked = [symbols for symbols in linked if symbols.isdisjoint(fact)]
        linked.append(set(fact).union(*touched))
    return [
        _Part(frozenset(fact for fact in context if fact[0] in symbols), frozenset(symbols))
        for symbols in sorted(linked, key=lambda symbols: a not in symbols)
    ]


def _joinings(first: _Part, others: list[_Part], room: int) -> Iterator[tuple[_Part, list[_Part]]]:
    """Each way for other parts to share the first's structure, and the parts that are left."""
    for size in range(len(others) + 1):
        for chosen in combinations(others, size):
            if len(first.symbols) + sum(len(part.symbols) for part in chosen) <= room:
                joined = first
                for part in chosen:
                    joined |= part
                yield joined, [part for part in others if part not in chosen]


class _Observer:
    """A prior's mixtures. Structures of one order are equally likely, so a mixture is its orders.

    Counts of embeddings are by order too, as the mean over the structures of that order.
    """

    def __init__(self, prior: Prior) -> None:
        names = expand(prior.structures)
        self.embedder = embedder(names)
        orders = self.embedder.orders
        self.largest = int(orders.max())
        self.sizes = np.maximum(np.bincount(orders, None, _ORDERS), 1)
        self.no_identity = 0 if prior.withhold_zero else None
        chances = _mixtures(orders.tolist(), prior.mix)
        self.mixtures = list(chances)
        self.log_priors = np.array([log(chance) for chance in chances.values()])
        self.cells = np.array([sum(order**2 for order in mixture) for mixture in chances])
        self.unused = np.array([SYMBOLS - sum(mixture) for mixture in chances])
        if prior.withhold_zero:
            if any(structure(name).axioms.identity is None for name in names):
                raise OutOfReach(
                    "The ideal observer can withhold symbol 0 only from structures with identities."
                )
            self.log_priors -= np.log([SYMBOLS - len(mixture) for mixture in chances])
        self.seatings = cache(self._seatings)
        self.counts = lru_cache(maxsize=2**12)(self._counts)

    def answers(self, part: _Part, a: int, b: int) -> Floats:
        """[order, symbol or unshown]: the part's embeddings in which `ab` is that symbol."""
        maps = self._embed(part)
        left, right = (maps.elements[maps.symbols.index(operand)] for operand in (a, b))
        named = maps.elements == self.embedder.tables[maps.structures, left, right].astype(np.uint8)
        answers = _UNSHOWN - (_UNSHOWN - np.array(maps.symbols, np.uint8)) @ named
        bins = self.embedder.orders[maps.structures] * (SYMBOLS + 1) + answers
        counts = np.bincount(bins, maps.counts, _ORDERS * (SYMBOLS + 1)).reshape(_ORDERS, -1)
        return np.asarray(counts / self.sizes[:, None])

    def packings(self, parts: list[_Part]) -> Floats:
        """[mixture, order]: the parts' embeddings beside a structure of that order, kept clear."""
        total = np.zeros(len(self.mixtures) * _ORDERS)
        for counts in self._partitions(parts):
            bins, ways, orders = self.seatings(len(counts))
            for count, its_orders in zip(counts, orders, strict=True):
                ways = ways * count[its_orders]
            total += np.bincount(bins, ways, len(total))
        return total.reshape(-1, _ORDERS)

    def _partitions(self, parts: list[_Part]) -> Iterator[list[Floats]]:
        """Each way to share the parts among structures, as each one's embeddings by order."""
        if not parts:
            yield []
            return
        for joined, rest in _joinings(parts[0], parts[1:], self.largest):
            counts = self.counts(joined)
            if counts.any():
                yield from ([counts, *more] for more in self._partitions(rest))

    def _counts(self, part: _Part) -> Floats:
        maps = self._embed(part)
        counts = np.bincount(self.embedder.orders[maps.structures], maps.counts, _ORDERS)
        return np.asarray(counts / self.sizes)

    def _embed(self, part: _Part) -> Maps:
        return self.embedder.embed(part.facts, part.symbols, self.no_identity)

    def _seatings(self, others: int) -> tuple[Ints, Floats, Ints]:
        """The ways to pick the query's structure and so many others from a mixture.

        They are its place in [mixture, order], how many ways are alike, and orders [other, way].
        """
        ways: list[tuple[int, int, tuple[int, ...], Counter[int]]]
        ways = [(index, 1, (), Counter(mixture)) for index, mixture in enumerate(self.mixtures)]
        for _ in range(others + 1):
            ways = [
                (index, alike * count, (*picked, order), left - Counter([order]))
                for index, alike, picked, left in ways
                for order, count in left.items()
            ]
        rows = np.array([(index, alike, *picked) for index, alike, picked, _ in ways], int)
        index, alike, first, *orders = rows.reshape(-1, others + 3).T
        return index * _ORDERS + first, alike.astype(float), np.array(orders)


_observer = lru_cache(maxsize=32)(_Observer)


def _mixtures(orders: list[int], mix: float) -> dict[tuple[int, ...], float]:
    """Each mixture's sorted orders and its probability, as `draw_worlds` draws them."""
    finished: dict[tuple[int, ...], float] = {}
    growing: dict[tuple[int, ...], float] = {(): 1.0}
    while growing:
        grown: dict[tuple[int, ...], float] = defaultdict(float)
        for mixture, chance in growing.items():
            fitting = [order for order in orders if order <= SYMBOLS - sum(mixture)]
            goes_on = 1 if not mixture else mix if fitting else 0
            if goes_on < 1:
                finished[mixture] = chance * (1 - goes_on)
            for order in fitting if goes_on else ():
                grown[tuple(sorted((*mixture, order)))] += chance * goes_on / len(fitting)
        growing = grown
    return finished
