"""The copying effect: the average indirect effect of patching heads at the last position."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ialg import stats
from ialg.algebra.pairs import Pairs, copy_pairs
from ialg.experiments.heads import Heads
from ialg.probes.active import active
from ialg.probes.engine.evaluation import evaluate_each
from ialg.probes.engine.interventions import Intervention, Part, patch
from ialg.probes.engine.model import Model
from ialg.probes.heads import Joint, Scores, best_sets
from ialg.probes.progress import portion
from ialg.probes.sets import FEW, SPARE
from ialg.probes.subject import Subject
from ialg.task import Batch, Progress, silent


def indirect_effects(
    model: Model,
    pairs: Pairs,
    sets: Sequence[Sequence[Part]],
    under: Sequence[Intervention] = (),
    others: Batch | None = None,
    progress: Progress = silent,
) -> list[stats.Estimate]:
    """For each set of heads, the gain in the target's probability when they come from the source.

    A head that is ablated stays so.
    """
    variants = [under, *([*map(patch, heads), *under] for heads in sets)]
    aimed = replace(pairs.base, answers=pairs.targets)
    before, *afters = evaluate_each(
        model, aimed, variants, paired=pairs.source, others=others, progress=progress
    )
    return [stats.mean(after.probabilities - before.probabilities) for after in afters]


def _effect(kind: str, subject: Subject, request: Heads, progress: Progress) -> Scores:
    model, under, facts = subject.model, active(subject, request), subject.length(request.facts)
    pairs = copy_pairs(kind, request.n, facts, request.seed)
    others = copy_pairs(kind, SPARE, facts, request.seed + 1).base if len(pairs) < FEW else None

    def effects(sets: Sequence[Sequence[Part]], start: float, end: float) -> list[stats.Estimate]:
        part = portion(progress, start, end, "Patching heads")
        return indirect_effects(model, pairs, sets, under, others, part)

    split = 0.5 if request.joint > 1 else 1
    singles = effects([[head] for head in model.shape.all_heads], 0, split)
    sets = best_sets(model.shape, singles, request.joint)
    together = [max(singles, key=lambda effect: effect.value)]
    together += effects(sets[1:], split, 1) if sets[1:] else []
    joint = tuple(map(Joint.of, sets, together))
    return Scores.of(model.shape, singles, pairs.base.about, under, joint)


verbatim_effect = partial(_effect, "verbatim")
commutative_effect = partial(_effect, "commutative")
minimal_effect = partial(_effect, "minimal")
