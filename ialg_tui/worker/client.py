"""Which job runs next, and the results so far."""

from collections.abc import Callable, Sequence

from cachetools import LRUCache

from ialg.runs.folder import Run
from ialg_tui.worker.jobs import Advance, Answer, AnyAnswer, Failure, Job, Message, Orders
lazy from ialg_tui.worker.process import Process
lazy from ialg_tui.worker.stored import stored_answers

Outcome = AnyAnswer | Failure
CACHE_BYTES = 32 * 2**20
_LEAST_BYTES = 2**16  # a small result takes far more as objects than as a pickle
_MOST_SLOW_RESULTS = 32


class Worker:
    """Jobs for the screen come first, then the slow ones, and last those that are fetched ahead."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self._cache = LRUCache[Job, tuple[Outcome, int]](CACHE_BYTES, lambda entry: entry[1])
        self._slow_results = LRUCache[Job, Outcome](_MOST_SLOW_RESULTS)  # stepping leaves them be
        self._wanted: dict[Job, Outcome | None] = {}  # so that these cannot push each other out
        self._shown: Sequence[Job] = ()
        self._ahead: Sequence[Job] = ()
        self._partial: dict[Job, AnyAnswer] = {}
        self._spare_cores = False
        self._orders = Orders()
        self._suspect: Job | None = None  # it was running when the process last died
        self._closed = False
        self._advance: Advance | None = None
        self.process: Process | None = None
        self._looked_up: set[tuple[str, str]] = set()
        self._stored: dict[Job, AnyAnswer] = {}  # results that came with the run
        self.shapes: dict[str | None, tuple[int, int]] = {}  # of each pretrained model
        self.slow: dict[Job, Advance] = {}  # oldest first

    @property
    def idle(self) -> bool:
        return self._orders.running is None

    def outcome(self, job: Job) -> Outcome | None:
        if found := self._cache.get(job):
            return found[0]
        return self._wanted.get(job) or self._slow_results.get(job) or self._stored.get(job)

    def take_stored(self, run: Run, experiment: str) -> None:
        """Know the results of an experiment that came with a run."""
        if (run.reference, experiment) not in self._looked_up:
            self._looked_up.add((run.reference, experiment))
            self._stored |= {answer.job: answer for answer in stored_answers(run, experiment)}

    def partial(self, job: Job) -> AnyAnswer | None:
        """What a job that is under way has found so far."""
        return self._partial.get(job) or self._partial.get(job.rough())

    def advance(self, job: Job) -> Advance | None:
        latest = self._advance
        return self.slow.get(job) or (latest if latest and latest.job == job else None)

    def want(self, shown: Sequence[Job], ahead: Sequence[Job], *, spare_cores: bool) -> None:
        """Replace what was wanted before. Slow jobs go on."""
        self._wanted = {job: self.outcome(job) for job in (*shown, *ahead)}
        self._shown, self._ahead, self._spare_cores = shown, ahead, spare_cores
        self._give_orders()

    def start(self, job: Job) -> None:
        """Run a job afresh, and to its end. It replaces any other of its experiment."""
        for kept in (self._cache, self._slow_results, self._wanted, self._stored):
            kept.pop(job, None)
        if job not in self.slow:
            self.cancel(job.request.name)
            self.slow[job] = Advance(job, 0, "starting")
        self._give_orders()
        self._changed()

    def cancel(self, experiment: str | None = None) -> None:
        """Drop the slow jobs of one experiment, or of all."""
        self.slow = {
            job: advance
            for job, advance in self.slow.items()
            if experiment not in (None, job.request.name)
        }
        self._give_orders()
        self._changed()

    def warm_up(self) -> None:
        if not self.process and not self._closed:
            self.process = Process(self._receive)

    def close(self) -> None:
        self._closed = True
        if self.process:
            self.process.kill()

    def _give_orders(self) -> None:
        queue = (*self._shown, *reversed(self.slow), *self._ahead)
        running = next((job for job in queue if self.outcome(job) is None), None)
        orders = Orders(running, tuple(self.slow), self._spare_cores)
        self._partial = {job: found for job, found in self._partial.items() if job in queue}
        if running:
            self.warm_up()
        if orders != self._orders and self.process:
            self._orders = orders
            self.process.send(orders)

    def _receive(self, message: Message | None, size: int) -> None:
        in_sight = (*self._shown, *self.slow)
        unseen = message is not None and message.job in self._ahead and message.job not in in_sight
        if message is None:
            self._died()
        elif isinstance(message, Advance):
            self._advance = message
            if message.job in self.slow:
                self.slow[message.job] = message
        elif isinstance(message, Answer) and message.partial:
            self._partial[message.job] = message
        else:
            self._keep(message, size)
        self._give_orders()
        if not unseen:  # drawing again would hold up the next key
            self._changed()

    def _died(self) -> None:
        job, self._orders, self.process = self._orders.running, Orders(), None
        if job and job == self._suspect:
            why = "The worker process died twice on this. It may need more memory than there is."
            self._keep(Failure(job, why), 0)
        self._suspect = job

    def _keep(self, outcome: Outcome, size: int) -> None:
        job = outcome.job
        self._partial.pop(job, None)
        if isinstance(outcome, Answer):
            self.shapes[job.model] = outcome.shape
        if self.slow.pop(job, None):
            self._slow_results[job] = outcome
        elif size <= CACHE_BYTES:
            self._cache[job] = outcome, max(size, _LEAST_BYTES)
        self._wanted[job] = outcome
        if job == self._orders.running:
            self._orders = Orders()
