"""`identity-heads`: query promotion and identity demotion, by logit attribution and by ablation.

A part's attribution is measured above its mean on the rest of the query's group. A head that
raises the whole closure, or every logit, then scores nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ialg import stats
from ialg.algebra.cells import at
from ialg.algebra.queries import identity_queries
from ialg.algebra.sampler import Sample
from ialg.algebra.tokens import SYMBOLS
from ialg.algebra.topics.copying_head import FactAttention, RoleAttention
from ialg.algebra.topics.reading import best_head, mean_share, readings
from ialg.algebra.topics.scope import (
    LEAST_EFFECT,
    SHORT,
    is_causal,
    needs_identities,
    own_structures,
    up_to,
)
from ialg.options import Length, Mode, Seed, Several, Topic
from ialg.probes.active import active
from ialg.probes.engine.evaluation import evaluate_each
from ialg.probes.engine.interventions import Intervention, ablate
from ialg.probes.engine.model import Model
from ialg.probes.engine.places import LAST, Part
from ialg.probes.heads import Heads, Scores, head_grid
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import portion
from ialg.probes.request import Intervened
from ialg.report.claim import Claim, ReportContext, Verdict
from ialg.results import Result
from ialg.stats import Estimate
from ialg.task import Floats, Progress
from ialg.views import Table, View


class IdentityHeads(Intervened, frozen=True, kw_only=True):
    """Find query promotion and identity demotion by logit attribution, and ablate each part."""

    name = "identity-heads"
    title = "Promotion and demotion"
    topic = Topic.ALGEBRA
    tasks = ("algebra",)
    own_ablations = True

    n: Several = 256
    facts: Length = None
    seed: Seed = 0

    def run(self, loaded: LoadedModel, progress: Progress) -> IdentityAttribution:
        return attribute_identity(loaded, self, progress)


@dataclass(frozen=True)
class OnOperands:
    """One part's logit attribution."""

    part: str
    on_identity: Estimate
    on_other: Estimate  # the other operand, which is the answer
    promotion: Estimate  # the lesser of those two
    demotion: Estimate  # how far it puts the identity below both the other operand and the rest
    attention: Estimate | None  # a head's, on the identity's symbol wherever that stands

    @staticmethod
    def of(part: str, identity: Floats, other: Floats, attention: Floats | None) -> OnOperands:
        on_identity, on_other = stats.mean(identity), stats.mean(other)
        return OnOperands(
            part,
            on_identity,
            on_other,
            min(on_identity, on_other, key=lambda e: e.value),
            stats.mean(other - identity if on_other.value < 0 else -identity),
            None if attention is None else mean_share(attention),
        )


def attribute_operands(
    model: Model, sample: Sample, under: Sequence[Intervention], progress: Progress
) -> tuple[list[OnOperands], OnOperands, float]:
    """Each part's attribution, their sum, and an even head's attention on the identity."""
    a, b, other = sample.facts[:, -1].T.astype(int)
    identity, group = a + b - other, sample.worlds.group
    is_identity, is_other = (np.arange(SYMBOLS) == s[:, None] for s in (identity, other))
    rest = (group == at(group, other[:, None])) & ~is_identity & ~is_other
    contrasts = (
        np.stack([is_identity, is_other], 2) - (rest / rest.sum(1, keepdims=True))[..., None]
    )
    places = sample.batch.tokens == identity[:, None]

    attributed, attended = [], []
    for reading in readings(model, sample.batch.tokens, under, progress):
        parts = np.concatenate([reading.attributions, reading.logits[:, None, :SYMBOLS]], 1)
        attributed.append((parts @ contrasts[reading.rows]).astype(np.float32))
        attended.append((reading.attention * places[reading.rows, None, None]).sum(3))
    by_head = np.concatenate(attended).reshape(len(places), -1).T
    attention = dict(zip(map(str, model.shape.all_heads), by_head, strict=True))
    by_part = zip(
        (*reading.names, "logits"), np.concatenate(attributed).transpose(1, 2, 0), strict=True
    )
    *found, total = (OnOperands.of(name, x[0], x[1], attention.get(name)) for name, x in by_part)
    return found, total, float(places.mean())


@dataclass(frozen=True)
class Knockout:
    """What ablating one part does to the predictions on identity queries."""

    part: str
    operands_lost: Estimate  # the fall in the share that are an operand
    identity_gained: Estimate  # the rise in the share that are the identity

    def row(self) -> tuple[str | float, ...]:
        effects = self.operands_lost, self.identity_gained
        return self.part, *(x for e in effects for x in (e.value, e.low, e.high))


def knockouts(
    model: Model, sample: Sample, under: Sequence[Intervention], mode: Mode, progress: Progress
) -> tuple[Knockout, ...]:
    shape, (a, b, other) = model.shape, sample.facts[:, -1].T
    parts = [*shape.all_heads, *(Part(layer) for layer in range(shape.layers) if shape.has_mlps)]
    variants = [under, *([ablate(part, mode, LAST), *under] for part in parts)]
    said = np.array(
        [
            found.predictions
            for found in evaluate_each(model, sample.batch, variants, progress=progress)
        ]
    )
    operand, identity = (said == a) | (said == b), said == a + b - other
    return tuple(
        Knockout(
            str(part), stats.paired(operand[0], operand[i]), stats.paired(identity[i], identity[0])
        )
        for i, part in enumerate(parts, 1)
    )


@dataclass(frozen=True, kw_only=True, repr=False)
class IdentityAttribution(Result):
    promotion: Floats  # [layer, head]
    demotion: Floats
    attention: Floats
    even_attention: float
    promoter: OnOperands  # the head that scores most on each
    demoter: OnOperands
    parts: tuple[OnOperands, ...]  # their attributions add up to those of `logits`
    logits: OnOperands
    ablations: tuple[Knockout, ...]  # of each head and MLP

    def view(self) -> View:
        best = (("promotion", self.promoter), ("demotion", self.demoter))
        found = tuple((job, p.part, (e := getattr(p, job)).value, e.low, e.high) for job, p in best)
        parts = tuple(
            (p.part, p.on_identity.value, p.on_other.value) for p in (*self.parts, self.logits)
        )
        return self._view(
            "Query promotion and identity demotion",
            Table("The strongest heads", ("job", "head", "logits", "low", "high"), found),
            head_grid(
                "Query promotion: the lesser attribution to the two operands",
                self.promotion,
                "logits",
            ),
            head_grid(
                "Identity demotion: how far the identity alone is lowered", self.demotion, "logits"
            ),
            head_grid(
                f"Attention on the identity ({self.even_attention:.2f} if even)",
                self.attention,
                "attention",
            ),
            Table(
                "Attributions above the rest of the group, which add up to the logits",
                ("part", "on the identity", "on the other operand"),
                parts,
            ),
            Table(
                "With each part ablated at the final =, in shares of the predictions",
                ("part", "operands lost", "low", "high", "identity gained", "its low", "its high"),
                tuple(knockout.row() for knockout in self.ablations),
            ),
        )


def attribute_identity(
    loaded: LoadedModel, request: IdentityHeads, progress: Progress
) -> IdentityAttribution:
    under, facts = active(loaded, request), loaded.length(request.facts)
    model, shape = loaded.model, loaded.model.shape
    sample = identity_queries(request.n, facts, request.seed, own_structures(loaded))
    parts, total, even = attribute_operands(model, sample, under, portion(progress, 0, 0.5))
    heads = {one.part: one for one in parts if one.attention}
    promotion, demotion, attention = (
        np.array([getattr(one, field).value for one in heads.values()]).reshape(shape.layers, -1)
        for field in ("promotion", "demotion", "attention")
    )
    return IdentityAttribution(
        measured_on=loaded.measured_on(request, sample.about, under),
        notes=loaded.length_notes(facts),
        promotion=promotion,
        demotion=demotion,
        attention=attention,
        even_attention=even,
        promoter=heads[str(best_head(promotion))],
        demoter=heads[str(best_head(demotion))],
        parts=tuple(parts),
        logits=total,
        ablations=knockouts(model, sample, under, request.mode, portion(progress, 0.5, 1)),
    )


def _score(field: str, loaded: LoadedModel, request: Heads, progress: Progress) -> Scores:
    under, facts = active(loaded, request), loaded.length(request.facts)
    sample = identity_queries(request.n, facts, request.seed, own_structures(loaded))
    parts = attribute_operands(loaded.model, sample, under, progress)[0]
    estimates = [getattr(one, field) for one in parts if one.attention]
    return Scores.of(loaded.model.shape, estimates, sample.about, under)


query_promotion = partial(_score, "promotion")
identity_demotion = partial(_score, "demotion")


def _attribution(context: ReportContext) -> tuple[IdentityAttribution, dict[str, Knockout]]:
    needs_identities(context)
    request = IdentityHeads(n=context.n(512), facts=up_to(context, SHORT), seed=context.seed)
    result = context.measure(request, IdentityAttribution)
    return result, {knockout.part: knockout for knockout in result.ablations}


def _promotion(context: ReportContext) -> Verdict:
    result, ablated = _attribution(context)

    best = max(result.parts, key=lambda part: part.promotion.value)

    def promotes(one: OnOperands) -> bool:
        # A head that only feeds the MLP that promotes has a causal effect too.
        directly = one.promotion.value >= max(0.5, best.promotion.value / 2)
        return directly and is_causal(ablated[one.part].operands_lost)

    heads = [one for one in result.parts if one.attention]
    head = max(heads, key=lambda one: (promotes(one), one.promotion.value))
    lost = ablated[head.part].operands_lost
    detail = (
        f"The fall in the share answered with an operand, when {head.part} is ablated. It gives "
        f"the identity {head.on_identity.value:+z.2f} logits and the other operand "
        f"{head.on_other.value:+z.2f}."
    )
    if best.promotion.value > head.promotion.value:
        detail += f" {best.part} promotes both more, by {best.promotion.value:z.2f}."
    needed = max(heads, key=lambda one: ablated[one.part].operands_lost.value)
    if needed is not head and is_causal(most := ablated[needed.part].operands_lost):
        detail += (
            f" Ablating {needed.part} loses {most.value:.2f}, but it promotes by "
            f"{needed.promotion.value:z.2f} logits."
        )
    return Verdict(promotes(head), lost, detail, result, what="operands lost by its ablation")


def _demotion(context: ReportContext) -> Verdict:
    result, ablated = _attribution(context)

    def demotes(one: OnOperands) -> bool:
        attends = one.attention is not None and one.attention.value >= 2 * result.even_attention
        return (
            attends and one.demotion.value >= 0.5 and is_causal(ablated[one.part].identity_gained)
        )

    heads = (one for one in result.parts if one.attention)
    head = max(heads, key=lambda one: (demotes(one), one.demotion.value))
    assert head.attention is not None
    gained, best = (
        ablated[head.part].identity_gained,
        max(result.parts, key=lambda p: p.demotion.value),
    )
    detail = (
        f"The rise in the share answered with the identity, when {head.part} is ablated. It lowers "
        f"the identity by {head.demotion.value:z.2f} logits, and gives it "
        f"{head.attention.value:.2f} of its attention, where an even head gives "
        f"{result.even_attention:.2f}."
    )
    request = FactAttention(
        head=head.part,
        dist="identity",
        n=context.n(128),
        facts=up_to(context, SHORT),
        seed=context.seed,
    )
    looks = context.measure(request, RoleAttention)
    detail += (
        f" It gives {looks.on_answers['identity'].value:.2f} to the answers of the facts that show "
        "the identity."
    )
    if best.demotion.value > head.demotion.value:
        detail += f" {best.part} lowers it more, by {best.demotion.value:z.2f}."
    choosing = max(result.parts, key=lambda part: part.on_other.value - part.on_identity.value)
    if (margin := choosing.on_other.value - choosing.on_identity.value) > 0:
        detail += f" {choosing.part} does most to part the two operands: {margin:.2f} logits."
    what = "identities gained by its ablation"
    return Verdict(demotes(head), gained, detail, result, (looks,), what)


CLAIMS = (
    Claim(
        "query-promotion",
        _promotion,
        "A head promotes both operands of the query.",
        "found by direct logit attribution",
        "some head raises each operand by at least 0.5 logits above the rest of the group, and "
        "at least half as much as any other part, and ablating it lowers the share answered with "
        f"an operand by at least {LEAST_EFFECT:.2f}",
        cost=3,
        revised="the causal effect and the comparison with other parts were added",
    ),
    Claim(
        "identity-demotion",
        _demotion,
        "A head attends to the identity, and demotes it.",
        "found by direct logit attribution",
        "some head puts the identity at least 0.5 logits below both the other operand and the rest "
        "of the group, attends to it at least twice as much as an even head, and ablating it "
        f"raises the share answered with the identity by at least {LEAST_EFFECT:.2f}",
        revised="the causal effect was added, and any head may meet it",
    ),
)
