"""`structures`: accuracy on structures that training never shows, and the claims about it."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
from msgspec import Meta

from ialg import stats
from ialg.algebra.queries import without_misleading_facts
from ialg.algebra.sampler import draw
from ialg.algebra.structures import FAMILIES, expand
from ialg.algebra.tokens import to_batch
from ialg.algebra.topics.lengths import is_solved
from ialg.algebra.topics.scope import (
    LONG,
    SHORT,
    Dist,
    own_structures,
    up_to,
)
from ialg.errors import Unattainable
from ialg.options import Length, Seed, Several, Topic
from ialg.probes.active import active
from ialg.probes.engine.evaluation import evaluate
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import each, portion
from ialg.probes.request import Intervened
from ialg.report.claim import Claim, ReportContext, Untestable, Verdict
from ialg.results import Result
from ialg.stats import Estimate
from ialg.task import Bools, Progress
from ialg.views import Bar, Bars, Cell, Panel, Table, View

_MOST_MEMBERS = 20  # listed for a family. The random tables are too many, and have few rows each


class Structures(Intervened, frozen=True, kw_only=True):
    """Measure accuracy on each group, and on structures that training never shows."""

    name = "structures"
    title = "Accuracy by structure"
    topic = Topic.ACCURACY
    tasks = ("algebra",)
    slow = True

    structures: Annotated[
        tuple[str, ...],
        Meta(
            max_length=256,
            description="Families, structures or CSV tables, each a set. By default, each family.",
        ),
    ] = ()
    dist: Dist = "holdout"
    n: Several = 512
    facts: Length = None
    seed: Seed = 0

    def run(self, loaded: LoadedModel, progress: Progress) -> StructureAccuracies:
        return accuracy_by_structure(loaded, self, progress)


@dataclass(frozen=True)
class Cleared:
    """The same sequences, without the facts that would mean something else in a group."""

    changed: float  # the share of sequences that had such a fact
    accuracy: Estimate
    gain: Estimate
    coverage: float

    def row(self) -> tuple[Cell, ...]:
        gain = self.gain.value, self.gain.low, self.gain.high
        return self.changed, self.accuracy.value, *gain, self.coverage

    def __str__(self) -> str:
        return (
            f"{self.changed:.2f} of the sequences hold a fact that a group's laws would misread. "
            f"Without those facts, accuracy is {self.accuracy}."
        )


@dataclass(frozen=True)
class StructureAccuracy:
    name: str
    accuracy: Estimate
    coverage: float  # the share that some algorithm solves
    chance: float
    trained: bool  # whether the run trains on any of it
    members: tuple[StructureAccuracy, ...] = ()  # a family's, on its own sequences
    cleared: Cleared | None = None  # None where no fact misleads, as in any group

    def bar(self) -> Bar:
        a, marks = self.accuracy, ((self.chance, "chance"), (self.coverage, "solvers"))
        return Bar(self.name, a.value, a.low, a.high, marks=marks)

    def row(self) -> tuple[Cell, ...]:
        a = self.accuracy
        return self.name, a.value, a.low, a.high, self.coverage, self.chance, a.n, self.trained


@dataclass(frozen=True, kw_only=True, repr=False)
class StructureAccuracies(Result):
    dist: str
    results: tuple[StructureAccuracy, ...]

    def view(self) -> View:
        columns = ("structure", "accuracy", "low", "high", "solvers", "chance", "n", "trained")

        def bars(title: str, found: tuple[StructureAccuracy, ...]) -> Bars:
            table = Table(title, columns, tuple(one.row() for one in found))
            return Bars(title, "accuracy", tuple(one.bar() for one in found), (0, 1), table)

        panels: list[Panel] = [bars(f"Accuracy on {self.dist}", self.results)]
        if cleared := tuple((r.name, *r.cleared.row()) for r in self.results if r.cleared):
            title = "Without the facts that a group's laws would misread, such as a false identity"
            headings = ("structure", "had one", "accuracy", "gain", "low", "high", "solvers")
            panels.append(Table(title, headings, cleared))
        panels += [
            bars(r.name, r.members) for r in self.results if 1 < len(r.members) <= _MOST_MEMBERS
        ]
        return self._view("Accuracy by structure", *panels)


def accuracy_by_structure(
    loaded: LoadedModel, request: Structures, progress: Progress
) -> StructureAccuracies:
    under, facts = active(loaded, request), loaded.length(request.facts)
    sets = {name: expand([name]) for name in request.structures or FAMILIES}
    trained = set(own_structures(loaded))

    def measure(name: str, progress: Progress) -> StructureAccuracy:
        drawn = draw(request.dist, request.n, facts, request.seed, mix=0, structures=sets[name])
        right = evaluate(
            loaded.model, drawn.batch, under, progress=portion(progress, 0, 0.5)
        ).correct
        solvable, homes = is_solved(drawn.batch), drawn.worlds.structure_of(drawn.facts[:, -1, 0])

        def figures(rows: Bools | slice) -> tuple[Estimate, float, float]:
            chance = float(drawn.batch.chance[rows].mean())
            return stats.share(right[rows]), float(solvable[rows].mean()), chance

        members = tuple(
            StructureAccuracy(member, *figures(np.array(homes) == member), member in trained)
            for member in sets[name]
            if len(sets[name]) > 1 and member in homes
        )
        cleared, fair = None, without_misleading_facts(drawn.facts, request.seed)
        if changed := float((fair != drawn.facts).any((1, 2)).mean()):
            batch, part = to_batch(fair, name, drawn.about), portion(progress, 0.5, 1)
            after = evaluate(loaded.model, batch, under, progress=part).correct
            gain, coverage = stats.paired(after, right), float(is_solved(batch).mean())
            cleared = Cleared(changed, stats.share(after), gain, coverage)
        return StructureAccuracy(
            name, *figures(slice(None)), not trained.isdisjoint(sets[name]), members, cleared
        )

    results, refusals = [], {}
    for name, part in each(list(sets), progress):
        try:
            results.append(measure(name, part))
        except Unattainable as refusal:
            refusals[name] = refusal
    if not results:
        raise next(iter(refusals.values()))
    left_out = tuple(f"{name} is left out. {refusal}" for name, refusal in refusals.items())

    about = (
        f"in each set, {request.n:,} {request.dist} sequences of {facts:,} facts from one "
        f"structure each, seed {request.seed}"
    )
    return StructureAccuracies(
        measured_on=loaded.measured_on(request, about, under),
        notes=loaded.length_notes(facts) + left_out,
        dist=request.dist,
        results=tuple(results),
    )


def _families(
    context: ReportContext, unseen: tuple[str, ...], at_least: int = LONG
) -> tuple[dict[str, StructureAccuracy], StructureAccuracies]:
    request = Structures(
        n=context.n(160), facts=up_to(context, LONG, at_least=at_least), seed=context.seed
    )
    result = context.measure(request, StructureAccuracies)
    families = {family.name: family for family in result.results}
    if seen := [name for name in unseen if families[name].trained]:
        raise Untestable(f"This run trains on {seen[0]}, so they are not new to it.")
    return families, result


def _weakest(*families: StructureAccuracy) -> str:
    member = min((m for f in families for m in f.members), key=lambda m: m.accuracy.value)
    return f"It is lowest on {member.name}: {member.accuracy}."


def _groups(context: ReportContext) -> Verdict:
    families, result = _families(context, ())
    kinds = families["cyclic"], families["dihedral"]
    if not all(kind.trained for kind in kinds):
        raise Untestable("This run does not train on both cyclic and dihedral groups.")
    worse = min((kind.accuracy for kind in kinds), key=lambda accuracy: accuracy.value)
    each = ", ".join(f"{kind.name} {kind.accuracy.value:.2f}" for kind in kinds)
    detail = f"The lower hold-out accuracy of: {each}. {_weakest(*kinds)}"
    return Verdict(worse.value >= 0.9, worse, detail, result, what="hold-out accuracy")


def _unseen(name: str, bar: float, context: ReportContext) -> Verdict:
    families, result = _families(context, (name,))
    f = families[name]
    detail = (
        f"Hold-out accuracy. Chance is {f.chance:.2f}, and the algorithms solve {f.coverage:.2f}. "
        f"{f.cleared or _weakest(f)}"
    )
    return Verdict(f.accuracy.value >= bar, f.accuracy, detail, result, what="hold-out accuracy")


def _non_groups(context: ReportContext) -> Verdict:
    names = "unseen-groups", "quasigroups", "magmas"
    families, result = _families(context, names, SHORT)
    groups, quasigroups, magmas = (families[name].accuracy for name in names)
    chance = families["magmas"].chance
    ordered = groups.low > quasigroups.high and quasigroups.low > magmas.high
    detail = (
        f"Hold-out accuracy on magmas, where chance is {chance:.2f}. It is {quasigroups.value:.2f} "
        f"on quasigroups and {groups.value:.2f} on unseen groups."
    )
    holds = ordered and magmas.value <= chance + 0.1
    return Verdict(holds, magmas, detail, result, what="hold-out accuracy on magmas")


def _quasigroup_cancel(context: ReportContext) -> Verdict:
    facts = up_to(context, SHORT, at_least=5)
    request = Structures(
        dist="cancel", structures=("quasigroups",), n=context.n(256), facts=facts, seed=context.seed
    )
    result = context.measure(request, StructureAccuracies)
    (f,) = result.results
    detail = f"The algorithm solves every one of them. Chance is {f.chance:.2f}. {f.cleared or ''}"
    what = f"accuracy at {facts} facts"
    return Verdict(f.accuracy.value >= 0.9, f.accuracy, detail.strip(), result, what=what)


CLAIMS = (
    Claim(
        "groups",
        _groups,
        "The model is near-perfect on cyclic and on dihedral groups.",
        "near-perfect",
        f"hold-out accuracy at {LONG} facts is at least 0.90 on each family",
        cost=8,
    ),
    Claim(
        "unseen-groups",
        partial(_unseen, "unseen-groups", 0.9),
        "The model generalises to groups that it never saw.",
        "near-perfect",
        f"hold-out accuracy at {LONG} facts is at least 0.90",
    ),
    Claim(
        "semigroups",
        partial(_unseen, "semigroups", 0.7),
        "The model does well on semigroups.",
        "good, but the sample semigroup in its code is a group",
        f"hold-out accuracy at {LONG} facts is at least 0.70, on semigroups that are not groups",
    ),
    Claim(
        "non-groups",
        _non_groups,
        "The model does worse on quasigroups, and collapses on magmas.",
        "worse, then collapse",
        "by the intervals, unseen groups beat quasigroups and those beat magmas, which are at most "
        "0.10 above chance",
    ),
    Claim(
        "quasigroup-cancel",
        _quasigroup_cancel,
        "The model cancels in quasigroups too, where the same law holds.",
        "not measured: the cancellation law needs no group",
        "accuracy on cancel sequences from quasigroups is at least 0.90",
        revised="the row was added",
    ),
)
