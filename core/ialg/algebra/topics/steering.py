"""`steering`: push an ordinary query toward the identity cluster, and see it answered as one."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Annotated

import numpy as np
from msgspec import Meta

from ialg import stats
from ialg.algebra.queries import non_identity_queries, plant_identity
from ialg.algebra.sampler import Sample
from ialg.algebra.topics.clusters import Clusters, IdentityPca, cluster_points
from ialg.algebra.topics.reading import paper_group_notes
from ialg.lazy import torch
from ialg.probes.engine.evaluation import evaluate_each
from ialg.probes.engine.interventions import Intervention, attention_site, steer
from ialg.probes.engine.model import Model
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import each, portion
from ialg.probes.sets import FITTING
from ialg.probes.subspaces.alignment import random_basis
from ialg.results import Result
from ialg.stats import Estimate
from ialg.task import Floats, Progress
from ialg.views import Chart, Series, Table, View

CONDITIONS = {
    "operand": "no false fact: an operand",
    "false_a": "a said to be the identity: b",
    "false_b": "b said to be the identity: a",
}
_DIRECTIONS = {"component": 0, "means": -1}  # among a Clusters' directions
_TITLES = {"component": "the first component", "means": "the line through the means"}

Rates = dict[str, Estimate]  # by condition, the share of predictions that it expects


class Steering(IdentityPca, frozen=True, kw_only=True):
    """Steer ordinary queries toward the identity cluster, with and without a false fact."""

    name = "steering"
    slow = True

    scales: Annotated[
        tuple[Annotated[float, Meta(gt=0, le=1000)], ...],
        Meta(min_length=1, max_length=32, description="In distances between the two clusters."),
    ] = (0.5, 1.0, 2.0, 3.0, 5.0)

    def run(self, loaded: LoadedModel, progress: Progress) -> Result:
        return steer_to_identity(loaded, self, progress)


@dataclass(frozen=True)
class Steered:
    """Along one direction, in the layer and at the scale that did best on other sequences."""

    layer: int
    scale: float
    distance: float  # between the clusters along the direction: the vector's length at scale 1
    rates: Rates
    random: Rates  # for a random vector of the same length
    by_scale: tuple[Rates, ...]


@dataclass(frozen=True, kw_only=True, repr=False)
class SteeringResult(Result):
    scales: tuple[float, ...]
    unsteered: Rates
    directions: dict[str, Steered]  # `component` is the paper's, and `means` needs no PCA

    def view(self) -> View:
        panels: list[Table | Chart] = []
        for name, s in self.directions.items():
            rows, series = [], []
            for key, about in CONDITIONS.items():
                e, line = s.rates[key], [rates[key] for rates in (self.unsteered, *s.by_scale)]
                rows.append((about, e.value, e.low, e.high, line[0].value, s.random[key].value))
                columns = zip(*((p.value, p.low, p.high) for p in line), strict=True)
                series.append(Series(about, (0, *self.scales), *columns))
            title = f"Along {_TITLES[name]} of layer {s.layer}"
            headings = ("expected", "steered", "low", "high", "unsteered", "random vector")
            panels += [
                Chart(title, "distances added", "share", tuple(series), y_range=(0, 1)),
                Table(f"{title}, {s.scale:g} × {s.distance:.3g}", headings, tuple(rows)),
            ]
        return self._view("Steering toward the identity cluster", *panels)


def steered_rates(
    model: Model,
    sample: Sample,
    variants: Sequence[Sequence[Intervention]],
    seed: int,
    progress: Progress,
) -> list[Rates]:
    a, b = sample.facts[:, -1:, 0], sample.facts[:, -1:, 1]
    batches = [sample.batch, plant_identity(sample, "a", seed), plant_identity(sample, "b", seed)]
    rates: list[Rates] = [{} for _ in variants]
    for key, expected, (batch, part) in zip(
        CONDITIONS, (np.hstack([a, b]), b, a), each(batches, progress), strict=True
    ):
        evaluations = evaluate_each(model, batch, variants, progress=part)
        for found, evaluation in zip(rates, evaluations, strict=True):
            found[key] = stats.share((evaluation.predictions[:, None] == expected).any(1))
    return rates


def steer_to_identity(loaded: LoadedModel, request: Steering, progress: Progress) -> SteeringResult:
    model, n, facts = loaded.model, request.n, loaded.length(request.facts)
    model.shape.check_layer(request.layer or 0)
    layers = range(model.shape.layers)[::-1] if request.layer is None else [request.layer]
    scales, other_seed = sorted(set(request.scales)), FITTING + request.seed
    trial = non_identity_queries((n + 1) // 2, facts, other_seed)
    points = cluster_points(loaded, n, facts, other_seed, portion(progress, 0, 0.3))
    clusters = {layer: Clusters.of(points[layer]) for layer in layers}
    random = random_basis(model.shape.width, 1, request.seed)[:, 0].numpy()

    def push(index: int, layer: int, scale: float, way: Floats | None = None) -> list[Intervention]:
        way = clusters[layer].directions[index] if way is None else way
        vector = torch.tensor(scale * clusters[layer].distances[index] * way)
        return [steer(attention_site(layer), vector)]

    # Of equal trials the first wins: the smallest scale, then the latest layer.
    trials = [(i, layer, s) for i, s, layer in product(_DIRECTIONS.values(), scales, layers)]
    part = portion(progress, 0.3, 0.55, "Choosing the layer and the scale")
    tried = steered_rates(model, trial, [push(*t) for t in trials], other_seed, part)
    worth = {t: sum(e.value for e in r.values()) for t, r in zip(trials, tried, strict=True)}
    best = [
        max((t for t in trials if t[0] == i), key=worth.__getitem__) for i in _DIRECTIONS.values()
    ]

    variants: list[list[Intervention]] = [[]]
    for index, layer, scale in best:
        variants += [push(index, layer, scale, random), *(push(index, layer, s) for s in scales)]
    sample = non_identity_queries(n, facts, request.seed)
    part = portion(progress, 0.55, 1, "Steering")
    scored = iter(steered_rates(model, sample, variants, request.seed, part))
    unsteered, directions = next(scored), {}
    for name, (index, layer, scale) in zip(_DIRECTIONS, best, strict=True):
        control, curve = next(scored), tuple(next(scored) for _ in scales)
        distance = float(clusters[layer].distances[index])
        directions[name] = Steered(
            layer, scale, distance, curve[scales.index(scale)], control, curve
        )
    about = f"{sample.about}; the direction, layer and scale were found on others"
    return SteeringResult(
        measured_on=loaded.measured_on(request, about),
        notes=paper_group_notes(loaded, facts),
        scales=tuple(scales),
        unsteered=unsteered,
        directions=directions,
    )
