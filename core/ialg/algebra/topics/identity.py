"""`identity-heads`: query promotion and identity demotion, by direct logit attribution.

A push is measured above the same part's mean push on the rest of the query's group. A head that
raises the whole closure, or every logit, then scores nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ialg import stats
from ialg.algebra.cells import at
from ialg.algebra.sampler import Sample, draw
from ialg.algebra.tokens import SYMBOLS
from ialg.algebra.topics.reading import best_head, mean_share, paper_group_notes, readings
from ialg.options import Length, Seed, Several
from ialg.probes.active import active
from ialg.probes.engine.interventions import Intervention
from ialg.probes.engine.model import Model
from ialg.probes.heads import Heads, Scores, head_grid
from ialg.probes.loaded import LoadedModel
from ialg.probes.request import Intervened
from ialg.results import Result
from ialg.stats import Estimate
from ialg.task import Floats, Progress
from ialg.views import Table, View


class IdentityHeads(Intervened, frozen=True, kw_only=True):
    """Find query promotion and identity demotion, by direct logit attribution."""

    name = "identity-heads"
    tasks = ("algebra",)

    n: Several = 256
    facts: Length = None
    seed: Seed = 0

    def run(self, loaded: LoadedModel, progress: Progress) -> Result:
        return attribute_identity(loaded, self, progress)


def identity_queries(n: int, facts: int, seed: int) -> Sample:
    """Identity sequences with two different operands, so that the model has a choice."""
    drawn = draw("identity", n + n // 3 + 32, facts, seed)  # at most a sixth are `ee=`
    rows = np.flatnonzero(drawn.facts[:, -1, 0] != drawn.facts[:, -1, 1])[:n]
    about = f"{len(rows):,} identity sequences of {facts:,} facts with two operands, seed {seed}"
    return Sample("identity", about, drawn.facts[rows], drawn.worlds[rows])


@dataclass(frozen=True)
class Push:
    part: str
    on_identity: Estimate
    on_other: Estimate  # the other operand, which is the answer
    promotion: Estimate  # the lesser of those two
    demotion: Estimate  # how far it puts the identity below both the other operand and the rest
    attention: Estimate | None  # a head's, on the identity's symbol wherever that stands

    @staticmethod
    def of(part: str, identity: Floats, other: Floats, attention: Floats | None) -> "Push":
        on_identity, on_other = stats.mean(identity), stats.mean(other)
        return Push(
            part,
            on_identity,
            on_other,
            min(on_identity, on_other, key=lambda push: push.value),
            stats.mean(other * (on_other.value < 0) - identity),
            None if attention is None else mean_share(attention),
        )


def identity_pushes(
    model: Model, sample: Sample, under: Sequence[Intervention], progress: Progress
) -> tuple[list[Push], Push, float]:
    """Each part's push, the logits' own, and the attention on the identity of an even head."""
    a, b, other = sample.facts[:, -1].T.astype(int)
    identity, group = a + b - other, sample.worlds.group
    is_identity, is_other = (np.arange(SYMBOLS) == s[:, None] for s in (identity, other))
    rest = (group == at(group, other[:, None])) & ~is_identity & ~is_other
    contrasts = (
        np.stack([is_identity, is_other], 2) - (rest / rest.sum(1, keepdims=True))[..., None]
    )
    places = sample.batch.tokens == identity[:, None]

    pushed, attended = [], []
    for reading in readings(model, sample.batch.tokens, under, progress):
        parts = np.concatenate([reading.pushes, reading.logits[:, None, :SYMBOLS]], 1)
        pushed.append((parts @ contrasts[reading.rows]).astype(np.float32))
        attended.append((reading.attention * places[reading.rows, None, None]).sum(3))
    by_head = np.concatenate(attended).reshape(len(places), -1).T
    attention = dict(zip(map(str, model.shape.all_heads), by_head, strict=True))
    by_part = zip(
        (*reading.names, "logits"), np.concatenate(pushed).transpose(1, 2, 0), strict=True
    )
    *pushes, total = (Push.of(name, x[0], x[1], attention.get(name)) for name, x in by_part)
    return pushes, total, float(places.mean())


@dataclass(frozen=True, kw_only=True, repr=False)
class IdentityAttribution(Result):
    promotion: Floats  # [layer, head]
    demotion: Floats
    attention: Floats
    even_attention: float
    promoter: Push  # the head that scores most on each
    demoter: Push
    parts: tuple[Push, ...]  # their pushes add up to those of `logits`
    logits: Push

    def view(self) -> View:
        best = (("promotion", self.promoter), ("demotion", self.demoter))
        found = tuple((job, p.part, (e := getattr(p, job)).value, e.low, e.high) for job, p in best)
        parts = tuple(
            (p.part, p.on_identity.value, p.on_other.value) for p in (*self.parts, self.logits)
        )
        return self._view(
            "Query promotion and identity demotion",
            Table("The strongest heads", ("job", "head", "logits", "low", "high"), found),
            head_grid("Query promotion: the lesser push on the two operands", self.promotion),
            head_grid("Identity demotion: the push down on the identity alone", self.demotion),
            head_grid(
                f"Attention on the identity ({self.even_attention:.2f} if even)", self.attention
            ),
            Table(
                "Pushes above the rest of the group, which add up to the logits",
                ("part", "on the identity", "on the other operand"),
                parts,
            ),
        )


def attribute_identity(
    loaded: LoadedModel, request: IdentityHeads, progress: Progress
) -> IdentityAttribution:
    under, facts, shape = (
        active(loaded, request),
        loaded.length(request.facts),
        loaded.model.shape,
    )
    sample = identity_queries(request.n, facts, request.seed)
    parts, total, even = identity_pushes(loaded.model, sample, under, progress)
    heads = {push.part: push for push in parts if push.attention}
    promotion, demotion, attention = (
        np.array([getattr(push, field).value for push in heads.values()]).reshape(shape.layers, -1)
        for field in ("promotion", "demotion", "attention")
    )
    return IdentityAttribution(
        measured_on=loaded.measured_on(request, sample.about, under),
        notes=paper_group_notes(loaded, facts),
        promotion=promotion,
        demotion=demotion,
        attention=attention,
        even_attention=even,
        promoter=heads[str(best_head(promotion))],
        demoter=heads[str(best_head(demotion))],
        parts=tuple(parts),
        logits=total,
    )


def _score(field: str, loaded: LoadedModel, request: Heads, progress: Progress) -> Scores:
    under = active(loaded, request)
    sample = identity_queries(request.n, loaded.length(request.facts), request.seed)
    parts = identity_pushes(loaded.model, sample, under, progress)[0]
    estimates = [getattr(push, field) for push in parts if push.attention]
    return Scores.of(loaded.model.shape, estimates, sample.about, under)


query_promotion = partial(_score, "promotion")
identity_demotion = partial(_score, "demotion")
