"""Argument 3: ablating the induction heads together, beside as many other heads."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from ialg import stats
from ialg.induction.corpus import MANUAL
from ialg.induction.stream import CorpusName, HoldPatterns, Stream
from ialg.options import INDUCTIVE, Count, Length, Mode, Seed, Topic
from ialg.probes import patterns
from ialg.probes.engine.interventions import ablate
from ialg.probes.engine.places import Part
from ialg.probes.head_scores import INDUCTION_HEAD, PREVIOUS_TOKEN_HEAD, pattern_scores
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import portion
from ialg.probes.request import Request
from ialg.report.claim import Claim, ReportContext, Verdict
from ialg.results import Result
from ialg.task import Floats, Progress
from ialg.views import Bar, Bars, Table, View


class InductionAblation(Request, frozen=True, kw_only=True):
    """Ablate all the induction heads, and as many others, and compare what is left of the score."""

    name = "induction-ablation"
    title = "Ablating the induction heads"
    topic = Topic.INDUCTION
    tasks = INDUCTIVE
    slow = True
    pretrained_defaults: ClassVar[Mapping[str, int]] = {"n": 8, "controls": 2}

    # A resampled induction head copies wrong tokens in, which does more than remove the score.
    mode: Annotated[Mode, Meta(description="What replaces the heads' output.")] = "mean"
    controls: Annotated[
        int, Meta(ge=1, le=1000, description="Random sets of other heads to average over.")
    ] = 10
    corpus: CorpusName = None
    hold_patterns: HoldPatterns = False
    n: Count = 256
    facts: Length = None
    seed: Seed = 0

    def run(self, loaded: LoadedModel, progress: Progress) -> Removals:
        return remove_heads(loaded, self, progress)


@dataclass(frozen=True)
class Removal:
    name: str
    heads: tuple[tuple[str, ...], ...]  # one set, or the random sets that are averaged
    score: stats.Estimate
    removed: float | None  # as a share of the intact score. None if that may be 0


@dataclass(frozen=True, kw_only=True, repr=False)
class Removals(Result):
    intact: stats.Estimate
    induction: Removal | None
    previous_token: Removal | None
    outside: Removal | None  # as many heads, of neither kind
    any_others: Removal | None  # as many heads, which may be previous-token heads
    excess: stats.Estimate | None  # the score without the induction heads, less that of `outside`
    prefix_matching: float  # of the best head

    def view(self) -> View:
        def heads(sets: tuple[tuple[str, ...], ...]) -> str:
            return " ".join(sets[0]) if len(sets) == 1 else f"{len(sets)} sets of {len(sets[0])}"

        removals = [self.induction, self.previous_token, self.outside, self.any_others]
        kinds = (Removal("nothing", ((),), self.intact, None), *filter(None, removals))
        rows = tuple(
            (r.name, r.score.value, r.score.low, r.score.high, r.removed, heads(r.heads))
            for r in kinds
        )
        columns = ("ablated", "score", "low", "high", "share removed", "heads")
        table = Table("In-context learning", columns, rows)
        bars = tuple(Bar(r.name, r.score.value, r.score.low, r.score.high) for r in kinds)
        panel = Bars("In-context learning, by what is ablated", "score, in nats", bars, table=table)
        return self._view("Ablating induction heads", panel)


def random_sets(heads: list[Part], size: int, count: int, seed: int) -> list[list[Part]]:
    """Up to `count` different sets. None, if there are too few heads."""
    rng = np.random.default_rng(seed)
    draws = (tuple(sorted(rng.permutation(len(heads))[:size])) for _ in range(count))
    return [[heads[i] for i in draw] for draw in dict.fromkeys(draws) if len(draw) == size > 0]


def remove_heads(
    loaded: LoadedModel, request: InductionAblation, progress: Progress, *, every_kind: bool = True
) -> Removals:
    """Without `every_kind`, only the induction heads and those outside the circuit are ablated."""
    stream = Stream.of(
        loaded, request.n, request.facts, request.seed, request.corpus, request.hold_patterns
    )
    # On real text, the length is that of the excerpts, and heads are found at the usual one.
    drawn = min(request.n, 64), None if stream.sequences.paired else request.facts, request.seed
    matching = pattern_scores(loaded, patterns.prefix_matching, *drawn, portion(progress, 0, 0.05))
    looking_back = pattern_scores(
        loaded, patterns.previous_token, *drawn, portion(progress, 0.05, 0.1)
    )
    induction = [head for head, score in matching.items() if score >= INDUCTION_HEAD]
    others = [head for head in loaded.model.shape.all_heads if head not in induction]
    previous = [head for head in others if looking_back[head] >= PREVIOUS_TOKEN_HEAD]
    outside = [head for head in others if head not in previous]
    as_many = len(induction), request.controls, request.seed
    groups = {
        "induction heads": [induction] if induction else [],
        "previous-token heads": [previous] if previous and every_kind else [],
        "as many of neither kind": random_sets(outside, *as_many),
        "as many of any others": random_sets(others, *as_many) if every_kind else [],
    }
    sets = [[], *(heads for group in groups.values() for heads in group)]
    variants = [[ablate(head, request.mode) for head in heads] for heads in sets]
    scores, _ = stream.measure(variants, portion(progress, 0.1, 1))
    intact = stats.mean(scores[0])

    def removal(name: str, scores: Floats) -> Removal | None:
        if not len(scores):
            return None
        after = stats.mean(scores.mean(0))
        heads = tuple(tuple(map(str, heads)) for heads in groups[name])
        return Removal(
            name, heads, after, 1 - after.value / intact.value if intact.high < 0 else None
        )

    parts = np.split(scores[1:], np.cumsum([len(group) for group in groups.values()])[:-1])
    found = list(map(removal, groups, parts, strict=True))
    notes = [
        f"An induction head has a prefix matching of {INDUCTION_HEAD} or more, and a "
        f"previous-token head gives {PREVIOUS_TOKEN_HEAD} or more of its attention to that token."
    ]
    if not induction:
        notes.append("This model has no induction head.")
    elif found[2] is None:
        notes.append(f"There are not {len(induction)} heads of neither kind to compare with.")
    return Removals(
        measured_on=loaded.measured_on(request, f"{stream.about}; ablated by {request.mode}"),
        notes=(*notes, *stream.notes),
        intact=intact,
        induction=found[0],
        previous_token=found[1],
        outside=found[2],
        any_others=found[3],
        excess=stats.mean(parts[0][0] - parts[2].mean(0)) if len(parts[2]) else None,
        prefix_matching=max(matching.values()),
    )


def _ablation(context: ReportContext, *, held: bool = False, corpus: str | None = None) -> Verdict:
    n, controls = (8, 2) if context.loaded.is_pretrained else (256, 10)
    request = InductionAblation(
        n=context.n(n), controls=controls, corpus=corpus, hold_patterns=held, seed=context.seed
    )
    result = context.measure(request, Removals)
    heads, outside, intact = result.induction, result.outside, result.intact
    if heads is None or heads.removed is None:
        lacking = "No head is an induction head" if heads is None else "There is nothing to remove"
        return Verdict(False, None, f"{lacking}. The score is {intact}.", result)
    detail = (
        f"The share of the score that goes with {', '.join(heads.heads[0])}: "
        f"it moves from {intact.value:.2f} to {heads.score.value:z.2f} nats."
    )
    if outside is None or outside.removed is None or result.any_others is None:
        return Verdict(None, heads.removed, f"{detail} Too few other heads are left.", result)
    detail += (
        f" As many other heads remove {outside.removed:z.2f}, or {result.any_others.removed:z.2f} "
        "if previous-token heads may be among them."
    )
    return Verdict(
        heads.removed > 0.5 and outside.removed < 0.25,
        heads.removed,
        detail,
        result,
        what="share removed",
    )


_RULE = (
    "their mean ablation removes over half of the score, and that of as many heads that are "
    "neither induction nor previous-token heads removes under a quarter"
)
CLAIMS = (
    Claim(
        "ablation",
        _ablation,
        "3. Removing the induction heads removes most of the score, and removing others does not.",
        "most of it, in small models",
        _RULE,
        cost=1.5,
    ),
    Claim(
        "ablation-held",
        partial(_ablation, held=True),
        "3. It does so with every attention pattern held as it was, which is the paper's ablation.",
        "most of it, in small models",
        _RULE,
        cost=1.5,
    ),
)
ON_ENGLISH = Claim(
    "ablation-on-text",
    partial(_ablation, corpus=MANUAL),
    "3. It does so on English, at tokens 50 and 500.",
    "not tested in large models",
    _RULE,
    cost=15,
)
