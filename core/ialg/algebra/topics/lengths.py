"""`lengths`: accuracy against the number of facts, beside the solvers and the ceiling."""

from dataclasses import dataclass
from itertools import product
from typing import Annotated

import numpy as np
from msgspec import Meta

from ialg import limits, stats
from ialg.algebra.decoys import DECOYS
from ialg.algebra.sampler import DISTRIBUTIONS
from ialg.algebra.solvers import ALGORITHMS, solved
from ialg.algebra.structures import expand, listed
from ialg.algebra.tokens import TOKENS_PER_FACT, to_facts
from ialg.algebra.topics.reading import mean_share
from ialg.algebra.topics.scope import (
    longest_planned,
    own_structures,
)
from ialg.errors import Unattainable, unknown, within
from ialg.options import Seed, Several, Topic
from ialg.probes.active import active
from ialg.probes.engine.evaluation import evaluate
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import each, portion
from ialg.probes.request import Intervened
from ialg.probes.sets import draw_set
from ialg.reproduce import refuse_unused
from ialg.results import Result
from ialg.stats import Estimate
from ialg.task import Batch, Bools, Floats, Progress
from ialg.views import Chart, Grid, Panel, Series, Table, View

USUAL_LENGTHS = (2, 5, 10, 15, 20, 25, 50, 75, 100, 150, 200)
_UNTARGETED = ("train", "holdout")
_USUAL_MIX = 0.5  # the paper's, for coverage


class Lengths(Intervened, frozen=True, kw_only=True):
    """Chart accuracy against the number of facts, beside the five algorithms and the ceiling."""

    name = "lengths"
    title = "Accuracy by length"
    topic = Topic.ACCURACY
    tasks = ("algebra",)
    slow = True

    dists: Annotated[
        tuple[str, ...],
        Meta(
            title="Distributions",
            description="By default train and holdout, and without --structures each mechanism's.",
        ),
    ] = ()
    structures: Annotated[
        tuple[str, ...],
        Meta(
            max_length=256,
            description="Families, structures or CSV tables, with a curve for each. By default, "
            "one curve for the run's own.",
        ),
    ] = ()
    members: Annotated[
        bool, Meta(description="A curve for each member of a family, or of the run's structures.")
    ] = False
    lengths: Annotated[
        tuple[Annotated[int, Meta(ge=1, le=limits.FACTS)], ...],
        Meta(
            max_length=limits.FACTS,
            description="Numbers of facts. By default, from 2 to 200, or to 2.5 times the "
            "longest trained if that is less.",
        ),
    ] = ()
    mix: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None,
        Meta(
            description="The probability of one more structure in a sequence. By default 0.5, or "
            "0 for curves by structure."
        ),
    ] = None
    n: Several = 128
    seed: Seed = 0

    def run(self, loaded: LoadedModel, progress: Progress) -> LengthCurves:
        return accuracy_by_length(loaded, self, progress)


@dataclass(frozen=True)
class Point:
    facts: int
    accuracy: Estimate
    coverage: float  # the share that some algorithm solves
    ceiling: float | None  # the ideal observer's expected accuracy, where it can be computed
    chance: float
    trained: bool  # false past the longest sequences that this checkpoint has seen


@dataclass(frozen=True)
class LengthCurve:
    name: str
    dist: str
    structure: str | None  # None is the run's own mixture
    points: tuple[Point, ...]
    auc: Estimate  # the mean over the range of lengths, by trapezoids
    coverage_auc: Estimate
    gap: Estimate  # the model's less the solvers'
    ceiling_auc: float | None  # None unless every point has a ceiling

    def beside_its_bounds(self) -> list[Series]:
        model = self.series("model")
        lines = [model, Series("solvers", model.x, tuple(p.coverage for p in self.points))]
        if known := [(p.facts, p.ceiling) for p in self.points if p.ceiling is not None]:
            lines.append(Series("ceiling", *zip(*known, strict=True)))
        return [*lines, Series("chance", model.x, tuple(p.chance for p in self.points))]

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
        own = [curve for curve in self.curves if curve.structure is None]
        for curve in own:
            if curve.dist in _UNTARGETED:
                panels.append(chart(curve.name, *curve.beside_its_bounds()))
        if targeted := [c.series(c.name) for c in own if c.dist not in _UNTARGETED]:
            panels.append(chart("The targeted sets", *targeted))
        for dist in dict.fromkeys(c.dist for c in self.curves if c.structure is not None):
            lines = [c.series(c.structure or "") for c in self.curves if c.dist == dist]
            panels += [chart(f"{dist}, by structure", *lines), _grid(f"{dist}, in figures", lines)]
        rows = tuple(
            (
                c.name,
                c.auc.value,
                c.ceiling_auc,
                c.coverage_auc.value,
                c.gap.value,
                c.gap.low,
                c.gap.high,
            )
            for c in self.curves
        )
        columns = ("set", "model", "ceiling", "solvers", "model less solvers", "low", "high")
        table = Table("Means over the range of lengths (AUC)", columns, rows)
        return self._view("Accuracy against the number of facts", *panels, table)


def _grid(title: str, lines: list[Series]) -> Grid:
    lengths = sorted({k for line in lines for k in line.x})
    rows = (dict(zip(line.x, line.y, strict=True)) for line in lines)
    values = tuple(tuple(row.get(k) for k in lengths) for row in rows)
    names = tuple(line.name for line in lines)
    return Grid(title, names, tuple(map(str, lengths)), values, "structure", "facts", "accuracy")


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


def _curve_structures(loaded: LoadedModel, request: Lengths) -> list[str | None]:
    if request.members:
        return [*expand(request.structures or own_structures(loaded))]
    if request.structures:
        expand(request.structures)  # a bad name is refused before any work
        return [*dict.fromkeys(request.structures)]
    return [None]


def _curve(
    dist: str, structure: str | None, measured: list[tuple[Point, Bools, Bools]]
) -> LengthCurve:
    """From each length's point, and which sequences the model and the solvers get right."""
    points, *trials = zip(*measured, strict=True)
    model, solvers = (heights([p.facts for p in points], np.array(y, float)) for y in trials)
    areas = mean_share(model), mean_share(solvers), stats.mean(model - solvers)
    name = dist if structure is None else f"{dist} in {structure}"
    ceilings = np.array([[p.ceiling] for p in points], float)  # None becomes NaN
    ceiling = float(heights([p.facts for p in points], ceilings)[0])
    return LengthCurve(
        name, dist, structure, points, *areas, None if np.isnan(ceiling) else ceiling
    )


def accuracy_by_length(loaded: LoadedModel, request: Lengths, progress: Progress) -> LengthCurves:
    under, structures = active(loaded, request), _curve_structures(loaded, request)
    own = structures == [None]
    dists = dict.fromkeys(request.dists or ((*_UNTARGETED, *ALGORITHMS) if own else _UNTARGETED))
    for dist in dists:
        if dist not in DISTRIBUTIONS:
            raise unknown("distribution", dist, DISTRIBUTIONS)
    if dists.keys() <= {"cancel", "associate", *DECOYS}:
        refuse_unused(request, ["mix"], "changes nothing in sets that show one structure")
    mix = (_USUAL_MIX if own else 0.0) if request.mix is None else request.mix
    lengths = sorted(set(request.lengths or _usual_lengths(loaded)))
    within("The tokens in a curve", request.n * sum(lengths) * TOKENS_PER_FACT, 1, limits.TOKENS)

    def measure(batch: Batch, k: int, progress: Progress) -> tuple[Point, Bools, Bools]:
        found = evaluate(loaded.model, batch, under, progress=progress)
        solvable, posterior = is_solved(batch), loaded.task.ideal(batch)
        ceiling = None if posterior is None else float(posterior.max(1).mean())
        trained = not loaded.length_notes(k)
        point = Point(k, found.estimate, float(solvable.mean()), ceiling, found.chance, trained)
        return point, found.correct, solvable

    curves, refusals = [], {}
    ends = np.cumsum(lengths) / sum(lengths)
    for (dist, structure), share in each(list(product(dists, structures)), progress):
        among = {} if structure is None else {"structures": expand([structure])}
        measured = []
        for k, start, end in zip(lengths, (0, *ends), ends, strict=False):
            try:
                seed = request.seed * limits.FACTS + k
                batch = draw_set(loaded, dist, request.n, k, seed, mix=mix, **among)
            except Unattainable as refusal:
                refusals[f"{dist} at {k}" + ("" if own else f" in {structure}")] = refusal
            else:
                measured.append(measure(batch, k, portion(share, start, end, f"{dist}, {k} facts")))
        if measured:
            curves.append(_curve(dist, structure, measured))
    if not curves:
        raise next(iter(refusals.values()))

    notes = loaded.length_notes(lengths[-1])
    if request.structures:
        notes += ("The ceiling is that of an observer who knows each curve's tables.",)
    if refusals:
        notes += (f"Left out, for want of sequences with so many facts: {', '.join(refusals)}.",)
    about = (
        f"{request.n:,} sequences at each of {len(lengths)} lengths from {lengths[0]} to "
        f"{lengths[-1]:,} facts, from {listed(own_structures(loaded)) if own else 'each structure'}"
        f", mix {mix:g}, seed {request.seed}"
    )
    return LengthCurves(
        measured_on=loaded.measured_on(request, about, under),
        notes=notes,
        curves=tuple(curves),
    )
