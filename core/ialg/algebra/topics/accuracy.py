"""The claims about accuracy, on the paper's own sets."""

from functools import partial

import numpy as np

from ialg.algebra.coverage import coverage
from ialg.algebra.solvers import ALGORITHMS
from ialg.algebra.topics.lengths import USUAL_LENGTHS, LengthCurves, Lengths, Point
from ialg.algebra.topics.scope import (
    LONG,
    LONGEST,
    SHORT,
    needs_identities,
    up_to,
)
from ialg.probes.accuracy import Accuracies, Eval
from ialg.report.claim import Claim, Evidence, ReportContext, Verdict
from ialg.stats import Estimate

_COVERAGE = {"train": 0.904, "holdout": 0.847}
_PAPER = {  # its model's accuracy, by the number of facts
    "cancel": {5: 0.59, 10: 0.76, 25: 0.94, 50: 0.96, 100: 0.90, 200: 0.80},
    "holdout": {20: 0.66, 50: 0.83, 100: 0.91, 200: 0.97},
}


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
    detail = f"The bar is {bar:.2f}. Chance is {r.chance:.2f}."
    if r.ceiling is not None:
        detail += f" The ideal observer gets {r.ceiling:.2f}."
    if r.baseline is not None:
        detail += f" Counting symbols gets {r.baseline:.2f}"
        detail += ", so this accuracy shows no mechanism by itself." if r.baseline >= bar else "."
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
