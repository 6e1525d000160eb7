"""One job's progress, shared among its parts."""

import logging
from collections.abc import Iterator, Sequence

lazy from rich.filesize import decimal

from ialg.task import Progress


def portion(progress: Progress, start: float, end: float, what: str = "") -> Progress:
    """The Progress of a part that takes the job from `start` to `end`. `what` names the part."""

    def report(done: float, inner: str) -> None:
        progress(start + (end - start) * done, what or inner)

    return report


def each[T](items: Sequence[T], progress: Progress) -> Iterator[tuple[T, Progress]]:
    """Each item, with an equal portion of the job."""
    for i, item in enumerate(items):
        yield item, portion(progress, i / len(items), (i + 1) / len(items))


def announce_download(what: str, size: int, progress: Progress) -> None:
    """Say how many bytes are about to be fetched, in the log too, which outlasts a progress bar."""
    if size:
        message = f"Fetching {what}: {decimal(size)}"
        logging.getLogger("ialg").warning(message)
        progress(0, message)
