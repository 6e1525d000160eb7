"""What experiments on the algebra read: a run's training, and the model at the final `=`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from msgspec import Meta

from ialg import stats
from ialg.algebra.structures import TRAINING
from ialg.algebra.task import Algebra
from ialg.algebra.tokens import SYMBOLS
from ialg.errors import InputError
from ialg.lazy import torch
from ialg.options import Length, Seed, Several
from ialg.probes.engine.attending import pattern_sites
from ialg.probes.engine.attribution import attribute, residual_sites
from ialg.probes.engine.interventions import Intervention, Part, ablate, parse_part
from ialg.probes.engine.model import Model
from ialg.probes.engine.running import chunks
from ialg.probes.heads import Heads, measure_heads
from ialg.probes.loaded import LoadedModel
from ialg.probes.request import Intervened
from ialg.stats import Estimate
from ialg.task import Floats, Ints, Progress

_SEARCH_PAIRS = 128


Dist = Annotated[str, Meta(description="The distribution to draw sequences from.")]


class OneHead(Intervened, frozen=True, kw_only=True):
    tasks = ("algebra",)

    head: Annotated[
        str | None,
        Meta(description="LAYER.HEAD. By default, the head with the largest copying effect."),
    ] = None
    n: Several = 256
    facts: Length = None
    seed: Seed = 0


def algebra_of(loaded: LoadedModel) -> Algebra:
    assert isinstance(loaded.task, Algebra)
    return loaded.task


def own_structures(loaded: LoadedModel) -> tuple[str, ...]:
    return algebra_of(loaded).structures


def longest_planned(loaded: LoadedModel) -> int:
    """The most facts that any stage of the run trains on, whether or not it has got there."""
    return max(length for stage in loaded.its_run().config.stages for length in stage.lengths)


def paper_group_notes(loaded: LoadedModel, facts: int) -> tuple[str, ...]:
    """The warnings of an experiment that draws from the paper's groups, whatever the run."""
    note = "These sequences are from the paper's groups, and this run trains on other structures."
    return loaded.length_notes(facts) + (note,) * (set(own_structures(loaded)) != set(TRAINING))


def mean_share(values: Floats) -> Estimate:
    """The mean of numbers from 0 to 1, whose interval stays between those."""
    mean = stats.mean(values)
    return replace(mean, low=max(mean.low, 0.0), high=min(mean.high, 1.0))


def best_head(scores: Floats) -> Part:
    """From scores [layer, head]."""
    layer, head = divmod(int(np.nan_to_num(scores, nan=-np.inf).argmax()), scores.shape[1])
    return Part(layer, head)


def chosen_head(
    loaded: LoadedModel, request: OneHead, progress: Progress
) -> tuple[Part, list[str]]:
    """The head that a request names, or else the intact model's copying head, and notes."""
    if request.head is not None:
        part = parse_part(request.head)
        if part.head is None:
            raise InputError(f"{part} is not a head. Write LAYER.HEAD, such as 1.2.")
        loaded.model.shape.check(ablate(part))
        return part, []
    search = Heads(score="copy-effect", joint=0, n=_SEARCH_PAIRS, seed=request.seed)
    scores = measure_heads(loaded, search, progress).scores
    part = best_head(scores)
    return part, [f"{part} has the largest copying effect, {scores[part.layer, part.head]:z.2f}."]


@dataclass(frozen=True, eq=False)
class Reading:
    """Some rows of a set, at their last position."""

    rows: slice
    attention: Floats  # [sequence, layer, head, position]
    names: tuple[str, ...]  # of the parts
    pushes: Floats  # [sequence, part, symbol]. The parts add up to the logits
    logits: Floats  # [sequence, token]

    def push_of(self, part: Part) -> Floats:
        """[sequence, symbol], less its mean over the symbols, which no prediction depends on."""
        push = self.pushes[:, self.names.index(str(part))]
        return np.asarray(push - push.mean(1, keepdims=True))


def readings(
    model: Model, tokens: Ints, under: Sequence[Intervention], progress: Progress
) -> Iterator[Reading]:
    patterns = pattern_sites(model)
    patched = any(i.site.endswith("hook_attn_out") for i in under)
    for chunk in chunks(model, tokens, progress=progress, what="Reading the heads"):
        seen = chunk.read([*residual_sites(model.shape), *patterns], under)
        parts = attribute(model, seen, patched=patched)
        yield Reading(
            chunk.rows,
            torch.stack([seen[site] for site in patterns], 1).cpu().numpy(),
            parts.names,
            parts.pushes[..., :SYMBOLS].cpu().numpy(),
            next(chunk.logits([under])).cpu().numpy(),
        )
