"""The test sets that a request names."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cachetools import LRUCache

from ialg.algebra.sampler import Unattainable, sample
from ialg.algebra.task import Algebra
from ialg.errors import InputError
from ialg.experiments.accuracy import Sets
from ialg.experiments.reproduce import flag
from ialg.experiments.request import Request
from ialg.probes.progress import each
from ialg.probes.subject import Subject
from ialg.task import Batch, Progress, silent

FEW = 8  # fewer sequences than this are too few to stand in for each other
SPARE = 64  # drawn to take their place in ablations
FITTING = 2**62  # added to a seed to fit or search on sequences that no request can score on

_SAMPLER_OPTIONS = ("pure", "mix", "structures", "withhold_zero")
_DRAWN: LRUCache[object, Batch] = LRUCache(2**23, lambda batch: batch.tokens.nbytes + 2**14)


@dataclass(frozen=True, eq=False)
class Questions:
    batch: Batch
    others: Batch | None  # what ablations draw on, unless that is the batch


def draw_set(subject: Subject, name: str, n: int, length: int, seed: int, **options: Any) -> Batch:
    """One of the task's test sets. `options` are those of the algebra's sampler."""
    task = subject.task
    of_task = subject.name if subject.run is None else repr(subject.run.config.task)
    key = of_task, name, n, length, seed, *options.items()
    if (batch := _DRAWN.get(key)) is not None:
        return batch
    if not options:
        batch = task.test_set(name, n, length, seed)
    elif isinstance(task, Algebra):
        batch = sample(name, n, length, seed, **{"structures": task.structures, **options})
    else:
        raise InputError(f"{flag(min(options))} applies only to the algebra task.")
    if batch.tokens.nbytes <= 2**20:
        _DRAWN[key] = batch
    return batch


def sampler_options(request: Request) -> dict[str, Any]:
    values = {option: getattr(request, option, None) for option in _SAMPLER_OPTIONS}
    return {k: v for k, v in values.items() if v is not None and v is not False and v != ()}


def questions(
    subject: Subject, request: Any, name: str | None, seed: int | None = None
) -> Questions:
    """A set by a request's `n`, `facts`, `seed` and options. None is the first mechanism."""
    name = subject.task.mechanisms[0] if name is None else name
    seed = request.seed if seed is None else seed
    length, options = subject.length(request.facts), sampler_options(request)
    batch = draw_set(subject, name, request.n, length, seed, **options)
    few = len(batch) < (SPARE if request.mode == "mean" else FEW)  # a mean holds 1/n of its own
    return Questions(
        batch, draw_set(subject, name, SPARE, length, seed + 1, **options) if few else None
    )


def named_sets(
    subject: Subject, request: Sets, notes: list[str], progress: Progress = silent
) -> Iterator[tuple[Questions, Progress]]:
    """The request's set, or each mechanism's, drawn when its turn comes.

    A mechanism that has no such sequences is left out, and `notes` gets the reason.
    """
    names = subject.task.mechanisms if request.dist is None else (request.dist,)
    left_out = 0
    for name, part in each(names, progress):
        try:
            asked = questions(subject, request, name)
        except Unattainable as error:
            left_out += 1
            if left_out == len(names):
                raise
            notes.append(f"{name} is left out. {error}")
        else:
            yield asked, part
