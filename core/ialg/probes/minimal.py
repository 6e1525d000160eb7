"""`minimal-heads`: the smallest set of heads that keeps a mechanism when the rest are ablated."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from math import comb
from typing import Annotated

import numpy as np
from msgspec import Meta

from ialg.options import Count, Length, Mode, Seed, Topic
from ialg.probes.accuracy import evaluate_set
from ialg.probes.engine.evaluation import Evaluation
from ialg.probes.engine.interventions import ablate
from ialg.probes.engine.places import Part
from ialg.probes.loaded import LoadedModel
from ialg.probes.pairs import PairsName
from ialg.probes.progress import portion
from ialg.probes.request import Request
from ialg.probes.sets import File, Mechanism, Pure, QuestionSet, fitting_and_scoring
from ialg.results import Result
from ialg.task import Progress
from ialg.views import Chart, Series, Table, View

_CANDIDATES = 6  # heads whose removal is measured again in each round


class MinimalHeads(Request, frozen=True, kw_only=True):
    """Search for the smallest set of heads that keeps a mechanism, and check it on fresh data."""

    name = "minimal-heads"
    title = "The fewest heads that keep a skill"
    topic = Topic.HEADS
    slow = True

    dist: Mechanism = None
    file: File = None
    pairs: PairsName = None
    pure: Pure = False
    keep: Annotated[
        float, Meta(gt=0, le=1, description="The share of the accuracy above chance to keep.")
    ] = 0.9
    mode: Annotated[Mode, Meta(description="What replaces the other heads' output.")] = "resample"
    controls: Annotated[
        int, Meta(ge=1, le=1000, description="Random sets of the same size to compare with.")
    ] = 20
    n: Count = 256
    facts: Length = None
    seed: Seed = 0

    def run(self, loaded: LoadedModel, progress: Progress) -> MinimalSet:
        return minimal_heads(loaded, self, progress)


@dataclass(frozen=True)
class Removal:
    head: str
    left: int
    accuracy: float  # on the search's own sequences


@dataclass(frozen=True, kw_only=True, repr=False)
class MinimalSet(Result):
    heads: tuple[str, ...]
    intact: float
    accuracy: float  # with only these heads, on fresh sequences
    low: float
    high: float
    chance: float
    n: int
    goal: float
    holds: bool | None  # whether it reaches the goal. None where there is no mechanism to keep
    random: tuple[float, ...]  # the accuracy of other sets of the same size
    path: tuple[Removal, ...]

    def view(self) -> View:
        rows = [
            ("every head", self.intact),
            (f"only {' '.join(self.heads)}" if self.heads else "no head", self.accuracy),
            ("  low end of its interval", self.low),
            ("  high end", self.high),
            ("the goal", self.goal),
        ]
        if self.random:
            rows.append(
                (f"mean of {len(self.random)} random sets as large", float(np.mean(self.random)))
            )
            rows.append(("the best of them", max(self.random)))
        rows.append(("chance", self.chance))
        table = Table("On fresh sequences", ("heads kept", "accuracy"), tuple(rows))
        path = self.path[::-1]
        series = Series("search", tuple(r.left for r in path), tuple(r.accuracy for r in path))
        chart = Chart("As heads are removed", "heads left", "accuracy", (series,), y_range=(0, 1))
        panels = (table, chart) if path else (table,)
        return self._view(f"The smallest set found: {len(self.heads)} heads", *panels)


def prune(
    heads: Sequence[Part],
    keeping: Callable[[list[list[Part]], Progress], list[Evaluation]],
    intact: Evaluation,
    goal: float,
    progress: Progress,
) -> tuple[list[Part], list[Removal]]:
    """Remove the least needed head while the accuracy holds, until no single head can go.

    Heads are ranked by the answer's probability, which is finer than accuracy. A round measures
    again only those that were cheapest to remove, and all of them before giving up.
    """
    kept, path, level = list(heads), list[Removal](), float(intact.probabilities.mean())
    cost: dict[Part, float] = {}
    while kept:
        part = portion(progress, len(path) / len(heads), (len(path) + 1) / len(heads))
        order = sorted(kept, key=lambda head: cost.get(head, 0))
        first = _CANDIDATES if cost else len(order)
        spare: dict[Part, Evaluation] = {}
        for group, start, end in ((order[:first], 0, 0.8), (order[first:], 0.8, 1)):
            if group and not spare:
                sets = [[other for other in kept if other != head] for head in group]
                for head, found in zip(
                    group, keeping(sets, portion(part, start, end)), strict=True
                ):
                    cost[head] = level - float(found.probabilities.mean())
                    if found.accuracy >= goal:
                        spare[head] = found
        if not spare:
            break
        head = min(spare, key=cost.__getitem__)
        level = float(spare[head].probabilities.mean())
        kept.remove(head)
        path.append(Removal(str(head), len(kept), spare[head].accuracy))
    return kept, path


def other_sets(heads: list[Part], found: list[Part], most: int, seed: int) -> list[list[Part]]:
    """Different sets as large as `found`: all that there are, or `most` at random."""
    if comb(len(heads), len(found)) - 1 <= most:
        return [list(one) for one in combinations(heads, len(found)) if set(one) != set(found)]
    rng, drawn = np.random.default_rng(seed), {tuple(map(heads.index, found)): None}
    while len(drawn) <= most:
        drawn[tuple(sorted(rng.permutation(len(heads))[: len(found)].tolist()))] = None
    return [[heads[i] for i in one] for one in list(drawn)[1:]]


def minimal_heads(loaded: LoadedModel, request: MinimalHeads, progress: Progress) -> MinimalSet:
    heads = loaded.model.shape.all_heads
    off = {head: ablate(head, request.mode) for head in heads}
    searched, fresh = fitting_and_scoring(loaded, request)
    if request.mode != "zero":
        searched, fresh = (one.for_ablation(loaded, request.seed) for one in (searched, fresh))

    def keeping(asked: QuestionSet, sets: list[list[Part]], progress: Progress) -> list[Evaluation]:
        variants = [[off[h] for h in heads if h not in kept] for kept in sets]
        return evaluate_set(loaded, asked, variants, progress)

    def goal(intact: Evaluation) -> float:
        return intact.chance + request.keep * (intact.accuracy - intact.chance)

    (start,) = keeping(searched, [heads], portion(progress, 0, 0.02))
    present = start.low > start.chance
    kept, path = heads, list[Removal]()
    if present:
        searching = portion(progress, 0.02, 0.8, "Removing heads")
        kept, path = prune(heads, partial(keeping, searched), start, goal(start), searching)

    controls = other_sets(heads, kept, request.controls, request.seed)
    checking = portion(progress, 0.8, 1, "Checking on fresh sequences")
    intact, found, *random = keeping(fresh, [heads, kept, *controls], checking)
    notes = fresh.notes + loaded.length_notes(loaded.task.length_of(fresh.longest))
    if not present:
        notes += ("The intact model is not above chance here, so there is no mechanism to keep.",)
    elif found.accuracy < goal(intact):
        notes += ("The set met the goal on the search's sequences, and misses it on fresh ones.",)
    about = f"{fresh.about}; the other heads ablated by {request.mode}, and every MLP kept"
    return MinimalSet(
        measured_on=loaded.measured_on(request, about),
        notes=notes,
        heads=tuple(map(str, kept)),
        intact=intact.accuracy,
        accuracy=found.accuracy,
        low=found.low,
        high=found.high,
        chance=found.chance,
        n=found.n,
        goal=goal(intact),
        holds=found.accuracy >= goal(intact) if present else None,
        random=tuple(control.accuracy for control in random),
        path=tuple(path),
    )
