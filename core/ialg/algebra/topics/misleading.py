"""`misleading`: queries that do not commute, on which copying the answer of `ba=` goes wrong."""

from dataclasses import dataclass

import numpy as np

from ialg import stats
from ialg.algebra.queries import misleading_queries
from ialg.algebra.topics.copying import copy_effects, copying_head
from ialg.algebra.topics.copying_head import PLACES, OneHead, by_place, chosen_head
from ialg.algebra.topics.lengths import is_solved
from ialg.algebra.topics.reading import mean_share, readings
from ialg.algebra.topics.scope import (
    LEAST_EFFECT,
    LONG,
    is_causal,
    own_structures,
    up_to,
)
from ialg.probes.active import active
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import portion
from ialg.report.claim import Claim, ReportContext, Verdict
from ialg.report.rules import of_head
from ialg.results import Result
from ialg.stats import Estimate
from ialg.task import Bools, Ints, Progress
from ialg.views import Bar, Bars, Cell, Table, View


class Misleading(OneHead, frozen=True, kw_only=True):
    """Ask dihedral queries `ab=` after a `ba=` with another answer, and see what gets copied."""

    name = "misleading"
    title = "When ba= misleads"

    def run(self, loaded: LoadedModel, progress: Progress) -> Misled:
        return mislead(loaded, self, progress)


@dataclass(frozen=True)
class Choices:
    answer: Estimate
    lure: Estimate  # the answer of `ba=`

    def figures(self) -> list[float]:
        return [x for e in (self.answer, self.lure) for x in (e.value, e.low, e.high)]


@dataclass(frozen=True, kw_only=True, repr=False)
class Misled(Result):
    head: str
    model: Choices
    where_solved: Choices  # on the sequences that another algorithm solves
    head_alone: Choices  # the symbol that the head raises most
    overruled: Estimate  # the head's share of lures less the model's
    attention: Estimate  # the head's, on `ba=`
    chance: float

    def view(self) -> View:
        named = {
            "the model": self.model,
            "the model, where an algorithm solves it": self.where_solved,
            f"head {self.head} alone": self.head_alone,
        }
        rows: tuple[tuple[Cell, ...], ...] = tuple(
            (name, *c.figures(), c.lure.n) for name, c in named.items() if c.lure.n
        )
        columns = ("who", "the answer", "low", "high", "that of ba=", "ba= low", "ba= high", "n")
        more = {
            "its attention on ba=": self.attention,
            "misled more than the model": self.overruled,
        }
        table = Table(f"What is chosen (chance {self.chance:.2f})", columns, rows)
        bars = tuple(
            Bar(name, e.value, e.low, e.high, series, ((self.chance, "chance"),))
            for name, c in named.items()
            for series, e in (("the answer", c.answer), ("that of ba=", c.lure))
            if e.n
        )
        return self._view(
            "Queries whose ba= misleads",
            Bars(table.title, "share of queries", bars, (0, 1), table),
            Table(
                f"Head {self.head}",
                ("measure", "share", "low", "high"),
                tuple((name, e.value, e.low, e.high) for name, e in more.items()),
            ),
        )


def mislead(loaded: LoadedModel, request: Misleading, progress: Progress) -> Misled:
    under, facts = active(loaded, request), loaded.length(request.facts)
    drawn = misleading_queries(request.n, facts, request.seed, own_structures(loaded))
    batch, (head, notes) = drawn.batch, chosen_head(loaded, request, portion(progress, 0, 0.5))
    predicted, raised = np.empty((2, len(batch)), int)
    attention = np.empty(len(batch))
    for reading in readings(loaded.model, batch.tokens, under, portion(progress, 0.5, 1)):
        rows, logits = reading.rows, reading.attribution_of(head)
        predicted[rows] = reading.logits.argmax(1)
        raised[rows] = np.where(logits.max(1) > 0, logits.argmax(1), -1)
        placed = by_place(reading.attention[:, head.layer, head.head], batch.tokens[rows])
        attention[rows] = placed[:, PLACES.index("commuted")].sum(1)

    def choices(symbols: Ints, rows: Bools | slice = slice(None)) -> Choices:
        return Choices(*(stats.share((symbols == s)[rows]) for s in (batch.answers, drawn.lures)))

    return Misled(
        measured_on=loaded.measured_on(request, batch.about, under),
        notes=(*notes, *loaded.length_notes(facts)),
        head=str(head),
        model=choices(predicted),
        where_solved=choices(predicted, is_solved(batch)),
        head_alone=choices(raised),
        overruled=stats.paired(raised == drawn.lures, predicted == drawn.lures),
        attention=mean_share(attention),
        chance=float(batch.chance.mean()),
    )


def _misled(context: ReportContext) -> Verdict:
    head = copying_head(context)
    request = Misleading(
        head=str(head), n=context.n(256), facts=up_to(context, LONG), seed=context.seed
    )
    result = context.measure(request, Misled)
    effects = copy_effects(context, "copy-effect-commutative")
    lure, effect = result.head_alone.lure, of_head(effects, head)
    detail = (
        f"How often {head} raises the wrong answer of ba= most. The model gives it on "
        f"{result.model.lure.value:.2f} of sequences, and the right one on "
        f"{result.model.answer.value:.2f}. On commutative pairs the head's effect is "
        f"{effect.value:z.2f}."
    )
    corrected = result.overruled.low > 0 and result.model.answer.low > result.head_alone.answer.high
    holds = lure.value >= 0.5 and corrected and is_causal(effect)
    return Verdict(holds, lure, detail, result, (effects,), "share of sequences that mislead it")


CLAIMS = (
    Claim(
        "copy-misled",
        _misled,
        "In a dihedral group ba= misleads the copying head, and the model corrects it.",
        "other mechanisms refine the prediction",
        "the head raises the wrong answer most on at least half of the sequences, by the intervals "
        "the model gives it less often and the right one more often, and the head's effect on "
        f"commutative pairs is at least {LEAST_EFFECT:.2f}",
        cost=2,
        revised="the causal effect and the right answer were added",
    ),
)
