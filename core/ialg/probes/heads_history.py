"""`heads-history`: a score for every head at each checkpoint."""

from dataclasses import dataclass, replace

import numpy as np

from ialg.options import Count
from ialg.probes.heads import Heads, JointSize, measure_heads
from ialg.probes.history import Checkpoints, checkpoints, span_of, training_marks
from ialg.probes.loaded import LoadedModel
from ialg.reproduce import refuse_unused
from ialg.results import Result
from ialg.task import Floats, Progress
from ialg.views import Chart, Grid, Series, View


class HeadsHistory(Heads, frozen=True, kw_only=True):
    """Map a head score by heads and checkpoints, to see when each head takes up its job."""

    name = "heads-history"
    title = "Head scores through training"
    slow = True
    spans_training = True

    joint: JointSize = 0
    n: Count = 64
    checkpoints: Checkpoints = 40

    def run(self, loaded: LoadedModel, progress: Progress) -> ScoreHistory:
        return heads_history(loaded, self, progress)


@dataclass(frozen=True, kw_only=True, repr=False)
class ScoreHistory(Result):
    score: str
    about: str
    n: int
    steps: tuple[int, ...]
    stages: tuple[tuple[float, str], ...]
    scores: Floats  # [checkpoint, layer, head]

    def view(self) -> View:
        names = tuple(f"{layer}.{head}" for layer, head in np.ndindex(self.scores.shape[1:]))
        by_head = self.scores.reshape(len(self.steps), -1).T
        cells = tuple(tuple(x if np.isfinite(x) else None for x in row) for row in by_head.tolist())
        leading = np.argsort(-np.nan_to_num(np.abs(by_head)).max(1), kind="stable")[:4]
        series = tuple(Series(names[i], self.steps, tuple(by_head[i].tolist())) for i in leading)
        return self._view(
            f"Heads through training: {self.score}",
            Grid(
                f"{self.about}, by head and step",
                names,
                tuple(map(str, self.steps)),
                cells,
                "head",
                "step",
                self.score,
            ),
            Chart("The heads that score most", "step", self.score, series, self.stages),
        )


def heads_history(loaded: LoadedModel, request: HeadsHistory, progress: Progress) -> ScoreHistory:
    refuse_unused(request, ["joint"], "does not apply through training")
    found = [
        measure_heads(then, request, part)
        for then, part in checkpoints(loaded, request.checkpoints, progress)
    ]
    steps, last = [result.measured_on.step or 0 for result in found], found[-1]
    return ScoreHistory(
        measured_on=replace(last.measured_on, sequences=span_of(steps, last.measured_on.sequences)),
        notes=last.notes,
        score=last.score,
        about=last.about,
        n=last.n,
        steps=tuple(steps),
        stages=training_marks(loaded),
        scores=np.stack([result.scores for result in found]),
    )
