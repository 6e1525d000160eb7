"""What passes between the app and its worker."""

from __future__ import annotations

import os
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ialg.files import user_path
from ialg.runs.folder import Run
from ialg.task import Task
lazy from ialg.pretrained.language import Language
lazy from ialg.probes.request import Request
lazy from ialg.results import Result
lazy from ialg.views import View

_ROUGH_N = 32

type Stamp = tuple[int, ...]


def stamp(path: Path | str) -> Stamp:
    """It changes whenever the file's content does, and costs no reading."""
    try:
        found = os.stat(path)  # noqa: PTH116
    except OSError, ValueError:
        return ()
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


class Job(Struct, frozen=True):
    """Everything that decides a result, so it is also the result's key in the cache."""

    request: Request
    run: str | None
    step: int | None
    model: str | None
    files: tuple[Stamp, ...] = ()  # the weights, and whatever else the request reads
    own_sequences: bool = False  # they come from the user's file, and none are drawn
    may_fetch: bool = False  # a checkpoint that is not on this machine

    @property
    def n(self) -> int:
        """How many sequences it draws, if it has that option."""
        drawn = "n" in self.request.__struct_fields__ and not self.own_sequences
        return getattr(self.request, "n", 0) if drawn else 0

    def rough(self) -> Job:
        """The same job on so few sequences that it gives a first figure at once."""
        if self.request.slow or self.n <= 2 * _ROUGH_N:
            return self
        return replace(self, request=replace(self.request, n=_ROUGH_N))


def task_of(run: Run | None) -> Task | type[Task]:
    """A pretrained model's is made only in the worker, but its class has the names."""
    if run:
        return run.task
    return Language


def job_on(request: Request, run: Run | None, step: int | None, model: str | None) -> Job:
    names = (getattr(request, option, None) for option in ("file", "pairs"))
    own = task_of(run).pair_names
    files = [stamp(user_path(name)) for name in names if name and name not in own]
    weights = _stamps(run.checkpoint(step) if run and step is not None else model)
    return Job(
        request, run.reference if run else None, step, model, (*files, *weights), bool(files)
    )


def _stamps(weights: Path | str | None) -> list[Stamp]:
    """Of a checkpoint, or of each file in a pretrained model's folder."""
    if weights is None:
        return []
    path = user_path(weights)
    try:
        return [stamp(file) for file in sorted(path.iterdir())]
    except OSError, ValueError:
        return [stamp(path)]


class Orders(Struct, frozen=True):
    """The worker runs one job, holds the paused ones between batches, and cancels all others."""

    running: Job | None = None
    paused: tuple[Job, ...] = ()
    spare_cores: bool = False  # use one thread, since a training needs the rest


class Advance(Struct, frozen=True):
    job: Job
    done: float
    what: str


class Answer[R: Result](Struct, frozen=True, eq=False):
    job: Job
    result: R
    view: View
    shape: tuple[int, int]  # the layers and heads of the model
    partial: bool = False  # the job is still running, and this is what it has so far


class Failure(Struct, frozen=True):
    job: Job
    message: str
    needs_fetch: bool = False


type AnyAnswer = Answer[Result]
Message = Advance | Answer | Failure  # type: ignore[type-arg]
