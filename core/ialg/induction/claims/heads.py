"""Ablation, generality and mechanism: what the induction heads of one model do, and how."""

import numpy as np

from ialg.induction.topics.knockout import InductionAblation, Removals
from ialg.probes.accuracy import Accuracies, Eval
from ialg.probes.engine.interventions import Part
from ialg.probes.head_scores import INDUCTION_HEAD, PREVIOUS_TOKEN_HEAD
from ialg.probes.heads import Heads, HeadScores
from ialg.probes.loaded import LoadedModel
from ialg.probes.wiring import HeadPaths, Wiring
from ialg.report.claim import Claim, ReportContext, Untestable, Verdict
from ialg.stats import Estimate

_LEAST_COPYING = 0.1  # in logits. A head with no job can be reliably above 0, by a hundredth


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
    return Verdict(holds, match, detail, matching, (copying,))


def ablation(context: ReportContext, on: LoadedModel | None = None) -> Verdict:
    n, controls = (256, 10) if (on or context.loaded).run else (8, 2)
    request = InductionAblation(n=context.n(n), controls=controls, seed=context.seed)
    result = context.measure(request, Removals, on)
    heads, outside, intact = result.induction, result.outside, result.intact
    if heads is None or heads.removed is None:
        lacking = "No head is an induction head" if heads is None else "There is nothing to remove"
        return Verdict(False, None, f"{lacking}. The score is {intact}.", result)
    detail = (
        f"The share of the score that goes with {', '.join(heads.heads[0])}: "
        f"it moves from {intact.value:.2f} to {heads.score.value:z.2f} nats."
    )
    if outside is None or outside.removed is None or result.any_others is None:
        return Verdict(None, heads.removed, f"{detail} Too few other heads are left.", result)
    detail += (
        f" As many other heads remove {outside.removed:z.2f}, or {result.any_others.removed:z.2f} "
        "if previous-token heads may be among them."
    )
    return Verdict(heads.removed > 0.5 and outside.removed < 0.25, heads.removed, detail, result)


def _generality(context: ReportContext) -> Verdict:
    loaded, matching = context.loaded, scored(context, "prefix-matching")
    heads = tuple(str(Part(*at)) for at in np.argwhere(matching.scores >= INDUCTION_HEAD).tolist())
    if not heads:
        return Verdict(False, None, "No head is an induction head.", matching)
    n = context.n(256 if loaded.run else 24)
    results = [
        context.measure(
            Eval(dist=name, ablate=heads, mode="mean", n=n, seed=context.seed), Accuracies
        )
        for name in loaded.task.mechanisms[1:]
    ]
    sets = [(r.name, r.intact or 0.0, r.accuracy) for result in results for r in result.results]
    holds = all(before >= 0.5 and after <= before / 2 for _, before, after in sets)
    changes = "; ".join(f"{name} {before:.2f} to {after:.2f}" for name, before, after in sets)
    detail = f"The least accuracy lost when {', '.join(heads)} are ablated: {changes}."
    if loaded.run:
        detail += " These vary the context, and still repeat the query's own token."
    least = int(np.argmin([before - after for _, before, after in sets]))
    weakest = results.pop(least)
    return Verdict(holds, sets[least][1] - sets[least][2], detail, weakest, tuple(results))


def _mechanism(context: ReportContext) -> Verdict:
    run = context.loaded.run
    if run and run.config.model.smeared_keys:
        raise Untestable("Smeared keys do the previous-token head's job themselves.")
    n, senders = (32, 16) if run else (4, 3)
    request = HeadPaths(receivers=1, senders=senders, n=context.n(n), seed=context.seed)
    result = context.measure(request, Wiring)
    (receiver,) = result.receivers
    edge = max(result.into(receiver), key=lambda edge: edge.attention_lost.value)
    sender, matching = result.node(edge.sender), result.node(receiver).matching
    deviations = ((edge.composition or 0) - result.baseline.mean) / result.baseline.deviation
    keys, queries = (result.together(receiver, route).attention_lost.value for route in "KQ")
    holds = (
        matching >= INDUCTION_HEAD
        and edge.route == "K"
        and sender.previous_token >= PREVIOUS_TOKEN_HEAD
        and deviations >= 3
        and (edge.diagonal or 0) >= 10 * result.diagonal_chance
        and edge.attention_lost.value >= matching / 4
    )
    detail = (
        f"The prefix matching that {receiver} loses, of {matching:.2f}, when the path from "
        f"{edge.sender} into its {edge.route} is patched. That head's previous-token score is "
        f"{sender.previous_token:.2f}, and they compose {deviations:.1f} deviations above random"
        + ("" if edge.diagonal is None else f", with a diagonal of {edge.diagonal:.2f}")
        + f". All paths into K take {keys:z.2f}, and all into Q {queries:z.2f}."
    )
    return Verdict(holds, edge.attention_lost, detail, result)


BOTH_TESTS = (
    f"prefix matching is {INDUCTION_HEAD} or more, "
    f"and its copying's interval is above {_LEAST_COPYING} logits"
)
ABLATION = (
    "their mean ablation removes over half of the score, and that of as many heads that are "
    "neither induction nor previous-token heads removes under a quarter"
)
CLAIMS = (
    Claim(
        "induction-head",
        both_tests,
        "A head both matches prefixes and copies, on repeated random tokens.",
        "the definition of an induction head",
        f"the best head's {BOTH_TESTS}",
    ),
    Claim(
        "ablation",
        ablation,
        "3. Removing the induction heads removes most of the score, and removing others does not.",
        "most of it, in small models",
        ABLATION,
        cost=1.5,
    ),
    Claim(
        "generality",
        _generality,
        "4. The same heads complete patterns that are not literal repeats.",
        "shown by examples",
        "on each other test set, accuracy is .5 or more, and ablating those heads halves it",
    ),
    Claim(
        "mechanism",
        _mechanism,
        "5. The induction head works by K-composition with a previous-token head.",
        "a strong diagonal in the virtual QK circuit",
        "the edge that moves the best head's attention most is from a previous-token head into K, "
        "takes a quarter of its prefix matching, composes 3 deviations above random, and has a "
        "diagonal of 10 times chance",
        cost=1,
    ),
)
