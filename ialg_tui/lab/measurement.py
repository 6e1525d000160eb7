"""One figure on the screen: the job that it stands for, and the best answer to it so far."""

from collections.abc import Callable
from typing import cast

from msgspec import Struct

from ialg.errors import InputError
from ialg_tui.lab.lab import Pending
from ialg_tui.worker.client import Worker
from ialg_tui.worker.jobs import Answer, Failure, Job
lazy from ialg.results import Result


class Measurement[R: Result](Struct, frozen=True):
    job: Job | None = None
    answer: Answer[R] | None = None  # until a new one comes, the last, which knows its own job
    error: str = ""

    def following(self, worker: Worker, wanted: Callable[[], Job]) -> Measurement[R]:
        try:
            job = wanted()
        except Pending:
            return Measurement(answer=self.answer)
        except InputError as error:
            return Measurement(error=str(error))
        outcome = worker.outcome(job) or worker.outcome(job.rough()) or worker.partial(job)
        if isinstance(outcome, Failure):
            return Measurement(job, error=outcome.message)
        last = self.answer
        related = last and (last.job.run, last.job.request.name) == (job.run, job.request.name)
        return Measurement(job, cast("Answer[R] | None", outcome) or (last if related else None))

    @property
    def final(self) -> bool:
        return self.answer is not None and self.answer.job == self.job and not self.answer.partial

    @property
    def current(self) -> Answer[R] | None:
        """The answer, rough, partial or final, unless it is to an earlier question."""
        job, answer = self.job, self.answer
        return answer if job and answer and answer.job in (job, job.rough()) else None
