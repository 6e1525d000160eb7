"""`subspace`: fit a closure or elimination subspace, and score its patch beside five controls."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch
from cachetools import LRUCache
from torch import Tensor

from ialg import stats
from ialg.algebra.pairs import Pairs, subspace_pairs
from ialg.algebra.text import format_facts
from ialg.algebra.tokens import shown, to_facts
from ialg.errors import InputError, within
from ialg.experiments.subspaces import Subspace
from ialg.model.init import initialise
from ialg.probes.active import ablations
from ialg.probes.engine.interventions import LAST, Intervention, swap, take_source
from ialg.probes.engine.model import Model
from ialg.probes.engine.native import Native
from ialg.probes.engine.running import chunks
from ialg.probes.progress import portion
from ialg.probes.sets import FEW, SPARE
from ialg.probes.subject import Subject
from ialg.probes.subspaces.alignment import Aim, fit, random_basis
from ialg.probes.subspaces.saved import Fitted, Saved, load_subspace, save_subspace
from ialg.results import Result
from ialg.task import Batch, Floats, Ints, Progress, silent
from ialg.views import Table, View

FITTING = 2**62  # added to a seed for the pairs to fit on, which no request can then score on

_CONTROLS = {
    "none": "no patch",
    "whole": "the whole vector",
    "random": "a random subspace",
    "shuffled": "a fit to shuffled targets",
    "untrained": "a fit on an untrained model",
}
# The untrained control is the same at every checkpoint: its bases, and its scores.
_UNTRAINED_BASES: LRUCache[object, Floats] = LRUCache(16)
_UNTRAINED_SCORES: LRUCache[object, stats.Estimate] = LRUCache(64)


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a model says to each pair's base."""

    pairs: Pairs
    predictions: Ints
    base_probabilities: Floats  # of the base's own answer
    target_probabilities: Floats

    @property
    def accuracy(self) -> stats.Estimate:
        return stats.share(self.predictions == self.pairs.targets)


@dataclass(frozen=True)
class Where:
    """The shares of predictions that are each symbol, and the mean probabilities of two."""

    base_answer: float
    target: float
    source_answer: float
    base_probability: float
    target_probability: float

    @staticmethod
    def of(outcome: Outcome) -> "Where":
        pairs = outcome.pairs
        symbols = pairs.base.answers, pairs.targets, pairs.source.answers
        shares = [outcome.predictions == symbol for symbol in symbols]
        columns = *shares, outcome.base_probabilities, outcome.target_probabilities
        return Where(*(float(np.mean(column)) for column in columns))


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
    layer: int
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
        return self._view(
            f"The {self.kind} subspace of layer {self.layer}",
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
        )


def outcomes(
    model: Model,
    pairs: Pairs,
    variants: Sequence[Sequence[Intervention]],
    others: Batch | None = None,
    progress: Progress = silent,
) -> list[Outcome]:
    predictions = np.empty((len(variants), len(pairs)), np.int32)
    probabilities = np.empty((2, *predictions.shape), np.float32)
    for chunk in chunks(
        model,
        pairs.base.tokens,
        paired=pairs.source.tokens,
        others=None if others is None else others.tokens,
        progress=progress,
        what="Scoring the patch",
    ):
        shares = torch.stack(list(chunk.logits(variants))).softmax(-1).cpu().numpy()
        predictions[:, chunk.rows] = shares.argmax(-1)
        for kept, symbols in zip(probabilities, (pairs.base.answers, pairs.targets), strict=True):
            kept[:, chunk.rows] = shares[:, np.arange(shares.shape[1]), symbols[chunk.rows]]
    return [Outcome(pairs, predictions[i], *probabilities[:, i]) for i in range(len(variants))]


def target_chance(pairs: Pairs) -> float:
    """The accuracy of a uniform guess among the symbols that either sequence shows."""
    symbols = shown(to_facts(pairs.base.tokens)) | shown(to_facts(pairs.source.tokens))
    return float(np.mean(1 / symbols.sum(1)))


def untrained_model(subject: Subject, seed: int) -> Model:
    """The run's shape with every matrix drawn at random. At step 0 some are zero."""
    module = initialise(subject.its_run().config.model, seed, all_random=True)
    return Native(module.requires_grad_(False))


def fitted_subspace(
    subject: Subject, request: Subspace, progress: Progress
) -> tuple[Saved, tuple[str, ...]]:
    """The subspace that a request names or describes, fitted unless it is saved, and notes."""
    run, shape = subject.its_run(), subject.model.shape
    if request.patch is not None:
        return load_subspace(run, request.patch), ()
    layer = shape.layers - 1 if request.layer is None else request.layer
    shape.check_layer(layer)
    within("The rank", request.rank, 1, shape.width)
    asked = {
        key: getattr(request, key) for key in ("kind", "rank", "n", "facts", "seed", "updates")
    }
    fitted = Fitted(**asked, layer=layer, step=subject.step or 0, weights=subject.model.key)
    with suppress(InputError):  # if it is not there, or is damaged, it is fitted again
        return load_subspace(run, fitted.name), ()

    pairs = subspace_pairs(fitted.kind, fitted.n, fitted.facts, FITTING + fitted.seed)
    mixed = np.random.default_rng(fitted.seed).permutation(pairs.targets)
    aims = Aim(fitted.rank, pairs.targets), Aim(fitted.rank, mixed)

    def search(model: Model, aims: Sequence[Aim], progress: Progress) -> list[Floats]:
        bases = fit(model, pairs, layer, aims, fitted.updates, fitted.seed, progress)
        return [basis.numpy() for basis in bases]

    basis, shuffled = search(subject.model, aims, portion(progress, 0, 0.5))
    key = run.config.model, layer, *asked.values()
    if key not in _UNTRAINED_BASES:
        part = portion(progress, 0.5, 1, "Fitting on an untrained model")
        _UNTRAINED_BASES[key] = search(untrained_model(subject, fitted.seed), aims[:1], part)[0]
    saved = Saved(fitted, basis, shuffled, _UNTRAINED_BASES[key])
    try:
        save_subspace(run, saved)
    except InputError as error:
        return saved, (f"The subspace was not saved. {error}",)
    return saved, ()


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
    subject: Subject, saved: Saved, pairs: Pairs, progress: Progress
) -> stats.Estimate:
    site, seed = saved.fitted.site, saved.fitted.seed
    key = subject.its_run().config.model, site, seed, saved.untrained.tobytes(), pairs.base.about
    if key not in _UNTRAINED_SCORES:
        patched = [swap(site, torch.from_numpy(saved.untrained))]
        part = portion(progress, 0, 1, "Scoring the untrained model")
        (outcome,) = outcomes(untrained_model(subject, seed), pairs, [patched], None, part)
        _UNTRAINED_SCORES[key] = outcome.accuracy
    return _UNTRAINED_SCORES[key]


def measure_subspace(subject: Subject, request: Subspace, progress: Progress) -> SubspaceResult:
    under = ablations(subject, request)
    saved, notes = fitted_subspace(subject, request, portion(progress, 0, 0.6))
    fitted, model = saved.fitted, subject.model
    pairs = subspace_pairs(fitted.kind, request.n, request.facts, request.seed)

    def patched(basis: Floats | Tensor) -> list[Intervention]:
        return [*under, swap(fitted.site, torch.as_tensor(basis))]

    variants = {
        "fitted": patched(saved.basis),
        "none": under,
        "whole": [*under, Intervention("whole", fitted.site, take_source, "paired", None, LAST)],
        "random": patched(random_basis(model.shape.width, fitted.rank, fitted.seed + 1)),
        "shuffled": patched(saved.shuffled),
    }
    others = spare_bases(pairs, fitted.kind, request)
    scored = outcomes(model, pairs, list(variants.values()), others, portion(progress, 0.6, 0.8))
    on, off = scored[:2]
    controls = {name: o.accuracy for name, o in zip(variants, scored, strict=True)}
    accuracy = controls.pop("fitted")

    controls["untrained"] = _untrained_score(subject, saved, pairs, portion(progress, 0.8, 1))

    base, source = (
        format_facts(to_facts(np.append(side.tokens[0], side.answers[0])[None]))[0]
        for side in (pairs.base, pairs.source)
    )
    said = (subject.token_text(int(x[0])) for x in (pairs.targets, off.predictions, on.predictions))
    return SubspaceResult(
        measured_on=subject.measured_on(request, subspace_about(pairs, fitted), under),
        notes=notes + subject.length_notes(request.facts),
        name=fitted.name,
        kind=fitted.kind,
        layer=fitted.layer,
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
