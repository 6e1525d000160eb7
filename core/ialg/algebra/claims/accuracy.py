"""Claims about what the five algorithms cover, and what the model gets right."""

from functools import partial

import numpy as np

from ialg.algebra.claims.scope import LONG, LONGEST, SHORT, needs_identities, up_to
from ialg.algebra.coverage import coverage
from ialg.algebra.solvers import ALGORITHMS
from ialg.algebra.topics.generalisation import (
    StructureAccuracies,
    StructureAccuracy,
    Structures,
    ZeroIdentity,
    ZeroIdentityResult,
)
from ialg.algebra.topics.lengths import USUAL_LENGTHS, LengthCurves, Lengths
from ialg.algebra.topics.reading import algebra_of
from ialg.probes.accuracy import Accuracies, Eval
from ialg.report.claim import Claim, Evidence, ReportContext, Untestable, Verdict
from ialg.stats import Estimate

_COVERAGE = {"train": 0.904, "holdout": 0.847}
_PAPER = {  # its model's accuracy, by the number of facts
    "cancel": {5: 0.59, 10: 0.76, 25: 0.94},
    "associate": {5: 0.60, 10: 0.64, 25: 0.63},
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
    return Verdict(abs(worst.gap.value) <= 0.05, worst.gap, detail, result)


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
    return Verdict(rises and last.accuracy.high >= best.accuracy.low, last.accuracy, detail, result)


def _accuracy(
    context: ReportContext, dist: str, facts: int, n: int = 512
) -> tuple[Estimate, Accuracies]:
    if dist == "identity":
        needs_identities(context)
    result = context.measure(
        Eval(dist=dist, facts=facts, n=context.n(n), seed=context.seed), Accuracies
    )
    r = result.results[0]
    return Estimate(r.accuracy, r.low, r.high, r.n), result


def _near_perfect(dist: str, context: ReportContext) -> Verdict:
    facts = up_to(context, SHORT)
    accuracy, result = _accuracy(context, dist, facts)
    detail = f"Accuracy on {dist} at {facts} facts. Chance is {result.results[0].chance:.2f}."
    return Verdict(accuracy.value >= 0.9, accuracy, detail, result)


def _as_the_paper(dist: str, most: int, n: int, context: ReportContext) -> Verdict:
    theirs = _PAPER[dist]
    facts = up_to(context, most, at_least=min(theirs))
    paper = float(np.interp(facts, list(theirs), list(theirs.values())))
    accuracy, result = _accuracy(context, dist, facts, n)
    detail = (
        f"Accuracy on {dist} at {facts} facts, where the paper's curve gives {paper:.2f}. "
        f"Chance is {result.results[0].chance:.2f}."
    )
    return Verdict(accuracy.value >= paper - 0.1, accuracy, detail, result)


def _associate(context: ReportContext) -> Verdict:
    own = _as_the_paper("associate", SHORT, 512, context)
    five = {dist: _accuracy(context, dist, up_to(context, SHORT)) for dist in ALGORITHMS}
    lowest = min(five, key=lambda dist: five[dist][0].value)
    others = tuple(result for dist, (_, result) in five.items() if dist != "associate")
    detail = f"{own.detail} The lowest of the five is {lowest}."
    return Verdict(own.holds and lowest == "associate", own.measured, detail, own.evidence, others)


def _families(
    context: ReportContext, unseen: tuple[str, ...], at_least: int = LONG
) -> tuple[dict[str, StructureAccuracy], StructureAccuracies]:
    request = Structures(
        n=context.n(160), facts=up_to(context, LONG, at_least=at_least), seed=context.seed
    )
    result = context.measure(request, StructureAccuracies)
    families = {family.name: family for family in result.results}
    if seen := [name for name in unseen if families[name].trained]:
        raise Untestable(f"This run trains on {seen[0]}, so they are not new to it.")
    return families, result


def _groups(context: ReportContext) -> Verdict:
    families, result = _families(context, ())
    kinds = families["cyclic"], families["dihedral"]
    if not all(kind.trained for kind in kinds):
        raise Untestable("This run does not train on both cyclic and dihedral groups.")
    worse = min((kind.accuracy for kind in kinds), key=lambda accuracy: accuracy.value)
    each = ", ".join(f"{kind.name} {kind.accuracy.value:.2f}" for kind in kinds)
    return Verdict(worse.value >= 0.9, worse, f"The lower hold-out accuracy of: {each}.", result)


def _unseen(name: str, bar: float, context: ReportContext) -> Verdict:
    families, result = _families(context, (name,))
    f = families[name]
    detail = (
        f"Hold-out accuracy. Chance is {f.chance:.2f}, and the algorithms solve {f.coverage:.2f}."
    )
    return Verdict(f.accuracy.value >= bar, f.accuracy, detail, result)


def _non_groups(context: ReportContext) -> Verdict:
    names = "unseen-groups", "quasigroups", "magmas"
    families, result = _families(context, names, SHORT)
    groups, quasigroups, magmas = (families[name].accuracy for name in names)
    chance = families["magmas"].chance
    ordered = groups.low > quasigroups.high and quasigroups.low > magmas.high
    detail = (
        f"Hold-out accuracy on magmas, where chance is {chance:.2f}. It is {quasigroups.value:.2f} "
        f"on quasigroups and {groups.value:.2f} on unseen groups."
    )
    return Verdict(ordered and magmas.value <= chance + 0.1, magmas, detail, result)


def _zero(context: ReportContext) -> Verdict:
    needs_identities(context)
    if not algebra_of(context.loaded).settings.withhold_zero:
        raise Untestable(
            "This run trains with identities at symbol 0. Test this on one that withholds it "
            "(task.withhold_zero), such as one of the preset `natural`."
        )
    request = ZeroIdentity(n=context.n(256), facts=up_to(context, SHORT), seed=context.seed)
    result = context.measure(request, ZeroIdentityResult)
    detail = (
        "Accuracy on identity queries whose identity is symbol 0. With another symbol in its "
        f"place it is {result.elsewhere.value:.2f}."
    )
    return Verdict(result.at_zero.value >= 0.9, result.at_zero, detail, result)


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
        "0.66 at 20 facts to 0.97 at 200 (its released weights)",
        _AS_THE_PAPER,
        cost=4,
    ),
    Claim(
        "groups",
        _groups,
        "The model is near-perfect on cyclic and on dihedral groups.",
        "near-perfect",
        f"hold-out accuracy at {LONG} facts is at least 0.90 on each family",
        cost=8,
    ),
    Claim(
        "unseen-groups",
        partial(_unseen, "unseen-groups", 0.9),
        "The model generalises to groups that it never saw.",
        "near-perfect",
        f"hold-out accuracy at {LONG} facts is at least 0.90",
    ),
    Claim(
        "semigroups",
        partial(_unseen, "semigroups", 0.7),
        "The model does well on semigroups.",
        "good",
        f"hold-out accuracy at {LONG} facts is at least 0.70, on semigroups that are not groups",
    ),
    Claim(
        "non-groups",
        _non_groups,
        "The model does worse on quasigroups, and collapses on magmas.",
        "worse, then collapse",
        "by the intervals, unseen groups beat quasigroups and those beat magmas, which are at most "
        "0.10 above chance",
    ),
    *(
        Claim(dist, partial(_near_perfect, dist), claim, "about 1.0", "accuracy is at least 0.90")
        for dist, claim in (
            ("copy", "The model copies the answer of an earlier ab=."),
            ("commute", "The model copies the answer of an earlier ba=."),
            ("identity", "The model answers queries with an identity operand."),
        )
    ),
    Claim(
        "cancel",
        partial(_as_the_paper, "cancel", SHORT, 512),
        "The model answers by closure-based cancellation.",
        "0.76 at 10 facts, 0.94 at 25",
        _AS_THE_PAPER,
    ),
    Claim(
        "associate",
        _associate,
        "The model learns associativity, but only in part.",
        "0.64 at 10 facts, 0.63 at 25",
        f"{_AS_THE_PAPER}, and is the lowest of the five targeted sets'",
    ),
    Claim(
        "zero-identity",
        _zero,
        "A symbol that was never an identity in training can serve as one.",
        "identity about 1.0, on sets that do not withhold it",
        "accuracy is at least 0.90 where symbol 0 is the identity",
    ),
)
