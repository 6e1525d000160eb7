"""What passes between the app and its worker."""

import os
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ialg.experiments import Request
from ialg.views import View

_ROUGH_N = 32

Stamp = tuple[int, ...]


def stamp(path: Path | str) -> Stamp:
    """It changes whenever the file's content does, and costs no reading."""
    try:
        found = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return ()
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


class Job(Struct, frozen=True):
    """Everything that decides a result, so it is also the result's key in the cache."""

    request: Request
    run: str | None
    step: int | None
    model: str | None
    files: tuple[Stamp, ...] = ()  # the weights, and whatever else the request reads

    def rough(self) -> "Job":
        """The same job on so few sequences that it gives a first figure at once."""
        if self.request.slow or getattr(self.request, "n", 0) <= 2 * _ROUGH_N:
            return self
        return replace(self, request=replace(self.request, n=_ROUGH_N))


class Plan(Struct, frozen=True):
    """The worker runs one job, holds the paused ones between batches, and cancels all others."""

    running: Job | None = None
    paused: tuple[Job, ...] = ()
    spare_cores: bool = False  # use one thread, since a training needs the rest


class Advance(Struct, frozen=True):
    job: Job
    done: float
    what: str


class Answer(Struct, frozen=True, eq=False):
    job: Job
    data: dict[str, Any]  # what `--json` prints
    view: View
    shape: tuple[int, int]  # the layers and heads of the model


class Failure(Struct, frozen=True):
    job: Job
    message: str
