"""Fitting a subspace and the two controls that are fits too, or finding them saved."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Annotated, NamedTuple

import numpy as np
from cachetools import LRUCache
from msgspec import Meta
from msgspec.structs import replace

from ialg.errors import InputError, within
from ialg.options import Length, Seed, Topic
from ialg.probes.engine.model import Model
from ialg.probes.loaded import LoadedModel
from ialg.probes.pair_sets import PairSet
from ialg.probes.pairs import PairsName
from ialg.probes.progress import portion
from ialg.probes.request import Intervened
from ialg.probes.subspaces.alignment import Aim, fit
from ialg.probes.subspaces.ranks import by_layer_and_rank
from ialg.probes.subspaces.saved import Fitted, Saved, load_subspace, own_subspace, save_subspace
from ialg.probes.subspaces.sites import places_in, read_site, width_at
from ialg.probes.subspaces.variables import Kind, PairCount, Site, Updates, Variable
from ialg.probes.untrained import shape_of, untrained_model
from ialg.reproduce import refuse_unused
from ialg.task import Floats, Progress

_TRIAL_PAIRS, _TRIAL_UPDATES = 256, 60  # of the short fits that choose a layer
_OF_A_FIT = ("kind", "site", "layer", "all_layers", "rank", "updates")
_UNTRAINED_BASES: LRUCache[object, Floats] = LRUCache(16)  # they are the same at every checkpoint


class Fit(Intervened, frozen=True, kw_only=True):
    """A request that fits a subspace, or names a saved one."""

    topic = Topic.SUBSPACES
    slow = True
    pretrained_defaults = {"n": 256}  # noqa: RUF012

    pairs: PairsName = None
    kind: Kind = None
    site: Site = None
    layer: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        Meta(description="The layer to patch. By default, the best in a short fit on other pairs."),
    ] = None
    all_layers: Annotated[
        bool, Meta(description="Fit a subspace in every layer, and patch them together.")
    ] = False
    rank: Annotated[int, Meta(ge=1, description="Dimensions of the subspace.")] = 16
    n: PairCount = 2000
    facts: Length = None
    seed: Seed = 0
    updates: Updates = 100
    patch: Annotated[
        str | None,
        Meta(description="Score this saved subspace, with its own kind, site and rank."),
    ] = None


class Found(NamedTuple):
    saved: Saved
    scoring: PairSet  # pairs that it was not fitted on
    by_layer: tuple[float, ...] = ()  # each layer's accuracy, if short fits chose one
    notes: tuple[str, ...] = ()

    @property
    def about(self) -> str:
        fitted, pairs = self.saved.fitted, self.scoring
        if pairs.drawn:
            scored, length = pairs.about, f" of length {fitted.facts:,}"
        else:
            scored, length = f"{len(pairs):,} of the {pairs.about}", ""
        return (
            f"{scored}; fitted at step {fitted.step:,} on {fitted.n:,} other pairs{length}, "
            f"as {fitted.name}"
        )


def chosen_layers(
    loaded: LoadedModel, request: Fit, variable: Variable, progress: Progress
) -> tuple[str, tuple[int, ...], tuple[float, ...]]:
    """The site, the layers to fit in, and each layer's accuracy if short fits had to choose."""
    model, (site, named) = loaded.model, read_site(request.site)
    if [named is not None, request.layer is not None, request.all_layers].count(True) > 1:
        raise InputError("--site, --layer and --all-layers each say in which layers: give one.")
    layer = request.layer if named is None else named
    layers = tuple(range(model.shape.layers)) if layer is None else (layer,)
    within("The rank", request.rank, 1, width_at(model, places_in(site, layers)[-1]))
    if request.all_layers or len(layers) == 1:
        return site, layers, ()
    pairs = variable.trial(min(request.n, _TRIAL_PAIRS), request.seed)
    variable.require(places_in(site, layers)[0], pairs[0])
    updates, seed = min(request.updates, _TRIAL_UPDATES), request.seed + 1
    table = by_layer_and_rank(model, *pairs, site, layers, [request.rank], updates, seed, progress)
    found = tuple(row[0].value for row in table)
    return site, (max(layers, key=lambda layer: (found[layer], layer)),), found


def _named(loaded: LoadedModel, request: Fit, name: str) -> Found:
    refuse_unused(request, _OF_A_FIT, "says how to fit, and --patch names a finished fit")
    saved = own_subspace(loaded, name)
    fitted, of_task = saved.fitted, saved.fitted.facts > 0
    if not (of_task or request.pairs or loaded.given.pairs):
        raise InputError(f"{name} was fitted on pairs of yours. Name some with --pairs.")
    variable = Variable.of(loaded, request, fitted.kind)
    if variable.own is None:
        return Found(saved, variable.scoring(request.n, request.seed))
    with suppress(InputError):  # a single pair cannot be halved
        if variable.fitting(fitted.n, fitted.seed).digest == fitted.pairs:
            return Found(saved, variable.scoring(fitted.n, fitted.seed))
    note = "These are not the pairs that were halved for the fit. Any that it saw score too well."
    return Found(saved, variable.own, notes=() if of_task else (note,))


def fitted_subspace(
    loaded: LoadedModel,
    request: Fit,
    progress: Progress,
    *,
    early: Callable[[Found], object] = lambda found: None,
    save: bool = True,
) -> Found:
    """The subspace that a request names or describes, fitted unless it is saved.

    `early` is shown a new fit before the one on an untrained model starts.
    """
    if request.patch is not None:
        return _named(loaded, request, request.patch)
    variable, choosing = (
        Variable.of(loaded, request),
        portion(progress, 0, 0.25, "Choosing the layer"),
    )
    site, layers, by_layer = chosen_layers(loaded, request, variable, choosing)
    progress = portion(progress, 0.25 if by_layer else 0, 1)
    pairs, scoring = (f(request.n, request.seed) for f in (variable.fitting, variable.scoring))
    fitted = Fitted(
        kind=re.sub(r"[^\w-]+", "_", variable.name.split(".")[0] or "pairs")[:40],
        layers=layers,
        rank=request.rank,
        n=len(pairs),
        facts=loaded.length(request.facts) if variable.own is None else 0,
        seed=request.seed,
        updates=request.updates,
        step=loaded.step or 0,
        weights=loaded.model.key,
        site=site,
        pairs=pairs.digest,
    )
    variable.require(fitted.places[0], pairs)
    notes = _seen_in_fitting(pairs, scoring)
    run = None if loaded.given.changed_model else loaded.run
    if run is not None:
        with suppress(InputError):  # if it is not there, or is damaged, it is fitted again
            return Found(load_subspace(run, fitted.name), scoring, by_layer, notes)

    mixed = np.random.default_rng(fitted.seed).permutation(pairs.targets)
    aims = Aim(fitted.rank, pairs.targets), Aim(fitted.rank, mixed)

    def search(model: Model, aims: Sequence[Aim], progress: Progress) -> list[Floats]:
        bases = fit(model, pairs.groups, fitted.places, aims, fitted.updates, fitted.seed, progress)
        return [basis.numpy() for basis in bases]

    saved = Saved(fitted, *search(loaded.model, aims, portion(progress, 0, 0.5)))
    early(Found(saved, scoring, by_layer, notes))
    key = shape_of(loaded.model), replace(fitted, step=0, weights="")
    if key not in _UNTRAINED_BASES and (model := untrained_model(loaded.model, fitted.seed)):
        part = portion(progress, 0.5, 1, "Fitting on an untrained model")
        _UNTRAINED_BASES[key] = search(model, aims[:1], part)[0]
    saved = replace(saved, untrained=_UNTRAINED_BASES.get(key))
    if run is not None and save:
        try:
            save_subspace(run, saved)
        except InputError as error:
            notes += (f"The subspace was not saved. {error}",)
    return Found(saved, scoring, by_layer, notes)


def _seen_in_fitting(fitting: PairSet, scoring: PairSet) -> tuple[str, ...]:
    """A task with few sequences draws some pairs twice."""

    def contents(pairs: PairSet) -> list[bytes]:
        both = (np.hstack([one.base.tokens, one.source.tokens]) for one in pairs.groups)
        return [row.tobytes() for tokens in both for row in tokens]

    seen = set(contents(fitting))
    again = sum(pair in seen for pair in contents(scoring))
    return (f"{again:,} of the scored pairs were also drawn for the fit.",) if again else ()
