"""`subspace`: fit a subspace for a causal variable, and score its patch beside six controls."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from itertools import islice

import numpy as np
from cachetools import LRUCache
from msgspec.structs import replace
lazy import torch

from ialg import results, stats
from ialg.errors import InputError
from ialg.probes.ablations import ablations
from ialg.probes.engine.interventions import Intervention, patch
from ialg.probes.engine.model import Model, centred
from ialg.probes.engine.stand_ins import needs_stand_ins
from ialg.probes.history import Checkpoints, History, through_training
from ialg.probes.loaded import LoadedModel
from ialg.probes.pair_sets import PairSet
from ialg.probes.progress import portion
from ialg.probes.roles import RoleCounts
from ialg.probes.sets import QuestionSet
from ialg.probes.subspaces.alignment import random_bases
from ialg.probes.subspaces.fitting import Fit, Found, chosen_layers, fitted_subspace
from ialg.probes.subspaces.outcomes import Outcome, Where, outcomes, target_chance
from ialg.probes.subspaces.saved import Fitted
from ialg.probes.subspaces.sites import swaps
from ialg.probes.subspaces.variables import Variable
from ialg.probes.untrained import shape_of, untrained_model
from ialg.results import Result
from ialg.task import Floats, Progress
from ialg.tensor import Tensor
from ialg.views import Bar, Bars, Panel, Table, View

CONTROLS = {
    "none": "no patch",
    "whole": "the whole vector",
    "random": "a random subspace",
    "unembedding": "the unembedding's span",
    "shuffled": "a fit to shuffled targets",
    "untrained": "a fit on an untrained model",
}
GOOD = 0.9  # the accuracy below which a result says what may hold it back
_EXAMPLES = 16
_UNTRAINED_SCORES: LRUCache[object, stats.Estimate] = LRUCache(64)  # the same at every checkpoint


class Subspace(Fit, frozen=True, kw_only=True):
    """Fit a subspace that carries the difference within pairs, and compare it with controls."""

    name = "subspace"
    title = "Fit and patch a subspace"

    def run(self, loaded: LoadedModel, progress: Progress) -> SubspaceResult:
        return measure_subspace(loaded, self, progress)


class SubspaceHistory(Fit, frozen=True, kw_only=True):
    """Fit a subspace at each checkpoint, or follow a saved one, beside its controls."""

    name = "subspace-history"
    title = "A subspace through training"
    spans_training = True

    checkpoints: Checkpoints = 12

    def run(self, loaded: LoadedModel, progress: Progress) -> History:
        fixed: Fit = self
        if self.patch is None:  # the last checkpoint chooses the layer for all
            part = portion(progress, 0, 0.05, "Choosing the layer")
            _, layers, tried = chosen_layers(loaded, self, Variable.of(loaded, self), part)
            fixed = replace(self, layer=layers[0]) if tried else self

        def measure(then: LoadedModel, _: object, progress: Progress) -> SubspaceResult:
            return measure_subspace(then, fixed, progress, save=False)

        return through_training(loaded, self, measure, progress)


@dataclass(frozen=True)
class PairExample:
    base: str  # with its answer
    source: str
    target: str
    off: str  # the prediction without the patch
    on: str


@dataclass(frozen=True, kw_only=True, repr=False)
class SubspaceResult(Result):
    name: str
    kind: str
    site: str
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
    examples: tuple[PairExample, ...]

    @property
    def value_label(self) -> str:
        return "share of patches that give the target"

    def curves(self) -> dict[str, stats.Estimate]:
        found = {"the fitted subspace": stats.Estimate(self.accuracy, self.low, self.high, self.n)}
        for name, level in self.controls.items():
            found[CONTROLS[name]] = stats.Estimate(level, *self.control_intervals[name], self.n)
        return found

    def view(self) -> View:
        rows = tuple((name, e.value, e.low, e.high) for name, e in self.curves().items())
        title = f"Predictions of the target (chance {self.chance:.2f})"
        table = Table(title, ("patch", "accuracy", "low", "high"), rows)
        bars = tuple(Bar(*row, marks=((self.chance, "chance"),)) for row in rows)
        moves = tuple((name, *astuple(w)) for name, w in (("off", self.off), ("on", self.on)))
        symbols = "base's answer", "target", "source's answer", "p(base's)", "p(target)"
        panels: list[Panel] = [
            Bars(title, self.value_label, bars, (0, 1), table),
            Table("Where the prediction goes", ("patch", *symbols), moves),
        ]
        if self.by_layer:
            tried = tuple(enumerate(self.by_layer))
            panels.append(Table("Short fits on other pairs", ("layer tried", "accuracy"), tried))
        return self._view(f"The {self.kind} subspace at {self.site}, of rank {self.rank}", *panels)


def _unembedding_span(model: Model, fitted: Fitted, pairs: PairSet) -> Tensor | None:
    """The directions that write the pairs' answers into the logits, or the largest of them.

    None for queries and keys and values, which do not write into the residual stream, and for a
    layout whose logits cannot be read from its weights.
    """
    try:
        unembedding = model.unembedding
    except InputError:
        return None
    answers = np.hstack([[p.base.answers, p.targets, p.source.answers] for p in pairs.groups])
    written = unembedding.matrix[:, np.unique(answers).tolist()].cpu()
    if unembedding.centres:
        written = centred(written.T).T
    bases = []
    for layer, place in zip(fitted.layers, fitted.places, strict=True):
        if place.index is None:
            directions = written
        elif place.site.endswith("hook_z"):
            directions = model.attention_output(layer)[0][place.index].cpu() @ written
        else:
            return None
        bases.append(torch.linalg.svd(directions, full_matrices=False).U[:, : fitted.rank])
    return torch.stack(bases)


def _patches(model: Model, found: Found) -> dict[str, list[Intervention]]:
    """The fitted one, and the controls that run on this model."""
    saved, fitted, places = found.saved, found.saved.fitted, found.saved.fitted.places
    bases: dict[str, Tensor | Floats | None] = {
        "fitted": saved.basis,
        "random": random_bases(len(places), saved.basis.shape[1], fitted.rank, fitted.seed + 1),
        "unembedding": _unembedding_span(model, fitted, found.scoring),
        "shuffled": saved.shuffled,
    }
    swapped = {name: swaps(places, basis) for name, basis in bases.items() if basis is not None}
    return {"none": [], "whole": [patch(place) for place in places], **swapped}


def _untrained_score(model: Model, found: Found, progress: Progress) -> stats.Estimate | None:
    fitted, basis = found.saved.fitted, found.saved.untrained
    if basis is None:
        return None
    key = (
        shape_of(model),
        replace(fitted, step=0, weights=""),
        basis.tobytes(),
        found.scoring.digest,
    )
    if key not in _UNTRAINED_SCORES and (untrained := untrained_model(model, fitted.seed)):
        part = portion(progress, 0, 1, "Scoring the untrained model")
        (outcome,) = outcomes(untrained, found.scoring, [swaps(fitted.places, basis)], (), part)
        _UNTRAINED_SCORES[key] = outcome.accuracy
    return _UNTRAINED_SCORES.get(key)


def _limits(on: Outcome, off: Outcome, whole: Outcome, by_layer: Sequence[float]) -> list[str]:
    """What holds back a patch that falls short, or makes a good one mean little."""
    notes, own = [], Where.of(off).base_answer
    if on.accuracy.value < GOOD and own < GOOD:
        notes.append(f"Without the patch, the model gets only {own:.2f} of these bases right.")
    if on.accuracy.value < min(GOOD, own - 0.1) and by_layer:
        notes.append("No one layer carries the whole variable. Try --all-layers.")
    if whole.accuracy.value > max(on.accuracy.low, 0.5):
        notes.append(
            "The whole vector does as well, so these pairs do not part one variable from the rest. "
            "That takes a `target` which is neither side's answer."
        )
    return notes


def _examples(loaded: LoadedModel, on: Outcome, off: Outcome) -> tuple[PairExample, ...]:
    pairs, found = on.pairs, []
    each = zip(pairs.groups, pairs.rows, strict=True)
    rows = ((group, *row) for group, places in each for row in enumerate(places.tolist()))
    for i, (group, row, place) in enumerate(islice(rows, _EXAMPLES)):
        names = None if pairs.file is None else pairs.file.symbols(place)
        said = group.targets[row], off.predictions[i], on.predictions[i]
        texts = [loaded.text(side, row, names) for side in (group.base, group.source)]
        found.append(PairExample(*texts, *(loaded.token_text(int(x), names) for x in said)))
    return tuple(found)


def measure_subspace(
    loaded: LoadedModel, request: Fit, progress: Progress, *, save: bool = True
) -> SubspaceResult:
    model, under = loaded.model, ablations(loaded, request)
    scored: dict[str, Outcome] = {}
    notes: list[str] = []

    def score(found: Found, progress: Progress) -> None:
        pairs, patches = found.scoring, _patches(model, found)
        asked = QuestionSet.of_pairs(pairs)
        if needs_stand_ins(under):
            asked = asked.for_ablation(loaded, request.seed)
        others = [group.others for group in asked.groups]
        notes.extend(asked.notes)
        notes.extend(RoleCounts(loaded, [*under, *patches["whole"]]).add(asked).require().notes())
        notes.extend(loaded.length_notes(loaded.task.length_of(asked.longest)))
        variants = [[*under, *each] for each in patches.values()]
        scored.update(zip(patches, outcomes(model, pairs, variants, others, progress), strict=True))

    def result(found: Found, untrained: stats.Estimate | None) -> SubspaceResult:
        fitted, on, off = found.saved.fitted, scored["fitted"], scored["none"]
        levels = {name: outcome.accuracy for name, outcome in scored.items()} | {
            "untrained": untrained
        }
        controls = {name: level for name in CONTROLS if (level := levels.get(name)) is not None}
        examples = _examples(loaded, on, off)
        limits = _limits(on, off, scored["whole"], found.by_layer)
        return SubspaceResult(
            measured_on=loaded.measured_on(request, found.about, under),
            notes=(*found.notes, *limits, *notes),
            name=fitted.name,
            kind=fitted.kind,
            site=", ".join(map(str, fitted.places)),
            layer=fitted.layer,
            by_layer=found.by_layer,
            rank=fitted.rank,
            fitted_step=fitted.step,
            n=len(found.scoring),
            accuracy=on.accuracy.value,
            low=on.accuracy.low,
            high=on.accuracy.high,
            chance=target_chance(found.scoring, loaded.task),
            controls={name: estimate.value for name, estimate in controls.items()},
            control_intervals={name: (e.low, e.high) for name, e in controls.items()},
            off=Where.of(off),
            on=Where.of(on),
            example=examples[0],
            examples=examples,
        )

    def early(found: Found) -> None:
        score(found, portion(progress, 0.375, 0.375))
        results.partial(progress, result(found, None))

    found = fitted_subspace(loaded, request, portion(progress, 0, 0.6), early=early, save=save)
    if not scored:
        score(found, portion(progress, 0.6, 0.8))
    results.partial(progress, result(found, None))
    return result(found, _untrained_score(model, found, portion(progress, 0.8, 1)))
