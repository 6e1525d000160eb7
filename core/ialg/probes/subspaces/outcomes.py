"""What a model says to counterfactual pairs, under a patch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
lazy import torch

from ialg import stats
from ialg.probes.engine.interventions import Intervention
from ialg.probes.engine.model import Model
from ialg.probes.engine.running import Chunk, map_chunks
from ialg.probes.pair_sets import PairSet
from ialg.probes.progress import each
from ialg.task import Batch, Floats, Ints, Pairs, Progress, Task, silent


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a model says to each pair's base, through the groups in turn."""

    pairs: PairSet
    predictions: Ints
    base_probabilities: Floats  # of the base's own answer
    target_probabilities: Floats

    @property
    def accuracy(self) -> stats.Estimate:
        return stats.share(self.predictions == self.pairs.targets)


@dataclass(frozen=True)
class Where:
    """The shares of predictions that are each symbol, and the mean probabilities of two."""

    base_answer: float
    target: float
    source_answer: float
    base_probability: float
    target_probability: float

    @staticmethod
    def of(outcome: Outcome) -> Where:
        groups = outcome.pairs.groups
        symbols = np.hstack([[p.base.answers, p.targets, p.source.answers] for p in groups])
        shares = outcome.predictions == symbols
        columns = *shares, outcome.base_probabilities, outcome.target_probabilities
        return Where(*(float(np.mean(column)) for column in columns))


def outcomes(
    model: Model,
    pairs: PairSet,
    variants: Sequence[Sequence[Intervention]],
    others: Sequence[Batch | None] = (),
    progress: Progress = silent,
) -> list[Outcome]:
    """`others` is what each group's ablations draw on."""

    def score(group: Pairs, chunk: Chunk) -> tuple[Ints, Floats, Floats]:
        asked = np.stack([group.base.answers[chunk.rows], group.targets[chunk.rows]], 1)
        tokens = torch.tensor(asked, dtype=torch.long, device=model.device)
        shares = (logits.float().softmax(-1) for logits in chunk.logits(variants))
        said, kept = zip(*((x.argmax(1), x.gather(1, tokens)) for x in shares), strict=True)
        own, target = torch.stack(kept).permute(2, 0, 1).cpu().numpy()
        return torch.stack(said).cpu().numpy(), own, target

    found = []
    for i, (group, part) in enumerate(each(pairs.groups, progress)):
        pool = others[i] if others else None
        found += map_chunks(
            partial(score, group),
            model,
            group.base.tokens,
            chain(*variants),
            paired=group.source.tokens,
            others=None if pool is None else pool.tokens,
            spans=group.base.spans,
            progress=part,
            what="Scoring the patch",
            absent_roles=True,
        )
    columns = (np.concatenate(column, 1) for column in zip(*found, strict=True))
    return [Outcome(pairs, *rows) for rows in zip(*columns, strict=True)]


def target_chance(pairs: PairSet, task: Task) -> float:
    """Of a blind guess. Where symbols can be renamed, it is among those that either side shows."""
    if not task.interchangeable:
        return float(np.concatenate([group.base.chance for group in pairs.groups]).mean())
    both = [np.hstack([group.base.tokens, group.source.tokens]) for group in pairs.groups]
    shown = [sum((tokens == symbol).any(1) for symbol in task.interchangeable) for tokens in both]
    return float(np.mean(1 / np.maximum(np.hstack(shown), 1)))
