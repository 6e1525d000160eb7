"""Which job runs next, and the results so far."""

import pickle
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ialg_tui.worker.jobs import Advance, Answer, Failure, Job, Plan

if TYPE_CHECKING:
    from ialg_tui.worker.process import Process

CACHE_BYTES = 4 * 2**20  # as pickles
_ALWAYS_KEPT = 32  # so that large results on one screen cannot push each other out


class Worker:
    """Jobs for the screen come first, then the slow ones, and last those that are fetched ahead."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self._cache: OrderedDict[Job, tuple[Answer | Failure, int]] = OrderedDict()
        self._bytes = 0
        self._shown: Sequence[Job] = ()
        self._ahead: Sequence[Job] = ()
        self._spare_cores = False
        self._plan = Plan()
        self._suspect: Job | None = None  # it was running when the process last died
        self._closed = False
        self.process: Process | None = None
        self.shapes: dict[str | None, tuple[int, int]] = {}  # of each pretrained model
        self.slow: dict[Job, Advance] = {}  # oldest first
        self._advance: Advance | None = None

    @property
    def idle(self) -> bool:
        return self._plan.running is None

    def outcome(self, job: Job) -> Answer | Failure | None:
        if job not in self._cache:
            return None
        self._cache.move_to_end(job)
        return self._cache[job][0]

    def advance(self, job: Job) -> Advance | None:
        latest = self._advance
        return self.slow.get(job) or (latest if latest and latest.job == job else None)

    def want(self, shown: Sequence[Job], ahead: Sequence[Job], *, spare_cores: bool) -> None:
        """Replace what was wanted before. Slow jobs go on."""
        self._shown, self._ahead, self._spare_cores = shown, ahead, spare_cores
        self._replan()

    def start(self, job: Job) -> None:
        """Run a job afresh. A slow one replaces any other of its experiment."""
        self._bytes -= self._cache.pop(job, (None, 0))[1]
        if job.request.slow and job not in self.slow:
            self.cancel(job.request.name)
            self.slow[job] = Advance(job, 0, "starting")
        self._replan()
        self._changed()

    def cancel(self, experiment: str | None = None) -> None:
        """Drop the slow jobs of one experiment, or of all."""
        self.slow = {
            job: advance
            for job, advance in self.slow.items()
            if experiment not in (None, job.request.name)
        }
        self._replan()
        self._changed()

    def warm_up(self) -> None:
        from ialg_tui.worker.process import Process

        if not self.process and not self._closed:
            self.process = Process(self._receive)

    def close(self) -> None:
        self._closed = True
        if self.process:
            self.process.kill()

    def _replan(self) -> None:
        queue = (*self._shown, *reversed(self.slow), *self._ahead)
        running = next((job for job in queue if job not in self._cache), None)
        plan = Plan(running, tuple(self.slow), self._spare_cores)
        if running:
            self.warm_up()
        if plan != self._plan and self.process:
            self._plan = plan
            self.process.send(plan)

    def _receive(self, pickled: bytes | None) -> None:
        if pickled is None:
            self._died()
        elif isinstance(message := pickle.loads(pickled), Advance):
            self._advance = message
            if message.job in self.slow:
                self.slow[message.job] = message
        else:
            self._keep(message, len(pickled))
        self._replan()
        self._changed()

    def _died(self) -> None:
        job, self._plan, self.process = self._plan.running, Plan(), None
        if job and job == self._suspect:
            why = "The worker process died twice on this. It may need more memory than there is."
            self._keep(Failure(job, why), 1000)
        self._suspect = job

    def _keep(self, outcome: Answer | Failure, size: int) -> None:
        self.slow.pop(outcome.job, None)
        if isinstance(outcome, Answer):
            self.shapes[outcome.job.model] = outcome.shape
        self._bytes += size - self._cache.pop(outcome.job, (None, 0))[1]
        self._cache[outcome.job] = outcome, size
        if outcome.job == self._plan.running:
            self._plan = Plan()
        while self._bytes > CACHE_BYTES and len(self._cache) > _ALWAYS_KEPT:
            self._bytes -= self._cache.popitem(last=False)[1][1]
