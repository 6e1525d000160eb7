"""`lengths`: accuracy against the number of facts, beside the solvers' on the same sequences."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from ialg import limits, stats
from ialg.algebra.sampler import DISTRIBUTIONS
from ialg.algebra.solvers import ALGORITHMS, solved
from ialg.algebra.structures import listed
from ialg.algebra.tokens import TOKENS_PER_FACT, to_facts
from ialg.algebra.topics.reading import longest_planned, mean_share, own_structures
from ialg.errors import Unattainable, unknown, within
from ialg.options import Seed, Several
from ialg.probes.active import active
from ialg.probes.engine.evaluation import evaluate
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import portion
from ialg.probes.request import Intervened
from ialg.probes.sets import draw_set
from ialg.results import Result
from ialg.stats import Estimate
from ialg.task import Batch, Bools, Floats, Progress
from ialg.views import Chart, Panel, Series, Table, View

USUAL_LENGTHS = (2, 5, 10, 15, 20, 25, 50, 75, 100, 150, 200)


class Lengths(Intervened, frozen=True, kw_only=True):
    """Chart accuracy against the number of facts, beside what the five algorithms solve."""

    name = "lengths"
    tasks = ("algebra",)
    slow = True

    dists: Annotated[
        tuple[str, ...],
        Meta(description="The distributions. By default, train, holdout and each mechanism's."),
    ] = ()
    lengths: Annotated[
        tuple[Annotated[int, Meta(ge=1, le=limits.FACTS)], ...],
        Meta(
            max_length=limits.FACTS,
            description="Numbers of facts. By default, from 2 to 200, or to 2.5 times the "
            "longest trained if that is less.",
        ),
    ] = ()
    mix: Annotated[
        float, Meta(ge=0, le=1, description="The probability of one more structure in a sequence.")
    ] = 0.5
    n: Several = 128
    seed: Seed = 0

    def run(self, loaded: LoadedModel, progress: Progress) -> Result:
        return accuracy_by_length(loaded, self, progress)


@dataclass(frozen=True)
class Point:
    facts: int
    accuracy: Estimate
    coverage: float  # the share that some algorithm solves
    chance: float
    trained: bool  # false past the longest sequences that this checkpoint has seen


@dataclass(frozen=True)
class LengthCurve:
    name: str
    points: tuple[Point, ...]
    auc: Estimate  # the mean over the range of lengths, by trapezoids
    coverage_auc: Estimate
    gap: Estimate  # the model's less the solvers'

    def series(self, name: str) -> Series:
        columns = (
            (p.facts, p.accuracy.value, p.accuracy.low, p.accuracy.high) for p in self.points
        )
        return Series(name, *zip(*columns, strict=True))


@dataclass(frozen=True, kw_only=True, repr=False)
class LengthCurves(Result):
    curves: tuple[LengthCurve, ...]

    def view(self) -> View:
        untrained = [p.facts for curve in self.curves for p in curve.points if not p.trained]
        marks = ((min(untrained), "past training"),) if untrained else ()

        def chart(title: str, *series: Series) -> Chart:
            return Chart(title, "facts", "accuracy", series, marks, (0, 1))

        panels: list[Panel] = []
        for curve in (c for c in self.curves if c.name not in ALGORITHMS):
            model = curve.series("model")
            solvers = Series("solvers", model.x, tuple(p.coverage for p in curve.points))
            chance = Series("chance", model.x, tuple(p.chance for p in curve.points))
            panels.append(chart(curve.name, model, solvers, chance))
        if targeted := [c.series(c.name) for c in self.curves if c.name in ALGORITHMS]:
            panels.append(chart("The targeted sets", *targeted))
        rows = tuple(
            (c.name, c.auc.value, c.coverage_auc.value, c.gap.value, c.gap.low, c.gap.high)
            for c in self.curves
        )
        columns = ("set", "model", "solvers", "gap", "low", "high")
        table = Table("Means over the range of lengths (AUC)", columns, rows)
        return self._view("Accuracy against the number of facts", *panels, table)


def is_solved(batch: Batch) -> Bools:
    """[n]: whether any of the five algorithms solves each sequence."""
    facts = to_facts(batch.tokens)
    facts[:, -1, 2] = batch.answers
    return np.asarray(solved(facts).any(1))


def heights(lengths: list[int], trials: Floats) -> Floats:
    """[n]: the mean height of the curve through each column of independent trials [length, n]."""
    if len(lengths) == 1:
        return np.asarray(trials[0])
    return np.asarray(np.trapezoid(trials, lengths, axis=0) / np.ptp(lengths))


def _usual_lengths(loaded: LoadedModel) -> list[int]:
    model, most = loaded.its_run().config.model, 2.5 * longest_planned(loaded)
    if model.positions == "learned":
        most = min(most, (model.context + 1) // TOKENS_PER_FACT)
    return [k for k in USUAL_LENGTHS if k <= max(most, USUAL_LENGTHS[0])]


def accuracy_by_length(loaded: LoadedModel, request: Lengths, progress: Progress) -> LengthCurves:
    under = active(loaded, request)
    dists = list(dict.fromkeys(request.dists or DISTRIBUTIONS))
    for dist in dists:
        if dist not in DISTRIBUTIONS:
            raise unknown("distribution", dist, DISTRIBUTIONS)
    lengths = sorted(set(request.lengths or _usual_lengths(loaded)))
    within("The tokens in a curve", request.n * sum(lengths) * TOKENS_PER_FACT, 1, limits.TOKENS)

    curves, refusals, done, total = [], {}, 0, len(dists) * sum(lengths)
    for dist in dists:
        points, right, solvable = [], [], []
        for k in lengths:
            part = portion(progress, done / total, (done + k) / total, f"{dist}, {k} facts")
            done += k
            try:
                seed = request.seed * limits.FACTS + k
                batch = draw_set(loaded, dist, request.n, k, seed, mix=request.mix)
            except Unattainable as refusal:
                refusals[f"{dist} at {k}"] = refusal
                continue
            found = evaluate(loaded.model, batch, under, progress=part)
            right.append(found.correct)
            solvable.append(is_solved(batch))
            trained = not loaded.length_notes(k)
            points.append(
                Point(k, found.estimate, float(solvable[-1].mean()), found.chance, trained)
            )
        if points:
            at = [point.facts for point in points]
            model, solvers = (heights(at, np.array(y, float)) for y in (right, solvable))
            areas = mean_share(model), mean_share(solvers), stats.mean(model - solvers)
            curves.append(LengthCurve(dist, tuple(points), *areas))
    if not curves:
        raise next(iter(refusals.values()))

    notes = loaded.length_notes(lengths[-1])
    if refusals:
        notes += (f"Left out, for want of sequences with so many facts: {', '.join(refusals)}.",)
    about = (
        f"{request.n:,} sequences at each of {len(lengths)} lengths from {lengths[0]} to "
        f"{lengths[-1]:,} facts, from {listed(own_structures(loaded))}, mix {request.mix:g}, "
        f"seed {request.seed}"
    )
    return LengthCurves(
        measured_on=loaded.measured_on(request, about, under), notes=notes, curves=tuple(curves)
    )
