"""The sequences behind an accuracy: those that were wrong, or that an intervention broke."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ialg.probes.engine.evaluation import Evaluation
from ialg.probes.engine.running import other_rows
from ialg.probes.loaded import LoadedModel
from ialg.probes.sets import Questions
from ialg.task import Batch


@dataclass(frozen=True)
class Example:
    text: str  # with its answer
    answer: str | None
    prediction: str
    intact_prediction: str
    probability: float  # of the answer
    source: str | None  # the sequence that activations were resampled from
    line: int | None = None  # in the file


def examples(
    loaded: LoadedModel, request: Any, asked: Questions, intact: Evaluation, after: Evaluation
) -> dict[int, Example]:
    """Those that the request shows, by row. A query without an answer is shown unasked."""
    shown = {
        "none": ~after.known,
        "wrong": after.known & ~after.correct,
        "broken": intact.correct & ~after.correct,
        "all": np.ones(len(after.batch), bool),
    }
    rows = np.flatnonzero(shown[request.show])[: request.most].tolist()
    batch, pool = asked.batch, asked.batch if asked.others is None else asked.others
    resampled = rows and after.interventions and request.mode == "resample"
    donors = other_rows(batch.tokens, pool.tokens) if resampled else None
    return {
        row: Example(
            text=_text(loaded, batch, row),
            answer=loaded.token_text(int(batch.answers[row])) if batch.answers[row] >= 0 else None,
            prediction=loaded.token_text(int(after.predictions[row])),
            intact_prediction=loaded.token_text(int(intact.predictions[row])),
            probability=float(after.probabilities[row]),
            source=None if donors is None else _text(loaded, pool, donors[row]),
        )
        for row in rows
    }


def _text(loaded: LoadedModel, batch: Batch, row: int) -> str:
    tokens = [*batch.tokens[row].tolist(), int(batch.answers[row])]
    words = ("?" if token < 0 else loaded.token_text(token) for token in tokens)
    return ("" if loaded.task_name == "algebra" else " ").join(words)
