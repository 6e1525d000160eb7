"""`heads`: one score for every head, from `HEAD_SCORES`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta
from msgspec.structs import asdict

from ialg.errors import InputError, unknown
from ialg.options import INDUCTIVE, Count, Length, Seed, Topic
from ialg.probes.accuracy import evaluate_set
from ialg.probes.active import active
from ialg.probes.engine.interventions import Intervention, ablate
from ialg.probes.engine.model import Shape
from ialg.probes.engine.places import Part
from ialg.probes.loaded import LoadedModel
from ialg.probes.pairs import PairsName
from ialg.probes.progress import portion
from ialg.probes.request import Intervened
from ialg.probes.sets import File, Pure, question_set
from ialg.probes.trials import ready_for
from ialg.registry import Registry
from ialg.reproduce import refuse_unused
from ialg.results import Result
from ialg.stats import Estimate
from ialg.task import Floats, Progress
from ialg.views import Grid, Panel, Table, View

DRAWING = ("n", "facts", "seed")
INTERVENING = ("ablate", "keep", "patch", "steer")  # and with the first three, `mode`
OWN_SEQUENCES = ("dist", "file", "pairs")

JointSize = Annotated[
    int, Meta(ge=0, le=64, description="Also measure the best heads together, up to this many.")
]


Into = Annotated[
    tuple[str, ...],
    Meta(description="The heads that paths lead into. By default, the induction or copying heads."),
]


class Heads(Intervened, frozen=True, kw_only=True):
    """Score every head: its copying effect, what its ablation costs, and more."""

    name = "heads"
    title = "Score every head"
    topic = Topic.HEADS
    own_ablations = True

    score: Annotated[
        str | None,
        Meta(description="The score to give each head. By default, the task's first."),
    ] = None
    dist: Annotated[
        str | None, Meta(description="The test set to score on. By default, the score's own.")
    ] = None
    file: File = None
    pairs: PairsName = None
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
    def of(heads: Sequence[Part], effect: Estimate) -> Joint:
        return Joint(tuple(map(str, heads)), effect.value, effect.low, effect.high)


@dataclass(frozen=True, eq=False, kw_only=True)
class Scores:
    """What a score's function gives."""

    values: Floats  # [layer, head]
    sequences: str  # how they were drawn, in words
    n: int = 0
    longest: int = 0  # of the sequences, in tokens. 0 is the request's length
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
    ) -> Scores:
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
        panels: list[Panel] = [head_grid(self.about, self.scores, self.score)]
        if self.joint:
            rows = tuple((" ".join(j.heads), j.effect, j.low, j.high) for j in self.joint)
            if e := self.every_head:
                rows += (("every head", e.value, e.low, e.high),)
            panels.append(
                Table("The best heads together", ("heads", "effect", "low", "high"), rows)
            )
        return self._view(f"Heads: {self.score}", *panels)


def head_grid(title: str, values: Floats, value_label: str) -> Grid:
    layers, heads = values.shape
    cells = tuple(tuple(x if np.isfinite(x) else None for x in row) for row in values.tolist())
    names = tuple(f"L{i}" for i in range(layers)), tuple(map(str, range(heads)))
    return Grid(title, *names, cells, "layer", "head", value_label)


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
    takes: tuple[str, ...] = (*DRAWING, *INTERVENING)  # the options that it reads


HEAD_SCORES = Registry[HeadScore]("head score")


def head_scores(task: str) -> dict[str, HeadScore]:
    """The scores that apply to a task, with its own first. The very first is its default."""
    scores = [(name, s) for name, s in HEAD_SCORES.items() if s.tasks is None or task in s.tasks]
    usual = "prefix-matching" if task in INDUCTIVE else "ablation"
    return dict(sorted(scores, key=lambda entry: (not entry[1].leads, entry[0] != usual)))


def score_named(task: str, name: str | None) -> tuple[str, HeadScore]:
    offered = head_scores(task)
    name = next(iter(offered)) if name is None else name
    if name in offered:
        return name, offered[name]
    if name in HEAD_SCORES:
        raise InputError(
            f"{name} does not apply to the {task} task. These do: {', '.join(offered)}."
        )
    raise unknown("score", name, offered)


def unused_options(task: str, options: Mapping[str, Any]) -> set[str]:
    """The options of `heads` that would not change the score that `options` name."""
    takes = {"score", *score_named(task, options.get("score"))[1].takes}
    if any(option in takes and options.get(option) for option in ("ablate", "keep", "patch")):
        takes.add("mode")
    return set(Heads.__struct_fields__) - takes


def measure_heads(loaded: LoadedModel, request: Heads, progress: Progress) -> HeadScores:
    task, given = loaded.task_name, loaded.given
    name, score = score_named(task, request.score)
    unused, why = unused_options(task, asdict(request)), f"does not apply to the score {name}"
    pretrained = loaded.is_pretrained
    if "ablate" not in unused:
        idle = "says what replaces a part, and none is ablated"
        refuse_unused(request, unused & {"mode"}, idle)
    refuse_unused(request, unused, why, pretrained=pretrained)
    for option, one in (("file", given.batch), ("pairs", given.pairs)):
        if one is not None and option in unused:
            raise InputError(f"The score {name} cannot be measured on your own sequences.")
    found = score.function(loaded, request, progress)
    if not found.under and active(loaded, request):
        raise InputError(f"The score {name} is of the intact model, and takes no intervention.")
    if not found.n:  # a plugin's score may read the weights alone
        refuse_unused(request, ("n", "facts"), why, pretrained=pretrained)
    length = loaded.task.length_of(found.longest) if found.longest else loaded.length(request.facts)
    return HeadScores(
        measured_on=loaded.measured_on(request, found.sequences, found.under),
        notes=found.notes + loaded.length_notes(length) * bool(found.n),
        score=name,
        about=score.about,
        n=found.n,
        scores=found.values,
        low=found.low,
        high=found.high,
        joint=found.joint,
        every_head=found.every_head,
    )


def ablation_effect(loaded: LoadedModel, request: Heads, progress: Progress) -> Scores:
    """The accuracy that is lost on one test set when each head is ablated at every position."""
    shape, under = loaded.model.shape, active(loaded, request)
    asked = question_set(loaded, request, request.dist)
    asked = ready_for(loaded, asked, [ablate(Part(0, 0), request.mode), *under], request.seed)

    def losses(sets: Sequence[Sequence[Part]], progress: Progress) -> list[Estimate]:
        variants = [[*(ablate(head, request.mode) for head in heads), *under] for heads in sets]
        before, *afters = evaluate_set(loaded, asked, [under, *variants], progress)
        return [before - after for after in afters]

    split = 0.7 if request.joint > 1 else 1
    singles = losses([[head] for head in shape.all_heads], portion(progress, 0, split))
    if not singles[0].n:
        raise InputError(f"This score reads the answers, and none is given in {asked.name}.")
    sets = best_sets(shape, singles, request.joint)
    together = [max(singles, key=lambda loss: loss.value)] if sets else []
    together += losses(sets[1:], portion(progress, split, 1)) if sets[1:] else []
    about = f"{asked.about}; each head ablated by {request.mode}"
    scores = Scores.of(
        shape, singles, about, under, tuple(map(Joint.of, sets, together, strict=True))
    )
    return replace(scores, notes=asked.notes, longest=asked.longest)
