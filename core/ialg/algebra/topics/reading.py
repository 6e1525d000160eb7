"""What the heads attend to and write at the final `=`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
lazy import torch

from ialg import stats
from ialg.algebra.tokens import SYMBOLS
from ialg.probes.engine.attending import pattern_sites
from ialg.probes.engine.attribution import attribute, residual_sites
from ialg.probes.engine.interventions import Intervention
from ialg.probes.engine.model import Model
from ialg.probes.engine.places import Part
from ialg.probes.engine.running import chunks
from ialg.stats import Estimate
from ialg.task import Floats, Ints, Progress


def mean_share(values: Floats) -> Estimate:
    """The mean of numbers from 0 to 1, whose interval stays between those."""
    mean = stats.mean(values)
    return replace(mean, low=max(mean.low, 0.0), high=min(mean.high, 1.0))


def best_head(scores: Floats) -> Part:
    """From scores [layer, head]."""
    layer, head = divmod(int(np.nan_to_num(scores, nan=-np.inf).argmax()), scores.shape[1])
    return Part(layer, head)


@dataclass(frozen=True, eq=False)
class Reading:
    """Some rows of a set, at their last position."""

    rows: slice
    attention: Floats  # [sequence, layer, head, position]
    names: tuple[str, ...]  # of the parts
    attributions: Floats  # [sequence, part, symbol]. The parts add up to the logits
    logits: Floats  # [sequence, token]

    def attribution_of(self, part: Part) -> Floats:
        """[sequence, symbol], less its mean over the symbols, which no prediction depends on."""
        logits = self.attributions[:, self.names.index(str(part))]
        return np.asarray(logits - logits.mean(1, keepdims=True))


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
