"""A pane that shows an experiment at the cursor's checkpoint, and at the pinned one."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from textual.strip import Strip

from ialg.errors import InputError
from ialg_tui.lab.lab import Pending
from ialg_tui.lab.measurement import Measurement
from ialg_tui.lab.state import State
from ialg_tui.widgets.following import Follows
from ialg_tui.widgets.lines import ORANGE, bar, dimmed, line, wrapped
from ialg_tui.widgets.pane import Pane
from ialg_tui.worker.jobs import Advance, Answer, Failure, Job
lazy from ialg.results import Result
lazy from ialg_tui.lab.export import Export


class Measuring[R: Result](Follows):
    """The title comes from the answer and not from the state, so it is always the figures' own."""

    now: Measurement[R] = Measurement()
    pinned: Measurement[R] = Measurement()
    TITLE = ""  # by default, the experiment's name
    START = "Press M to measure."
    LEADS = True  # of the panes that share a job, only one shows its progress

    @property
    def experiment(self) -> str:
        raise NotImplementedError

    @property
    def waits(self) -> bool:
        """Whether it measures only when it is told to."""
        return self.lab.kind(self.experiment).slow

    def fixed(self) -> Mapping[str, Any]:
        """The options that the pane sets itself."""
        return {}

    def defaults(self) -> Mapping[str, Any]:
        """The options that it sets unless the user does."""
        return {}

    def heading(self, answer: Answer[R]) -> str:
        return self.TITLE or self.experiment

    def job_at(self, step: int | None) -> Job:
        chosen = self.lab.options(self.experiment)
        defaults = {name: value for name, value in self.defaults().items() if name not in chosen}
        return self.lab.job(self.experiment, step, {**defaults, **self.fixed()})

    def jobs(self) -> Sequence[Job]:
        if not self.now.job or self.waits:
            return []
        return [one.job for one in (self.now, self.pinned) if one.job]

    def start(self, *, again: bool = True) -> None:
        job = self.job_at(self.lab.step)
        outcomes = map(self.lab.worker.outcome, (job, job.rough()))
        if any(isinstance(outcome, Failure) and outcome.needs_fetch for outcome in outcomes):
            self.lab.may_fetch = True
            job = self.job_at(self.lab.step)
        if again or not isinstance(self.lab.worker.outcome(job), Answer):
            self.lab.worker.start(job)

    def measure(self) -> None:
        """Bring `now` and `pinned` up to date with the lab."""
        lab = self.lab
        self.now = self.now.following(lab.worker, lambda: self.job_at(lab.step))
        job = self.now.job
        if not job or job.request.spans_training or lab.pinned in (None, lab.step):
            self.pinned = Measurement()
        else:
            self.pinned = self.pinned.following(lab.worker, lambda: self.job_at(lab.pinned))

    def require(self, *, final: bool = False) -> Answer[R]:
        """The answer that a key acts on. Until there is one, the key is held."""
        self.measure()
        now = self.now
        if now.current and (now.final or not final):
            return now.current
        if now.error or self.waits:
            raise InputError(now.error or f"This has not been measured yet. {self.START}")
        raise Pending(now.job)

    def export(self) -> Export:
        return Export.of(self.require(final=True))

    def name_frame(self, width: int) -> None:
        """Set the title and the remark from the measurement."""
        now = self.now
        if not now.answer:
            self.title_now, self.remark = self.TITLE or self.experiment, ""
        else:
            title = self._title(now.answer, width)
            self.title_now = title if now.current else f"old: {title}"
            self.remark = self._remark()

    def advance(self) -> Advance | None:
        worker, job = self.lab.worker, self.now.job
        if job and self.waits:
            started = worker.slow.items()
            return next((a for j, a in started if j.request.name == self.experiment), None)
        return worker.advance(job) or worker.advance(job.rough()) if job else None

    def _title(self, answer: Answer[R], width: int) -> str:
        job = answer.job
        parts = [] if job.step is None or job.request.spans_training else [f"step {job.step:,}"]
        file = getattr(job.request, "file", None) or getattr(job.request, "pairs", "")
        size = [Path(file).name] if job.own_sequences else [f"n={job.n:,}"] if job.n else []
        full = ", ".join([*parts, *size, self.heading(answer)])
        return full if len(full) + 4 <= width else ", ".join([*parts, self.heading(answer)])

    def leaves_patches_out(self) -> bool:
        """Only a measure on pairs can take places from their sources."""
        patched, request = (
            self.lab.state.interventions.patched,
            self.now.job and self.now.job.request,
        )
        applied = {*getattr(request, "patched", ()), *getattr(request, "ablate", ())}
        return not applied.issuperset(patched)

    def _remark(self) -> str:
        advance = self.advance()
        if self.pinned.error:
            return f"pinned: {self.pinned.error}"
        if self.now.final:
            return "without the patches" if self.leaves_patches_out() else ""
        if self.waits and not advance:
            return "M measures it here" if self.LEADS else ""
        doing = "refining" if self.now.current else "measuring"
        return f"{doing} {advance.done:.0%}" if advance else doing


class Measured[R: Result](Pane, Measuring[R]):
    """A subclass gives `experiment` and `draw_answer`, whose `answer.result` is an R."""

    SHOWS_NOTES = True
    _last_lines: Sequence[Strip] = ()
    _last_drawn: tuple[Answer[R], int, int, State] | None = None

    def draw_answer(self, answer: Answer[R], width: int, height: int) -> Sequence[Strip]:
        raise NotImplementedError

    def draw_empty(self, width: int, height: int) -> Sequence[Strip]:
        """Before any answer."""
        doing = "Measuring…" if self.lab.worker.shapes else "Loading the model…"
        return wrapped(self.START if self.waits else doing, width, "dim")

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        if not self.lab.has_catalog:
            return [line(("Loading…", "dim"))]
        self.measure()
        self.name_frame(width)
        now = self.now
        if now.error:
            return wrapped(now.error, width, f"bold {ORANGE}" if self.LEADS else "dim")
        if not now.answer:
            if self.LEADS and (advance := self.advance()):
                return [line(advance.what), line(*bar(advance.done, min(width, 60)))]
            return self.draw_empty(width, height)
        if now.current or not self._only_stepped(now.answer, width, height):
            self._last_lines = self.draw_answer(now.answer, width, height)
        self._last_drawn = now.answer, width, height, self.lab.state
        if self.SHOWS_NOTES and now.answer.view.notes and len(self._last_lines) > self.top + height:
            self.remark = self.remark or "notes below"
        return self._last_lines if now.current else dimmed(self._last_lines)

    def _only_stepped(self, answer: Answer[R], width: int, height: int) -> bool:
        """Whether the cursor has moved since this answer was drawn, and nothing else changed."""
        if self._last_drawn is None or self._last_drawn[:3] != (answer, width, height):
            return False
        then, now = self._last_drawn[3], self.lab.state
        return then.step != now.step and replace(then, step=now.step) == now

    def provenance(self, answer: Answer[R], width: int) -> list[Strip]:
        """What the figures were measured on, and the notes on them."""
        lines = wrapped(answer.view.measured_on, width, "dim")
        for note in answer.view.notes:
            lines += wrapped(note, width, ORANGE)
        return lines
