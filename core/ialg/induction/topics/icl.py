"""The in-context learning score, the loss by position, and what each head adds to the score."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ialg import stats
from ialg.induction.score import describe_windows, icl_scores
from ialg.induction.task import Induction
from ialg.options import INDUCTIVE, Count, Length, Seed
from ialg.probes.active import active
from ialg.probes.engine.interventions import Intervention, ablate
from ialg.probes.engine.running import chunks
from ialg.probes.heads import Heads, Scores
from ialg.probes.loaded import LoadedModel
from ialg.probes.request import Intervened
from ialg.probes.sets import FEW, SPARE
from ialg.probes.trials import token_losses
from ialg.results import Result
from ialg.task import Floats, Ints, Progress, silent
from ialg.views import Chart, Series, Table, View


class Icl(Intervened, frozen=True, kw_only=True):
    """Measure the in-context learning score, and the loss by position."""

    name = "icl"
    tasks = INDUCTIVE

    n: Count = 256
    facts: Length = None
    seed: Seed = 0

    def run(self, loaded: LoadedModel, progress: Progress) -> Result:
        return measure_icl(loaded, self, progress)


@dataclass(frozen=True, eq=False)
class Stream:
    """Held-out sequences [n, position + 1] of the training distribution."""

    loaded: LoadedModel
    tokens: Ints
    others: Ints | None  # what ablations draw on, unless that is the stream
    about: str

    @staticmethod
    def of(loaded: LoadedModel, n: int, length: int | None, seed: int) -> "Stream":
        task, length = loaded.task, loaded.length(length)
        assert isinstance(task, Induction)
        tokens, about = task.held_out(n, length, seed)
        # The mean of a small set would give each sequence back a share of its own output.
        others = task.held_out(max(n, FEW), length, seed + 1)[0][:, :-1] if n < SPARE else None
        return Stream(loaded, tokens, others, f"{about}; {describe_windows(length)}")

    def measure(
        self, variants: Sequence[Sequence[Intervention]], progress: Progress = silent
    ) -> tuple[Floats, Floats]:
        """Each variant's scores [variant, sequence], and its mean loss [variant, position]."""
        inputs, answers = self.tokens[:, :-1], self.tokens[:, 1:]
        scores = np.empty((len(variants), len(inputs)))
        totals = np.zeros((len(variants), inputs.shape[1]))
        for chunk in chunks(self.loaded.model, inputs, others=self.others):
            for i, logits in enumerate(chunk.logits(variants, last=False)):
                losses = token_losses(logits, answers[chunk.rows]).numpy()
                scores[i, chunk.rows] = icl_scores(losses)
                totals[i] += losses.sum(0)
                done = chunk.rows.start + len(losses) * (i + 1) / len(variants)
                progress(done / len(inputs), "Measuring the loss by position")
        return scores, totals / len(inputs)


@dataclass(frozen=True, kw_only=True, repr=False)
class InContextLearning(Result):
    score: stats.Estimate  # under the interventions
    intact: stats.Estimate | None
    change: stats.Estimate | None
    loss: Floats  # [position]
    intact_loss: Floats | None

    def view(self) -> View:
        named = {"intact": self.intact, "ablated" if self.intact else "score": self.score}
        named["change"] = self.change
        rows = tuple((name, e.value, e.low, e.high, e.n) for name, e in named.items() if e)
        x = tuple(range(1, len(self.loss) + 1))
        curves = {"intact": self.intact_loss, "ablated" if self.intact else "loss": self.loss}
        series = (Series(name, x, tuple(y.tolist())) for name, y in curves.items() if y is not None)
        return self._view(
            "In-context learning",
            Table("The score, with 95% intervals", ("", "nats", "low", "high", "n"), rows),
            Chart("Loss by position", "token", "nats", tuple(series)),
        )


def measure_icl(loaded: LoadedModel, request: Icl, progress: Progress) -> InContextLearning:
    under = active(loaded, request)
    stream = Stream.of(loaded, request.n, request.facts, request.seed)
    scores, losses = stream.measure([(), under] if under else [()], progress)
    return InContextLearning(
        measured_on=loaded.measured_on(request, stream.about, under),
        notes=loaded.length_notes(loaded.length(request.facts)),
        score=stats.mean(scores[-1]),
        intact=stats.mean(scores[0]) if under else None,
        change=stats.mean(scores[1] - scores[0]) if under else None,
        loss=losses[-1],
        intact_loss=losses[0] if under else None,
    )


def icl_effect(loaded: LoadedModel, request: Heads, progress: Progress) -> Scores:
    shape, under = loaded.model.shape, active(loaded, request)
    stream = Stream.of(loaded, request.n, request.facts, request.seed)
    variants = [under, *([ablate(head, request.mode), *under] for head in shape.all_heads)]
    scores, _ = stream.measure(variants, progress)
    estimates = [stats.mean(after - scores[0]) for after in scores[1:]]
    return Scores.of(
        shape, estimates, f"{stream.about}; each head ablated by {request.mode}", under
    )
