"""`fact-attention`: where heads look from the final `=`, by the role of the fact and its slot."""

from dataclasses import dataclass

import numpy as np

from ialg.algebra.roles import ROLES, roles
from ialg.algebra.tokens import TOKENS_PER_FACT, to_facts
from ialg.algebra.topics.reading import Dist, OneHead, chosen_head, mean_share, readings
from ialg.probes.active import active
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import portion
from ialg.probes.sets import draw_set
from ialg.results import Result
from ialg.stats import Estimate
from ialg.task import Floats, Ints, Progress
from ialg.views import Grid, Table, View

PLACES = (*ROLES, "query")
SLOTS = ("comma", "left", "right", "equals", "answer")


class FactAttention(OneHead, frozen=True, kw_only=True):
    """Show where heads attend from the final `=`, by the role of the fact and by its slot."""

    name = "fact-attention"

    dist: Dist = "copy"

    def run(self, loaded: LoadedModel, progress: Progress) -> Result:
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
        by_slot, by_role = by_head[heads.index(self.head)].tolist(), by_head.sum(2).tolist()
        return self._view(
            f"Attention of head {self.head} from the final =",
            Table("By the fact's role", ("role", "attention", "low", "high", "if even"), rows),
            Grid("By role and slot", PLACES, SLOTS, tuple(map(tuple, by_slot))),
            Grid("Every head, by role", heads, PLACES, tuple(map(tuple, by_role))),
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
    under, facts, shape = (
        active(loaded, request),
        loaded.length(request.facts),
        loaded.model.shape,
    )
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
