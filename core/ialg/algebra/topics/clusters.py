"""`identity-pca`: identity queries form a cluster in the attention output."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta
lazy import torch

from ialg import stats
from ialg.algebra.queries import identity_queries, non_identity_queries
from ialg.algebra.topics.scope import LONG, needs_identities, own_structures, up_to
from ialg.errors import InputError
from ialg.options import Length, Seed, Several, Topic
from ialg.probes.engine.places import attention_site
from ialg.probes.engine.running import chunks
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import each, portion
from ialg.probes.request import Request
from ialg.probes.sets import FITTING
from ialg.report.claim import Claim, ReportContext, Verdict
from ialg.results import Result
from ialg.stats import Estimate
from ialg.task import Floats, Progress
from ialg.views import Chart, Grid, Series, Table, View

_COMPONENTS = 6
_POINTS = 500  # of each cluster, in the plot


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

    def run(self, loaded: LoadedModel, progress: Progress) -> IdentityClusters:
        return plot_clusters(loaded, self, progress)


@dataclass(frozen=True, eq=False)
class Clusters:
    """One layer's two clusters. Every direction is a unit vector toward the identity queries."""

    centre: Floats  # [d_model], midway between the clusters' means
    directions: Floats  # [direction, d_model]: the components, then the line through the means
    distances: Floats  # [direction], between the means
    variance: Floats  # [direction], as shares of the whole

    @staticmethod
    def of(points: Floats) -> Clusters:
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
)
