"""Training several runs side by side, on the cores or GPUs that there are."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from typing import Any

import msgspec
import torch

from ialg.devices import choose_device
from ialg.errors import InputError
from ialg.model.memory import keep_freed_memory
from ialg.registry import blaming_plugins
from ialg.runs.folder import MANIFEST
from ialg.training import loop
from ialg.training.machine import MOST_THREADS, cores
from ialg.training.sweep import Job

MOST_WORKERS = 256
_POLL_SECONDS = 0.25


def workers_for(jobs: Sequence[Job]) -> int:
    """One for each GPU, or as many as the cores allow. Under torchrun the processes share a run."""
    device = choose_device(jobs[0].config.machine.device)
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 or device not in ("cpu", "cuda"):
        return 1
    if device == "cuda":
        return max(torch.cuda.device_count(), 1)
    return max(cores() // max(1, *(job.config.machine.threads for job in jobs)), 1)


def train_job(job: Job, **watching: Any) -> None:
    if (job.path / MANIFEST).exists():
        loop.resume(job.path, **watching)
    else:
        loop.train(job.config, job.path, origin=job.origin, **watching)


def train_all(
    jobs: Sequence[Job],
    workers: int,
    *,
    watch: Callable[[Job, int], None] = lambda job, step: None,
    interrupted: Callable[[], bool] = lambda: False,
) -> str:
    """Tell `watch` each step that a run reaches. One that fails stops no other.

    Give the reason for each failure after the run's name, or nothing.
    """
    workers, failures = min(workers, len(jobs)), []

    def note(index: int, news: int | str) -> None:
        if isinstance(news, str):
            failures.append(f"{jobs[index].path.name}: {news}")
        else:
            watch(jobs[index], news)

    if workers <= 1:
        for index, job in enumerate(jobs):
            if not interrupted():
                _attempt(job, index, note, interrupted)
        return " ".join(failures)

    threads = min(max(cores() // workers, 1), MOST_THREADS)
    shared = [_with_threads(job, threads) for job in jobs]
    context, waiting = multiprocessing.get_context("spawn"), iter(range(len(jobs)))
    processes, at_work = [], {}
    for number in range(workers):
        ours, theirs = context.Pipe()
        processes.append(context.Process(target=_work, args=(shared, number, theirs)))
        processes[-1].start()
        theirs.close()
        at_work[ours] = next(waiting)
        ours.send(at_work[ours])
    try:
        while at_work and not interrupted():
            for pipe in wait(list(at_work), _POLL_SECONDS):
                assert isinstance(pipe, Connection)
                try:
                    news = pipe.recv()
                except EOFError, OSError:
                    note(at_work.pop(pipe), "Its process ended, perhaps for lack of memory.")
                    continue
                if news is not None:
                    note(at_work[pipe], news)
                elif (following := next(waiting, None)) is not None:
                    pipe.send(following)
                    at_work[pipe] = following
                else:
                    del at_work[pipe]
                    pipe.close()
    finally:
        for pipe in at_work:
            pipe.close()  # a worker then saves its run and leaves, as it does if this process dies
        for process in processes:
            process.join()
    return " ".join(failures)


def _with_threads(job: Job, threads: int) -> Job:
    machine = job.config.machine
    machine = msgspec.structs.replace(machine, threads=machine.threads or threads)
    return replace(job, config=msgspec.structs.replace(job.config, machine=machine))


def _attempt(
    job: Job, index: int, note: Callable[[int, int | str], None], interrupted: Callable[[], bool]
) -> None:
    try:
        with blaming_plugins():
            train_job(job, watch=lambda u: note(index, u.status.step), interrupted=interrupted)
    except InputError as error:
        note(index, str(error))


def _work(jobs: Sequence[Job], number: int, pipe: Connection) -> None:
    """Train each job that the pipe names. It sends steps or a fault, and None for the next job."""
    for name in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(name, signal.SIG_IGN)  # the first process hears them, and closes the pipe
    keep_freed_memory()
    os.environ["LOCAL_RANK"] = str(number % max(torch.cuda.device_count(), 1))

    def send(index: int, news: int | str | None) -> None:
        with suppress(OSError):
            pipe.send(news)

    with suppress(EOFError, OSError):
        while True:
            index = pipe.recv()
            _attempt(jobs[index], index, send, pipe.poll)  # nothing comes meanwhile but its closing
            send(index, None)
