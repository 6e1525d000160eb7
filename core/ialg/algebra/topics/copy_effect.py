"""The copying effect: the average indirect effect of patching heads at the last position."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ialg import stats
from ialg.algebra.pairs import copy_pairs
from ialg.probes.active import active
from ialg.probes.engine.evaluation import evaluate_each
from ialg.probes.engine.interventions import Intervention, Part, patch
from ialg.probes.engine.model import Model
from ialg.probes.heads import Heads, Joint, Scores
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import each, portion
from ialg.probes.sets import FEW, FITTING, SPARE
from ialg.task import Batch, Pairs, Progress, silent

_SEARCH_PAIRS = 64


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


def grow(
    heads: Sequence[Part],
    most: int,
    effects: Callable[[Sequence[Sequence[Part]], Progress], list[stats.Estimate]],
    progress: Progress,
) -> list[list[Part]]:
    """Sets of 1 to `most` heads. Each is the one before, and the head that adds most to it."""
    sets: list[list[Part]] = [[]]
    for _, part in each(range(min(most, len(heads))), progress):
        larger = [[*sets[-1], head] for head in heads if head not in sets[-1]]
        sets.append(larger[int(np.argmax([effect.value for effect in effects(larger, part)]))])
    return sets[1:]


def _effect(kind: str, loaded: LoadedModel, request: Heads, progress: Progress) -> Scores:
    model, under, facts = loaded.model, active(loaded, request), loaded.length(request.facts)
    pairs = copy_pairs(kind, request.n, facts, request.seed)
    others = copy_pairs(kind, SPARE, facts, request.seed + 1).base if len(pairs) < FEW else None

    def effects(on: Pairs, sets: Sequence[Sequence[Part]], part: Progress) -> list[stats.Estimate]:
        named = portion(part, 0, 1, "Patching heads")
        return indirect_effects(model, on, sets, under, others, named)

    heads, sets = model.shape.all_heads, list[list[Part]]()
    if request.joint:
        spare = copy_pairs(kind, min(request.n, _SEARCH_PAIRS), facts, FITTING + request.seed)
        sets = grow(heads, request.joint, partial(effects, spare), portion(progress, 0, 0.4))
    measured = [*([head] for head in heads), *sets, heads]
    *found, ceiling = effects(pairs, measured, portion(progress, 0.4 * bool(sets), 1))
    joint = tuple(map(Joint.of, sets, found[len(heads) :]))
    scores = Scores.of(model.shape, found[: len(heads)], pairs.base.about, under, joint)
    return replace(scores, every_head=ceiling)


verbatim_effect = partial(_effect, "verbatim")
commutative_effect = partial(_effect, "commutative")
minimal_effect = partial(_effect, "minimal")
