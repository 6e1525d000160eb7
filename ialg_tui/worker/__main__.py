"""The worker process. Each job has a thread, so that a long one can wait while a short one runs."""

import gc
import os
import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from threading import Condition, Thread

from rich.filesize import decimal

from ialg.errors import InputError
from ialg.model.memory import keep_freed_memory, return_freed_memory
from ialg.opening import open_model
from ialg.registry import plugin_fault
from ialg.results import Result
from ialg.runs.folder import open_run
from ialg_tui.worker.jobs import Advance, Answer, AnyAnswer, Failure, Job, Orders

_REPORT_EVERY_SECONDS = 0.2
_TIDY_EVERY_SECONDS = 20
_MOST_JOBS = 64  # running, paused or being cancelled
_HOW_TO_FETCH = "M fetches it, and from then on each step that you visit."


class Cancelled(BaseException):
    """The job has left the orders. It is no Exception, so no probe catches it by mistake."""


class _Progress:
    """A job's Progress, which also takes its partial results."""

    def __init__(
        self, report: Callable[[float, str], None], partial: Callable[[Result], None]
    ) -> None:
        self._report, self.partial = report, partial

    def __call__(self, done: float, what: str) -> None:
        self._report(done, what)


def _download_size(job: Job) -> str:
    """Empty if its checkpoint is on this machine."""
    if job.run is None or job.step is None:
        return ""
    size = open_run(job.run).download_bytes(job.step)
    return decimal(size) if size else ""


class Server:
    def __init__(self, app: Connection) -> None:
        self._app = app
        self._orders = Orders()
        self._turns = Condition()
        self._started: set[Job] = set()
        self._busy = True  # a thread is computing. At first, the one that loads torch
        self._threads = 1
        self._tidied = time.monotonic()
        # Threads are used again, since torch's libraries keep buffers for each that they have seen.
        self._pool = ThreadPoolExecutor(_MOST_JOBS)

    def serve(self) -> None:
        Thread(target=self._warm_up, daemon=True).start()
        while True:
            orders: Orders = self._app.recv()
            with self._turns:
                self._orders = orders
                self._start()

    def _warm_up(self) -> None:
        try:
            import torch

            import ialg.probes.checkpoints  # noqa: F401

            self._threads = max(torch.get_num_threads() - 1, 1)  # a core is left for the keys
            gc.freeze()
        finally:
            self._give_turn()

    def _start(self) -> None:
        job = self._orders.running
        if job and job not in self._started:
            self._started.add(job)
            self._pool.submit(self._run, job)
        self._turns.notify_all()

    def _take_turn(self, job: Job) -> None:
        with self._turns:
            while job != self._orders.running or self._busy:
                if job != self._orders.running and job not in self._orders.paused:
                    raise Cancelled
                self._turns.wait()
            self._busy = True

    def _give_turn(self) -> None:
        with self._turns:
            self._busy = False
            self._turns.notify_all()

    def _run(self, job: Job) -> None:
        try:
            self._take_turn(job)
            outcome = self._outcome(job)
        except Cancelled:
            with self._turns:
                self._started.remove(job)
                self._start()  # it may have been asked for again meanwhile
        else:
            with self._turns:  # so that the app cannot ask again before the job has ended
                self._app.send(outcome)
                self._started.remove(job)
                self._give_turn()
        if time.monotonic() - self._tidied > _TIDY_EVERY_SECONDS:
            self._tidied = time.monotonic()
            return_freed_memory()

    def _outcome(self, job: Job) -> AnyAnswer | Failure:
        reported = time.monotonic()

        def progress(done: float, what: str) -> None:
            nonlocal reported
            if job != self._orders.running:
                self._give_turn()
                self._take_turn(job)
            if time.monotonic() - reported > _REPORT_EVERY_SECONDS:
                reported = time.monotonic()
                announce(done, what)

        def announce(done: float, what: str) -> None:
            self._app.send(Advance(job, done, what))

        def answer(result: Result, *, partial: bool = False) -> AnyAnswer:
            shape = loaded.model.shape
            return Answer(job, result, result.view(), (shape.layers, shape.heads), partial)

        def send_partial(result: Result) -> None:
            self._app.send(answer(result, partial=True))

        try:
            import torch

            torch.set_num_threads(1 if self._orders.spare_cores else self._threads)
            if not job.may_fetch and (size := _download_size(job)):
                said = f"Step {job.step:,} is a download of {size}. {_HOW_TO_FETCH}"
                return Failure(job, said, needs_fetch=True)
            loaded = open_model(job.run, job.step, job.model, progress=announce)
            return answer(job.request.measure(loaded, _Progress(progress, send_partial)))
        except InputError as error:
            return Failure(job, str(error))
        except Exception as error:
            traceback.print_exc()
            fault = plugin_fault(error) or f"{type(error).__name__}: {error}"
            return Failure(job, f"{job.request.name} failed: {fault}")


if __name__ == "__main__":
    keep_freed_memory()
    os.nice(10)  # where it shares a core with the app or a training, they come first
    try:
        Server(Connection(int(sys.argv[1]))).serve()
    except EOFError, OSError:  # the app has ended, however it did
        os._exit(0)
