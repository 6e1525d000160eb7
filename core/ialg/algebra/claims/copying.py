"""Claims about the copying head. It is the head with the largest effect on verbatim pairs."""

from typing import TypeVar

import numpy as np

from ialg.algebra.claims.scope import LONG, SHORT, up_to
from ialg.algebra.topics.fact_attention import FactAttention, RoleAttention
from ialg.algebra.topics.head_output import HeadOutput, HeadVocabulary
from ialg.algebra.topics.misleading import Misleading, Misled
from ialg.algebra.topics.reading import OneHead, best_head
from ialg.probes.accuracy import Accuracies, Eval
from ialg.probes.engine.interventions import Part
from ialg.probes.heads import Heads, HeadScores
from ialg.report.claim import Claim, ReportContext, Verdict
from ialg.results import Result
from ialg.stats import Estimate

R = TypeVar("R", bound=Result)


def _effects(context: ReportContext, score: str = "copy-effect") -> HeadScores:
    joint = 3 if score == "copy-effect" else 0
    request = Heads(
        score=score, joint=joint, n=context.n(256), facts=up_to(context, SHORT), seed=context.seed
    )
    return context.measure(request, HeadScores)


def _effect_of(head: Part, result: HeadScores) -> Estimate:
    assert result.low is not None and result.high is not None
    value, low, high = (x[head.layer, head.head] for x in (result.scores, result.low, result.high))
    return Estimate(float(value), float(low), float(high), result.n)


def _on_the_head(
    context: ReportContext, request: type[OneHead], kind: type[R], facts: int = SHORT
) -> R:
    head = str(best_head(_effects(context).scores))
    asked = request(head=head, n=context.n(256), facts=up_to(context, facts), seed=context.seed)
    return context.measure(asked, kind)


def _one_head(context: ReportContext) -> Verdict:
    result, minimal = _effects(context), _effects(context, "copy-effect-minimal")
    head, second = best_head(result.scores), np.sort(np.append(result.scores, 0))[-2]
    effect = _effect_of(head, result)
    detail = (
        f"The indirect effect of {head}, the best head. The next best has {second:z.2f}. On "
        f"minimal pairs {head} has {_effect_of(head, minimal).value:z.2f}."
    )
    return Verdict(effect.value >= 0.81 and second <= 0.18, effect, detail, result, (minimal,))


def _few_heads(context: ReportContext) -> Verdict:
    result = _effects(context)
    best = next((j for j in result.joint if j.effect >= 0.8), result.joint[-1])
    request = Eval(
        dist="copy",
        ablate=best.heads,
        n=context.n(256),
        facts=up_to(context, SHORT),
        seed=context.seed,
    )
    ablated = context.measure(request, Accuracies)
    left = ablated.results[0]
    assert result.every_head is not None
    detail = (
        f"The indirect effect of {', '.join(best.heads)} together, where all heads have "
        f"{result.every_head.value:z.2f}. Resampling them takes copy from {left.intact:.2f} to "
        f"{left.accuracy:.2f}."
    )
    effect = Estimate(best.effect, best.low, best.high, result.n)
    return Verdict(best.effect >= 0.8 and left.accuracy < 0.6, effect, detail, result, (ablated,))


def _commutative(context: ReportContext) -> Verdict:
    head, result = best_head(_effects(context).scores), _effects(context, "copy-effect-commutative")
    effect, best = _effect_of(head, result), best_head(result.scores)
    detail = f"The effect of {head} on commutative pairs, where the best head is {best}."
    return Verdict(best == head and effect.value >= 0.38, effect, detail, result)


def _attends_and_writes(context: ReportContext) -> Verdict:
    looks = _on_the_head(context, FactAttention, RoleAttention)
    writes = _on_the_head(context, HeadOutput, HeadVocabulary)
    on_answers, top = looks.on_answers, writes.top_is["answer"]
    detail = (
        f"The attention of {looks.head} on the answer of an earlier ab=. It gives "
        f"{on_answers['commuted'].value:.2f} to that of ba=, and raises the answer most on "
        f"{top.value:.2f} of sequences."
    )
    part, push = next(iter(writes.on_answer.items()))
    if part != looks.head and push > 0:
        detail += (
            f" Its direct push on the answer is {writes.on_answer[looks.head]:z.2f} logits, and "
            f"that of {part} is {push:.2f}."
        )
    holds = on_answers["same"].value >= 0.5 and top.value >= 0.9
    return Verdict(holds, on_answers["same"], detail, looks, (writes,))


def _misled(context: ReportContext) -> Verdict:
    result = _on_the_head(context, Misleading, Misled, LONG)
    lure = result.head_alone.lure
    detail = (
        f"How often {result.head} raises the wrong answer of ba= most. The model gives it on "
        f"{result.model.lure.value:.2f} of sequences, and the right one on "
        f"{result.model.answer.value:.2f}."
    )
    return Verdict(lure.value >= 0.5 and result.overruled.low > 0, lure, detail, result)


CLAIMS = (
    Claim(
        "copy-head",
        _one_head,
        "A single head does most of the copying.",
        "0.91, and no other head over 0.08",
        "the best head's indirect effect is at least 0.81, and no other's is over 0.18",
        cost=2,
    ),
    Claim(
        "copy-heads",
        _few_heads,
        "Copying rests on very few heads.",
        "0.91 from one head",
        "at most three heads together have an effect of at least 0.80, and ablating them takes "
        "copy below 0.60",
    ),
    Claim(
        "copy-commutative",
        _commutative,
        "The copying head copies from the commuted fact too.",
        "0.48",
        "the copying head is the best head on commutative pairs too, with at least 0.38",
        cost=1,
    ),
    Claim(
        "copy-attention",
        _attends_and_writes,
        "The copying head attends to the earlier answer, and promotes it.",
        "like an induction head",
        "at least half of its attention is on that answer, which is the symbol that it raises "
        "most on at least 0.90 of copy sequences",
    ),
    Claim(
        "copy-misled",
        _misled,
        "In a dihedral group ba= misleads the copying head, and the model corrects it.",
        "other mechanisms refine the prediction",
        "the head raises the wrong answer most on at least half of the sequences, and the model "
        "gives it less often, by the paired interval",
        cost=2,
    ),
)
