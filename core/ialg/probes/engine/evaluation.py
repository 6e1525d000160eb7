"""A model's answers to a batch, and the paired difference between two sets of answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from ialg import stats
from ialg.errors import InputError
from ialg.probes.engine.interventions import Intervention, describe
from ialg.probes.engine.model import Model
from ialg.probes.engine.running import Chunk, map_chunks
from ialg.task import Batch, Bools, Floats, Ints, Progress, silent

if TYPE_CHECKING:
    from ialg.model.transformer import Transformer


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Every figure leaves out the sequences whose answer is not known."""

    batch: Batch
    interventions: str  # in words
    predictions: Ints  # [n], the largest logit over all tokens
    probabilities: Floats  # [n], of the answer. NaN where that is not known

    @property
    def known(self) -> Bools:
        return self.batch.answers >= 0

    @property
    def correct(self) -> Bools:
        return np.asarray(self.predictions == self.batch.answers)

    @cached_property
    def estimate(self) -> stats.Estimate:
        return stats.share(self.correct[self.known])

    @property
    def accuracy(self) -> float:
        return self.estimate.value

    @property
    def low(self) -> float:
        return self.estimate.low

    @property
    def high(self) -> float:
        return self.estimate.high

    @property
    def n(self) -> int:
        return self.estimate.n

    @property
    def chance(self) -> float:
        return stats.mean(self.batch.chance[self.known]).value

    def __sub__(self, other: "Evaluation") -> stats.Estimate:
        if self.batch is not other.batch and not (
            np.array_equal(self.batch.tokens, other.batch.tokens)
            and np.array_equal(self.batch.answers, other.batch.answers)
        ):
            raise InputError("A paired difference needs the same sequences on both sides.")
        return stats.paired(self.correct[self.known], other.correct[self.known])

    def __repr__(self) -> str:
        name = f"{self.batch.name} {self.interventions}".strip()
        return f"{name}: accuracy {self.estimate}, chance {self.chance:.3f}"


def evaluate_each(
    model: "Model | Transformer",
    batch: Batch,
    variants: Sequence[Sequence[Intervention]],
    *,
    paired: Batch | None = None,
    others: Batch | None = None,
    progress: Progress = silent,
) -> list[Evaluation]:
    """One Evaluation for each set of interventions. They share every pass that they can."""
    from ialg.probes.engine.native import as_model

    predictions = np.empty((len(variants), len(batch)), np.int32)
    probabilities = np.empty(predictions.shape, np.float32)

    def score(chunk: Chunk) -> None:
        answers, rows = batch.answers[chunk.rows], np.arange(len(chunk.tokens))
        for i, logits in enumerate(chunk.logits(variants)):
            predictions[i, chunk.rows] = logits.argmax(-1).cpu().numpy()
            probabilities[i, chunk.rows] = logits.float().softmax(-1).cpu().numpy()[rows, answers]

    map_chunks(
        score,
        as_model(model),
        batch.tokens,
        chain(*variants),
        paired=None if paired is None else paired.tokens,
        others=None if others is None else others.tokens,
        progress=progress,
        what=f"Evaluating {batch.name}",
    )
    probabilities[:, batch.answers < 0] = np.nan
    return [
        Evaluation(batch, describe(interventions), predictions[i], probabilities[i])
        for i, interventions in enumerate(variants)
    ]


def evaluate(
    model: "Model | Transformer",
    batch: Batch,
    interventions: Sequence[Intervention] = (),
    *,
    paired: Batch | None = None,
    others: Batch | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """The model's answers under these interventions.

    Patches take their activations from `paired`, row for row. Ablations take theirs from
    `others`, which is by default the batch itself, and never from a sequence's own.
    """
    return evaluate_each(
        model, batch, [interventions], paired=paired, others=others, progress=progress
    )[0]
