"""What a model says to counterfactual pairs, under a patch."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from ialg import stats
from ialg.algebra.tokens import shown, to_facts
from ialg.lazy import torch
from ialg.probes.engine.interventions import Intervention
from ialg.probes.engine.model import Model
from ialg.probes.engine.running import Chunk, map_chunks
from ialg.task import Batch, Floats, Ints, Pairs, Progress, silent


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a model says to each pair's base."""

    pairs: Pairs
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
    def of(outcome: Outcome) -> "Where":
        pairs = outcome.pairs
        symbols = pairs.base.answers, pairs.targets, pairs.source.answers
        shares = [outcome.predictions == symbol for symbol in symbols]
        columns = *shares, outcome.base_probabilities, outcome.target_probabilities
        return Where(*(float(np.mean(column)) for column in columns))


def outcomes(
    model: Model,
    pairs: Pairs,
    variants: Sequence[Sequence[Intervention]],
    others: Batch | None = None,
    progress: Progress = silent,
) -> list[Outcome]:
    predictions = np.empty((len(variants), len(pairs)), np.int32)
    probabilities = np.empty((2, *predictions.shape), np.float32)

    def score(chunk: Chunk) -> None:
        shares = torch.stack(list(chunk.logits(variants))).softmax(-1).cpu().numpy()
        predictions[:, chunk.rows] = shares.argmax(-1)
        for kept, symbols in zip(probabilities, (pairs.base.answers, pairs.targets), strict=True):
            kept[:, chunk.rows] = shares[:, np.arange(shares.shape[1]), symbols[chunk.rows]]

    map_chunks(
        score,
        model,
        pairs.base.tokens,
        chain(*variants),
        paired=pairs.source.tokens,
        others=None if others is None else others.tokens,
        progress=progress,
        what="Scoring the patch",
    )
    return [Outcome(pairs, predictions[i], *probabilities[:, i]) for i in range(len(variants))]


def target_chance(pairs: Pairs) -> float:
    """The accuracy of a uniform guess among the symbols that either sequence shows."""
    symbols = shown(to_facts(pairs.base.tokens)) | shown(to_facts(pairs.source.tokens))
    return float(np.mean(1 / symbols.sum(1)))
