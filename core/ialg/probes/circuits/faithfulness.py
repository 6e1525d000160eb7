"""How much of the model's behaviour a set of edges keeps, when all others come from the source."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan

import numpy as np

from ialg import stats
from ialg.probes.circuits.contrast import Comparison
from ialg.probes.progress import portion
from ialg.task import Bools, Floats, Ints, Progress, silent

# The shares of all edges at which the MIB benchmark (Mueller et al. 2025) takes its areas.
MIB_SHARES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
_NO_GAP = 1e-6


def is_clear(gap: stats.Estimate) -> bool:
    """Whether the model tells base from source at all. If not, a share of the gap is noise."""
    return abs(gap.value) > _NO_GAP and not gap.low <= 0 <= gap.high


class Faithfulness:
    """(a circuit's metric - the source's) / (the base's - the source's), on some pairs."""

    def __init__(self, comparison: Comparison, progress: Progress = silent) -> None:
        self._comparison, self._graph = comparison, comparison.graph
        base, source = comparison.ends(progress)
        self._source, self._gaps = source, base - source
        self.gap = stats.mean(self._gaps)
        every = self._graph.every
        self._known = {_key(every): base, _key(every & False): source}

    def of(self, circuits: Sequence[Bools], progress: Progress = silent) -> list[stats.Estimate]:
        # An edge that is on no path from the embedding to the logits changes nothing.
        connected = [self._graph.connected(circuit) for circuit in circuits]
        new = {key: mask for mask in connected if (key := _key(mask)) not in self._known}
        if new:
            masks = list(new.values())
            found = self._comparison.by_pair(lambda c, p: c.keeping(masks, p), progress)
            self._known |= dict(zip(new, found.T, strict=True))
        return [self._ratio(self._known[_key(mask)] - self._source) for mask in connected]

    def _ratio(self, kept: Floats) -> stats.Estimate:
        """A ratio of means, with its interval by the delta method."""
        if not abs(self.gap.value) > _NO_GAP:
            return stats.Estimate(nan, nan, nan, len(kept))
        ratio = stats.mean(kept).value / self.gap.value
        return stats.mean(ratio + (kept - ratio * self._gaps) / self.gap.value)


def _key(mask: Bools) -> bytes:
    return np.packbits(mask).tobytes()


def ranked(every: Bools, keys: Floats) -> Ints:
    """The edges, as flat indices of a mask, by falling key."""
    edges = np.flatnonzero(every)
    return edges[np.argsort(-keys.ravel()[edges], kind="stable")]


def first(every: Bools, order: Ints, size: int) -> Bools:
    mask = np.zeros_like(every)
    mask.flat[order[:size]] = True
    return mask


@dataclass(frozen=True)
class Point:
    edges: int
    value: float
    low: float
    high: float
    random: float  # the mean of random circuits of as many edges


@dataclass(frozen=True)
class Curve:
    points: tuple[Point, ...]
    smallest: int | None  # the fewest edges found to reach the target
    cpr: float  # the area under the curve, with the edges ranked by how much they help
    cmd: float  # the area between the curve and 1, with the edges ranked by size


def faithfulness_curve(
    faithfulness: Faithfulness,
    every: Bools,
    helps: Floats,
    *,
    also: int,
    target: float,
    draws: int,
    seed: int,
    progress: Progress = silent,
) -> Curve:
    """For the edges that are largest in `helps` [receiver, sender]. `also` is one more size."""
    total, by_size = int(every.sum()), ranked(every, np.abs(helps))
    benchmark = [int(share * total) for share in MIB_SHARES]

    def measure(order: Ints, sizes: Sequence[int], part: Progress) -> dict[int, stats.Estimate]:
        found = faithfulness.of([first(every, order, size) for size in sizes], part)
        return dict(zip(sizes, found, strict=True))

    curve = measure(by_size, sorted({0, min(also, total), *benchmark}), portion(progress, 0, 0.3))
    helping = measure(ranked(every, helps), benchmark, portion(progress, 0.3, 0.5))

    smallest = next((size for size in curve if curve[size].value >= target), None)
    if smallest is not None:
        too_few = max((size for size in curve if size < smallest), default=0)
        while smallest - too_few > max(1, smallest // 32):
            size = (too_few + smallest) // 2
            found = measure(by_size, [size], portion(progress, 0.55, 0.55))[size]
            too_few, smallest = (too_few, size) if found.value >= target else (size, smallest)
        curve |= measure(by_size, [smallest], silent)

    sizes, rng = sorted(curve), np.random.default_rng(seed)
    shuffles = [rng.permutation(by_size) for _ in range(draws)]
    circuits = [first(every, order, size) for size in sizes for order in shuffles]
    chance = [found.value for found in faithfulness.of(circuits, portion(progress, 0.6, 1))]
    random = np.reshape(chance, (len(sizes), draws)).mean(1).tolist()
    return Curve(
        tuple(
            Point(size, curve[size].value, curve[size].low, curve[size].high, value)
            for size, value in zip(sizes, random, strict=True)
        ),
        smallest,
        cpr=float(np.trapezoid([helping[size].value for size in benchmark], MIB_SHARES)),
        cmd=float(np.trapezoid([abs(1 - curve[size].value) for size in benchmark], MIB_SHARES)),
    )
