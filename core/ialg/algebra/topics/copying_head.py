"""What the copying head attends to (`fact-attention`) and writes (`head-output`)."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from ialg import stats
from ialg.algebra.roles import ROLES, SLOTS, roles
from ialg.algebra.tokens import SYMBOLS, TOKENS_PER_FACT, VOCABULARY, to_facts
from ialg.algebra.topics.copying import copy_effects, copying_head, one_head
from ialg.algebra.topics.reading import best_head, mean_share, readings
from ialg.algebra.topics.scope import LEAST_EFFECT, SHORT, Dist, is_causal, up_to
from ialg.options import Length, Seed, Several, Topic
from ialg.probes.active import active
from ialg.probes.engine.places import Part
from ialg.probes.heads import Heads, measure_heads
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import portion
from ialg.probes.request import Intervened
from ialg.probes.sets import draw_set
from ialg.report.claim import Claim, ReportContext, Verdict
from ialg.report.rules import of_head
from ialg.results import Result
from ialg.stats import Estimate
from ialg.task import Floats, Ints, Progress
from ialg.views import Grid, Table, View

PLACES = (*ROLES, "query")
_SEARCH_PAIRS = 128


class OneHead(Intervened, frozen=True, kw_only=True):
    topic = Topic.ALGEBRA
    tasks = ("algebra",)

    head: Annotated[
        str | None,
        Meta(description="LAYER.HEAD. By default, the head with the largest copying effect."),
    ] = None
    n: Several = 256
    facts: Length = None
    seed: Seed = 0


def chosen_head(
    loaded: LoadedModel, request: OneHead, progress: Progress
) -> tuple[Part, list[str]]:
    """The head that a request names, or else the intact model's copying head, and notes."""
    if request.head is not None:
        return one_head(loaded, request.head), []
    search = Heads(score="copy-effect", joint=0, n=_SEARCH_PAIRS, seed=request.seed)
    scores = measure_heads(loaded, search, progress).scores
    part = best_head(scores)
    return part, [f"{part} has the largest copying effect, {scores[part.layer, part.head]:z.2f}."]


class FactAttention(OneHead, frozen=True, kw_only=True):
    """Show where heads attend from the final `=`, by the role of the fact and by its slot."""

    name = "fact-attention"
    title = "Attention by the fact's role"

    dist: Dist = "copy"

    def run(self, loaded: LoadedModel, progress: Progress) -> RoleAttention:
        return attention_by_role(loaded, self, progress)


@dataclass(frozen=True, kw_only=True, repr=False)
class RoleAttention(Result):
    head: str
    roles: tuple[str, ...] = PLACES
    slots: tuple[str, ...] = SLOTS
    attention: Floats  # [layer, head, role, slot]. Each head's adds up to 1
    uniform: Floats  # [role, slot], of a head that attends evenly
    by_role: dict[str, Estimate]  # the chosen head's
    on_answers: dict[str, Estimate]  # and the part of that on the facts' answers

    def view(self) -> View:
        heads = tuple(f"{layer}.{head}" for layer, head in np.ndindex(self.attention.shape[:2]))
        by_head = self.attention.reshape(len(heads), len(PLACES), len(SLOTS))
        rows = tuple(
            (role, e.value, e.low, e.high, float(even))
            for (role, e), even in zip(self.by_role.items(), self.uniform.sum(1), strict=True)
        )
        by_slot = tuple(map(tuple, by_head[heads.index(self.head)].tolist()))
        by_role = tuple(map(tuple, by_head.sum(2).tolist()))
        return self._view(
            f"Attention of head {self.head} from the final =",
            Table("By the fact's role", ("role", "attention", "low", "high", "if even"), rows),
            Grid("By role and slot", PLACES, SLOTS, by_slot, "role", "slot", "attention"),
            Grid("Every head, by role", heads, PLACES, by_role, "head", "role", "attention"),
        )


def by_place(attention: Floats, tokens: Ints) -> Floats:
    """Attention [sequence, ..., position] on prompts, as [sequence, ..., role, slot]."""
    places = np.pad(roles(to_facts(tokens)), ((0, 0), (0, 1)), constant_values=len(ROLES))
    whole = np.concatenate([attention, np.zeros_like(attention[..., :1])], -1)
    by_fact = whole.reshape(*whole.shape[:-1], -1, TOKENS_PER_FACT)
    return np.asarray(np.einsum("s...ft,sfr->s...rt", by_fact, np.eye(len(PLACES))[places]))


def attention_by_role(
    loaded: LoadedModel, request: FactAttention, progress: Progress
) -> RoleAttention:
    under, facts = active(loaded, request), loaded.length(request.facts)
    shape = loaded.model.shape
    batch = draw_set(loaded, request.dist, request.n, facts, request.seed)
    head, notes = chosen_head(loaded, request, portion(progress, 0, 0.5))
    total = np.zeros((shape.layers, shape.heads, len(PLACES), len(SLOTS)))
    even = np.zeros(total.shape[2:])
    chosen = np.empty((2, len(PLACES), len(batch)))
    for reading in readings(loaded.model, batch.tokens, under, portion(progress, 0.5, 1)):
        tokens = batch.tokens[reading.rows]
        placed = by_place(reading.attention, tokens)
        total += placed.sum(0)
        even += by_place(np.full(tokens.shape, 1 / tokens.shape[1]), tokens).sum(0)
        its = placed[:, head.layer, head.head]
        chosen[..., reading.rows] = its.sum(2).T, its[..., SLOTS.index("answer")].T
    by_role, on_answers = (dict(zip(PLACES, map(mean_share, x), strict=True)) for x in chosen)
    return RoleAttention(
        measured_on=loaded.measured_on(request, batch.about, under),
        notes=(*notes, *loaded.length_notes(facts)),
        head=str(head),
        attention=total / len(batch),
        uniform=even / len(batch),
        by_role=by_role,
        on_answers=on_answers,
    )


class HeadOutput(OneHead, frozen=True, kw_only=True):
    """Read a head's output in the vocabulary, beside the symbol that it attends to."""

    name = "head-output"
    title = "What a head writes"

    dist: Dist = "copy"

    def run(self, loaded: LoadedModel, progress: Progress) -> HeadVocabulary:
        return read_head(loaded, self, progress)


@dataclass(frozen=True, kw_only=True, repr=False)
class HeadVocabulary(Result):
    head: str
    top_is: dict[str, Estimate]  # how often the symbol that it raises most is each of these
    push_on: dict[str, Estimate]  # its logit attribution, above the mean of the 16 symbols
    on_answer: dict[str, float]  # every part's attribution to the answer, largest first
    by_attended: Floats  # [the symbol attended to most, the symbol raised]. NaN if it never is

    def view(self) -> View:
        rows = tuple(
            (name, top.value, top.low, top.high, e.value, e.low, e.high)
            for (name, top), e in zip(self.top_is.items(), self.push_on.values(), strict=True)
        )
        columns = ("symbol", "raised most", "low", "high", "logits", "logits low", "logits high")
        cells = tuple(
            tuple(x if np.isfinite(x) else None for x in row) for row in self.by_attended.tolist()
        )
        symbols = VOCABULARY[:SYMBOLS]
        leading = tuple(self.on_answer.items())[:5]
        return self._view(
            f"The output of head {self.head}, in the vocabulary",
            Table("What it raises, in shares of sequences and in logits", columns, rows),
            Table("The parts that raise the answer most", ("part", "logits"), leading),
            Grid("Its logit attribution", symbols, symbols, cells, "attended", "raised", "logits"),
        )


def read_head(loaded: LoadedModel, request: HeadOutput, progress: Progress) -> HeadVocabulary:
    under, facts = active(loaded, request), loaded.length(request.facts)
    batch = draw_set(loaded, request.dist, request.n, facts, request.seed)
    head, notes = chosen_head(loaded, request, portion(progress, 0, 0.5))
    logits, attended = np.empty((len(batch), SYMBOLS), np.float32), np.empty(len(batch), int)
    totals = np.zeros(())
    for reading in readings(loaded.model, batch.tokens, under, portion(progress, 0.5, 1)):
        holds = batch.tokens[reading.rows, :, None] == np.arange(SYMBOLS)
        attention = reading.attention[:, head.layer, head.head, :, None]
        attended[reading.rows] = (attention * holds).sum(1).argmax(1)
        logits[reading.rows] = reading.attribution_of(head)
        relative = reading.attributions - reading.attributions.mean(2, keepdims=True)
        totals = totals + relative[np.arange(len(holds)), :, batch.answers[reading.rows]].sum(0)
    by_part = zip(reading.names, np.ravel(totals / len(batch)).tolist(), strict=True)

    symbols = {
        "answer": batch.answers,
        "attended": attended,
        "left operand": batch.tokens[:, -3],
        "right operand": batch.tokens[:, -2],
    }
    rows, raises = np.arange(len(batch)), logits.max(1) > 0
    by_attended = np.full((SYMBOLS, SYMBOLS), np.nan)
    for symbol in np.unique(attended):
        by_attended[symbol] = logits[attended == symbol].mean(0)
    return HeadVocabulary(
        measured_on=loaded.measured_on(request, batch.about, under),
        notes=(*notes, *loaded.length_notes(facts)),
        head=str(head),
        top_is={k: stats.share((logits.argmax(1) == s) & raises) for k, s in symbols.items()},
        push_on={k: stats.mean(logits[rows, s]) for k, s in symbols.items()},
        on_answer=dict(sorted(by_part, key=lambda part: -part[1])),
        by_attended=by_attended,
    )


def _attends_and_writes(context: ReportContext) -> Verdict:
    head, n, facts = copying_head(context), context.n(256), up_to(context, SHORT)
    looks = context.measure(
        FactAttention(head=str(head), n=n, facts=facts, seed=context.seed), RoleAttention
    )
    writes = context.measure(
        HeadOutput(head=str(head), n=n, facts=facts, seed=context.seed), HeadVocabulary
    )
    on_answers, top, effects = looks.on_answers, writes.top_is["answer"], copy_effects(context)
    effect = of_head(effects, head)
    detail = (
        f"The attention of {head} on the answer of an earlier ab=. It gives "
        f"{on_answers['commuted'].value:.2f} to that of ba=, raises the answer most on "
        f"{top.value:.2f} of sequences, and has a copying effect of {effect.value:z.2f}."
    )
    part, logits = next(iter(writes.on_answer.items()))
    if part != looks.head and logits > 0:
        detail += (
            f" It raises the answer by {writes.on_answer[looks.head]:z.2f} logits directly, and "
            f"{part} by {logits:.2f}."
        )
    holds = on_answers["same"].value >= 0.5 and top.value >= 0.9 and is_causal(effect)
    what = "share of its attention"
    return Verdict(holds, on_answers["same"], detail, looks, (writes, effects), what)


CLAIMS = (
    Claim(
        "copy-attention",
        _attends_and_writes,
        "The copying head attends to the earlier answer, and promotes it.",
        "like an induction head",
        "at least half of its attention is on that answer, which is the symbol that it raises "
        f"most on at least 0.90 of copy sequences, and its effect is at least {LEAST_EFFECT:.2f}",
        revised="the causal effect was added",
    ),
)
