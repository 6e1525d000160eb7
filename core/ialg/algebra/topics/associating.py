"""`shortcuts`: each set beside its best shallow rule, and the decoys, which test associativity."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ialg import stats
from ialg.algebra.baselines import shallow_rules
from ialg.algebra.decoys import DECOYS
from ialg.algebra.sampler import Decoys, Sample, draw
from ialg.algebra.solvers import ALGORITHMS
from ialg.algebra.topics.scope import longest_planned, own_structures
from ialg.errors import Unattainable
from ialg.options import Length, Seed, Several, Topic
from ialg.probes.active import active
from ialg.probes.engine.interventions import Intervention
from ialg.probes.engine.running import Chunk, map_chunks
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import each
from ialg.probes.request import Intervened
from ialg.report.claim import Claim, ReportContext, Untestable, Verdict
from ialg.results import Result
from ialg.stats import Estimate
from ialg.task import Progress
from ialg.views import Bar, Bars, Panel, Table, View

_CLAIM_FACTS = 13  # each fact of the two chains twice, and the query
_PAPERS_ACCURACY = 0.64


class Shortcuts(Intervened, frozen=True, kw_only=True):
    """Set each accuracy beside the best shallow rule's, and test associativity on decoys."""

    name = "shortcuts"
    title = "Shortcuts and decoys"
    topic = Topic.ALGEBRA
    tasks = ("algebra",)

    n: Several = 512
    facts: Length = None
    seed: Seed = 0

    def run(self, loaded: LoadedModel, progress: Progress) -> Audit:
        return audit(loaded, self, progress)


@dataclass(frozen=True)
class AuditedSet:
    name: str
    accuracy: Estimate
    baseline: float
    rule: str  # the shallow rule that scores the baseline
    beats_lure: Estimate | None  # on decoys, how often the answer's logit is above the lure's


@dataclass(frozen=True, kw_only=True, repr=False)
class Audit(Result):
    results: tuple[AuditedSet, ...]

    def view(self) -> View:
        rows, bars, links = [], [], []
        for one in self.results:
            figures = one.accuracy.value, one.accuracy.low, one.accuracy.high
            rows.append((one.name, *figures, one.baseline, one.rule))
            bars.append(Bar(one.name, *figures, marks=((one.baseline, "baseline"),)))
            if beats := one.beats_lure:
                links.append((one.name, beats.value, beats.low, beats.high))
        title = "Accuracy, and the best shallow rule's"
        columns = ("set", "accuracy", "low", "high", "baseline", "its rule picks")
        table = Table(title, columns, tuple(rows))
        panels: list[Panel] = [Bars(title, "accuracy", tuple(bars), (0, 1), table)]
        if links:
            title = "The answer above the broken chain's (only matched pairs show use of a link)"
            panels.append(Table(title, ("set", "share", "low", "high"), tuple(links)))
        return self._view(Shortcuts.title, *panels)


def audit(loaded: LoadedModel, request: Shortcuts, progress: Progress) -> Audit:
    under, facts = active(loaded, request), loaded.length(request.facts)
    results, notes, about = [], [*loaded.length_notes(facts)], ""
    for name, part in each((*ALGORITHMS, *DECOYS, "holdout"), progress):
        try:
            sample = draw(name, request.n, facts, request.seed, structures=own_structures(loaded))
        except Unattainable as error:
            notes.append(f"{name} is left out. {error}")
        else:
            results.append(_audited(loaded, sample, under, part))
            about = f"in each set, {sample.about.replace(f'{name} ', '', 1)}"
    return Audit(
        measured_on=loaded.measured_on(request, about, under),
        notes=tuple(notes),
        results=tuple(results),
    )


def _audited(
    loaded: LoadedModel, sample: Sample, under: Sequence[Intervention], progress: Progress
) -> AuditedSet:
    answers = sample.batch.answers
    lures = sample.lures if isinstance(sample, Decoys) else answers
    correct, beats = np.empty((2, len(answers)), bool)

    def score(chunk: Chunk) -> None:
        logits, rows = next(chunk.logits([under])).cpu().numpy(), chunk.rows
        every = np.arange(len(logits))
        correct[rows] = logits.argmax(1) == answers[rows]
        beats[rows] = logits[every, answers[rows]] > logits[every, lures[rows]]

    what = f"Evaluating {sample.name}"
    map_chunks(score, loaded.model, sample.batch.tokens, under, progress=progress, what=what)
    rule, baseline = next(iter(shallow_rules(sample.facts).items()))
    beats_lure = stats.share(beats) if isinstance(sample, Decoys) else None
    return AuditedSet(sample.name, stats.share(correct), baseline, rule, beats_lure)


def _composes(context: ReportContext) -> Verdict:
    facts = min(_CLAIM_FACTS, longest_planned(context.loaded))
    result = context.measure(Shortcuts(n=context.n(512), facts=facts, seed=context.seed), Audit)
    sets = {one.name: one for one in result.results}
    if not sets.keys() >= {"associate", *DECOYS}:
        raise Untestable("This run's structures or contexts are too small for two chains.")
    decoys, own = [sets[name] for name in DECOYS], sets["associate"]
    lowest = min((one.accuracy for one in decoys), key=lambda accuracy: accuracy.value)
    listed = ", ".join(f"{one.name} {one.accuracy.value:.2f}" for one in decoys)
    detail = (
        f"The lowest accuracy of: {listed}, where counting symbols scores 0.50. On the paper's set "
        f"the model scores {own.accuracy.value:.2f}, and counting symbols {own.baseline:.2f}."
    )
    holds = lowest.value >= _PAPERS_ACCURACY - 0.1 and lowest.low > 0.5
    return Verdict(holds, lowest, detail, result, what=f"accuracy on decoys, at {facts} facts")


CLAIMS = (
    Claim(
        "associate",
        _composes,
        "The model learns associativity, at least in part.",
        "0.64 at 10 facts, on a set that counting symbols solves",
        "on each of the three decoy sets, accuracy is at least 0.54 and its interval is above 0.50",
        cost=1,
        topic="Associativity",
        revised="it was judged on the paper's own set, where no chain need be followed",
    ),
)
