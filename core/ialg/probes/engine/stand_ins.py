"""The sequences whose activations replace a part that is ablated.

They must carry nothing of the base's answer. Independent draws do not, so a drawn set stands in
for itself. A user's sequences may be sorted by their answers, or mostly have the same one.
"""

from collections.abc import Iterable, Sequence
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


def stand_ins(
    groups: Sequence[Batch], task: Task | None, seed: int = 0
) -> tuple[list[Batch | None], tuple[str, ...]]:
    """For each of a set's lengths, what its ablations draw on. And what a reader should know.

    None is the group itself. Nothing depends on the order of the sequences.
    """
    different = [_different(batch) for batch in groups]
    found, strangers, from_training = list[Batch | None](), 0, False
    for batch, (distinct, which) in zip(groups, different, strict=True):
        if not len(batch) or (batch.drawn and len(batch) >= FEW):
            found.append(None)
            continue
        rng = np.random.default_rng([seed, crc32(distinct.tokens.astype(np.int32).tobytes())])
        if task is not None and task.interchangeable:
            others, borrowed = _renamed_others(distinct, task, rng)
        else:
            lenders = [one for one, _ in different]
            if task is not None and len(np.unique(distinct.answers)) < FEW:
                spare = task.spare_groups(task.length_of(distinct.tokens.shape[1]))
                lenders, from_training = spare or lenders, bool(spare)
            others, borrowed = _with_any_answer(distinct, lenders, rng)
        found.append(others[which] if len(others) == len(distinct) else others)
        strangers += len(batch) if borrowed else 0
    if not strangers:
        return found, ()
    from_training |= task is not None and bool(task.interchangeable)
    lender = (
        "the training distribution" if from_training else "other lengths, aligned at their ends"
    )
    return found, (
        f"For {strangers:,} of the sequences there are too few others of the same length, "
        f"so their ablations draw on {lender}.",
    )


def _different(batch: Batch) -> tuple[Batch, Ints]:
    """Its different sequences, sorted. And each row's place among them."""
    order = batch.answers.argsort(kind="stable")  # a prompt may occur with several answers
    _, first, which = np.unique(batch.tokens[order], axis=0, return_index=True, return_inverse=True)
    return batch[order[first]], which[order.argsort()]


def _renamed_others(distinct: Batch, task: Task, rng: np.random.Generator) -> tuple[Batch, bool]:
    """Another sequence for each, with its symbols renamed at random. Or some that are drawn."""
    borrowed = len(distinct) < FEW and task.ordinary_set is not None
    if borrowed:
        length, seed = task.length_of(distinct.tokens.shape[1]), int(rng.integers(2**62))
        others = task.test_set(task.ordinary_set or "", SPARE, length, seed)
    elif len(distinct) < FEW:
        others = distinct[np.arange(SPARE) % len(distinct)]
    else:
        ring = rng.permutation(len(distinct))
        others = distinct[np.roll(ring, -1)[ring.argsort()]]
    names, symbols = np.arange(len(task.vocabulary)), np.array(task.interchangeable)
    tables = np.tile(names.astype(others.tokens.dtype), (len(others), 1))
    tables[:, symbols] = rng.permuted(tables[:, symbols], axis=1)
    answers = np.take_along_axis(tables, others.answers[:, None], 1)[:, 0]
    tokens = np.take_along_axis(tables, others.tokens, 1)
    renamed = replace(others, tokens=tokens, answers=np.where(others.answers < 0, -1, answers))
    return renamed, borrowed


def _with_any_answer(
    distinct: Batch, groups: Sequence[Batch], rng: np.random.Generator
) -> tuple[Batch, bool]:
    """Another sequence for each, whose answer is drawn evenly from those that there are.

    Where its own length has few answers, the set's other lengths give more.
    """
    pool, length = distinct, distinct.tokens.shape[1]
    if (kinds := _labels(distinct.answers).max() + 1) < FEW:
        lenders = [distinct, *(group for group in groups if group is not distinct)]
        answers = np.concatenate([group.answers for group in lenders])
        if _labels(answers).max() + 1 > kinds:
            tokens = np.concatenate([_fitted(group.tokens, length) for group in lenders])
            pool = Batch(distinct.name, distinct.about, tokens, answers, np.zeros(len(tokens)))
    labels, own = _labels(pool.answers), np.arange(len(distinct))
    counts = np.bincount(labels)
    if len(counts) < 2:
        raise InputError(
            "Resampling needs a second, different sequence with another answer. "
            "Give more sequences, or ablate with the mode zero."
        )
    alone = counts[labels[own]] == 1  # then no other sequence has its answer
    label = rng.integers(len(counts) - alone)
    label += alone & (label >= labels[own])
    same, order = label == labels[own], labels.argsort(kind="stable")
    place = (counts.cumsum() - counts)[label] + rng.integers(counts[label] - same)
    place += same & (place >= order.argsort()[own])
    return pool[order[place]], pool is not distinct


def _labels(answers: Ints) -> Ints:
    """The answers, numbered from 0. One that is not known differs from all."""
    apart = np.where(answers < 0, -1 - np.arange(len(answers)), answers)
    return np.unique(apart, return_inverse=True)[1]


def _fitted(tokens: Ints, length: int) -> Ints:
    """The first token, which may be a start token, and then the end of the rest, repeated."""
    if tokens.shape[1] == 1 or length == 1:
        return tokens[:, [-1] * length]
    return tokens[:, np.append(0, 1 + np.arange(1 - length, 0) % (tokens.shape[1] - 1))]
