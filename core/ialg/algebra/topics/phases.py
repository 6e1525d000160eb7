"""`phases`: the paper's skills at each checkpoint, and the claims about their order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Annotated

import numpy as np
from msgspec import Meta

from ialg.algebra.closure import LOOSE, STRICT
from ialg.algebra.structures import listed
from ialg.algebra.topics.scope import (
    SHORT,
    own_structures,
    up_to,
)
from ialg.algebra.tracking import AlgebraTracker
from ialg.errors import InputError
from ialg.options import Length, OtherRuns, Seed, Several, Topic
from ialg.probes.engine.model import Model
from ialg.probes.engine.running import map_chunks
from ialg.probes.history import checkpoints, stage_marks
from ialg.probes.loaded import LoadedModel, load_run
from ialg.probes.progress import each
from ialg.probes.request import Request
from ialg.report.claim import Claim, ReportContext, Untestable, Verdict
from ialg.results import Result
from ialg.runs.folder import Run, open_run
from ialg.runs.onsets import onset_index
from ialg.task import Floats, Ints, Progress
from ialg.views import Cell, Chart, Panel, Series, Table, View

# Each skill's measure, and what that is. The paper's seven come in its order, then its last.
SKILLS = {
    "structure": ("structure", "accuracy on = and ,"),
    "closure": (STRICT, "after the left operand, the top K are the K symbols of its group"),
    "promotion": ("promotion", "probability on an identity query's operands"),
    "copy": ("copy", "accuracy on copy"),
    "commute": ("commute", "accuracy on commute"),
    "elimination": ("cancel", "accuracy on cancel"),
    "demotion": ("demotion", "the other operand beats the identity"),
    "associate": ("associate", "accuracy on associate, which a shortcut solves"),
}
_ALSO = {"identity": "accuracy on identity", LOOSE: "the share of the top K that is in that group"}
_SEVEN = tuple(SKILLS)[:7]
_ORDER = (
    *pairwise(("structure", "closure", "copy", "commute", "elimination")),
    ("commute", "demotion"),
)
_CLOSURE = "closure was read at the =, where any skill raises it"
_TIED = " Two of them arrive between the same two checkpoints, so their order is not known."


class Phases(Request, frozen=True, kw_only=True):
    """Follow the seven skills through training, and mark each one's onset on the loss curve."""

    name = "phases"
    title = "Skills through training"
    topic = Topic.ALGEBRA
    tasks = ("algebra",)
    slow = True
    spans_training = True

    others: OtherRuns = ()
    n: Several = 128
    facts: Length = None
    seed: Seed = 0
    checkpoints: Annotated[
        int, Meta(ge=2, description="The most checkpoints to measure, evenly spaced in the list.")
    ] = 60

    def run(self, loaded: LoadedModel, progress: Progress) -> "PhasesResult":
        return measure_phases(loaded, self, progress)


@dataclass(frozen=True)
class Arrival:
    chance: float
    final: float
    onset: int | None  # the checkpoint from which it stays past halfway. None if it ends at chance
    after: int | None  # the checkpoint before that
    on_boundary: bool  # it came straight after a change of training data, which may be its cause


@dataclass(frozen=True)
class Training:
    """One run, up to one of its checkpoints."""

    name: str
    seed: int
    staged: bool
    stages: tuple[tuple[float, str], ...]
    steps: tuple[int, ...]
    curves: dict[str, tuple[float, ...]]  # by measure
    skills: dict[str, Arrival]
    lag: float | None  # the later onset of elimination and demotion, over the earlier


def arrivals(
    steps: Sequence[int],
    curves: Mapping[str, Sequence[float]],
    chance: Mapping[str, float],
    boundaries: Sequence[float] = (),
) -> dict[str, Arrival]:
    found = {}
    for skill, (measure, _) in SKILLS.items():
        if measure in curves:
            i = onset_index(np.array(curves[measure]), chance[measure])
            onset, after = None if i is None else steps[i], steps[i - 1] if i else None
            near = bool(i and any(steps[max(i - 2, 0)] <= b < steps[i] for b in boundaries))
            found[skill] = Arrival(chance[measure], curves[measure][-1], onset, after, near)
    return found


def lag(skills: Mapping[str, Arrival]) -> float | None:
    first, second = (name in skills and skills[name].onset for name in ("elimination", "demotion"))
    return max(first, second) / min(first, second) if first and second else None


@dataclass(frozen=True, kw_only=True, repr=False)
class PhasesResult(Result):
    runs: tuple[Training, ...]  # the subject's, then the others

    def view(self) -> View:
        run = self.runs[0]
        stages = tuple((step, f"stage {name}") for step, name in run.stages)
        onsets = tuple((s.onset, name) for name, s in run.skills.items() if s.onset is not None)

        def line(name: str, measure: str) -> Series:
            return Series(name, run.steps, run.curves[measure])

        chart = partial(Chart, x_label="step", marks=stages, log_x=len(run.steps) > 2)
        losses = line("all tokens", "loss"), line("answers", "answer_loss")
        skills = tuple(line(name, SKILLS[name][0]) for name in run.skills)
        also = tuple(line(about, name) for name, about in _ALSO.items() if name in run.curves)
        rows = tuple(
            (name, s.after, s.onset, s.on_boundary, s.chance, s.final, SKILLS[name][1])
            for name, s in run.skills.items()
        )
        columns = ("skill", "after", "onset", "at a stage's start", "chance", "final", "measure")
        panels: list[Panel] = [
            chart("Onsets on the loss", y_label="loss", series=losses, marks=onsets + stages),
            chart("Skills", y_label="level", series=skills, y_range=(0, 1)),
            Table("Onsets", columns, rows),
            chart("Two more measures", y_label="share", series=also, y_range=(0, 1)),
        ]
        if len(self.runs) > 1:
            headings = ("run", "seed", "to step", *SKILLS, "lag")
            panels.append(Table("Onsets in each run", headings, tuple(map(_row, self.runs))))
        return self._view("Skills through training", *panels)


def _row(run: Training) -> tuple[Cell, ...]:
    onsets = (run.skills[name].onset if name in run.skills else None for name in SKILLS)
    return run.name, run.seed, run.steps[-1], *onsets, run.lag


def skill_levels(tracker: AlgebraTracker, model: Model, progress: Progress) -> dict[str, float]:
    """What training tracks, and demotion from the same predictions."""
    said: dict[int, Floats] = {}

    def predict(tokens: Ints, *, last: bool = False) -> Floats:
        done = len(said) / (len(tracker.sets) + 1)
        logits = map_chunks(
            lambda chunk: next(chunk.logits([()], last=last)),
            model,
            tokens,
            progress=lambda _, what: progress(done, what),
        )
        said[id(tokens)] = np.concatenate([x.log_softmax(-1).cpu().numpy() for x in logits])
        return said[id(tokens)]

    levels = tracker(predict)
    if sample := tracker.sets.get("identity"):
        scores, (a, b, c) = said[id(sample.batch.tokens)], sample.facts[:, -1].T
        if len(rows := np.flatnonzero(a != b)):
            margin = scores[rows, c[rows]] - scores[rows, (a + b - c)[rows]]
            levels["demotion"] = float(np.mean(1 + np.sign(margin)) / 2)
    return levels


def _follow(loaded: LoadedModel, request: Phases, facts: int, progress: Progress) -> Training:
    tracker = AlgebraTracker(request.n, facts, own_structures(loaded), request.seed)
    config = loaded.its_run().config
    steps, levels = [], []
    for then, part in checkpoints(loaded, request.checkpoints, progress):
        steps.append(then.step or 0)
        levels.append(skill_levels(tracker, then.model, part))
    curves = {name: tuple(level[name] for level in levels) for name in levels[0]}
    chance, stages = tracker.chance_levels() | {"demotion": 0.5}, stage_marks(loaded)
    skills = arrivals(steps, curves, chance, [step for step, _ in stages])
    staged = len(config.stages) > 1
    return Training(
        loaded.name, config.seed, staged, stages, tuple(steps), curves, skills, lag(skills)
    )


def _beside(loaded: LoadedModel, other: str) -> LoadedModel:
    """Another run, as far as the subject's step."""
    run = open_run(other)
    if (task := run.config.task_name) != loaded.task_name:
        raise InputError(f"The task of {run.name} is {task}, so it has none of these skills.")
    steps = [step for step in run.steps() if step <= (loaded.step or 0)]
    if not steps:
        raise InputError(f"{run.name} has no checkpoint up to step {loaded.step:,}.")
    return load_run(run, steps[-1], loaded.model.device)


def measure_phases(loaded: LoadedModel, request: Phases, progress: Progress) -> PhasesResult:
    facts, others = loaded.length(request.facts), (_beside(loaded, o) for o in request.others)
    subjects = list({s.its_run().path: s for s in (loaded, *others)}.values())
    runs = tuple(_follow(s, request, facts, part) for s, part in each(subjects, progress))
    notes = loaded.length_notes(facts)
    if staged := [run.name for run in runs if run.staged]:
        notes += (f"The data of {', '.join(staged)} changes in stages, which may set the order.",)
    about = (
        f"{len(runs[0].steps):,} checkpoints from step {runs[0].steps[0]:,} up to it; in each set, "
        f"{request.n:,} fixed sequences of {facts:,} facts from {listed(own_structures(loaded))}"
        f", seed {request.seed}"
    )
    return PhasesResult(measured_on=loaded.measured_on(request, about), notes=notes, runs=runs)


def _phases(context: ReportContext) -> PhasesResult:
    request = Phases(
        others=context.request.others,
        n=context.n(96),
        facts=up_to(context, SHORT),
        checkpoints=48,
        seed=context.seed,
    )
    return context.measure(request, PhasesResult)


def _unstaged(context: ReportContext, *others: Run) -> PhasesResult:
    for run in (context.loaded.its_run(), *others):
        if len(run.config.stages) > 1:
            raise Untestable(
                f"The data of {run.name} changes in stages, which may set the order. Test this "
                "on a run with one stage, such as one of the preset `natural`."
            )
    return _phases(context)


def _onsets(run: Training, *skills: str) -> list[int | None]:
    if missing := [skill for skill in skills if skill not in run.skills]:
        raise Untestable(f"The structures of {run.name} have no sequences that test {missing[0]}.")
    return [run.skills[skill].onset for skill in skills]


def _listed(run: Training, *skills: str) -> str:
    onsets = zip(skills, _onsets(run, *skills), strict=True)
    return ", ".join(f"{name} {'none' if s is None else format(s, ',')}" for name, s in onsets)


def in_order(run: Training, *pairs: tuple[str, str]) -> bool | None:
    """Whether the first skill of each pair arrives before the second. None if two are tied."""
    gaps = []
    for first, second in (_onsets(run, *pair) for pair in pairs):
        if first is None or second is None:
            return False
        gaps.append(second - first)
    return None if min(gaps) == 0 else min(gaps) > 0


def _tied(holds: bool | None) -> str:
    return _TIED if holds is None else ""


def _ordered(context: ReportContext, skill: str, *pairs: tuple[str, str]) -> Verdict:
    result = _unstaged(context)
    run, named = result.runs[0], {name for pair in pairs for name in pair}
    holds, onsets = in_order(run, *pairs), _listed(run, *(s for s in SKILLS if s in named))
    detail = f"The step of the onset of {skill}. Onsets: {onsets}.{_tied(holds)}"
    return Verdict(holds, run.skills[skill].onset, detail, result, what=f"step of {skill}'s onset")


def _all_arrive(context: ReportContext) -> Verdict:
    result = _phases(context)
    run = result.runs[0]
    count = sum(onset is not None for onset in _onsets(run, *_SEVEN))
    detail = f"The skills with an onset. Their steps: {_listed(run, *_SEVEN)}."
    for name, skill in run.skills.items():
        if name in _SEVEN and skill.onset is None:
            detail += f" {name.title()} ends at {skill.final:.2f} (chance {skill.chance:.2f})."
    return Verdict(count == len(_SEVEN), count, detail, result, what="skills with an onset")


def _structure_first(context: ReportContext) -> Verdict:
    return _ordered(context, "closure", ("structure", "closure"), ("closure", "copy"))


def _promotion_early(context: ReportContext) -> Verdict:
    result = _unstaged(context)
    run = result.runs[0]
    before, copy = in_order(run, ("promotion", "copy")), run.skills["copy"].onset
    curve = zip(run.steps, run.curves["identity"], strict=True)
    best = max((level for step, level in curve if copy is None or step < copy), default=None)
    detail = (
        "The best accuracy on identity before the onset of copy. "
        f"Onsets: {_listed(run, 'closure', 'promotion', 'copy')}."
    )
    holds = best is not None and best >= 0.4 and before
    return Verdict(holds, best, detail + _tied(holds), result, what="accuracy on identity")


def _copy_drop(context: ReportContext) -> Verdict:
    result = _unstaged(context)
    run = result.runs[0]
    first, copy = _onsets(run, "structure", "copy")
    onsets = f"Onsets: {_listed(run, 'structure', 'copy')}."
    if first is None or copy is None or first > copy:
        return Verdict(False, None, onsets, result)
    loss = dict(zip(run.steps, run.curves["answer_loss"], strict=True))
    marks = first, run.skills["copy"].after or 0, copy, run.steps[-1]
    if any(start >= end for start, end in pairwise(marks)):
        return Verdict(None, None, f"Too few checkpoints lie around copying. {onsets}", result)
    before, during, after = (1000 * (loss[a] - loss[b]) / (b - a) for a, b in pairwise(marks))
    detail = (
        f"The fall of the answer loss for each 1,000 steps, from step {marks[1]:,} to {copy:,}. It "
        f"is {before:z.2f} from the onset of structure until then, and {after:z.2f} afterwards."
    )
    holds = during > 0 and during >= 2 * max(before, after)
    return Verdict(holds, during, detail, result, what="nats lost per 1,000 steps")


def _copy_then_commute(context: ReportContext) -> Verdict:
    return _ordered(context, "commute", ("copy", "commute"))


def _after_copying(context: ReportContext) -> Verdict:
    return _ordered(context, "elimination", ("commute", "elimination"), ("commute", "demotion"))


def _together(context: ReportContext) -> Verdict:
    result = _unstaged(context, *map(open_run, context.request.others))
    each = "; ".join(f"{r.name}: {_listed(r, 'elimination', 'demotion')}" for r in result.runs)
    lags = [run.lag for run in result.runs if run.lag is not None]
    worst = max(lags) if len(lags) == len(result.runs) else None
    detail = f"The later onset over the earlier, in the run where that is largest. {each}."
    if worst is not None and any(run.skills["demotion"].after is None for run in result.runs):
        return Verdict(None, None, f"No checkpoint comes before the onsets. {each}.", result)
    holds = worst is not None and worst <= 1.5
    return Verdict(holds, worst, detail, result, what="ratio of their onsets' steps")


def _associate_last(context: ReportContext) -> Verdict:
    return _ordered(context, "associate", *((skill, "associate") for skill in _SEVEN))


def _across_seeds(context: ReportContext) -> Verdict:
    others = [open_run(other) for other in context.request.others]
    if len({run.config.seed for run in (context.loaded.its_run(), *others)}) < 2:
        raise Untestable("This needs runs with other seeds: name them with --others.")
    result = _unstaged(context, *others)
    agree = [in_order(run, *_ORDER) is not False for run in result.runs]
    each = "; ".join(f"{run.name}: {_listed(run, *_SEVEN)}" for run in result.runs)
    detail = f"The share of the {len(agree)} runs in that order. {each}."
    return Verdict(all(agree), sum(agree) / len(agree), detail, result, what="share of runs")


CLAIMS = (
    Claim(
        "skills",
        _all_arrive,
        "Training brings the behaviour of seven discrete skills, whatever its circuit.",
        "7",
        f"each of {', '.join(_SEVEN)} has an onset",
        revised=_CLOSURE,
        cost=22,
    ),
    Claim(
        "order-closure",
        _structure_first,
        "Structural tokens come first, then closure, and only then copying.",
        "first, second and fourth",
        "the onsets of structure, closure and copy come in that order",
        revised=_CLOSURE,
    ),
    Claim(
        "order-promotion",
        _promotion_early,
        "Query promotion comes before copying, and answers half of the identity queries.",
        "about 0.5",
        "before the onset of copy, promotion has its onset and identity reaches 0.40",
    ),
    Claim(
        "copy-drop",
        _copy_drop,
        "Copying arrives with a sharp drop in the loss.",
        "a sharp drop",
        "over the onset of copy, the answer loss falls at least twice as fast as it does between "
        "the onset of structure and then, and as it does afterwards",
        revised="it began at the onset of closure",
    ),
    Claim(
        "order-commute",
        _copy_then_commute,
        "Verbatim copying comes before commutative copying.",
        "fourth and fifth",
        "the onset of copy is before that of commute",
    ),
    Claim(
        "order-elimination",
        _after_copying,
        "Elimination and identity demotion come after copying.",
        "sixth and seventh",
        "both onsets are after that of commute",
    ),
    Claim(
        "together",
        _together,
        "Elimination and identity demotion arrive together.",
        "at the same time",
        "in every run given, the later onset is at most 1.5 times the earlier one's step",
        takes=("others",),
    ),
    Claim(
        "order-associate",
        _associate_last,
        "Accuracy on the associate set comes last.",
        "last, and in part",
        "its onset is after those of all seven skills",
    ),
    Claim(
        "seeds",
        _across_seeds,
        "Skills arrive in the same order across seeds.",
        "similar across seeds",
        "every run has onsets of structure, closure, copy, commute, and elimination with demotion, "
        "none of them before an earlier one in that list",
        takes=("others",),
    ),
)
