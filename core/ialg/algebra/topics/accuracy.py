"""`lengths`: accuracy against the number of facts, and the claims about accuracy."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Annotated

import numpy as np
from msgspec import Meta

from ialg import limits, stats
from ialg.algebra.coverage import coverage
from ialg.algebra.sampler import DISTRIBUTIONS
from ialg.algebra.solvers import ALGORITHMS, solved
from ialg.algebra.structures import expand, listed
from ialg.algebra.tokens import TOKENS_PER_FACT, to_facts
from ialg.algebra.topics.reading import mean_share
from ialg.algebra.topics.scope import (
    LONG,
    LONGEST,
    SHORT,
    longest_planned,
    needs_identities,
    own_structures,
    up_to,
)
from ialg.errors import Unattainable, unknown, within
from ialg.options import Seed, Several, Topic
from ialg.probes.accuracy import Accuracies, Eval
from ialg.probes.active import active
from ialg.probes.engine.evaluation import evaluate
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import each, portion
from ialg.probes.request import Intervened
from ialg.probes.sets import draw_set
from ialg.report.claim import Claim, Evidence, ReportContext, Verdict
from ialg.results import Result
from ialg.stats import Estimate
from ialg.task import Batch, Bools, Floats, Progress
from ialg.views import Chart, Grid, Panel, Series, Table, View

USUAL_LENGTHS = (2, 5, 10, 15, 20, 25, 50, 75, 100, 150, 200)
_UNTARGETED = ("train", "holdout")
_USUAL_MIX = 0.5  # the paper's, for coverage
_COVERAGE = {"train": 0.904, "holdout": 0.847}
_PAPER = {  # its model's accuracy, by the number of facts
    "cancel": {5: 0.59, 10: 0.76, 25: 0.94, 50: 0.96, 100: 0.90, 200: 0.80},
    "holdout": {20: 0.66, 50: 0.83, 100: 0.91, 200: 0.97},
}


class Lengths(Intervened, frozen=True, kw_only=True):
    """Chart accuracy against the number of facts, beside what the five algorithms solve."""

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

    def run(self, loaded: LoadedModel, progress: Progress) -> "LengthCurves":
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
            (c.name, c.auc.value, c.coverage_auc.value, c.gap.value, c.gap.low, c.gap.high)
            for c in self.curves
        )
        columns = ("set", "model", "solvers", "gap", "low", "high")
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
    return LengthCurve(name, dist, structure, points, *areas)


def accuracy_by_length(loaded: LoadedModel, request: Lengths, progress: Progress) -> LengthCurves:
    under, structures = active(loaded, request), _curve_structures(loaded, request)
    own = structures == [None]
    dists = dict.fromkeys(request.dists or ((*_UNTARGETED, *ALGORITHMS) if own else _UNTARGETED))
    for dist in dists:
        if dist not in DISTRIBUTIONS:
            raise unknown("distribution", dist, DISTRIBUTIONS)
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


def _covered(dist: str, context: ReportContext) -> Verdict:
    n = context.n(100)
    found = coverage(dist, n, LONGEST, context.seed, progress=context.progress)
    auc, margin = found.auc["total"], found.margin["total"]
    command = f"ialg coverage --dist {dist} -n {n} --seed {context.seed}"
    beside_the_model = context.loaded.measured_on(Lengths(dists=(dist,), seed=context.seed), "")
    parts = ", ".join(f"{name} {found.auc[name]:.3f}" for name in ALGORITHMS)
    return Verdict(
        abs(auc - _COVERAGE[dist]) <= 0.02,
        Estimate(auc, auc - margin, auc + margin, n * len(found.facts)),
        f"The share solved, averaged over 1 to {LONGEST} facts: {parts}.",
        Evidence(found.view(), command, beside_the_model),
        what="share solved by the algorithms",
    )


def _curves(context: ReportContext, at_least: int) -> LengthCurves:
    longest = up_to(context, LONGEST, at_least=at_least)
    lengths = (*(k for k in USUAL_LENGTHS if k < longest), longest)
    request = Lengths(
        dists=("train", "holdout"), lengths=lengths, n=context.n(96), seed=context.seed
    )
    return context.measure(request, LengthCurves)


def _near_coverage(context: ReportContext) -> Verdict:
    result = _curves(context, LONG)
    worst = max(result.curves, key=lambda curve: abs(curve.gap.value))
    each = (f"{c.name} {c.auc.value:.3f} against {c.coverage_auc.value:.3f}" for c in result.curves)
    detail = f"The larger gap between the model's AUC and the algorithms': {', '.join(each)}."
    what = "accuracy less the algorithms'"
    return Verdict(abs(worst.gap.value) <= 0.05, worst.gap, detail, result, what=what)


def _more_facts(context: ReportContext) -> Verdict:
    result = _curves(context, 10)
    points = {point.facts: point for point in result.curves[-1].points}
    first, last = points[5], points[max(points)]
    best = max(points.values(), key=lambda point: point.accuracy.value)
    rises = last.accuracy.low > max(first.accuracy.high, last.chance)
    detail = (
        f"Hold-out accuracy at {last.facts} facts. It is {first.accuracy.value:.2f} at 5, and "
        f"highest at {best.facts} ({best.accuracy.value:.2f})."
    )
    holds = rises and last.accuracy.high >= best.accuracy.low
    return Verdict(holds, last.accuracy, detail, result, what=f"accuracy at {last.facts} facts")


def _accuracy(context: ReportContext, dist: str, facts: int, n: int, bar: float) -> Verdict:
    request = Eval(dist=dist, facts=facts, n=context.n(n), seed=context.seed)
    result = context.measure(request, Accuracies)
    r = result.results[0]
    baseline = context.loaded.task.baseline(
        draw_set(context.loaded, dist, r.n, facts, context.seed)
    )
    detail = (
        f"The bar is {bar:.2f}. Chance is {r.chance:.2f}, and a shallow rule gets {baseline:.2f}."
    )
    if baseline is not None and baseline >= bar:
        detail += " So this accuracy shows no mechanism by itself."
    accuracy, what = Estimate(r.accuracy, r.low, r.high, r.n), f"accuracy at {facts} facts"
    return Verdict(r.accuracy >= bar, accuracy, detail, result, what=what)


def _near_perfect(dist: str, context: ReportContext) -> Verdict:
    if dist == "identity":
        needs_identities(context)
    return _accuracy(context, dist, up_to(context, SHORT), 512, 0.9)


def _as_the_paper(dist: str, most: int, n: int, context: ReportContext) -> Verdict:
    theirs = _PAPER[dist]
    facts = up_to(context, most, at_least=min(theirs))
    paper = float(np.interp(facts, list(theirs), list(theirs.values())))
    return _accuracy(context, dist, facts, n, paper - 0.1)


def _at_every_length(context: ReportContext) -> Verdict:
    needs_identities(context)
    longest, paper = up_to(context, LONGEST, at_least=50), _PAPER["cancel"]
    request = Lengths(
        dists=ALGORITHMS[:4],
        lengths=tuple(k for k in paper if k <= longest),
        n=context.n(64),
        seed=context.seed,
    )
    result = context.measure(request, LengthCurves)

    def margin(found: tuple[str, Point]) -> float:
        dist, point = found
        return point.accuracy.value - (paper[point.facts] if dist == "cancel" else 1) + 0.1

    dist, point = worst = min(((c.dist, p) for c in result.curves for p in c.points), key=margin)
    last = ", ".join(f"{c.dist} {c.points[-1].accuracy.value:.2f}" for c in result.curves)
    detail = f"The accuracy furthest below the paper's. At {request.lengths[-1]} facts: {last}."
    what = f"accuracy on {dist} at {point.facts} facts"
    return Verdict(margin(worst) >= 0, point.accuracy, detail, result, what=what)


_AS_THE_PAPER = "accuracy is at least the paper's at the same length, less 0.10"

CLAIMS = (
    Claim(
        "coverage-train",
        partial(_covered, "train"),
        "Five algorithms solve most training sequences.",
        "AUC 0.904",
        "the AUC is within 0.02 of the paper's",
        about_learning=False,
        cost=1,
    ),
    Claim(
        "coverage-holdout",
        partial(_covered, "holdout"),
        "Five algorithms solve most hold-out sequences.",
        "AUC 0.847",
        "the AUC is within 0.02 of the paper's",
        about_learning=False,
        cost=1,
    ),
    Claim(
        "more-facts",
        _more_facts,
        "Hold-out accuracy improves with more facts.",
        "improves with more facts",
        "by the intervals, accuracy at the longest trained length is above chance and above that "
        "at 5 facts, and is not below that at any other length",
        cost=10,
    ),
    Claim(
        "near-coverage",
        _near_coverage,
        "The model does about as well as the five algorithms.",
        "gaps of +0.020 and +0.026",
        "on train and on hold-out, the model's AUC is within 0.05 of the algorithms'",
    ),
    Claim(
        "holdout",
        partial(_as_the_paper, "holdout", LONGEST, 192),
        "The model answers queries that it cannot copy.",
        "0.66 at 20 facts to 0.97 at 200, by a third party's test of its weights",
        _AS_THE_PAPER,
        cost=4,
    ),
    *(
        Claim(dist, partial(_near_perfect, dist), claim, "about 1.0", "accuracy is at least 0.90")
        for dist, claim in (
            ("copy", "The model answers queries that an earlier ab= solves."),
            ("commute", "The model answers queries that an earlier ba= solves."),
            ("identity", "The model answers queries with an identity operand."),
        )
    ),
    Claim(
        "cancel",
        partial(_as_the_paper, "cancel", SHORT, 512),
        "The model answers queries that cancelling solves.",
        "0.76 at 10 facts, 0.94 at 25",
        _AS_THE_PAPER,
    ),
    Claim(
        "every-length",
        _at_every_length,
        "The model keeps copy, commute, identity and cancel from 5 facts to 200.",
        "about 1.0, and 0.59 to 0.96 on cancel",
        f"at 5, 10, 25, 50, 100 and 200 facts, up to the longest trained, {_AS_THE_PAPER}",
        cost=12,
    ),
)
