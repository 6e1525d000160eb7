"""The phase change, from the curves that training recorded."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from ialg.errors import InputError
from ialg.probes.loaded import LoadedModel
from ialg.probes.request import Request
from ialg.results import Result
from ialg.runs.folder import Run, open_run
from ialg.task import Floats, Progress
from ialg.views import Chart, Series, Table, View

LEAST_RISE = 0.2  # of the best head's prefix matching, for there to be a window
_FROM, _TO = 1 / 10, 2 / 3  # of that rise. The rest is a slow sharpening of heads that exist


class PhaseChange(Request, frozen=True, kw_only=True):
    """Find the window in which induction heads form, and how far the score drops in it."""

    name = "phase-change"
    tasks = ("induction",)
    spans_training = True

    others: Annotated[
        tuple[str, ...], Meta(max_length=64, description="Runs to set beside this one.")
    ] = ()

    def run(self, loaded: LoadedModel, progress: Progress) -> Result:
        return find_phase_change(loaded, self, progress)


@dataclass(frozen=True, eq=False)
class Window:
    start: int
    end: int
    drop: float  # of the score, in nats
    share: float  # of its whole drop


@dataclass(frozen=True, eq=False)
class Course:
    name: str
    steps: Floats
    score: Floats
    prefix_matching: Floats
    window: Window | None

    @staticmethod
    def of(name: str, steps: Floats, score: Floats, matching: Floats) -> "Course":
        rise = matching[-1] - matching[0]
        if not rise >= LEAST_RISE:
            return Course(name, steps, score, matching, None)
        first = np.flatnonzero(matching <= matching[0] + _FROM * rise)[-1]
        last = first + np.argmax(matching[first:] >= matching[0] + _TO * rise)
        drop, whole = float(score[first] - score[last]), float(score[0] - score[-1])
        window = Window(int(steps[first]), int(steps[last]), drop, drop / whole if whole > 0 else 0)
        return Course(name, steps, score, matching, window)

    def steepest_drop(self, width: int) -> float:
        """The most that the score falls in this many steps."""
        return float((self.score - np.interp(self.steps + width, self.steps, self.score)).max())


@dataclass(frozen=True, kw_only=True, repr=False)
class Courses(Result):
    runs: tuple[Course, ...]

    def view(self) -> View:
        own = self.runs[0].window
        marks = ((own.start, "from"), (own.end, "to")) if own else ()

        def chart(title: str, unit: str, curve: str) -> Chart:
            series = (
                Series(run.name, tuple(run.steps.tolist()), tuple(getattr(run, curve).tolist()))
                for run in self.runs
            )
            return Chart(title, "step", unit, tuple(series), marks)

        rows = tuple(
            (
                run.name,
                *((w.start, w.end, w.drop, w.share) if (w := run.window) else (None,) * 4),
                float(run.score[-1]),
                float(run.prefix_matching[-1]),
            )
            for run in self.runs
        )
        columns = ("run", "from", "to", "drop", "share", "last score", "last match")
        return self._view(
            "The phase change",
            Table("The window in which prefix matching rises", columns, rows),
            chart("In-context learning score", "nats", "score"),
            chart("The best head's prefix matching", "attention", "prefix_matching"),
        )


def _course(run: Run, until: int) -> Course:
    metrics = run.metrics()
    (steps, score), (also, matching) = map(metrics.curve, ("icl_score", "prefix_matching"))
    if not np.array_equal(steps, also):
        raise InputError(f"The metrics of {run.name} are damaged.")
    kept = (steps <= until) & np.isfinite(score + matching)
    if not kept.any():
        raise InputError(f"{run.name} has recorded no in-context learning score.")
    return Course.of(run.name, steps[kept], score[kept], matching[kept])


def find_phase_change(loaded: LoadedModel, request: PhaseChange, progress: Progress) -> Courses:
    run = loaded.its_run()
    about = f"the curves up to that step, on {run.config.tracking.sequences:,} tracked sequences"
    return Courses(
        measured_on=loaded.measured_on(request, about),
        notes=(
            "The window runs from a tenth to two thirds of the rise in prefix matching. "
            f"A rise of less than {LEAST_RISE} has none.",
        ),
        runs=tuple(_course(r, loaded.step or 0) for r in (run, *map(open_run, request.others))),
    )
