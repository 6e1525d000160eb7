"""Is the copying head an induction head, and what feeds it?"""

from ialg.algebra.topics.copying import copy_effects
from ialg.algebra.topics.scope import LEAST_EFFECT, is_causal
from ialg.probes.engine.places import parse_part
from ialg.probes.head_scores import INDUCTION_HEAD
from ialg.probes.wiring import HeadPaths, Wiring
from ialg.report.claim import Claim, ReportContext, Verdict
from ialg.report.rules import BOTH_TESTS, both_tests, of_head


def _wiring(context: ReportContext) -> Wiring:
    return context.measure(
        HeadPaths(receivers=1, senders=8, n=context.n(32), seed=context.seed), Wiring
    )


def _on_facts(context: ReportContext) -> Verdict:
    result = _wiring(context)
    (head,) = result.receivers
    matching, keys = result.node(head).matching, result.together(head, "K").attention_lost
    edges = [edge for edge in result.into(head) if edge.drawn][:6]
    feeders = "; ".join(
        f"{e.sender} into {e.route} ({e.attention_lost.value:z.2f}, {e.loss.value:z.2f})"
        for e in edges
    )
    detail = (
        f"The attention that {head} loses, of {matching:.2f} on the answer of the same fact, when "
        f"all paths into its keys are patched. Heads that feed it, with the attention and the "
        f"nats that each path's patch costs: {feeders or 'no single one'}."
    )
    effects = copy_effects(context)
    effect = of_head(effects, parse_part(head))
    detail += f" Its copying effect is {effect.value:z.2f}."
    holds = matching >= INDUCTION_HEAD and keys.value >= matching / 2 and is_causal(effect)
    return Verdict(holds, keys, detail, result, (effects,), "attention lost")


def _on_random_tokens(context: ReportContext) -> Verdict:
    return both_tests(context, head=parse_part(_wiring(context).receivers[0]))


CLAIMS = (
    Claim(
        "induction-on-facts",
        _on_facts,
        "The copying head works as an induction head does, with ab= as its prefix.",
        "Olsson et al.: variants of the circuit may do more",
        f"it gives {INDUCTION_HEAD} of its attention or more to the answer of the same fact, "
        "patching what earlier heads give its keys takes half of that, and its copying effect is "
        f"at least {LEAST_EFFECT:.2f}",
        cost=5,
        revised="the causal effect was added",
    ),
    Claim(
        "induction-on-random-tokens",
        _on_random_tokens,
        "The copying head is an induction head by the usual test, on repeated random symbols.",
        "Olsson et al.: the definition",
        f"its {BOTH_TESTS}",
        cost=1,
    ),
)
