"""Co-occurrence and co-perturbation: when induction heads form, in runs of one recipe."""

from msgspec.structs import replace

from ialg.config import MachineConfig, RunConfig, TrackingConfig
from ialg.induction.topics.phase_change import Course, Courses, PhaseChange
from ialg.report.claim import Claim, ReportContext, Untestable, Verdict
from ialg.runs import places
from ialg.runs.folder import Run, open_run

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
    return Verdict(_abrupt(context, course), share, _told(course), result)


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
    if deep.window is None or not _abrupt(context, deep):
        return Verdict(
            False, None, f"There is no abrupt drop to compare with. {_told(deep)}", result
        )
    width, matching = deep.window.end - deep.window.start, shallow.prefix_matching.max()
    ratio = shallow.steepest_drop(width) / deep.window.drop
    detail = (
        f"The most that the score of {shallow.name} drops in any {width:,} steps, over the "
        f"{deep.window.drop:.2f} nats of {deep.name}. Its prefix matching reaches {matching:.2f}."
    )
    return Verdict(ratio < 0.25 and matching < 0.2, ratio, detail, result)


def _earlier(context: ReportContext) -> Verdict:
    runs = (_sibling(context, _deep(context), smeared) for smeared in (True, False))
    result, (smeared, plain) = _courses(context, *runs)
    told = f"{_told(smeared)} {_told(plain)}"
    if smeared.window is None:
        return Verdict(False, None, told, result)
    first = plain.window is None or smeared.window.end <= plain.window.start
    lead = plain.window.end - smeared.window.end if plain.window else None
    return Verdict(first and _abrupt(context, smeared), lead, f"Steps earlier. {told}", result)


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
    ),
    Claim(
        "one-layer",
        _one_layer,
        "1. One layer shows neither the abrupt drop nor induction heads.",
        "no phase change",
        "the deeper run has an abrupt drop, one layer never drops a quarter as far in as many "
        "steps, and its prefix matching stays under .2",
    ),
    Claim(
        "co-perturbation",
        _earlier,
        "2. Smeared keys bring the phase change earlier.",
        "earlier",
        "the smeared run has an abrupt drop, whose window ends before the plain run's begins",
    ),
    Claim(
        "co-perturbation-1-layer",
        lambda context: _drops(context, _sibling(context, 1, True)),
        "2. Smeared keys give the phase change to one layer.",
        "one layer has it too",
        _ABRUPT,
    ),
)
