"""`subspace`: fit a closure or elimination subspace, and score its patch beside five controls."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from cachetools import LRUCache
from msgspec import Meta

from ialg import stats
from ialg.algebra.pairs import subspace_pairs
from ialg.algebra.text import format_facts
from ialg.algebra.tokens import to_facts
from ialg.errors import InputError, within
from ialg.lazy import Tensor
from ialg.options import Seed
from ialg.probes.active import ablations
from ialg.probes.engine.interventions import LAST, Intervention, attention_site, take_source
from ialg.probes.engine.model import Model
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import portion
from ialg.probes.request import Intervened
from ialg.probes.sets import FEW, FITTING, SPARE
from ialg.probes.subspaces.alignment import Aim, fit, random_bases, swaps
from ialg.probes.subspaces.outcomes import Outcome, Where, outcomes, target_chance
from ialg.probes.subspaces.ranks import (
    Facts,
    Kind,
    PairCount,
    SubspaceRanks,
    Updates,
    accuracy_by_rank,
)
from ialg.probes.subspaces.saved import Fitted, Saved, load_subspace, save_subspace
from ialg.results import Result
from ialg.task import Batch, Floats, Pairs, Progress
from ialg.views import Table, View

_CONTROLS = {
    "none": "no patch",
    "whole": "the whole vector",
    "random": "a random subspace",
    "shuffled": "a fit to shuffled targets",
    "untrained": "a fit on an untrained model",
}
_TRIAL_PAIRS, _TRIAL_UPDATES = 256, 60  # of the short fits that choose a layer
GOOD = 0.9  # the accuracy below which a result says what may hold it back
# The untrained control is the same at every checkpoint: its bases, and its scores.
_UNTRAINED_BASES: LRUCache[object, Floats] = LRUCache(16)
_UNTRAINED_SCORES: LRUCache[object, stats.Estimate] = LRUCache(64)


class Subspace(Intervened, frozen=True, kw_only=True):
    """Fit a closure or elimination subspace, patch it, and compare it with five controls."""

    name = "subspace"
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

    def run(self, loaded: LoadedModel, progress: Progress) -> Result:
        return measure_subspace(loaded, self, progress)


@dataclass(frozen=True)
class PairExample:
    base: str
    source: str
    target: str
    off: str  # the prediction without the patch
    on: str


@dataclass(frozen=True, kw_only=True, repr=False)
class SubspaceResult(Result):
    name: str
    kind: str
    layer: int | None  # None where every layer has a subspace
    by_layer: tuple[float, ...]  # each layer's accuracy in the short fits, if they chose the layer
    rank: int
    fitted_step: int
    n: int
    accuracy: float
    low: float
    high: float
    chance: float
    controls: dict[str, float]
    control_intervals: dict[str, tuple[float, float]]
    off: Where
    on: Where
    example: PairExample

    def view(self) -> View:
        rows = [(f"the fitted subspace, rank {self.rank}", self.accuracy, self.low, self.high)]
        for control, about in _CONTROLS.items():
            rows.append((about, self.controls[control], *self.control_intervals[control]))
        moves = tuple(
            (
                name,
                w.base_answer,
                w.target,
                w.source_answer,
                w.base_probability,
                w.target_probability,
            )
            for name, w in (("off", self.off), ("on", self.on))
        )
        trial = Table(
            "Short fits on other pairs",
            ("layer tried", "accuracy"),
            tuple(enumerate(self.by_layer)),
        )
        return self._view(
            f"The {subspace_title(self.kind, self.layer)}",
            Table(
                f"Predictions of the target (chance {self.chance:.2f})",
                ("patch", "accuracy", "low", "high"),
                tuple(rows),
            ),
            Table(
                "Where the prediction goes",
                ("patch", "base's answer", "target", "source's answer", "p(base's)", "p(target)"),
                moves,
            ),
            *[trial] * bool(self.by_layer),
        )


def subspace_title(kind: str, layer: int | None) -> str:
    return (
        f"{kind} subspaces of all layers" if layer is None else f"{kind} subspace of layer {layer}"
    )


def untrained_model(loaded: LoadedModel, seed: int) -> Model:
    """The run's shape with every matrix drawn at random. At step 0 some are zero."""
    from ialg.model.init import initialise
    from ialg.probes.engine.native import Native

    module = initialise(loaded.its_run().config.model, seed, all_random=True)
    return Native(module.requires_grad_(False))


class Found(NamedTuple):
    saved: Saved
    by_layer: tuple[float, ...] = ()
    notes: tuple[str, ...] = ()


def _layers(
    loaded: LoadedModel, request: Subspace, progress: Progress
) -> tuple[tuple[int, ...], tuple[float, ...]]:
    """The layers to fit in, and each layer's accuracy if short fits had to choose."""
    shape = loaded.model.shape
    if request.layer is not None:
        if request.all_layers:
            raise InputError("--layer names one layer, and --all-layers takes them all: give one.")
        shape.check_layer(request.layer)
        return (request.layer,), ()
    if request.all_layers or shape.layers == 1:
        return tuple(range(shape.layers)), ()
    trial = SubspaceRanks(
        kind=request.kind,
        ranks=(request.rank,),
        n=min(request.n, _TRIAL_PAIRS),
        facts=request.facts,
        seed=(request.seed + 1) % FITTING,
        updates=min(request.updates, _TRIAL_UPDATES),
    )
    found = tuple(row[0] for row in accuracy_by_rank(loaded, trial, progress).accuracy)
    return (max(range(shape.layers), key=lambda layer: (found[layer], layer)),), found


def fitted_subspace(loaded: LoadedModel, request: Subspace, progress: Progress) -> Found:
    """The subspace that a request names or describes, fitted unless it is saved."""
    run = loaded.its_run()
    if request.patch is not None:
        return Found(load_subspace(run, request.patch))
    within("The rank", request.rank, 1, loaded.model.shape.width)
    layers, by_layer = _layers(loaded, request, portion(progress, 0, 0.25, "Choosing the layer"))
    progress = portion(progress, 0.25 * bool(by_layer), 1)
    asked = {
        key: getattr(request, key) for key in ("kind", "rank", "n", "facts", "seed", "updates")
    }
    fitted = Fitted(**asked, layers=layers, step=loaded.step or 0, weights=loaded.model.key)
    with suppress(InputError):  # if it is not there, or is damaged, it is fitted again
        return Found(load_subspace(run, fitted.name), by_layer)

    pairs = subspace_pairs(fitted.kind, fitted.n, fitted.facts, FITTING + fitted.seed, chained=True)
    mixed = np.random.default_rng(fitted.seed).permutation(pairs.targets)
    aims = Aim(fitted.rank, pairs.targets), Aim(fitted.rank, mixed)

    def search(model: Model, aims: Sequence[Aim], progress: Progress) -> list[Floats]:
        bases = fit(model, pairs, layers, aims, fitted.updates, fitted.seed, progress)
        return [basis.numpy() for basis in bases]

    basis, shuffled = search(loaded.model, aims, portion(progress, 0, 0.5))
    key = run.config.model, layers, *asked.values()
    if key not in _UNTRAINED_BASES:
        part = portion(progress, 0.5, 1, "Fitting on an untrained model")
        _UNTRAINED_BASES[key] = search(untrained_model(loaded, fitted.seed), aims[:1], part)[0]
    saved = Saved(fitted, basis, shuffled, _UNTRAINED_BASES[key])
    try:
        save_subspace(run, saved)
    except InputError as error:
        return Found(saved, by_layer, (f"The subspace was not saved. {error}",))
    return Found(saved, by_layer)


def spare_bases(pairs: Pairs, kind: str, request: Subspace) -> Batch | None:
    """What ablations draw on, where the pairs are too few."""
    if len(pairs) >= FEW:
        return None
    return subspace_pairs(kind, SPARE, request.facts, (request.seed + 1) % FITTING).base


def subspace_about(pairs: Pairs, fitted: Fitted) -> str:
    return (
        f"{pairs.base.about}; fitted at step {fitted.step:,} on {fitted.n:,} other pairs "
        f"of {fitted.facts:,} facts, as {fitted.name}"
    )


def _untrained_score(
    loaded: LoadedModel, saved: Saved, pairs: Pairs, progress: Progress
) -> stats.Estimate:
    layers, seed = saved.fitted.layers, saved.fitted.seed
    key = loaded.its_run().config.model, layers, seed, saved.untrained.tobytes(), pairs.base.about
    if key not in _UNTRAINED_SCORES:
        patched = swaps(layers, saved.untrained)
        part = portion(progress, 0, 1, "Scoring the untrained model")
        (outcome,) = outcomes(untrained_model(loaded, seed), pairs, [patched], None, part)
        _UNTRAINED_SCORES[key] = outcome.accuracy
    return _UNTRAINED_SCORES[key]


def _limits(on: Outcome, off: Outcome, by_layer: Sequence[float]) -> tuple[str, ...]:
    """What holds back a patch that falls short."""
    notes, own = [], Where.of(off).base_answer
    if on.accuracy.value < GOOD and own < GOOD:
        notes.append(f"Without the patch, the model gets only {own:.2f} of these bases right.")
    if on.accuracy.value < min(GOOD, own - 0.1) and by_layer:
        notes.append("No one layer carries the whole set. Try --all-layers.")
    return tuple(notes)


def measure_subspace(loaded: LoadedModel, request: Subspace, progress: Progress) -> SubspaceResult:
    under = ablations(loaded, request)
    saved, by_layer, notes = fitted_subspace(loaded, request, portion(progress, 0, 0.6))
    fitted, model = saved.fitted, loaded.model
    pairs = subspace_pairs(fitted.kind, request.n, request.facts, request.seed)

    def patched(basis: Floats | Tensor) -> list[Intervention]:
        return [*under, *swaps(fitted.layers, basis)]

    sites = map(attention_site, fitted.layers)
    whole = [Intervention("whole", site, take_source, "paired", None, LAST) for site in sites]
    random = random_bases(len(fitted.layers), model.shape.width, fitted.rank, fitted.seed + 1)
    variants = {
        "fitted": patched(saved.basis),
        "none": under,
        "whole": [*under, *whole],
        "random": patched(random),
        "shuffled": patched(saved.shuffled),
    }
    others = spare_bases(pairs, fitted.kind, request)
    scored = outcomes(model, pairs, list(variants.values()), others, portion(progress, 0.6, 0.8))
    on, off = scored[:2]
    controls = {name: o.accuracy for name, o in zip(variants, scored, strict=True)}
    accuracy = controls.pop("fitted")

    controls["untrained"] = _untrained_score(loaded, saved, pairs, portion(progress, 0.8, 1))

    base, source = (
        format_facts(to_facts(np.append(side.tokens[0], side.answers[0])[None]))[0]
        for side in (pairs.base, pairs.source)
    )
    said = (loaded.token_text(int(x[0])) for x in (pairs.targets, off.predictions, on.predictions))
    return SubspaceResult(
        measured_on=loaded.measured_on(request, subspace_about(pairs, fitted), under),
        notes=notes + _limits(on, off, by_layer) + loaded.length_notes(request.facts),
        name=fitted.name,
        kind=fitted.kind,
        layer=fitted.layer,
        by_layer=by_layer,
        rank=fitted.rank,
        fitted_step=fitted.step,
        n=len(pairs),
        accuracy=accuracy.value,
        low=accuracy.low,
        high=accuracy.high,
        chance=target_chance(pairs),
        controls={name: estimate.value for name, estimate in controls.items()},
        control_intervals={name: (e.low, e.high) for name, e in controls.items()},
        off=Where.of(off),
        on=Where.of(on),
        example=PairExample(base, source, *said),
    )
