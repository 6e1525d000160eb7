"""`forced`: what forces each hold-out answer, and which of those deductions the model makes."""

from dataclasses import dataclass

import numpy as np

from ialg import stats
from ialg.algebra.baselines import shallow_rules
from ialg.algebra.deductions import REASONS, reasons
from ialg.algebra.ideal import CERTAIN, Prior, posteriors
from ialg.algebra.sampler import draw
from ialg.algebra.structures import structure
from ialg.algebra.topics.scope import own_structures
from ialg.errors import InputError
from ialg.options import Length, Seed, Several, Topic
from ialg.probes.active import active
from ialg.probes.engine.evaluation import evaluate
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import portion
from ialg.probes.request import Intervened
from ialg.results import Result
from ialg.stats import Estimate
from ialg.task import Progress
from ialg.views import Bar, Bars, Table, View

OPEN = "nothing: the answer is open"


class Forced(Intervened, frozen=True, kw_only=True):
    """Sort hold-out queries by what forces their answer, and measure the accuracy on each kind."""

    name = "forced"
    title = "What forces the answers"
    topic = Topic.ALGEBRA
    tasks = ("algebra",)

    n: Several = 1024
    facts: Length = None
    seed: Seed = 0

    def run(self, loaded: LoadedModel, progress: Progress) -> ForcedAnswers:
        return measure_forced(loaded, self, progress)


@dataclass(frozen=True)
class Reason:
    name: str
    share: float  # of the sequences
    accuracy: Estimate
    baseline: float  # the best shallow rule's, on these sequences
    ceiling: float


@dataclass(frozen=True, kw_only=True, repr=False)
class ForcedAnswers(Result):
    results: tuple[Reason, ...]

    def view(self) -> View:
        rows, bars = [], []
        for one in self.results:
            figures = one.accuracy.value, one.accuracy.low, one.accuracy.high
            rows.append((one.name, one.share, *figures, one.baseline, one.ceiling, one.accuracy.n))
            marks = (one.baseline, "baseline"), (one.ceiling, "ceiling")
            bars.append(Bar(one.name, *figures, marks=marks))
        title = "Hold-out accuracy, by the first deduction that gives the answer"
        columns = ("forced by", "share", "accuracy", "low", "high", "baseline", "ceiling", "n")
        table = Table(title, columns, tuple(rows))
        return self._view(Forced.title, Bars(title, "accuracy", tuple(bars), (0, 1), table))


def measure_forced(loaded: LoadedModel, request: Forced, progress: Progress) -> ForcedAnswers:
    under, facts = active(loaded, request), loaded.length(request.facts)
    structures = own_structures(loaded)
    if any(structure(name).axioms.kind != "group" for name in structures):
        raise InputError(f"These deductions hold in groups, and {loaded.name} trains on others.")
    sample = draw("holdout", request.n, facts, request.seed, structures=structures)
    correct = evaluate(
        loaded.model, sample.batch, under, progress=portion(progress, 0, 0.6)
    ).correct
    progress(0.6, "Deducing the answers")
    chances = posteriors(sample.facts, Prior("holdout", structures=structures), drawn=True)
    forced = chances[np.arange(request.n), sample.batch.answers] >= CERTAIN
    kinds = np.where(forced, reasons(sample), len(REASONS))
    results = tuple(
        Reason(
            name,
            float(rows.mean()),
            stats.share(correct[rows]),
            max(shallow_rules(sample.facts[rows]).values()),
            float(chances[rows].max(1).mean()),
        )
        for index, name in enumerate((*REASONS, OPEN))
        if (rows := kinds == index).any()
    )
    notes = (
        f"An answer is forced where the ideal observer gives it {CERTAIN:g} or more.",
        "An accuracy above the baseline needs more than counting symbols. It need not come from "
        "that row's deduction: partial ones narrow the choice too.",
    )
    return ForcedAnswers(
        measured_on=loaded.measured_on(request, sample.about, under),
        notes=(*notes, *loaded.length_notes(facts)),
        results=results,
    )
