"""Requests about the closure and elimination subspaces."""

from typing import Annotated, Literal

from msgspec import Meta

from ialg import limits
from ialg.experiments.request import Intervened, Request, Seed

Kind = Annotated[
    Literal["closure", "elimination"], Meta(description="The set that the subspace should carry.")
]
PairCount = Annotated[
    int, Meta(ge=2, le=limits.SEQUENCES, description="Pairs to fit on, and as many to score on.")
]
Facts = Annotated[int, Meta(ge=3, le=limits.FACTS, description="Facts in each sequence.")]
Updates = Annotated[int, Meta(ge=1, le=100_000, description="Gradient steps in a fit.")]


class Subspace(Intervened, frozen=True, kw_only=True):
    """Fit a closure or elimination subspace, patch it, and compare it with five controls."""

    name = "subspace"
    function = "ialg.probes.subspaces.fitting:measure_subspace"
    slow = True
    tasks = ("algebra",)

    kind: Kind = "closure"
    layer: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        Meta(description="The layer to patch. By default, the best in a short fit on other pairs."),
    ] = None
    all_layers: Annotated[
        bool, Meta(description="Fit a subspace in every layer, and patch them together.")
    ] = False
    rank: Annotated[int, Meta(ge=1, description="Dimensions of the subspace.")] = 16
    n: PairCount = 2000
    facts: Facts = 20
    seed: Seed = 0
    updates: Updates = 100
    patch: Annotated[
        str | None,
        Meta(description="Score this saved subspace, with its own kind, layer and rank."),
    ] = None


class SubspaceReadout(Subspace, frozen=True, kw_only=True):
    """Read a subspace's set out with linear probes, and find the heads that write it."""

    name = "subspace-readout"
    function = "ialg.probes.subspaces.readout:read_out"


class SubspaceRanks(Request, frozen=True, kw_only=True):
    """Fit a subspace at each rank and layer, to see where the set lives and how wide it is."""

    name = "subspace-ranks"
    function = "ialg.probes.subspaces.ranks:accuracy_by_rank"
    slow = True
    tasks = ("algebra",)

    kind: Kind = "closure"
    layers: Annotated[
        tuple[Annotated[int, Meta(ge=0)], ...],
        Meta(max_length=128, description="The layers to try. By default, all."),
    ] = ()
    ranks: Annotated[
        tuple[Annotated[int, Meta(ge=1)], ...],
        Meta(max_length=128, description="The ranks to try. By default, powers of 2 up to 64."),
    ] = ()
    n: PairCount = 1000
    facts: Facts = 20
    seed: Seed = 0
    updates: Updates = 100
