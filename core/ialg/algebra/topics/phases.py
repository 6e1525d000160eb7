"""`phases`: the paper's skills at each checkpoint, and the onset of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
from msgspec import Meta

from ialg.algebra.closure import LOOSE, STRICT
from ialg.algebra.structures import listed
from ialg.algebra.topics.scope import (
    own_structures,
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
from ialg.results import Result
from ialg.runs.folder import open_run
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

    def run(self, loaded: LoadedModel, progress: Progress) -> PhasesResult:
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
