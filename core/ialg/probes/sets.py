"""The sequences that a request names: drawn sets, a file, or the bases of some pairs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from ialg.errors import InputError, Unattainable
from ialg.files import user_path
from ialg.options import Count, Length, Seed
from ialg.probes.engine.interventions import Intervention
from ialg.probes.engine.stand_ins import FEW, SPARE, needs_stand_ins, stand_ins
from ialg.probes.loaded import LoadedModel
from ialg.probes.pair_sets import PairSet, Picks, described, split_by_content
from ialg.probes.pairs import PairsName, draw_pairs, own_pairs
from ialg.probes.progress import each
from ialg.probes.prompts import read_sequences
from ialg.probes.request import Intervened
from ialg.reproduce import refuse_unused
from ialg.task import Batch, Ints, Progress, SequenceFile, silent

FITTING = 2**62  # added to a seed to fit or search on sequences that no request can score on

_SAMPLER_OPTIONS = ("pure", "mix", "structures", "withhold_zero")

File = Annotated[
    str | None,
    Meta(
        description="A file of yours, in place of drawn sequences: one a line with the answer "
        "last, or JSON Lines or CSV with the columns prompt and answer."
    ),
]
Mechanism = Annotated[
    str | None, Meta(description="The test set to draw. By default, the first mechanism's.")
]
Pure = Annotated[bool, Meta(description="Only sequences that no other algorithm solves.")]


class Sets(Intervened, frozen=True, kw_only=True):
    """A request that names test sets."""

    dist: Annotated[
        str | None, Meta(description="One distribution. By default, each mechanism's.")
    ] = None
    file: File = None
    pairs: PairsName = None
    patched: Annotated[
        tuple[str, ...],
        Meta(
            title="Take from the source",
            description="Places to take from each pair's source, such as 3.4@same.answer.",
        ),
    ] = ()
    pure: Pure = False
    mix: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None,
        Meta(description="The probability of one more structure in a sequence. By default, 0.7."),
    ] = None
    structures: Annotated[
        tuple[str, ...],
        Meta(description="Structures or families to draw from. By default, the run's own."),
    ] = ()
    withhold_zero: Annotated[bool, Meta(description="Never give symbol 0 to an identity.")] = False
    n: Count = 512
    facts: Length = None
    seed: Seed = 0


@dataclass(frozen=True, eq=False)
class Questions:
    """Prompts of one length."""

    batch: Batch
    others: Batch | None = None  # what ablations draw on, unless that is the batch
    paired: Batch | None = None  # each one's source


@dataclass(frozen=True, eq=False)
class QuestionSet:
    """Prompts of any lengths."""

    name: str
    about: str  # where they come from, in words
    groups: tuple[Questions, ...]  # shortest first
    rows: tuple[Ints, ...]  # for each group, its prompts' places in the set
    file: SequenceFile | None = None  # by place, where a user wrote them
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return sum(map(len, self.rows))

    @property
    def longest(self) -> int:
        """In tokens."""
        return int(self.groups[-1].batch.tokens.shape[1])

    @staticmethod
    def of(groups: Sequence[Questions]) -> QuestionSet:
        ends, first = np.cumsum([len(group.batch) for group in groups]), groups[0].batch
        rows = np.split(np.arange(ends[-1]), ends[:-1])
        return QuestionSet(first.name, first.about, tuple(groups), tuple(rows))

    @staticmethod
    def of_pairs(pairs: PairSet) -> QuestionSet:
        groups = tuple(Questions(one.base, paired=one.source) for one in pairs.groups)
        return QuestionSet(pairs.name, pairs.about, groups, pairs.rows, pairs.file, pairs.notes)

    def halves(self, seed: int) -> tuple[QuestionSet, QuestionSet]:
        """A split that does not depend on their order. A prompt stays with its copies."""
        sides = [[group.batch.tokens] for group in self.groups]

        def half(kept: Picks) -> QuestionSet:
            groups = tuple(Questions(self.groups[i].batch[at]) for i, at in kept)
            rows = tuple(self.rows[i][at] for i, at in kept)
            about = f"{sum(map(len, rows)):,} of the {self.about}"
            return replace(self, about=about, groups=groups, rows=rows)

        first, second = split_by_content(sides, seed, f"sequences or more, and {self.name}")
        return half(first), half(second)

    def for_interventions(
        self, loaded: LoadedModel, request: Any, under: Sequence[Intervention]
    ) -> QuestionSet:
        """For an experiment whose `seed` draws nothing but the sequences and their stand-ins."""
        if needs_stand_ins(under):
            return self.for_ablation(loaded, request.seed)
        if self.file is not None or loaded.given.batch or loaded.given.pairs:
            refuse_unused(request, ["seed"], f"draws nothing here, as {self.name} is given")
        return self

    def for_ablation(self, loaded: LoadedModel, seed: int) -> QuestionSet:
        """With sequences to stand in for each, where they cannot stand in for each other."""
        if all(group.others is not None for group in self.groups):
            return self
        found, notes = stand_ins([group.batch for group in self.groups], loaded.task, seed)
        groups = (replace(g, others=others) for g, others in zip(self.groups, found, strict=True))
        return replace(self, groups=tuple(groups), notes=self.notes + notes)


def draw_set(
    loaded: LoadedModel, name: str, n: int, length: int, seed: int, **options: Any
) -> Batch:
    """One of the task's test sets, under options of its sampler."""
    if options:
        return loaded.task.varied_set(name, n, length, seed, options)
    return loaded.task.test_set(name, n, length, seed)


def sampler_options(request: Any) -> dict[str, Any]:
    values = {option: getattr(request, option, None) for option in _SAMPLER_OPTIONS}
    return {k: v for k, v in values.items() if v is not None and v is not False and v != ()}


def questions(
    loaded: LoadedModel, request: Any, name: str | None, seed: int | None = None
) -> Questions:
    """A set by a request's `n`, `facts`, `seed` and options. None is the first mechanism."""
    name = _first_mechanism(loaded) if name is None else name
    seed = request.seed if seed is None else seed
    length, options = loaded.length(request.facts), sampler_options(request)
    batch = draw_set(loaded, name, request.n, length, seed, **options)
    mean = getattr(request, "mode", None) == "mean"  # which holds 1/n of a sequence's own value
    if len(batch) >= (SPARE if mean else FEW) or not batch.drawn:
        return Questions(batch)
    return Questions(batch, draw_set(loaded, name, SPARE, length, seed + 1, **options))


def _first_mechanism(loaded: LoadedModel) -> str:
    if not loaded.task.mechanisms:
        raise InputError(f"The task of {loaded.name} has no test set. Give --file or --pairs.")
    return loaded.task.mechanisms[0]


def own_set(loaded: LoadedModel, request: Any) -> QuestionSet | None:
    """What a request's `file` or `pairs` names, or a Python caller gave. None if there is none."""
    file, name, given = (
        getattr(request, "file", None),
        getattr(request, "pairs", None),
        loaded.given,
    )
    sources = {"--file": file, "--pairs": given.pairs or name, "batch": given.batch}
    named = [option for option, value in sources.items() if value is not None]
    if not named:
        return None
    if len(named) > 1:
        raise InputError(f"{named[0]} and {named[1]} both give the sequences. Choose one.")
    pairs = own_pairs(loaded, name)
    draws = name is not None and pairs is None
    unused = ["dist"] if draws else ["dist", "n", "facts", *_SAMPLER_OPTIONS]
    why = f"says how to draw sequences, and {named[0]} gives them"
    refuse_unused(request, unused, why, pretrained=loaded.is_pretrained)
    if given.batch is not None:
        return QuestionSet.of([Questions(given.batch)])
    if file is not None:
        read = read_sequences(path := user_path(file), loaded.task)
        rows, batches = zip(*read.batches(), strict=True)
        about = described(f"{len(read.lines):,} sequences in {file}", loaded.task)
        groups, notes = tuple(map(Questions, batches)), loaded.task.doubts(batches)
        return QuestionSet(path.name, about, groups, rows, read, notes)
    if pairs is None:
        options = sampler_options(request)
        pairs = draw_pairs(loaded, name, request.n, request.facts, request.seed, options)
    return QuestionSet.of_pairs(pairs)


def drawn_set(
    loaded: LoadedModel, request: Any, name: str | None, seed: int | None = None
) -> QuestionSet:
    """As `questions`, but with every length that the set has."""
    name = _first_mechanism(loaded) if name is None else name
    seed = request.seed if seed is None else seed
    if not sampler_options(request):
        batches = loaded.task.test_groups(name, request.n, request.facts, seed)
        if len(batches) > 1 or len(batches[0]) >= SPARE or not batches[0].drawn:
            return QuestionSet.of([Questions(batch) for batch in batches])
    return QuestionSet.of([questions(loaded, request, name, seed)])


def question_set(loaded: LoadedModel, request: Any, name: str | None) -> QuestionSet:
    """The user's own sequences if the request has any, or else the set `name`.

    Call its `for_ablation` before resampling or taking means.
    """
    return own_set(loaded, request) or drawn_set(loaded, request, name)


def fitting_and_scoring(loaded: LoadedModel, request: Any) -> tuple[QuestionSet, QuestionSet]:
    """Sequences to fit or search on, and others to score on. The user's own are halved."""
    if (own := own_set(loaded, request)) is not None:
        return own.halves(request.seed)
    fitting = drawn_set(loaded, request, request.dist, FITTING + request.seed)
    scoring = drawn_set(loaded, request, request.dist)
    seen = {row.tobytes() for group in fitting.groups for row in group.batch.tokens}
    if any(row.tobytes() in seen for group in scoring.groups for row in group.batch.tokens):
        return scoring.halves(request.seed)  # the task has few sequences, as a file does
    return fitting, scoring


def named_sets(
    loaded: LoadedModel, request: Sets, notes: list[str], progress: Progress = silent
) -> Iterator[tuple[QuestionSet, Progress]]:
    """The request's set, or each mechanism's, drawn when its turn comes.

    A mechanism that has no such sequences is left out, and `notes` gets the reason.
    """
    if (own := own_set(loaded, request)) is not None:
        yield own, progress
        return
    names = loaded.task.mechanisms or (_first_mechanism(loaded),)
    names, left_out = names if request.dist is None else (request.dist,), 0
    for name, part in each(names, progress):
        try:
            asked = drawn_set(loaded, request, name)
        except Unattainable as error:
            left_out += 1
            if left_out == len(names):
                raise
            notes.append(f"{name} is left out. {error}")
        else:
            yield asked, part
