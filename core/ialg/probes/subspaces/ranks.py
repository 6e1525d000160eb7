"""`subspace-ranks`: a subspace's accuracy against its rank, in each layer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from ialg.errors import InputError, within
from ialg.options import Length, Seed, Topic
from ialg.probes.engine.model import Model
from ialg.probes.layout import Layers, chosen_layers
from ialg.probes.loaded import LoadedModel
from ialg.probes.pair_sets import PairSet
from ialg.probes.pairs import PairsName
from ialg.probes.progress import each, portion
from ialg.probes.request import Request
from ialg.probes.subspaces.alignment import Aim, fit
from ialg.probes.subspaces.outcomes import outcomes, target_chance
from ialg.probes.subspaces.sites import places_in, read_site, swaps, width_at
from ialg.probes.subspaces.variables import Kind, PairCount, Site, Updates, Variable
from ialg.results import Result
from ialg.stats import Estimate
from ialg.task import Progress
from ialg.views import Chart, Grid, Series, View

_ByLayerAndRank = tuple[tuple[float, ...], ...]


class SubspaceRanks(Request, frozen=True, kw_only=True):
    """Fit a subspace at each rank and layer, to see where a variable lives and how wide it is."""

    name = "subspace-ranks"
    title = "Subspaces by rank and layer"
    topic = Topic.SUBSPACES
    slow = True
    pretrained_defaults = {"n": 256}  # noqa: RUF012

    pairs: PairsName = None
    kind: Kind = None
    site: Site = None
    layers: Layers = ()
    ranks: Annotated[
        tuple[Annotated[int, Meta(ge=1)], ...],
        Meta(max_length=128, description="The ranks to try. By default, powers of 2 up to 64."),
    ] = ()
    n: PairCount = 1000
    facts: Length = None
    seed: Seed = 0
    updates: Updates = 100

    def run(self, loaded: LoadedModel, progress: Progress) -> RankCurves:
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
        ranks = tuple(map(str, self.ranks))
        return self._view(
            f"The {self.kind} subspace, by rank and layer",
            Chart(title, "rank", "accuracy", series, y_range=(0, 1), log_x=True),
            Grid("By layer and rank", names, ranks, self.accuracy, "layer", "rank", "accuracy"),
        )


def by_layer_and_rank(
    model: Model,
    fitting: PairSet,
    scoring: PairSet,
    site: str,
    layers: Sequence[int],
    ranks: Sequence[int],
    updates: int,
    seed: int,
    progress: Progress,
) -> list[list[Estimate]]:
    aims, patches = [Aim(rank, fitting.targets) for rank in ranks], []
    for layer, part in each(layers, portion(progress, 0, 0.85)):
        named, places = portion(part, 0, 1, f"Fitting in layer {layer}"), places_in(site, [layer])
        bases = fit(model, fitting.groups, places, aims, updates, seed, named)
        patches += [swaps(places, basis) for basis in bases]
    scored = iter(outcomes(model, scoring, patches, (), portion(progress, 0.85, 1)))
    return [[next(scored).accuracy for _ in ranks] for _ in layers]


def accuracy_by_rank(loaded: LoadedModel, request: SubspaceRanks, progress: Progress) -> RankCurves:
    model, (site, named), seed = loaded.model, read_site(request.site), request.seed
    if named is not None and request.layers:
        raise InputError("--site and --layers each say in which layers: give one.")
    layers = chosen_layers(model, request.layers) if named is None else (named,)
    width = width_at(model, place := places_in(site, layers)[-1])
    ranks = sorted(set(request.ranks or [2**i for i in range(7) if 2**i <= width]))
    within("A rank", ranks[-1], 1, width)
    variable = Variable.of(loaded, request)
    fitting, scoring = variable.fitting(request.n, seed), variable.scoring(request.n, seed)
    variable.require(place, fitting)
    table = by_layer_and_rank(
        model, fitting, scoring, site, layers, ranks, request.updates, seed, progress
    )
    scored = scoring.about if scoring.drawn else f"{len(scoring):,} of the {scoring.about}"
    about = f"{scored}; fitted on {len(fitting):,} others, at {site.replace('{}', 'LAYER')}"
    longest = scoring.groups[-1].base.tokens.shape[1]
    return RankCurves(
        measured_on=loaded.measured_on(request, about),
        notes=scoring.notes + loaded.length_notes(loaded.task.length_of(longest)),
        kind=variable.name,
        layers=tuple(layers),
        ranks=tuple(ranks),
        accuracy=tuple(tuple(cell.value for cell in row) for row in table),
        low=tuple(tuple(cell.low for cell in row) for row in table),
        high=tuple(tuple(cell.high for cell in row) for row in table),
        chance=target_chance(scoring, loaded.task),
        n=len(scoring),
    )
