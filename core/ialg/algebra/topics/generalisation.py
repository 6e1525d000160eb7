"""`structures` and `zero-identity`: accuracy on what training never shows."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from ialg import stats
from ialg.algebra.queries import zero_identity_queries
from ialg.algebra.sampler import draw, sample
from ialg.algebra.structures import FAMILIES, expand
from ialg.algebra.topics.lengths import is_solved
from ialg.algebra.topics.reading import algebra_of, own_structures, paper_group_notes
from ialg.options import Length, Seed, Several
from ialg.probes.active import active
from ialg.probes.engine.evaluation import evaluate
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import each
from ialg.probes.request import Intervened
from ialg.results import Result
from ialg.stats import Estimate
from ialg.task import Bools, Progress
from ialg.views import Cell, Table, View

_MOST_MEMBERS = 20  # listed for a family. The random tables are too many, and have few rows each


class Structures(Intervened, frozen=True, kw_only=True):
    """Measure hold-out accuracy on each group, and on structures that training never shows."""

    name = "structures"
    tasks = ("algebra",)
    slow = True

    structures: Annotated[
        tuple[str, ...],
        Meta(
            max_length=256,
            description="Families, structures or CSV tables, each a set. By default, each family.",
        ),
    ] = ()
    n: Several = 512
    facts: Length = None
    seed: Seed = 0

    def run(self, loaded: LoadedModel, progress: Progress) -> Result:
        return accuracy_by_structure(loaded, self, progress)


class ZeroIdentity(Intervened, frozen=True, kw_only=True):
    """Make symbol 0 the identity, which it never is in training, and compare the accuracy."""

    name = "zero-identity"
    tasks = ("algebra",)

    n: Several = 512
    facts: Length = None
    seed: Seed = 0

    def run(self, loaded: LoadedModel, progress: Progress) -> Result:
        return zero_identity(loaded, self, progress)


@dataclass(frozen=True)
class StructureAccuracy:
    name: str
    accuracy: Estimate
    coverage: float  # the share that some algorithm solves
    chance: float
    trained: bool  # whether the run trains on any of it
    members: tuple["StructureAccuracy", ...] = ()  # a family's, on its own sequences

    def row(self) -> tuple[Cell, ...]:
        a = self.accuracy
        return self.name, a.value, a.low, a.high, self.coverage, self.chance, a.n, self.trained


@dataclass(frozen=True, kw_only=True, repr=False)
class StructureAccuracies(Result):
    results: tuple[StructureAccuracy, ...]

    def view(self) -> View:
        columns = ("structure", "accuracy", "low", "high", "solvers", "chance", "n", "trained")
        tables = [Table("Hold-out accuracy", columns, tuple(r.row() for r in self.results))]
        tables += [
            Table(r.name, columns, tuple(member.row() for member in r.members))
            for r in self.results
            if 1 < len(r.members) <= _MOST_MEMBERS
        ]
        return self._view("Accuracy by structure", *tables)


def accuracy_by_structure(
    loaded: LoadedModel, request: Structures, progress: Progress
) -> StructureAccuracies:
    under, facts = active(loaded, request), loaded.length(request.facts)
    sets = {name: expand([name]) for name in request.structures or FAMILIES}
    trained = set(own_structures(loaded))

    def measure(name: str, progress: Progress) -> StructureAccuracy:
        drawn = draw("holdout", request.n, facts, request.seed, mix=0, structures=sets[name])
        right = evaluate(loaded.model, drawn.batch, under, progress=progress).correct
        solvable, homes = is_solved(drawn.batch), drawn.worlds.structure_of(drawn.facts[:, -1, 0])

        def figures(rows: Bools | slice) -> tuple[Estimate, float, float]:
            chance = float(drawn.batch.chance[rows].mean())
            return stats.share(right[rows]), float(solvable[rows].mean()), chance

        members = tuple(
            StructureAccuracy(member, *figures(np.array(homes) == member), member in trained)
            for member in sets[name]
            if len(sets[name]) > 1 and member in homes
        )
        return StructureAccuracy(
            name, *figures(slice(None)), not trained.isdisjoint(sets[name]), members
        )

    about = (
        f"in each set, {request.n:,} holdout sequences of {facts:,} facts from one structure "
        f"each, seed {request.seed}"
    )
    return StructureAccuracies(
        measured_on=loaded.measured_on(request, about, under),
        notes=loaded.length_notes(facts),
        results=tuple(measure(name, part) for name, part in each(list(sets), progress)),
    )


@dataclass(frozen=True, kw_only=True, repr=False)
class ZeroIdentityResult(Result):
    at_zero: Estimate
    elsewhere: Estimate  # the same sequences, with 0 and the identity exchanged
    change: Estimate
    chance: float
    withheld: bool  # whether the run's training keeps symbol 0 from the identities

    def view(self) -> View:
        named = {"symbol 0": self.at_zero, "another symbol": self.elsewhere, "change": self.change}
        rows = tuple((name, e.value, e.low, e.high) for name, e in named.items())
        title = f"Identity queries (chance {self.chance:.2f})"
        return self._view(
            "Symbol 0 as the identity", Table(title, ("identity", "accuracy", "low", "high"), rows)
        )


def zero_identity(
    loaded: LoadedModel, request: ZeroIdentity, progress: Progress
) -> ZeroIdentityResult:
    under, size = active(loaded, request), (request.n, loaded.length(request.facts), request.seed)
    twins = zero_identity_queries(*size).batch, sample("identity", *size, withhold_zero=True)
    zero, usual = (evaluate(loaded.model, b, under, progress=p) for b, p in each(twins, progress))
    withheld = algebra_of(loaded).settings.withhold_zero
    note = "This run does train with identities at symbol 0, so nothing here is new to it."
    return ZeroIdentityResult(
        measured_on=loaded.measured_on(request, twins[0].about, under),
        notes=paper_group_notes(loaded, size[1]) + (note,) * (not withheld),
        at_zero=zero.estimate,
        elsewhere=usual.estimate,
        change=stats.paired(zero.correct, usual.correct),
        chance=zero.chance,
        withheld=withheld,
    )
