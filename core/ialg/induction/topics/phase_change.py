"""Arguments 1 and 2: the phase change, from the curves that runs of one recipe recorded."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from ialg.config import MachineConfig, RunConfig, TrackingConfig
from ialg.errors import InputError
from ialg.options import Topic
from ialg.probes.loaded import LoadedModel
from ialg.probes.request import Request
from ialg.report.claim import Claim, ReportContext, Untestable, Verdict
from ialg.results import Result
from ialg.runs import places
from ialg.runs.folder import Run, open_run
from ialg.task import Floats, Progress
from ialg.views import Chart, Series, Table, View

LEAST_RISE = 0.2  # of the best head's prefix matching, for there to be a window
_FROM, _TO = 1 / 10, 2 / 3  # of that rise. The rest is a slow sharpening of heads that exist


class PhaseChange(Request, frozen=True, kw_only=True):
    """Find the window in which induction heads form, and how far the score drops in it."""

    name = "phase-change"
    title = "The phase change"
    topic = Topic.INDUCTION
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
    def of(name: str, steps: Floats, score: Floats, matching: Floats) -> Course:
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


def course_of(run: Run, until: int) -> Course:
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
        runs=tuple(course_of(r, loaded.step or 0) for r in (run, *map(open_run, request.others))),
    )


_ABRUPT = (
    "half of the score's whole drop, or more, falls in the window in which prefix matching "
    "rises, and that window is at most a quarter of the run"
)


def _recipe(config: RunConfig) -> RunConfig:
    model = replace(config.model, layers=1, smeared_keys=False)
    return replace(config, seed=0, model=model, tracking=TrackingConfig(), machine=MachineConfig())


def _sibling(context: ReportContext, layers: int, smeared: bool) -> Run:
    """A run of the same recipe with this shape: this one, one of --others, or one shipped."""
    own = context.loaded.its_run()
    shipped = [path for name, path in places.known_runs().items() if name in places.SHIPPED_NAMES]
    for run in (own, *map(open_run, context.request.others), *map(open_run, shipped)):
        model = run.config.model
        fits = (model.layers, model.smeared_keys) == (layers, smeared)
        far_enough = max(run.steps(), default=-1) >= (context.loaded.step or 0)
        if fits and far_enough and _recipe(run.config) == _recipe(own.config):
            return run
    raise Untestable(
        f"This needs a run of the same recipe with model.layers={layers} and "
        f"model.smeared_keys={str(smeared).lower()}. Train one, and name it in --others."
    )


def _courses(context: ReportContext, *runs: Run) -> tuple[Courses, list[Course]]:
    """Each run's curves, up to the report's step."""
    own = context.loaded.its_run()
    others = [run.reference for run in runs if run.path != own.path]
    result = context.measure(PhaseChange(others=tuple(others)), Courses)
    order = [own.reference, *others]
    return result, [result.runs[order.index(run.reference)] for run in runs]


def _abrupt(context: ReportContext, course: Course) -> bool:
    window, steps = course.window, context.loaded.its_run().config.steps
    return window is not None and window.share >= 0.5 and window.end - window.start <= steps / 4


def _told(course: Course) -> str:
    if (w := course.window) is None:
        matching = course.prefix_matching[-1]
        return f"In {course.name}, prefix matching has not risen: it is {matching:.2f}."
    return (
        f"In {course.name}, prefix matching rises between steps {w.start:,} and {w.end:,}, where "
        f"the score drops by {w.drop:.2f} nats, a share of {w.share:.2f} of its whole drop."
    )


def _drops(context: ReportContext, run: Run) -> Verdict:
    result, (course,) = _courses(context, run)
    share = course.window.share if course.window else None
    return Verdict(_abrupt(context, course), share, _told(course), result, what="share of the drop")


def _own(context: ReportContext) -> Verdict:
    run = context.loaded.its_run()
    if run.config.model.layers == 1 and not run.config.model.smeared_keys:
        raise Untestable("The claim is about two layers or more, and this run has one.")
    return _drops(context, run)


def _deep(context: ReportContext) -> int:
    return max(context.loaded.model.shape.layers, 2)


def _one_layer(context: ReportContext) -> Verdict:
    runs = _sibling(context, 1, False), _sibling(context, _deep(context), False)
    result, (shallow, deep) = _courses(context, *runs)
    if deep.window is None or deep.window.drop <= 0:
        return Verdict(False, None, f"There is no drop to compare with. {_told(deep)}", result)
    width, matching = deep.window.end - deep.window.start, shallow.prefix_matching.max()
    ratio = shallow.steepest_drop(width) / deep.window.drop
    detail = (
        f"The most that the score of {shallow.name} drops in any {width:,} steps, over the "
        f"{deep.window.drop:.2f} nats of {deep.name}. Its prefix matching reaches {matching:.2f}."
    )
    return Verdict(
        bool(ratio < 0.25 and matching < 0.2), ratio, detail, result, what="relative drop"
    )


def _earlier(context: ReportContext) -> Verdict:
    runs = (_sibling(context, _deep(context), smeared) for smeared in (True, False))
    result, (smeared, plain) = _courses(context, *runs)
    told = f"{_told(smeared)} {_told(plain)}"
    if smeared.window is None:
        return Verdict(False, None, told, result)
    first = plain.window is None or smeared.window.end <= plain.window.start
    lead = plain.window.end - smeared.window.end if plain.window else None
    return Verdict(first and _abrupt(context, smeared), lead, told, result, what="steps earlier")


CLAIMS = (
    Claim(
        "co-occurrence",
        _own,
        "1. The in-context learning score drops in the window in which induction heads form.",
        "a sharp drop, in a narrow window",
        _ABRUPT,
    ),
    Claim(
        "co-occurrence-3-layers",
        lambda context: _drops(context, _sibling(context, 3, False)),
        "1. It does so with three layers too.",
        "in every model of two layers or more",
        _ABRUPT,
        takes=("others",),
    ),
    Claim(
        "one-layer",
        _one_layer,
        "1. One layer shows neither the abrupt drop nor induction heads.",
        "no phase change",
        "the deeper run's score drops in its window, one layer never drops a quarter as far in as "
        "many steps, and its prefix matching stays under .2",
        revised="It also asked that the deeper run pass co-occurrence, which `text` does not.",
        takes=("others",),
    ),
    Claim(
        "co-perturbation",
        _earlier,
        "2. Smeared keys bring the phase change earlier.",
        "earlier",
        "the smeared run has an abrupt drop, whose window ends before the plain run's begins",
        takes=("others",),
    ),
    Claim(
        "co-perturbation-1-layer",
        lambda context: _drops(context, _sibling(context, 1, True)),
        "2. Smeared keys give the phase change to one layer.",
        "one layer has it too",
        _ABRUPT,
        takes=("others",),
    ),
)
