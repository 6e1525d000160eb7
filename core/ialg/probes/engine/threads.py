"""Jobs side by side, each on its own threads. A small model's products divide badly among them."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from threading import Event, Lock

lazy import torch

from ialg.task import Progress

_MOST = 4  # more would mostly wait for the interpreter's lock


def free_threads() -> int:
    """Only under OpenMP does each thread have its own number of threads."""
    openmp = torch.backends.openmp.is_available()  # type: ignore[no-untyped-call]
    return min(torch.get_num_threads(), _MOST) if openmp else 1


def side_by_side[T](jobs: Sequence[Callable[[Progress], T]], progress: Progress) -> list[T]:
    """Each job's result. They should be equally long, as the first one reports for all.

    `progress` is called in this thread alone. While it waits all jobs wait, and its error ends all.
    """
    if len(jobs) == 1:
        return [jobs[0](progress)]
    threads, gate, over = torch.get_num_threads(), Lock(), Event()

    def take_share() -> None:
        torch.get_num_threads()  # a new thread's first call sets its number, so that goes first
        torch.set_num_threads(threads // len(jobs))

    def lead(done: float, what: str) -> None:
        with gate:
            progress(done, what)

    def follow(done: float, what: str) -> None:
        with gate:
            if over.is_set():
                raise CancelledError

    pool = ThreadPoolExecutor(len(jobs) - 1, initializer=take_share)
    try:
        take_share()
        others = [pool.submit(job, follow) for job in jobs[1:]]
        return [jobs[0](lead), *(other.result() for other in others)]
    finally:
        over.set()
        pool.shutdown()
        torch.set_num_threads(threads)
