"""The definition of an induction head, and argument 5: the circuit that makes one."""

from ialg.probes.head_scores import INDUCTION_HEAD, PREVIOUS_TOKEN_HEAD
from ialg.probes.wiring import HeadPaths, Wiring
from ialg.report.claim import Claim, ReportContext, Untestable, Verdict
from ialg.report.rules import BOTH_TESTS, both_tests


def _mechanism(context: ReportContext) -> Verdict:
    small = not context.loaded.is_pretrained
    if small and context.loaded.its_run().config.model.smeared_keys:
        raise Untestable("Smeared keys do the previous-token head's job themselves.")
    n, senders = (32, 16) if small else (4, 3)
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
    return Verdict(holds, edge.attention_lost, detail, result, what="prefix matching lost")


CLAIMS = (
    Claim(
        "induction-head",
        both_tests,
        "A head both matches prefixes and copies, on repeated random tokens.",
        "the definition of an induction head",
        f"the best head's {BOTH_TESTS}",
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
