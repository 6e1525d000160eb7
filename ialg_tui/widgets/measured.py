"""A pane that shows an experiment at the cursor's checkpoint, and at the pinned one."""

from collections.abc import Mapping, Sequence
from typing import Any

from textual.strip import Strip

from ialg.errors import InputError
from ialg.experiments import EXPERIMENTS
from ialg_tui.lab.exhibit import Exhibit
from ialg_tui.lab.measurement import Measurement
from ialg_tui.widgets.lines import ORANGE, bar, dimmed, line, wrapped
from ialg_tui.widgets.pane import Pane
from ialg_tui.worker.jobs import Advance, Answer, Job


class Measured(Pane):
    """The title comes from the answer and not from the state, so it is always the figures' own."""

    now = pinned = Measurement()
    TITLE = ""  # by default, the experiment's name
    START = "Press Enter to measure."
    LEADS = True  # of the panes that share a job, only one shows its progress and its error

    @property
    def experiment(self) -> str:
        raise NotImplementedError

    @property
    def waits(self) -> bool:
        """Whether it measures only when it is told to."""
        return EXPERIMENTS[self.experiment].slow

    def fixed(self) -> Mapping[str, Any]:
        """The options that the pane sets itself."""
        return {}

    def heading(self, answer: Answer) -> str:
        return self.TITLE or self.experiment

    def draw_answer(self, answer: Answer, width: int, height: int) -> Sequence[Strip]:
        raise NotImplementedError

    def draw_empty(self, width: int, height: int) -> Sequence[Strip]:
        """Before any answer."""
        doing = "Measuring…" if self.lab.worker.shapes else "Loading the model…"
        return wrapped(self.START if self.waits else doing, width, "dim")

    def job_at(self, step: int | None) -> Job:
        return self.lab.job(self.experiment, step, self.fixed())

    def jobs(self) -> Sequence[Job]:
        return [] if self.waits else [m.job for m in (self.now, self.pinned) if m.job]

    def start(self, *, again: bool = True) -> None:
        job = self.job_at(self.lab.step)
        if again or not isinstance(self.lab.worker.outcome(job), Answer):
            self.lab.worker.start(job)

    def measure(self) -> None:
        lab, name = self.lab, self.experiment
        self.now = self.now.following(lab.worker, lambda: self.job_at(lab.step))
        if lab.pinned in (None, lab.step) or EXPERIMENTS[name].spans_training:
            self.pinned = Measurement()
        else:
            self.pinned = self.pinned.following(lab.worker, lambda: self.job_at(lab.pinned))

    def exhibit(self) -> Exhibit:
        self.measure()
        if not (self.now.answer and self.now.final):
            raise InputError(self.now.error or "This has not been measured yet.")
        return Exhibit.of(self.now.answer)

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        self.measure()
        now, advance = self.now, self._advance()
        if not now.answer:
            self.title_now, self.remark = self.TITLE or self.experiment, ""
            if now.error:
                return wrapped(now.error, width, f"bold {ORANGE}") * self.LEADS
            if advance and self.LEADS:
                return [line(advance.what), line(*bar(advance.done, min(width, 60)))]
            return self.draw_empty(width, height)
        self.title_now = "old: " * (not now.current) + self._title(now.answer, width)
        self.remark = self._remark(advance)
        lines = self.draw_answer(now.answer, width, height)
        if now.answer.view.notes and len(lines) > self.top + height:
            self.remark = self.remark or "notes below"
        return lines if now.current else dimmed(lines)

    def _advance(self) -> Advance | None:
        worker, job = self.lab.worker, self.now.job
        if self.waits:
            return next(
                (a for j, a in worker.slow.items() if j.request.name == self.experiment), None
            )
        return worker.advance(job) or worker.advance(job.rough()) if job else None

    def _title(self, answer: Answer, width: int) -> str:
        job = answer.job
        parts = [] if job.step is None or job.request.spans_training else [f"step {job.step:,}"]
        size = [f"n={n:,}"] if (n := getattr(job.request, "n", None)) else []
        titles = [", ".join([*parts, *some, self.heading(answer)]) for some in (size, [])]
        return titles[len(titles[0]) + 4 > width]

    def _remark(self, advance: Advance | None) -> str:
        if self.now.final:
            return self.pinned.error and f"pinned: {self.pinned.error}"
        if self.waits and not advance:
            return self.START * self.LEADS
        doing = "refining" if self.now.current else "measuring"
        return f"{doing} {advance.done:.0%}" if advance else doing
