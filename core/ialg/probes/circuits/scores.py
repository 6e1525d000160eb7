"""Every edge's effect on some pairs, by one of the three methods."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ialg import stats
from ialg.errors import InputError
from ialg.lazy import torch
from ialg.probes.circuits.contrast import Comparison
from ialg.probes.circuits.gradients import estimated_effects, padded
from ialg.probes.engine.metrics import METRICS, Metric
from ialg.probes.engine.model import Shape
from ialg.probes.progress import portion
from ialg.task import Floats, Pairs, Progress

Method = Literal["exact", "attribution", "integrated"]
STEPS = 5  # of integrated gradients
_LABELLED = 32  # pairs are enough to tell what a head attends to
_SMALL = 2e8  # edges x layers x width x width. `demo` has a third of it


def usual_method(shape: Shape) -> Method:
    """Exact patching takes a pass for each edge, which a small model can afford."""
    return "exact" if len(shape.graph) * shape.layers * shape.width**2 <= _SMALL else "integrated"


@dataclass(frozen=True, eq=False)
class Totals:
    """Sums over pairs, so that memory does not grow with their number."""

    n: int
    values: Floats  # [receiver, sender]
    squares: Floats

    @staticmethod
    def of(by_pair: Floats) -> "Totals":
        wide = by_pair.astype(np.float64)
        return Totals(len(wide), wide.sum(0), np.square(wide).sum(0))

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(self.n + other.n, self.values + other.values, self.squares + other.squares)

    @property
    def means(self) -> Floats:
        return self.values / self.n

    def estimate(self, at: tuple[int, int]) -> stats.Estimate:
        mean, n = float(self.values[at] / self.n), self.n
        spread = max(self.squares[at] / n - mean**2, 0) / (n - 1) if n > 1 else np.nan
        half = stats.Z * float(np.sqrt(spread))
        return stats.Estimate(mean, mean - half, mean + half, n)


@dataclass(frozen=True, eq=False)
class Scores:
    effects: Totals
    estimates: Totals  # by gradients. The same, unless the method is exact
    # For the first few pairs: the size of each sender's effect [pair, position, sender].
    activity: list[tuple[Pairs, Floats]]

    def __add__(self, other: "Scores") -> "Scores":
        return Scores(self.effects + other.effects, self.estimates + other.estimates, self.activity)


def guide(metric: Metric) -> Metric:
    """What gradients are taken of. The loss stands in for a metric that has none."""
    return metric if metric.differentiable else METRICS["loss"]


def score_edges(comparison: Comparison, method: Method, steps: int, progress: Progress) -> Scores:
    graph, metric = comparison.graph, comparison.metric
    if method != "exact" and not metric.differentiable:
        raise InputError(f"{metric.name} has no gradient. Use another metric, or the method exact.")
    if method == "attribution" and metric.name == "kl":
        raise InputError(
            "kl is least on the intact base, so its gradient there is zero for every edge. "
            "Use the method integrated or exact."
        )
    edges = [graph.edge(*at) for at in np.argwhere(graph.every)] if method == "exact" else []
    effects = estimates = Totals.of(np.zeros((0, *graph.every.shape)))
    activity = []
    for contrast, part in comparison.contrasts(progress):
        with torch.no_grad():
            first = portion(part, 0, 0.1 if edges else 1)
            scores = estimated_effects(
                contrast, guide(metric), None if method == "attribution" else steps, first
            )
            if estimates.n < _LABELLED:
                sizes = padded(scores.sum(2).abs(), contrast.trace.length)
                activity.append((contrast.pairs, sizes.cpu().numpy()))
            by_pair = scores.sum(1).cpu().numpy()
            estimates += Totals.of(by_pair)
            if edges:
                by_pair[:, graph.every] = contrast.exact(edges, portion(part, 0.1, 1)).cpu().numpy()
            effects += Totals.of(by_pair)
    return Scores(effects, estimates, activity)
