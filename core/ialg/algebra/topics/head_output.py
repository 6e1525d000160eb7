"""`head-output`: what one head writes at the final `=`, read through the unembedding."""

from dataclasses import dataclass

import numpy as np

from ialg import stats
from ialg.algebra.tokens import SYMBOLS, VOCABULARY
from ialg.algebra.topics.reading import Dist, OneHead, chosen_head, readings
from ialg.probes.active import active
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import portion
from ialg.probes.sets import draw_set
from ialg.results import Result
from ialg.stats import Estimate
from ialg.task import Floats, Progress
from ialg.views import Grid, Table, View


class HeadOutput(OneHead, frozen=True, kw_only=True):
    """Read a head's output in the vocabulary, beside the symbol that it attends to."""

    name = "head-output"

    dist: Dist = "copy"

    def run(self, loaded: LoadedModel, progress: Progress) -> Result:
        return read_head(loaded, self, progress)


@dataclass(frozen=True, kw_only=True, repr=False)
class HeadVocabulary(Result):
    head: str
    top_is: dict[str, Estimate]  # how often the symbol that it raises most is each of these
    push_on: dict[str, Estimate]  # in logits, above its mean push on the 16 symbols
    on_answer: dict[str, float]  # every part's mean push on the answer, largest first
    by_attended: Floats  # [the symbol attended to most, the symbol pushed]. NaN if it never is

    def view(self) -> View:
        rows = tuple(
            (name, top.value, top.low, top.high, push.value, push.low, push.high)
            for (name, top), push in zip(self.top_is.items(), self.push_on.values(), strict=True)
        )
        columns = ("symbol", "raised most", "low", "high", "push", "low", "high")
        cells = tuple(
            tuple(x if np.isfinite(x) else None for x in row) for row in self.by_attended.tolist()
        )
        symbols = VOCABULARY[:SYMBOLS]
        leading = tuple(self.on_answer.items())[:5]
        return self._view(
            f"The output of head {self.head}, in the vocabulary",
            Table("What it raises, in shares of sequences and in logits", columns, rows),
            Table("The parts that raise the answer most", ("part", "push"), leading),
            Grid(
                "Its push on each symbol (across), by the symbol attended", symbols, symbols, cells
            ),
        )


def read_head(loaded: LoadedModel, request: HeadOutput, progress: Progress) -> HeadVocabulary:
    under, facts = active(loaded, request), loaded.length(request.facts)
    batch = draw_set(loaded, request.dist, request.n, facts, request.seed)
    head, notes = chosen_head(loaded, request, portion(progress, 0, 0.5))
    pushes, attended = np.empty((len(batch), SYMBOLS), np.float32), np.empty(len(batch), int)
    totals = np.zeros(())
    for reading in readings(loaded.model, batch.tokens, under, portion(progress, 0.5, 1)):
        holds = batch.tokens[reading.rows, :, None] == np.arange(SYMBOLS)
        attention = reading.attention[:, head.layer, head.head, :, None]
        attended[reading.rows] = (attention * holds).sum(1).argmax(1)
        pushes[reading.rows] = reading.push_of(head)
        relative = reading.pushes - reading.pushes.mean(2, keepdims=True)
        totals = totals + relative[np.arange(len(holds)), :, batch.answers[reading.rows]].sum(0)
    by_part = zip(reading.names, (totals / len(batch)).tolist(), strict=True)

    symbols = {
        "answer": batch.answers,
        "attended": attended,
        "left operand": batch.tokens[:, -3],
        "right operand": batch.tokens[:, -2],
    }
    rows, raises = np.arange(len(batch)), pushes.max(1) > 0
    by_attended = np.full((SYMBOLS, SYMBOLS), np.nan)
    for symbol in np.unique(attended):
        by_attended[symbol] = pushes[attended == symbol].mean(0)
    return HeadVocabulary(
        measured_on=loaded.measured_on(request, batch.about, under),
        notes=(*notes, *loaded.length_notes(facts)),
        head=str(head),
        top_is={k: stats.share((pushes.argmax(1) == s) & raises) for k, s in symbols.items()},
        push_on={k: stats.mean(pushes[rows, s]) for k, s in symbols.items()},
        on_answer=dict(sorted(by_part, key=lambda part: -part[1])),
        by_attended=by_attended,
    )
