"""`subspace-ranks`: a subspace's accuracy against its rank, in each layer."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

from msgspec import Meta

from ialg import limits
from ialg.algebra.pairs import subspace_pairs
from ialg.errors import within
from ialg.options import Seed
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import each, portion
from ialg.probes.request import Request
from ialg.probes.sets import FITTING
from ialg.probes.subspaces.alignment import Aim, fit, swaps
from ialg.probes.subspaces.outcomes import outcomes, target_chance
from ialg.results import Result
from ialg.task import Progress
from ialg.views import Chart, Grid, Series, View

_ByLayerAndRank = tuple[tuple[float, ...], ...]


Kind = Annotated[
    Literal["closure", "elimination"], Meta(description="The set that the subspace should carry.")
]


PairCount = Annotated[
    int, Meta(ge=2, le=limits.SEQUENCES, description="Pairs to fit on, and as many to score on.")
]


Facts = Annotated[int, Meta(ge=3, le=limits.FACTS, description="Facts in each sequence.")]


Updates = Annotated[int, Meta(ge=1, le=100_000, description="Gradient steps in a fit.")]


class SubspaceRanks(Request, frozen=True, kw_only=True):
    """Fit a subspace at each rank and layer, to see where the set lives and how wide it is."""

    name = "subspace-ranks"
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

    def run(self, loaded: LoadedModel, progress: Progress) -> Result:
        return accuracy_by_rank(loaded, self, progress)


@dataclass(frozen=True, kw_only=True, repr=False)
class RankCurves(Result):
    kind: str
    layers: tuple[int, ...]
    ranks: tuple[int, ...]
    accuracy: _ByLayerAndRank
    low: _ByLayerAndRank
    high: _ByLayerAndRank
    chance: float
    n: int

    def view(self) -> View:
        names = tuple(f"L{layer}" for layer in self.layers)
        lines = zip(names, self.accuracy, self.low, self.high, strict=True)
        series = tuple(Series(name, self.ranks, y, low, high) for name, y, low, high in lines)
        title = f"Predictions of the target (chance {self.chance:.2f})"
        return self._view(
            f"The {self.kind} subspace, by rank and layer",
            Chart(title, "rank", "accuracy", series, y_range=(0, 1), log_x=True),
            Grid("Accuracy, by layer and rank", names, tuple(map(str, self.ranks)), self.accuracy),
        )


def accuracy_by_rank(loaded: LoadedModel, request: SubspaceRanks, progress: Progress) -> RankCurves:
    model, shape = loaded.model, loaded.model.shape
    layers = sorted(set(request.layers or range(shape.layers)))
    ranks = sorted(set(request.ranks or [2**i for i in range(7) if 2**i <= shape.width]))
    shape.check_layer(layers[-1])
    within("A rank", ranks[-1], 1, shape.width)
    draw = partial(subspace_pairs, request.kind, request.n, request.facts)
    fitting, scoring = draw(FITTING + request.seed, chained=True), draw(request.seed)
    aims, patches = [Aim(rank, fitting.targets) for rank in ranks], []
    for layer, part in each(layers, portion(progress, 0, 0.85)):
        named = portion(part, 0, 1, f"Fitting in layer {layer}")
        bases = fit(model, fitting, [layer], aims, request.updates, request.seed, named)
        patches += [swaps([layer], basis) for basis in bases]
    scored = iter(outcomes(model, scoring, patches, None, portion(progress, 0.85, 1)))
    table = [[next(scored).accuracy for _ in ranks] for _ in layers]
    return RankCurves(
        measured_on=loaded.measured_on(request, f"{scoring.base.about}; fitted on as many others"),
        notes=loaded.length_notes(request.facts),
        kind=request.kind,
        layers=tuple(layers),
        ranks=tuple(ranks),
        accuracy=tuple(tuple(cell.value for cell in row) for row in table),
        low=tuple(tuple(cell.low for cell in row) for row in table),
        high=tuple(tuple(cell.high for cell in row) for row in table),
        chance=target_chance(scoring),
        n=len(scoring),
    )
