"""Edges' effects on some pairs: estimated from gradients, or patched one by one.

Scores are remembered for the same weights, pairs and metric, so none is worked out twice.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from threading import Lock
from typing import Literal, get_args
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import LRUCache
lazy import torch

from ialg import stats
from ialg.errors import InputError
from ialg.probes.circuits.contrast import Comparison
from ialg.probes.circuits.gradients import estimated_effects, padded
from ialg.probes.engine.graph import Edge
from ialg.probes.engine.metrics import METRICS, Metric
from ialg.probes.engine.model import Shape
from ialg.task import Floats, Pairs, Progress

Method = Literal["exact", "attribution", "integrated"]
METHODS: tuple[Method, ...] = get_args(Method)
STEPS = 5  # of integrated gradients
_LABELLED = 32  # pairs are enough to tell what a head attends to
_SMALL = 2e8  # edges x the work of a pass. `demo` has a third of it


def usual_method(shape: Shape) -> Method:
    """Exact patching takes a pass for each edge, which a small model can afford."""
    work = shape.width * (shape.layers * shape.width + shape.vocabulary / 16)
    return "exact" if len(shape.graph) * work <= _SMALL else "integrated"


def check_method(method: Method, metric: Metric) -> None:
    if method != "exact" and not metric.differentiable:
        raise InputError(f"{metric.name} has no gradient. Use another metric, or the method exact.")
    if method == "attribution" and metric.name == "kl":
        raise InputError(
            "kl is least on the intact base, so its gradient there is zero for every edge. "
            "Use the method integrated or exact."
        )


def guide(metric: Metric) -> Metric:
    """What gradients are taken of. The loss stands in for a metric that has none."""
    return metric if metric.differentiable else METRICS["loss"]


@dataclass(frozen=True, eq=False)
class Totals:
    """Sums over pairs, so that memory does not grow with their number."""

    n: int
    values: Floats  # [receiver, sender]. NaN for an edge that was not scored
    squares: Floats

    @staticmethod
    def of(by_pair: Floats) -> Totals:
        wide = by_pair.astype(np.float64)
        return Totals(len(wide), wide.sum(0), np.square(wide).sum(0))

    def __add__(self, other: Totals) -> Totals:
        return Totals(self.n + other.n, self.values + other.values, self.squares + other.squares)

    @property
    def means(self) -> Floats:
        return self.values / self.n

    def estimate(self, at: tuple[int, int]) -> stats.Estimate:
        mean, n = float(self.values[at] / self.n), self.n
        spread = max(self.squares[at] / n - mean**2, 0) / (n - 1) if n > 1 else np.nan
        half = stats.Z * float(np.sqrt(spread))
        return stats.Estimate(mean, mean - half, mean + half, n)


type Activity = list[tuple[Pairs, Floats]]
"""For the first few pairs: the size of each sender's effect [pair, position, sender]."""


def _size(entry: tuple[Totals, Activity]) -> int:
    return 2 * entry[0].values.nbytes + sum(sizes.nbytes for _, sizes in entry[1])


_OWN = WeakKeyDictionary[Comparison, dict[Hashable, tuple[Totals, Activity]]]()  # in one search
_SHARED = LRUCache[Hashable, tuple[Totals, Activity]](2**25, _size)  # among searches
_LOCK = Lock()


def _recall(comparison: Comparison, what: Hashable) -> tuple[Totals, Activity] | None:
    with _LOCK:
        return _OWN.get(comparison, {}).get(what) or _SHARED.get((comparison.key, what))


def _remember(comparison: Comparison, what: Hashable, entry: tuple[Totals, Activity]) -> None:
    with _LOCK:
        _OWN.setdefault(comparison, {})[what] = entry
        if comparison.key is not None and _size(entry) <= _SHARED.maxsize:
            _SHARED[comparison.key, what] = entry


def estimate_edges(
    comparison: Comparison, steps: int | None, progress: Progress
) -> tuple[Totals, Activity]:
    """Every edge, by integrated gradients or, without steps, by plain attribution."""
    if known := _recall(comparison, steps):
        return known
    totals, activity = Totals.of(np.zeros((0, *comparison.graph.every.shape))), []
    for contrast, part in comparison.contrasts(progress):
        with torch.no_grad():
            scores = estimated_effects(contrast, guide(comparison.metric), steps, part)
        if totals.n < _LABELLED:
            sizes = padded(scores.sum(2).abs(), contrast.trace.length)
            activity.append((contrast.pairs, sizes.cpu().numpy()))
        totals += Totals.of(scores.sum(1).cpu().numpy())
    _remember(comparison, steps, (totals, activity))
    return totals, activity


def patch_edges(comparison: Comparison, edges: Sequence[Edge], progress: Progress) -> Totals:
    """These edges exactly, with a pass for each."""
    graph = comparison.graph
    if known := _recall(comparison, "exact"):
        values, squares = known[0].values.copy(), known[0].squares.copy()
    else:
        values, squares = (np.where(graph.every, np.nan, 0) for _ in range(2))
    if new := [edge for edge in edges if np.isnan(values[graph.index(edge)])]:
        found = Totals.of(np.zeros((0, len(new))))
        for contrast, part in comparison.contrasts(progress):
            with torch.no_grad():
                found += Totals.of(contrast.exact(new, part).cpu().numpy())
        at = tuple(np.transpose([graph.index(edge) for edge in new]))
        values[at], squares[at] = found.values, found.squares
    totals = Totals(len(comparison), values, squares)
    _remember(comparison, "exact", (totals, []))
    return totals
