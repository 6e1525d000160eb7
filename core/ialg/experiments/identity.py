"""Requests about how the model answers queries that hold an identity."""

from typing import Annotated

from msgspec import Meta

from ialg.experiments.generalisation import Several
from ialg.experiments.request import Intervened, Length, Request, Seed


class IdentityPca(Request, frozen=True, kw_only=True):
    """Plot identity queries and the rest on the principal components of the attention output."""

    name = "identity-pca"
    function = "ialg.probes.algebra.clusters:plot_clusters"
    tasks = ("algebra",)

    layer: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        Meta(description="The layer. By default, the one that does best on other sequences."),
    ] = None
    n: Several = 256
    facts: Length = None
    seed: Seed = 0


class IdentityHeads(Intervened, frozen=True, kw_only=True):
    """Find query promotion and identity demotion, by direct logit attribution."""

    name = "identity-heads"
    function = "ialg.probes.algebra.identity:attribute_identity"
    tasks = ("algebra",)

    n: Several = 256
    facts: Length = None
    seed: Seed = 0


class Steering(IdentityPca, frozen=True, kw_only=True):
    """Steer ordinary queries toward the identity cluster, with and without a false fact."""

    name = "steering"
    function = "ialg.probes.algebra.steering:steer_to_identity"
    slow = True

    scales: Annotated[
        tuple[Annotated[float, Meta(gt=0, le=1000)], ...],
        Meta(min_length=1, max_length=32, description="In distances between the two clusters."),
    ] = (0.5, 1.0, 2.0, 3.0, 5.0)
