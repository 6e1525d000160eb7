"""Rules that more than one study applies."""

from ialg.probes.engine.places import Part
from ialg.probes.head_scores import INDUCTION_HEAD
from ialg.probes.heads import Heads, HeadScores
from ialg.probes.loaded import LoadedModel
from ialg.report.claim import ReportContext, Verdict
from ialg.stats import Estimate

_LEAST_COPYING = 0.1  # in logits. A head with no job can be reliably above 0, by a hundredth

BOTH_TESTS = (
    f"prefix matching is {INDUCTION_HEAD} or more, "
    f"and its copying's interval is above {_LEAST_COPYING} logits"
)


def scored(context: ReportContext, score: str, on: LoadedModel | None = None) -> HeadScores:
    n = context.n(128 if (on or context.loaded).run else 8)
    return context.measure(Heads(score=score, n=n, seed=context.seed), HeadScores, on)


def of_head(result: HeadScores, head: Part) -> Estimate:
    assert result.low is not None and result.high is not None
    value, low, high = (x[head.layer, head.head] for x in (result.scores, result.low, result.high))
    return Estimate(float(value), float(low), float(high), result.n)


def both_tests(
    context: ReportContext, on: LoadedModel | None = None, head: Part | None = None
) -> Verdict:
    """Whether a head matches prefixes and copies. By default, the best prefix matcher."""
    matching, copying = (scored(context, name, on) for name in ("prefix-matching", "copying"))
    head = head or (on or context.loaded).model.shape.all_heads[matching.scores.argmax()]
    match, copy = of_head(matching, head), of_head(copying, head)
    detail = f"The prefix matching of {head}. Its copying, in logits, is {copy}."
    holds = match.value >= INDUCTION_HEAD and copy.low > _LEAST_COPYING
    return Verdict(holds, match, detail, matching, (copying,), "prefix matching")
