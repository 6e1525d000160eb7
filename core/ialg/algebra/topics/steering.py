"""`steering`: an ordinary query that is moved toward the identity cluster is answered as one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Annotated

import numpy as np
from msgspec import Meta
lazy import torch

from ialg import stats
from ialg.algebra.queries import non_identity_queries, plant_identity
from ialg.algebra.sampler import Sample
from ialg.algebra.topics.clusters import Clusters, InOneLayer, cluster_points
from ialg.algebra.topics.scope import LONG, needs_identities, own_structures, up_to
from ialg.probes.engine.evaluation import evaluate_each
from ialg.probes.engine.interventions import Intervention, steer
from ialg.probes.engine.model import Model
from ialg.probes.engine.places import attention_site
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import each, portion
from ialg.probes.sets import FITTING
from ialg.probes.subspaces.alignment import random_basis
from ialg.report.claim import Claim, ReportContext, Verdict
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

type Rates = dict[str, Estimate]  # by condition, the share of predictions that it expects


class Steering(InOneLayer, frozen=True, kw_only=True):
    """Steer ordinary queries toward the identity cluster, with and without a false fact."""

    name = "steering"
    title = "Steering toward the identity"
    slow = True

    scales: Annotated[
        tuple[Annotated[float, Meta(gt=0, le=1000)], ...],
        Meta(min_length=1, max_length=32, description="In distances between the two clusters."),
    ] = (0.5, 1.0, 2.0, 3.0, 5.0)

    def run(self, loaded: LoadedModel, progress: Progress) -> SteeringResult:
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
    in_last_layer: (
        Steered | None
    )  # along the component at the paper's site, unless a layer is named

    def view(self) -> View:
        panels: list[Table | Chart] = []
        shown = {
            f"Along {_TITLES[name]} of layer {s.layer}": s for name, s in self.directions.items()
        }
        if (last := self.in_last_layer) is not None:
            shown = {f"{title}, the best": s for title, s in shown.items()}
            shown = {
                f"At the paper's site: the first component of layer {last.layer}": last,
                **shown,
            }
        for title, s in shown.items():
            rows, series = [], []
            for key, about in CONDITIONS.items():
                e, line = s.rates[key], [rates[key] for rates in (self.unsteered, *s.by_scale)]
                rows.append((about, e.value, e.low, e.high, line[0].value, s.random[key].value))
                columns = zip(*((p.value, p.low, p.high) for p in line), strict=True)
                series.append(Series(about, (0, *self.scales), *columns))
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
    trial = non_identity_queries((n + 1) // 2, facts, other_seed, own_structures(loaded))
    points = cluster_points(loaded, n, facts, other_seed, portion(progress, 0, 0.3))
    clusters = {layer: Clusters.of(points[layer]) for layer in layers}
    random = random_basis(model.shape.width, 1, request.seed)[:, 0].numpy()

    def added(
        index: int, layer: int, scale: float, way: Floats | None = None
    ) -> list[Intervention]:
        way = clusters[layer].directions[index] if way is None else way
        vector = torch.tensor(scale * clusters[layer].distances[index] * way)
        return [steer(attention_site(layer), vector)]

    # Of equal trials the first wins: the smallest scale, then the latest layer.
    trials = [(i, layer, s) for i, s, layer in product(_DIRECTIONS.values(), scales, layers)]
    part = portion(progress, 0.3, 0.55, "Choosing the layer and the scale")
    tried = steered_rates(model, trial, [added(*t) for t in trials], other_seed, part)
    worth = {t: sum(e.value for e in r.values()) for t, r in zip(trials, tried, strict=True)}
    searches = {name: [t for t in trials if t[0] == i] for name, i in _DIRECTIONS.items()}
    if request.layer is None:
        searches["last"] = [t for t in searches["component"] if t[1] == layers[0]]
    best = {name: max(among, key=worth.__getitem__) for name, among in searches.items()}

    variants: list[list[Intervention]] = [[]]
    for index, layer, scale in best.values():
        variants += [added(index, layer, scale, random), *(added(index, layer, s) for s in scales)]
    sample = non_identity_queries(n, facts, request.seed, own_structures(loaded))
    part = portion(progress, 0.55, 1, "Steering")
    scored = iter(steered_rates(model, sample, variants, request.seed, part))
    unsteered, directions = next(scored), {}
    for name, (index, layer, scale) in best.items():
        control, curve = next(scored), tuple(next(scored) for _ in scales)
        distance = float(clusters[layer].distances[index])
        directions[name] = Steered(
            layer, scale, distance, curve[scales.index(scale)], control, curve
        )
    about = f"{sample.about}; the direction, layer and scale were found on others"
    return SteeringResult(
        measured_on=loaded.measured_on(request, about),
        notes=loaded.length_notes(facts),
        scales=tuple(scales),
        unsteered=unsteered,
        in_last_layer=directions.pop("last", None),
        directions=directions,
    )


def _steered(bars: dict[str, float], what: str, searched: bool, context: ReportContext) -> Verdict:
    needs_identities(context)
    request = Steering(n=context.n(128), facts=up_to(context, LONG), seed=context.seed)
    result = context.measure(request, SteeringResult)
    along = result.directions["component"] if searched else result.in_last_layer
    assert along is not None
    steered, unsteered, random = (
        " and ".join(f"{rates[key].value:.2f}" for key in bars)
        for rates in (along.rates, result.unsteered, along.random)
    )
    detail = (
        f"In layer {along.layer}, at the best scale, {along.scale:g} times the clusters' distance: "
        f"{steered}. Unsteered it is {unsteered}, and with a random vector as long {random}."
    )
    holds = all(
        along.rates[key].value >= bar
        and along.rates[key].low > max(result.unsteered[key].high, along.random[key].high)
        for key, bar in bars.items()
    )
    worst = min((along.rates[key] for key in bars), key=lambda rate: rate.value)
    return Verdict(holds, worst, detail, result, what=what)


_operand = partial(_steered, {"operand": 0.89}, "share answered with an operand")
_other = partial(
    _steered, {"false_a": 0.70, "false_b": 0.88}, "lower share answered with the other operand"
)
_BEATS = "by the intervals, above both no steering and a random vector"
_AT_THE_SITE = "it allowed any layer, and had no random control"
_SEARCHED = "the random control was added"


CLAIMS = (
    Claim(
        "steering",
        partial(_operand, False),
        "Steering the last layer toward the identity cluster makes the model answer an operand.",
        "0.992",
        f"the share is at least 0.89 and, {_BEATS}",
        cost=7,
        revised=_AT_THE_SITE,
    ),
    Claim(
        "false-identity",
        partial(_other, False),
        "Steered there and told a false identity, the model answers with the other operand.",
        "0.796 (b) and 0.980 (a)",
        f"the shares are at least 0.70 and 0.88 and, {_BEATS}",
        revised=_AT_THE_SITE,
    ),
    Claim(
        "steering-any-layer",
        partial(_operand, True),
        "Steering works in some layer, found by a search on other sequences.",
        "0.992, in the last",
        "as `steering`, in the best layer",
        revised=_SEARCHED,
    ),
    Claim(
        "false-identity-any-layer",
        partial(_other, True),
        "A false identity is believed when that layer is steered.",
        "0.796 and 0.980, in the last",
        "as `false-identity`, in the best layer",
        revised=_SEARCHED,
    ),
)
