"""How much of the model's behaviour a set of edges keeps, when all others come from the source."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan

import numpy as np

from ialg import stats
from ialg.probes.circuits.contrast import Comparison
from ialg.probes.engine.graph import Edge
from ialg.probes.progress import portion
from ialg.task import Bools, Floats, Ints, Progress, silent

# The shares of all edges at which the MIB benchmark (Mueller et al. 2025) takes its areas.
MIB_SHARES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
_NO_GAP = 1e-6


def is_clear(gap: stats.Estimate) -> bool:
    """Whether the model tells base from source at all. If not, a share of the gap is noise."""
    return abs(gap.value) > _NO_GAP and not gap.low <= 0 <= gap.high


def ranked(among: Bools, keys: Floats) -> Ints:
    """The edges, as flat indices of a mask, by falling key."""
    edges = np.flatnonzero(among)
    return edges[np.argsort(-keys.ravel()[edges], kind="stable")]


@dataclass(frozen=True)
class Point:
    edges: int
    value: float
    low: float
    high: float
    random: float  # the mean of random circuits of as many edges

    def __str__(self) -> str:
        return f"{self.value:z.3f} ({self.low:z.3f} to {self.high:z.3f}), random {self.random:z.3f}"


class Faithfulness:
    """(a circuit's metric - the source's) / (the base's - the source's), on some pairs."""

    def __init__(self, comparison: Comparison) -> None:
        self._comparison, self.graph = comparison, comparison.graph
        base, source = comparison.ends(silent)
        self._source, self._gaps = source, base - source
        self.gap = stats.mean(self._gaps)
        every = self.graph.every
        self._known = {_key(every): base, _key(every & False): source}

    def of(self, circuits: Sequence[Bools], progress: Progress = silent) -> list[stats.Estimate]:
        return [self._ratio(kept) for kept in self._kept(circuits, progress)]

    def error(self, circuit: Bools) -> float:
        """How far each pair's metric is from the intact model's, as a share of the gaps."""
        (kept,) = self._kept([circuit], silent)
        return float(np.abs(kept - self._gaps).mean() / max(np.abs(self._gaps).mean(), _NO_GAP))

    def _kept(self, circuits: Sequence[Bools], progress: Progress) -> list[Floats]:
        """For each circuit, each pair's metric less the source's."""
        keys, new = [], {}
        for circuit in circuits:
            # An edge that is on no path from the embedding to the logits changes nothing.
            connected = self.graph.connected(circuit)
            keys.append(key := _key(connected))
            if key not in self._known:
                new[key] = connected
        if new:
            masks = list(new.values())
            found = self._comparison.by_pair(lambda c, p: c.keeping(masks, p), progress)
            self._known |= dict(zip(new, found.T, strict=True))
        return [self._known[key] - self._source for key in keys]

    def ranking(self, keys: Floats) -> Ranking:
        return Ranking(self, ranked(self.graph.every, keys))

    def beside_random(
        self, circuits: Sequence[Bools], draws: int, seed: int, progress: Progress
    ) -> tuple[Point, ...]:
        sizes, rng = [int(circuit.sum()) for circuit in circuits], np.random.default_rng(seed)
        found, chance = self.of(circuits, portion(progress, 0, 0.1)), np.zeros(len(sizes))
        for draw in range(draws):
            shuffled = self.ranking(rng.random(self.graph.every.shape))
            part = portion(progress, 0.1 + 0.9 * draw / draws, 0.1 + 0.9 * (draw + 1) / draws)
            chance += shuffled.values(sizes, part)
        return tuple(
            Point(size, own.value, own.low, own.high, float(total / draws))
            for size, own, total in zip(sizes, found, chance, strict=True)
        )

    def areas(self, helps: Floats, progress: Progress) -> tuple[float, float]:
        """MIB's CPR, under the curve of the edges that help most, and its CMD, between 1 and the
        curve of the largest.
        """
        sizes = [int(share * len(self.graph)) for share in MIB_SHARES]
        helping = self.ranking(helps).values(sizes, portion(progress, 0, 0.5))
        largest = self.ranking(np.abs(helps)).values(sizes, portion(progress, 0.5, 1))
        cpr, cmd = np.trapezoid([helping, np.abs(1 - largest)], MIB_SHARES)
        return float(cpr), float(cmd)

    def _ratio(self, kept: Floats) -> stats.Estimate:
        """A ratio of means, with its interval by the delta method."""
        if not abs(self.gap.value) > _NO_GAP:
            return stats.Estimate(nan, nan, nan, len(kept))
        ratio = stats.mean(kept).value / self.gap.value
        return stats.mean(ratio + (kept - ratio * self._gaps) / self.gap.value)


def _key(mask: Bools) -> bytes:
    return np.packbits(mask).tobytes()


@dataclass(frozen=True, eq=False)
class Ranking:
    """Circuits of the first so many edges in some order."""

    faithfulness: Faithfulness
    order: Ints  # flat indices of a mask

    def first(self, size: int) -> Bools:
        mask = np.zeros_like(self.faithfulness.graph.every)
        mask.flat[self.order[:size]] = True
        return mask

    def connected(self, size: int) -> list[Edge]:
        """Those of the first edges that lie on a path from the embedding to the logits."""
        graph, first = self.faithfulness.graph, self.order[:size]
        return graph.edges(first[graph.connected(self.first(size)).flat[first]])

    def values(self, sizes: Sequence[int], progress: Progress) -> Floats:
        found = self.faithfulness.of([self.first(size) for size in sizes], progress)
        return np.array([one.value for one in found])

    def usual_sizes(self, also: int) -> list[int]:
        total = len(self.order)
        return sorted({0, min(also, total), *(int(share * total) for share in MIB_SHARES)})

    def smallest(self, target: float, progress: Progress, also: int = 0) -> int | None:
        """The first usual size that reaches the target, narrowed by bisection to within 3%.

        The curve need not rise all the way, so a smaller circuit may reach it too.
        """
        too_few, waiting = 0, portion(progress, 0, 0)
        for enough in self.usual_sizes(also):
            if self.values([enough], waiting)[0] >= target:
                break
            too_few = enough
        else:
            return None
        while enough - too_few > max(1, enough // 32):
            size = (too_few + enough) // 2
            if self.values([size], waiting)[0] >= target:
                enough = size
            else:
                too_few = size
        return enough
