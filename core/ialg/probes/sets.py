"""The test sets that a request names."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from cachetools import LRUCache
from msgspec import Meta

from ialg.algebra.sampler import sample
from ialg.algebra.task import Algebra
from ialg.errors import InputError, Unattainable
from ialg.options import Count, Length, Seed
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import each
from ialg.probes.request import Intervened, Request
from ialg.reproduce import flag
from ialg.task import Batch, Progress, silent

FEW = 8  # fewer sequences than this are too few to stand in for each other
SPARE = 64  # drawn to take their place in ablations
FITTING = 2**62  # added to a seed to fit or search on sequences that no request can score on

_SAMPLER_OPTIONS = ("pure", "mix", "structures", "withhold_zero")
_DRAWN: LRUCache[object, Batch] = LRUCache(2**23, lambda batch: batch.tokens.nbytes + 2**14)


class Sets(Intervened, frozen=True, kw_only=True):
    """A request that names test sets."""

    dist: Annotated[
        str | None, Meta(description="One distribution. By default, each mechanism's.")
    ] = None
    pure: Annotated[bool, Meta(description="Only sequences that no other algorithm solves.")] = (
        False
    )
    mix: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None,
        Meta(description="The probability of one more structure in a sequence. By default, 0.7."),
    ] = None
    structures: Annotated[
        tuple[str, ...],
        Meta(description="Structures or families to draw from. By default, the training groups."),
    ] = ()
    withhold_zero: Annotated[bool, Meta(description="Never give symbol 0 to an identity.")] = False
    n: Count = 512
    facts: Length = None
    seed: Seed = 0


@dataclass(frozen=True, eq=False)
class Questions:
    batch: Batch
    others: Batch | None  # what ablations draw on, unless that is the batch


def draw_set(
    loaded: LoadedModel, name: str, n: int, length: int, seed: int, **options: Any
) -> Batch:
    """One of the task's test sets. `options` are those of the algebra's sampler."""
    task = loaded.task
    of_task = loaded.model.key if loaded.is_pretrained else repr(loaded.its_run().config.task)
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
    loaded: LoadedModel, request: Any, name: str | None, seed: int | None = None
) -> Questions:
    """A set by a request's `n`, `facts`, `seed` and options. None is the first mechanism."""
    name = loaded.task.mechanisms[0] if name is None else name
    seed = request.seed if seed is None else seed
    length, options = loaded.length(request.facts), sampler_options(request)
    batch = draw_set(loaded, name, request.n, length, seed, **options)
    few = len(batch) < (SPARE if request.mode == "mean" else FEW)  # a mean holds 1/n of its own
    return Questions(
        batch, draw_set(loaded, name, SPARE, length, seed + 1, **options) if few else None
    )


def named_sets(
    loaded: LoadedModel, request: Sets, notes: list[str], progress: Progress = silent
) -> Iterator[tuple[Questions, Progress]]:
    """The request's set, or each mechanism's, drawn when its turn comes.

    A mechanism that has no such sequences is left out, and `notes` gets the reason.
    """
    names = loaded.task.mechanisms if request.dist is None else (request.dist,)
    left_out = 0
    for name, part in each(names, progress):
        try:
            asked = questions(loaded, request, name)
        except Unattainable as error:
            left_out += 1
            if left_out == len(names):
                raise
            notes.append(f"{name} is left out. {error}")
        else:
            yield asked, part
