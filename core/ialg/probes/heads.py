"""`heads`: one score for every head, from the table in `ialg.experiments.heads`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from ialg.errors import InputError, unknown
from ialg.options import Count, Length, Seed
from ialg.probes.active import active
from ialg.probes.engine.evaluation import evaluate_each
from ialg.probes.engine.interventions import Intervention, Part, ablate
from ialg.probes.engine.model import Shape
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import portion
from ialg.probes.request import Intervened
from ialg.probes.sets import questions
from ialg.registry import Registry
from ialg.results import Result
from ialg.stats import Estimate
from ialg.task import Floats, Progress
from ialg.views import Grid, Panel, Table, View

Mechanism = Annotated[
    str | None, Meta(description="The test set to ablate on. By default, the first mechanism's.")
]


JointSize = Annotated[
    int, Meta(ge=0, le=64, description="Also measure the best heads together, up to this many.")
]


Pure = Annotated[bool, Meta(description="Only sequences that no other algorithm solves.")]


Into = Annotated[
    tuple[str, ...],
    Meta(description="The heads that paths lead into. By default, the induction or copying heads."),
]


class Heads(Intervened, frozen=True, kw_only=True):
    """Score every head: its copying effect, what its ablation costs, and more."""

    name = "heads"
    own_ablations = True

    score: Annotated[
        str | None,
        Meta(description="The score to give each head. By default, the task's first."),
    ] = None
    dist: Mechanism = None
    pure: Pure = False
    joint: JointSize = 3
    into: Into = ()
    n: Count = 256
    facts: Length = None
    seed: Seed = 0

    def run(self, loaded: LoadedModel, progress: Progress) -> Result:
        return measure_heads(loaded, self, progress)


@dataclass(frozen=True)
class Joint:
    heads: tuple[str, ...]
    effect: float
    low: float
    high: float

    @staticmethod
    def of(heads: Sequence[Part], effect: Estimate) -> "Joint":
        return Joint(tuple(map(str, heads)), effect.value, effect.low, effect.high)


@dataclass(frozen=True, eq=False, kw_only=True)
class Scores:
    """What a score's function gives."""

    values: Floats  # [layer, head]
    sequences: str  # how they were drawn, in words
    n: int = 0
    low: Floats | None = None
    high: Floats | None = None
    under: Sequence[Intervention] = ()  # those of the request that it was measured under
    joint: tuple[Joint, ...] = ()
    every_head: Estimate | None = None
    notes: tuple[str, ...] = ()

    @staticmethod
    def of(
        shape: Shape,
        estimates: Sequence[Estimate],
        sequences: str,
        under: Sequence[Intervention] = (),
        joint: tuple[Joint, ...] = (),
    ) -> "Scores":
        """From an estimate for each of `shape.all_heads`."""
        table = np.array([(e.value, e.low, e.high) for e in estimates])
        values, low, high = table.T.reshape(3, shape.layers, shape.heads)
        n = estimates[0].n
        return Scores(
            values=values, low=low, high=high, n=n, sequences=sequences, under=under, joint=joint
        )


@dataclass(frozen=True, kw_only=True, repr=False)
class HeadScores(Result):
    score: str
    about: str
    n: int
    scores: Floats  # [layer, head]
    low: Floats | None
    high: Floats | None
    joint: tuple[Joint, ...]  # the best head, the best two, and so on
    every_head: Estimate | None  # the effect of all together, to judge a set's by

    def view(self) -> View:
        panels: list[Panel] = [head_grid(self.about, self.scores)]
        if self.joint:
            rows = tuple((" ".join(j.heads), j.effect, j.low, j.high) for j in self.joint)
            if e := self.every_head:
                rows += (("every head", e.value, e.low, e.high),)
            panels.append(
                Table("The best heads together", ("heads", "effect", "low", "high"), rows)
            )
        return self._view(f"Heads: {self.score}", *panels)


def head_grid(title: str, values: Floats) -> Grid:
    layers, heads = values.shape
    cells = tuple(tuple(x if np.isfinite(x) else None for x in row) for row in values.tolist())
    return Grid(title, tuple(f"L{i}" for i in range(layers)), tuple(map(str, range(heads))), cells)


def best_sets(shape: Shape, estimates: Sequence[Estimate], most: int) -> list[list[Part]]:
    """The best head, the best two, and so on up to `most`."""
    heads = shape.all_heads
    order = sorted(range(len(heads)), key=lambda i: -estimates[i].value)[:most]
    return [[heads[i] for i in order[:size]] for size in range(1, len(order) + 1)]


class HeadScore(NamedTuple):
    function: Callable[[LoadedModel, Heads, Progress], Scores]
    about: str
    tasks: tuple[str, ...] | None = None  # None is all
    leads: bool = False  # it comes before the general scores


HEAD_SCORES = Registry[HeadScore]("head score")


def head_scores(task: str) -> dict[str, HeadScore]:
    """The scores that apply to a task, with its own first. The very first is its default."""
    scores = [(name, s) for name, s in HEAD_SCORES.items() if s.tasks is None or task in s.tasks]
    return dict(sorted(scores, key=lambda entry: not entry[1].leads))


def measure_heads(loaded: LoadedModel, request: Heads, progress: Progress) -> HeadScores:
    offered = head_scores(loaded.task_name)
    name = next(iter(offered)) if request.score is None else request.score
    if name not in offered:
        if name in HEAD_SCORES:
            raise InputError(
                f"{name} does not apply to the {loaded.task_name} task. "
                f"These do: {', '.join(offered)}."
            )
        raise unknown("score", name, offered)
    asked = active(loaded, request)
    found = offered[name].function(loaded, request, progress)
    notes = found.notes + loaded.length_notes(loaded.length(request.facts)) * bool(found.n)
    if asked and not found.under:
        notes += (f"{name} is measured on the intact model, whatever is ablated.",)
    return HeadScores(
        measured_on=loaded.measured_on(request, found.sequences, found.under),
        notes=notes,
        score=name,
        about=offered[name].about,
        n=found.n,
        scores=found.values,
        low=found.low,
        high=found.high,
        joint=found.joint,
        every_head=found.every_head,
    )


def ablation_effect(loaded: LoadedModel, request: Heads, progress: Progress) -> Scores:
    """The accuracy that is lost on one test set when each head is ablated at every position."""
    model, under = loaded.model, active(loaded, request)
    asked = questions(loaded, request, request.dist)

    def losses(sets: Sequence[Sequence[Part]], progress: Progress) -> list[Estimate]:
        variants = [[*(ablate(head, request.mode) for head in heads), *under] for heads in sets]
        before, *afters = evaluate_each(
            model, asked.batch, [under, *variants], others=asked.others, progress=progress
        )
        return [before - after for after in afters]

    split = 0.7 if request.joint > 1 else 1
    singles = losses([[head] for head in model.shape.all_heads], portion(progress, 0, split))
    sets = best_sets(model.shape, singles, request.joint)
    together = [max(singles, key=lambda loss: loss.value)]
    together += losses(sets[1:], portion(progress, split, 1)) if sets[1:] else []
    about = f"{asked.batch.about}; each head ablated by {request.mode}"
    return Scores.of(model.shape, singles, about, under, tuple(map(Joint.of, sets, together)))
