"""The in-context learning score, the loss by position, and what each head adds to the score."""

from dataclasses import dataclass

from ialg import stats
from ialg.errors import InputError
from ialg.induction.stream import CorpusName, HoldPatterns, Stream
from ialg.options import INDUCTIVE, Count, Length, Seed, Topic
from ialg.probes.active import active
from ialg.probes.engine.interventions import ablate
from ialg.probes.heads import Heads, Scores
from ialg.probes.loaded import LoadedModel
from ialg.probes.request import Intervened
from ialg.results import Result
from ialg.task import Floats, Progress
from ialg.views import Chart, Series, Table, View


class Icl(Intervened, frozen=True, kw_only=True):
    """Measure the in-context learning score, and the loss by position."""

    name = "icl"
    title = "In-context learning score"
    topic = Topic.INDUCTION
    tasks = INDUCTIVE

    corpus: CorpusName = None
    hold_patterns: HoldPatterns = False
    n: Count = 256
    facts: Length = None
    seed: Seed = 0

    def run(self, loaded: LoadedModel, progress: Progress) -> InContextLearning:
        return measure_icl(loaded, self, progress)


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
    under, drawn = active(loaded, request), (request.n, request.facts, request.seed)
    if request.hold_patterns and not under:
        raise InputError("--hold-patterns holds them under an ablation. Name one in --ablate.")
    stream = Stream.of(loaded, *drawn, request.corpus, request.hold_patterns)
    scores, losses = stream.measure([(), under] if under else [()], progress)
    return InContextLearning(
        measured_on=loaded.measured_on(request, stream.about, under),
        notes=stream.notes,
        score=stats.mean(scores[-1]),
        intact=stats.mean(scores[0]) if under else None,
        change=stats.mean(scores[1] - scores[0]) if under else None,
        loss=losses[-1],
        intact_loss=losses[0] if under else None,
    )


def icl_effect(
    loaded: LoadedModel, request: Heads, progress: Progress, *, hold_patterns: bool = False
) -> Scores:
    shape, under = loaded.model.shape, active(loaded, request)
    stream = Stream.of(loaded, request.n, request.facts, request.seed, None, hold_patterns)
    variants = [under, *([ablate(head, request.mode), *under] for head in shape.all_heads)]
    scores, _ = stream.measure(variants, progress)
    estimates = [stats.mean(after - scores[0]) for after in scores[1:]]
    return Scores.of(
        shape, estimates, f"{stream.about}; each head ablated by {request.mode}", under
    )
