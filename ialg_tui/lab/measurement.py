"""One figure on the screen: the job that it stands for, and the best answer to it so far."""

from collections.abc import Callable

from msgspec import Struct

from ialg.errors import InputError
from ialg_tui.worker.client import Worker
from ialg_tui.worker.jobs import Answer, Failure, Job


class Measurement(Struct, frozen=True):
    job: Job | None = None
    answer: Answer | None = None  # until a new one comes, the last one, which knows its own job
    error: str = ""

    def following(self, worker: Worker, wanted: Callable[[], Job]) -> "Measurement":
        try:
            job = wanted()
        except InputError as error:
            return Measurement(error=str(error))
        outcome = worker.outcome(job) or worker.outcome(job.rough())
        if isinstance(outcome, Failure):
            return Measurement(job, error=outcome.message)
        last = self.answer
        related = last and (last.job.run, last.job.request.name) == (job.run, job.request.name)
        return Measurement(job, outcome or (last if related else None))

    @property
    def final(self) -> bool:
        return self.answer is not None and self.answer.job == self.job

    @property
    def current(self) -> Answer | None:
        """The answer, rough or final, unless it is to an earlier question."""
        job, answer = self.job, self.answer
        return answer if job and answer and answer.job in (job, job.rough()) else None
