"""`identity-pca` and `steering`: identity queries form a cluster in the attention output, and an
ordinary query that is moved toward it is answered as one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Annotated

import numpy as np
from msgspec import Meta

from ialg import stats
from ialg.algebra.queries import identity_queries, non_identity_queries, plant_identity
from ialg.algebra.sampler import Sample
from ialg.algebra.topics.scope import LONG, needs_identities, own_structures, up_to
from ialg.errors import InputError
from ialg.lazy import torch
from ialg.options import Length, Seed, Several, Topic
from ialg.probes.engine.evaluation import evaluate_each
from ialg.probes.engine.interventions import Intervention, steer
from ialg.probes.engine.model import Model
from ialg.probes.engine.places import attention_site
from ialg.probes.engine.running import chunks
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import each, portion
from ialg.probes.request import Request
from ialg.probes.sets import FITTING
from ialg.probes.subspaces.alignment import random_basis
from ialg.report.claim import Claim, ReportContext, Verdict
from ialg.results import Result
from ialg.stats import Estimate
from ialg.task import Floats, Progress
from ialg.views import Chart, Grid, Series, Table, View

_COMPONENTS = 6
_POINTS = 500  # of each cluster, in the plot
CONDITIONS = {
    "operand": "no false fact: an operand",
    "false_a": "a said to be the identity: b",
    "false_b": "b said to be the identity: a",
}
_DIRECTIONS = {"component": 0, "means": -1}  # among a Clusters' directions
_TITLES = {"component": "the first component", "means": "the line through the means"}

Rates = dict[str, Estimate]  # by condition, the share of predictions that it expects


class InOneLayer(Request, frozen=True, kw_only=True):
    topic = Topic.ALGEBRA
    tasks = ("algebra",)

    layer: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        Meta(description="The layer. By default, the one that does best on other sequences."),
    ] = None
    n: Several = 256
    facts: Length = None
    seed: Seed = 0


class IdentityPca(InOneLayer, frozen=True, kw_only=True):
    """Plot identity queries and the rest on the principal components of the attention output."""

    name = "identity-pca"
    title = "The identity cluster"

    def run(self, loaded: LoadedModel, progress: Progress) -> "IdentityClusters":
        return plot_clusters(loaded, self, progress)


@dataclass(frozen=True, eq=False)
class Clusters:
    """One layer's two clusters. Every direction is a unit vector toward the identity queries."""

    centre: Floats  # [d_model], midway between the clusters' means
    directions: Floats  # [direction, d_model]: the components, then the line through the means
    distances: Floats  # [direction], between the means
    variance: Floats  # [direction], as shares of the whole

    @staticmethod
    def of(points: Floats) -> "Clusters":
        """From [cluster, sequence, d_model], identity queries first."""
        means = points.mean(1, dtype=np.float64)
        centred = (points - means.mean(0)).reshape(-1, points.shape[2])
        scatter, line = centred.T @ centred, means[0] - means[1]
        components = np.linalg.eigh(scatter).eigenvectors.T[::-1][:_COMPONENTS]
        directions = np.vstack([components, line / (np.linalg.norm(line) or 1)])
        directions *= np.where(directions @ line < 0, -1, 1)[:, None]
        variance = (directions @ scatter * directions).sum(1) / (scatter.trace() or 1)
        return Clusters(means.mean(0), directions, directions @ line, variance)

    def coordinates(self, points: Floats) -> Floats:
        return np.asarray((points - self.centre) @ self.directions.T)

    def separation(self, points: Floats) -> list[Estimate]:
        """For each direction, the share of the points that are on their own cluster's side."""
        identity, rest = self.coordinates(points) > 0
        return [stats.share(column) for column in np.vstack([identity, ~rest]).T]


def cluster_points(
    loaded: LoadedModel, n: int, facts: int, seed: int, progress: Progress
) -> Floats:
    """[layer, cluster, sequence, d_model]: the attention output at the final `=`."""
    shape, structures = loaded.model.shape, own_structures(loaded)
    samples = [
        draw(n, facts, seed, structures) for draw in (identity_queries, non_identity_queries)
    ]
    sites = [attention_site(layer) for layer in range(shape.layers)]
    points = np.empty((shape.layers, 2, n, shape.width), np.float32)
    for cluster, (sample, part) in enumerate(each(samples, progress)):
        for chunk in chunks(loaded.model, sample.batch.tokens, progress=part):
            seen = chunk.read(sites)
            points[:, cluster, chunk.rows] = torch.stack([seen[s] for s in sites]).cpu().numpy()
    if not np.isfinite(points).all():
        raise InputError(f"The activations of {loaded.name} are not finite: training diverged.")
    return points


@dataclass(frozen=True, kw_only=True, repr=False)
class IdentityClusters(Result):
    layer: int
    separation: Estimate  # along that layer's first component. Chance is 0.5
    distance: float  # between the clusters' means, along it
    directions: tuple[str, ...]
    separations: Floats  # [layer, direction]
    variance: Floats  # [layer, direction]
    identity: Floats  # [point, 2], on the first two components
    rest: Floats

    def view(self) -> View:
        clouds = {"identity queries": self.identity, "other queries": self.rest}
        series = tuple(Series(name, *map(tuple, xy.T.tolist())) for name, xy in clouds.items())
        x, y = (f"component {i + 1} ({self.variance[self.layer, i]:.0%})" for i in (0, 1))
        e, layers = self.separation, tuple(f"L{i}" for i in range(len(self.separations)))
        return self._view(
            f"Identity queries in the attention output of layer {self.layer}",
            Chart("At the final =", x, y, series, scatter=True),
            Table(
                "Along the first component (chance 0.50)",
                ("separation", "low", "high", "distance between the means"),
                ((e.value, e.low, e.high, self.distance),),
            ),
            Grid(
                "Separation in each layer, along each direction",
                layers,
                self.directions,
                tuple(map(tuple, self.separations.tolist())),
                "layer",
                "direction",
                "share on its own side",
            ),
        )


def plot_clusters(
    loaded: LoadedModel, request: IdentityPca, progress: Progress
) -> IdentityClusters:
    n, facts, layer = request.n, loaded.length(request.facts), request.layer
    loaded.model.shape.check_layer(layer or 0)
    fitting = cluster_points(loaded, n, facts, FITTING + request.seed, portion(progress, 0, 0.5))
    fits = [Clusters.of(points) for points in fitting]
    if layer is None:
        layer = max(range(len(fits)), key=lambda i: (fits[i].separation(fitting[i])[0].value, i))
    fresh = cluster_points(loaded, n, facts, request.seed, portion(progress, 0.5, 1))
    separations = [fit.separation(points) for fit, points in zip(fits, fresh, strict=True)]
    identity, rest = fits[layer].coordinates(fresh[layer, :, :_POINTS])[..., :2]
    about = (
        f"{n:,} identity and {n:,} other hold-out queries of {facts:,} facts, seed {request.seed}; "
        "components fitted on as many others"
    )
    return IdentityClusters(
        measured_on=loaded.measured_on(request, about),
        notes=loaded.length_notes(facts),
        layer=layer,
        separation=separations[layer][0],
        distance=float(fits[layer].distances[0]),
        directions=(*(f"PC{i}" for i in range(1, len(separations[0]))), "means"),
        separations=np.array([[e.value for e in row] for row in separations]),
        variance=np.array([fit.variance for fit in fits]),
        identity=identity,
        rest=rest,
    )


class Steering(InOneLayer, frozen=True, kw_only=True):
    """Steer ordinary queries toward the identity cluster, with and without a false fact."""

    name = "steering"
    title = "Steering toward the identity"
    slow = True

    scales: Annotated[
        tuple[Annotated[float, Meta(gt=0, le=1000)], ...],
        Meta(min_length=1, max_length=32, description="In distances between the two clusters."),
    ] = (0.5, 1.0, 2.0, 3.0, 5.0)

    def run(self, loaded: LoadedModel, progress: Progress) -> "SteeringResult":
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


def _clusters(context: ReportContext) -> Verdict:
    needs_identities(context)
    last = context.loaded.model.shape.layers - 1
    request = IdentityPca(
        layer=last, n=context.n(128), facts=up_to(context, LONG), seed=context.seed
    )
    result = context.measure(request, IdentityClusters)
    layer = int(result.separations[:, 0].argmax())
    detail = (
        f"The share on its own cluster's side along the first component of layer {last}, where "
        f"chance is 0.50. The best layer is {layer}, with {result.separations[layer, 0]:.2f}. This "
        "describes the activations: the rows on steering test whether the model uses it."
    )
    share = result.separation
    return Verdict(share.value >= 0.9, share, detail, result, what="share on the right side")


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
        "identity-pca",
        _clusters,
        "The first principal component parts identity queries from the rest.",
        "two clear clusters, in the last layer",
        "in the last layer, that component puts at least 0.90 of fresh queries on the right side",
        cost=4,
        revised="it allowed any layer",
    ),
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
