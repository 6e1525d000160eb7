"""The sequences behind an accuracy: those that were wrong, or that an intervention broke."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ialg.probes.engine.evaluation import Evaluation
from ialg.probes.engine.running import other_rows
from ialg.probes.loaded import LoadedModel
from ialg.probes.sets import QuestionSet


@dataclass(frozen=True)
class Example:
    text: str  # with its answer
    answer: str | None
    prediction: str
    intact_prediction: str
    probability: float  # of the answer
    source: str | None  # the sequence that activations were taken from
    line: int | None = None  # in the file
    ideal: float | None = None  # the ideal observer's probability of the answer


def examples(
    loaded: LoadedModel, request: Any, asked: QuestionSet, intact: Evaluation, after: Evaluation
) -> tuple[Example, ...]:
    """Those that the request shows. A query without an answer is shown unasked."""
    shown = {
        "none": ~after.known,
        "wrong": after.known & ~after.correct,
        "broken": intact.correct & ~after.correct,
        "all": np.ones(len(after.batch), bool),
    }
    places, found = np.flatnonzero(shown[request.show])[: request.most], {}
    for group, its_places in zip(asked.groups, asked.rows, strict=True):
        if not len(rows := np.flatnonzero(np.isin(its_places, places))):
            continue
        batch, sources = group.batch[rows], None
        if group.paired is not None:
            sources = group.paired[rows]
        elif request.mode == "resample" and (request.ablate or request.keep or request.patch):
            pool = group.batch if group.others is None else group.others
            sources = pool[other_rows(group.batch.tokens, pool.tokens)[rows]]
        posterior = loaded.task.ideal(batch)
        for row, place in enumerate(its_places[rows].tolist()):
            own = None if asked.file is None else asked.file.symbols(place)
            said = batch.answers[row], after.predictions[place], intact.predictions[place]
            answer, *predictions = (loaded.token_text(int(token), own) for token in said)
            found[place] = Example(
                loaded.text(batch, row) if asked.file is None else asked.file.text(place),
                answer if batch.answers[row] >= 0 else None,
                predictions[0],
                predictions[1],
                probability=float(after.probabilities[place]),
                source=None if sources is None else loaded.text(sources, row, own),
                line=None if asked.file is None else asked.file.lines[place],
                ideal=None if posterior is None else float(posterior[row, batch.answers[row]]),
            )
    return tuple(found[place] for place in places.tolist())
