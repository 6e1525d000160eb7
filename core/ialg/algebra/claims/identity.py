"""Claims about how the model recognises an identity."""

from ialg.algebra.claims.scope import LONG, SHORT, needs_identities, up_to
from ialg.algebra.topics.clusters import IdentityClusters, IdentityPca
from ialg.algebra.topics.identity import IdentityAttribution, IdentityHeads
from ialg.algebra.topics.steering import Steering, SteeringResult
from ialg.report.claim import Claim, ReportContext, Verdict


def _clusters(context: ReportContext) -> Verdict:
    needs_identities(context)
    request = IdentityPca(n=context.n(128), facts=up_to(context, LONG), seed=context.seed)
    result = context.measure(request, IdentityClusters)
    layer, direction = divmod(int(result.separations.argmax()), len(result.directions))
    detail = (
        f"The share on its own cluster's side along the first component of layer {result.layer}, "
        f"where chance is 0.50. The best of all directions is {result.directions[direction]} in "
        f"layer {layer}, with {result.separations.max():.2f}."
    )
    return Verdict(result.separation.value >= 0.9, result.separation, detail, result)


def _attribution(context: ReportContext) -> IdentityAttribution:
    needs_identities(context)
    request = IdentityHeads(n=context.n(512), facts=up_to(context, SHORT), seed=context.seed)
    return context.measure(request, IdentityAttribution)


def _promotion(context: ReportContext) -> Verdict:
    result = _attribution(context)
    head, best = result.promoter, max(result.parts, key=lambda part: part.promotion.value)
    detail = (
        f"The lesser push of {head.part}, in logits: {head.on_identity.value:+z.2f} on the "
        f"identity and {head.on_other.value:+z.2f} on the other operand."
    )
    if best.promotion.value > head.promotion.value:
        detail += f" {best.part} promotes more, by {best.promotion.value:z.2f}."
    return Verdict(head.promotion.value >= 0.5, head.promotion, detail, result)


def _demotion(context: ReportContext) -> Verdict:
    result = _attribution(context)
    head, best = result.demoter, max(result.parts, key=lambda part: part.demotion.value)
    assert head.attention is not None
    detail = (
        f"How far {head.part} lowers the identity, in logits. It gives the identity "
        f"{head.attention.value:.2f} of its attention, where an even head gives "
        f"{result.even_attention:.2f}."
    )
    if best.demotion.value > head.demotion.value:
        detail += f" {best.part} lowers it more, by {best.demotion.value:z.2f}."
    choosing = max(result.parts, key=lambda part: part.on_other.value - part.on_identity.value)
    if (margin := choosing.on_other.value - choosing.on_identity.value) > 0:
        detail += f" {choosing.part} does most to part the two operands: {margin:.2f} logits."
    holds = head.demotion.value >= 0.5 and head.attention.value >= 2 * result.even_attention
    return Verdict(holds, head.demotion, detail, result)


def _steered(context: ReportContext, bars: dict[str, float], what: str) -> Verdict:
    needs_identities(context)
    request = Steering(n=context.n(128), facts=up_to(context, LONG), seed=context.seed)
    result = context.measure(request, SteeringResult)
    along, means = result.directions["component"], result.directions["means"]
    steered, unsteered, random, by_means = (
        " and ".join(f"{rates[key].value:.2f}" for key in bars)
        for rates in (along.rates, result.unsteered, along.random, means.rates)
    )
    detail = (
        f"{what}: {steered} at {along.scale:g} times the clusters' distance in layer "
        f"{along.layer}, {unsteered} unsteered, and {random} with a random vector. The line "
        f"through the means gives {by_means}, in layer {means.layer}."
    )
    holds = all(
        along.rates[key].value >= bar and along.rates[key].low > result.unsteered[key].high
        for key, bar in bars.items()
    )
    worst = min((along.rates[key] for key in bars), key=lambda rate: rate.value)
    return Verdict(holds, worst, detail, result)


def _steering(context: ReportContext) -> Verdict:
    return _steered(context, {"operand": 0.89}, "The share answered with an operand")


def _false_identity(context: ReportContext) -> Verdict:
    what = "The lower of the shares answered b (a is said to be the identity) and a (b is)"
    return _steered(context, {"false_a": 0.70, "false_b": 0.88}, what)


CLAIMS = (
    Claim(
        "identity-pca",
        _clusters,
        "The first principal component parts identity queries from the rest.",
        "two clear clusters, in the last layer",
        "in some layer, that component puts at least 0.90 of fresh queries on the right side",
        cost=4,
    ),
    Claim(
        "query-promotion",
        _promotion,
        "A head promotes both operands of the query.",
        "found by direct logit attribution",
        "some head raises each operand by at least 0.5 logits above the rest of the group",
        cost=1,
    ),
    Claim(
        "identity-demotion",
        _demotion,
        "A head attends to the identity, and demotes it.",
        "found by direct logit attribution",
        "the strongest head puts the identity at least 0.5 logits below both the other operand "
        "and the rest of the group, and attends to it at least twice as much as an even head",
    ),
    Claim(
        "steering",
        _steering,
        "Steering toward the identity cluster makes the model answer with an operand.",
        "0.992",
        "the share is at least 0.89, and above the unsteered one by the intervals",
        cost=7,
    ),
    Claim(
        "false-identity",
        _false_identity,
        "Steered and told a false identity, the model answers with the other operand.",
        "0.796 (b) and 0.980 (a)",
        "the shares are at least 0.70 and 0.88, and above the unsteered ones by the intervals",
    ),
)
