"""The copying effect, its controls (`copy-control`), and the claims about which heads copy.

The effect is the average indirect effect of patching heads at the last position.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import numpy as np
from msgspec import Meta

from ialg import stats
from ialg.algebra.pairs import minimal_pairs, unrelated_pairs
from ialg.algebra.topics.reading import best_head
from ialg.algebra.topics.scope import (
    LEAST_EFFECT,
    SHORT,
    is_causal,
    own_structures,
    up_to,
)
from ialg.errors import InputError, Unattainable
from ialg.options import Length, Seed, Several, Topic
from ialg.probes.accuracy import Accuracies, Eval
from ialg.probes.active import active
from ialg.probes.engine.evaluation import evaluate_each
from ialg.probes.engine.interventions import Intervention, patch
from ialg.probes.engine.model import Model
from ialg.probes.engine.places import Part, parse_part
from ialg.probes.engine.stand_ins import FEW, SPARE
from ialg.probes.heads import Heads, HeadScores, Joint, Scores, measure_heads
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import each, portion
from ialg.probes.request import Intervened
from ialg.probes.sets import FITTING
from ialg.report.claim import Claim, ReportContext, Verdict
from ialg.report.rules import of_head
from ialg.results import Result
from ialg.stats import Estimate
from ialg.task import Batch, Pairs, Progress, silent
from ialg.views import Grid, Table, View

_SEARCH_PAIRS = 64
_NOTHING_TO_COPY = ("holdout", "identity", "cancel")
_SPECIFIC = 0.25  # the most effect from a source with nothing to copy, as a share of that on copy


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


def _effect(dist: str | None, loaded: LoadedModel, request: Heads, progress: Progress) -> Scores:
    """With sources from `dist` unless the request names another, or else on minimal pairs."""
    model, under, facts = loaded.model, active(loaded, request), loaded.length(request.facts)

    def draw(n: int, seed: int) -> Pairs:
        structures = own_structures(loaded)
        if dist is None:
            return minimal_pairs(request.dist or "copy", n, facts, seed, structures=structures)
        source = request.dist or dist
        return unrelated_pairs(source, n, facts, seed, pure=request.pure, structures=structures)

    pairs = draw(request.n, request.seed)
    others = draw(SPARE, request.seed + 1).base if len(pairs) < FEW else None

    def effects(on: Pairs, sets: Sequence[Sequence[Part]], part: Progress) -> list[Estimate]:
        named = portion(part, 0, 1, "Patching heads")
        return indirect_effects(model, on, sets, under, others, named)

    heads, sets, searched = model.shape.all_heads, list[list[Part]](), 0.0
    if request.joint:
        spare, searched = draw(min(request.n, _SEARCH_PAIRS), FITTING + request.seed), 0.4
        sets = grow(heads, request.joint, partial(effects, spare), portion(progress, 0, searched))
    measured = [*([head] for head in heads), *sets, heads]
    *found, ceiling = effects(pairs, measured, portion(progress, searched, 1))
    joint = tuple(map(Joint.of, sets, found[len(heads) :], strict=True))
    scores = Scores.of(model.shape, found[: len(heads)], pairs.base.about, under, joint)
    return replace(scores, every_head=ceiling)


verbatim_effect = partial(_effect, "copy")
commutative_effect = partial(_effect, "commute")
minimal_effect = partial(_effect, None)


def one_head(loaded: LoadedModel, name: str) -> Part:
    part = parse_part(name)
    if part.head is None:
        raise InputError(f"{part} is not a head. Write LAYER.HEAD, such as 1.2.")
    loaded.model.shape.check(patch(part))
    return part


class CopyControl(Intervened, frozen=True, kw_only=True):
    """Patch the copying heads from sources with nothing to copy: do they carry any answer?"""

    name = "copy-control"
    title = "Is a head specific to copying?"
    topic = Topic.ALGEBRA
    tasks = ("algebra",)

    heads: Annotated[
        tuple[str, ...],
        Meta(
            description="LAYER.HEAD. By default, the three with the largest joint copying effect."
        ),
    ] = ()
    n: Several = 256
    facts: Length = None
    seed: Seed = 0

    def run(self, loaded: LoadedModel, progress: Progress) -> CopyControls:
        return control_copying(loaded, self, progress)


@dataclass(frozen=True, kw_only=True, repr=False)
class CopyControls(Result):
    heads: tuple[str, ...]
    # By the source's distribution, then each head, the first two together and so on, `every head`.
    effects: dict[str, dict[str, Estimate]]

    def without_copy(self, heads: Sequence[str]) -> tuple[str, Estimate]:
        """The source with nothing to copy from which these heads carry most, and that effect."""
        found = (
            (s, self.effects[s][" ".join(heads)]) for s in self.effects if s in _NOTHING_TO_COPY
        )
        return max(found, key=lambda entry: entry[1].value)

    def view(self) -> View:
        names = tuple(self.effects["copy"])
        values = tuple(tuple(of[name].value for of in self.effects.values()) for name in names)
        rows = tuple(
            (source, name, e.value, e.low, e.high)
            for source, of in self.effects.items()
            for name, e in of.items()
        )
        title = "Gain in the probability of the source's answer"
        return self._view(
            "The copying effect, beside sources with nothing to copy",
            Grid(title, names, tuple(self.effects), values, "patched", "source", "effect"),
            Table("With 95% intervals", ("source", "patched", "effect", "low", "high"), rows),
        )


def control_copying(loaded: LoadedModel, request: CopyControl, progress: Progress) -> CopyControls:
    under, facts = active(loaded, request), loaded.length(request.facts)
    named = request.heads
    if not named:
        search = Heads(score="copy-effect", n=_SEARCH_PAIRS, facts=facts, seed=request.seed)
        named = measure_heads(loaded, search, portion(progress, 0, 0.4)).joint[-1].heads
    heads = list(dict.fromkeys(one_head(loaded, name) for name in named))
    some = [*([head] for head in heads), *(heads[:size] for size in range(2, len(heads) + 1))]
    sets = {" ".join(map(str, one)): one for one in some}
    sets["every head"] = list(loaded.model.shape.all_heads)

    effects, notes = {}, list(loaded.length_notes(facts))
    for source, part in each(("copy", "commute", *_NOTHING_TO_COPY), portion(progress, 0.4, 1)):
        draw = partial(unrelated_pairs, source, facts=facts, structures=own_structures(loaded))
        try:
            pairs = draw(request.n, seed=request.seed)
        except Unattainable as error:
            if source == "copy":
                raise
            notes.append(f"{source} is left out. {error}")
            continue
        others = draw(SPARE, seed=request.seed + 1).base if len(pairs) < FEW else None
        found = indirect_effects(loaded.model, pairs, [*sets.values()], under, others, part)
        effects[source] = dict(zip(sets, found, strict=True))
    about = (
        f"for each source, {request.n:,} pairs of {facts:,} facts whose base is a hold-out "
        f"sequence with another answer, seed {request.seed}"
    )
    return CopyControls(
        measured_on=loaded.measured_on(request, about, under),
        notes=tuple(notes),
        heads=tuple(map(str, heads)),
        effects=effects,
    )


def copy_effects(context: ReportContext, score: str = "copy-effect") -> HeadScores:
    joint = 3 if score == "copy-effect" else 0
    request = Heads(
        score=score, joint=joint, n=context.n(256), facts=up_to(context, SHORT), seed=context.seed
    )
    return context.measure(request, HeadScores)


def copying_head(context: ReportContext) -> Part:
    """The head with the largest effect on verbatim pairs."""
    return best_head(copy_effects(context).scores)


def _controls(context: ReportContext, heads: tuple[str, ...]) -> CopyControls:
    request = CopyControl(
        heads=heads, n=context.n(128), facts=up_to(context, SHORT), seed=context.seed
    )
    return context.measure(request, CopyControls)


def _single(context: ReportContext) -> Verdict:
    result, minimal = copy_effects(context), copy_effects(context, "copy-effect-minimal")
    head, second = copying_head(context), np.sort(np.append(result.scores, 0))[-2]
    effect = of_head(result, head)
    detail = (
        f"The indirect effect of {head}, the best head. The next best has {second:z.2f}. On "
        f"minimal pairs {head} has {of_head(minimal, head).value:z.2f}."
    )
    holds = effect.value >= 0.81 and second <= 0.18
    return Verdict(holds, effect, detail, result, (minimal,), "effect on the answer's probability")


def _specific(context: ReportContext) -> Verdict:
    head = str(copying_head(context))
    result = _controls(context, (head,))
    effect, (source, control) = result.effects["copy"][head], result.without_copy([head])
    detail = (
        f"The largest effect of {head} from a source with nothing to copy, which is {source}, "
        f"where all heads have {result.effects[source]['every head'].value:z.2f}. From a source "
        f"that can copy it has {effect.value:z.2f}."
    )
    holds = is_causal(effect) and control.value <= _SPECIFIC * effect.value
    return Verdict(holds, control, detail, result, what="effect with nothing to copy")


def _few_heads(context: ReportContext) -> Verdict:
    result = copy_effects(context)
    best = next((j for j in result.joint if j.effect >= 0.8), result.joint[-1])
    request = Eval(
        dist="copy",
        ablate=best.heads,
        n=context.n(256),
        facts=up_to(context, SHORT),
        seed=context.seed,
    )
    ablated, controls = context.measure(request, Accuracies), _controls(context, best.heads)
    left, (source, control) = ablated.results[0], controls.without_copy(best.heads)
    assert result.every_head is not None
    detail = (
        f"The indirect effect of {', '.join(best.heads)} together, where all heads have "
        f"{result.every_head.value:z.2f}. Resampling them takes copy from {left.intact:.2f} to "
        f"{left.accuracy:.2f}. From {source} sources, with nothing to copy, their effect is "
        f"{control.value:z.2f}."
    )
    holds = best.effect >= 0.8 and left.accuracy < 0.6 and control.value <= _SPECIFIC * best.effect
    effect, what = Estimate(best.effect, best.low, best.high, result.n), "their effect together"
    return Verdict(holds, effect, detail, result, (ablated, controls), what)


def _commutative(context: ReportContext) -> Verdict:
    head, result = copying_head(context), copy_effects(context, "copy-effect-commutative")
    effect, best = of_head(result, head), best_head(result.scores)
    detail = f"The effect of {head} on commutative pairs, where the best head is {best}."
    holds = best == head and effect.value >= 0.38
    return Verdict(holds, effect, detail, result, what="effect on the answer's probability")


CLAIMS = (
    Claim(
        "copy-head",
        _single,
        "A single head does most of the copying.",
        "0.91, and no other head over 0.08",
        "the best head's indirect effect is at least 0.81, and no other's is over 0.18",
        cost=2,
    ),
    Claim(
        "copy-specific",
        _specific,
        "The copying head carries copied answers, and not just any answer.",
        "a control with nothing to copy",
        f"its effect is at least {LEAST_EFFECT:.2f}, and at most a quarter of that from hold-out, "
        "identity and cancel sources",
        cost=2,
        revised="the row was added",
    ),
    Claim(
        "copy-heads",
        _few_heads,
        "Copying rests on very few heads, which are there for it.",
        "0.91 from one head",
        "at most three heads together have an effect of at least 0.80, and at most a quarter of "
        "that with nothing to copy, and ablating them takes copy below 0.60",
        cost=2,
        revised="the control was added",
    ),
    Claim(
        "copy-commutative",
        _commutative,
        "The copying head copies from the commuted fact too.",
        "0.48",
        "the copying head is the best head on commutative pairs too, with at least 0.38",
        cost=1,
    ),
)
