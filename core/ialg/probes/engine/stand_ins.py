"""The sequences whose activations replace a part that is ablated.

They must carry nothing of the base's answer. Independent draws do not, so a drawn set stands in
for itself. A user's sequences may be sorted by their answers, or all have the same one.
"""

from collections.abc import Iterable
from dataclasses import replace
from zlib import crc32

import numpy as np

from ialg.errors import InputError
from ialg.probes.engine.interventions import Intervention
from ialg.task import Batch, Ints, Task

FEW = 8  # fewer sequences than this are too few to stand in for each other
SPARE = 64  # drawn to take their place


def needs_stand_ins(interventions: Iterable[Intervention]) -> bool:
    return any(intervention.source in ("other", "mean") for intervention in interventions)


def stand_ins(batch: Batch, task: Task | None, seed: int = 0) -> Batch | None:
    """One for each sequence, whatever their order. None where the batch stands in for itself.

    Where the task's symbols can be renamed, it is another of the sequences with its symbols
    renamed at random. Elsewhere it is one with another answer.
    """
    if batch.drawn or not len(batch):
        return None
    different, first, which = np.unique(
        batch.tokens, axis=0, return_index=True, return_inverse=True
    )
    rng = np.random.default_rng([seed, crc32(different.astype(np.int32).tobytes())])
    if task is None or not task.interchangeable:
        return batch[first[_with_other_answers(batch.answers[first], rng)][which]]
    if len(different) < FEW:
        length = task.length_of(batch.tokens.shape[1])
        return _renamed(task.test_set("train", SPARE, length, seed), task, rng)
    ring = rng.permutation(len(different))
    following = np.roll(ring, -1)[ring.argsort()]
    return _renamed(batch[first[following]], task, rng)[which]


def _renamed(batch: Batch, task: Task, rng: np.random.Generator) -> Batch:
    names, symbols = np.arange(len(task.vocabulary)), np.array(task.interchangeable)
    tables = np.tile(names.astype(batch.tokens.dtype), (len(batch), 1))
    tables[:, symbols] = rng.permuted(tables[:, symbols], axis=1)
    answers = np.take_along_axis(tables, batch.answers[:, None], 1)[:, 0]
    return replace(
        batch,
        tokens=np.take_along_axis(tables, batch.tokens, 1),
        answers=np.where(batch.answers < 0, -1, answers),
    )


def _with_other_answers(answers: Ints, rng: np.random.Generator) -> Ints:
    """For each row, one at random whose answer differs. An unknown answer differs from all."""
    labels = np.where(answers < 0, -1 - np.arange(len(answers)), answers)
    order = labels.argsort(kind="stable")
    start, stop = (labels[order].searchsorted(labels, side) for side in ("left", "right"))
    if (stop - start == len(labels)).any():
        raise InputError(
            "Resampling needs a second, different sequence of the same length, with another "
            "answer. Give more sequences, or ablate with the mode zero."
        )
    pick = rng.integers(len(labels) - (stop - start))
    return np.asarray(order[np.where(pick < start, pick, pick + stop - start)])
