"""A model's answers to a batch, and the paired difference between two sets of answers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any
from zlib import crc32

import numpy as np
lazy import torch

from ialg import stats
from ialg.errors import InputError
from ialg.probes.engine.interventions import Intervention, describe, listed
from ialg.probes.engine.metrics import METRICS, Answers, Metric
from ialg.probes.engine.model import Model
from ialg.probes.engine.running import Chunk, map_chunks
from ialg.probes.engine.stand_ins import needs_stand_ins, stand_ins
from ialg.task import Batch, Bools, Floats, Ints, Progress, silent
from ialg.tensor import Tensor
lazy from ialg.probes.engine.native import as_model


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Every figure leaves out the sequences whose answer is not known."""

    batch: Batch
    interventions: str  # in words
    predictions: Ints  # [n], the largest logit over all tokens
    probabilities: Floats  # [n], of the answer. NaN where that is not known
    metric: str = "accuracy"
    values: Floats | None = None  # [n], of a metric other than accuracy
    logits: Floats | None = None  # [n, token], where they were asked for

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
    def score(self) -> stats.Estimate:
        """The metric's mean, with its interval."""
        return self.estimate if self.values is None else stats.mean(self.values[self.known])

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

    def __sub__(self, other: Evaluation) -> stats.Estimate:
        if self.batch is not other.batch and not (
            np.array_equal(self.batch.tokens, other.batch.tokens)
            and np.array_equal(self.batch.answers, other.batch.answers)
        ):
            raise InputError("A paired difference needs the same sequences on both sides.")
        if self.metric != other.metric:
            raise InputError(f"One side measures {self.metric}, and the other {other.metric}.")
        if self.values is None or other.values is None:
            return stats.paired(self.correct[self.known], other.correct[self.known])
        return stats.mean((self.values - other.values)[self.known])

    def __repr__(self) -> str:
        name = f"{self.batch.name} {self.interventions}".strip()
        if self.values is not None:
            return f"{name}: {self.metric} {self.score}"
        return f"{name}: accuracy {self.estimate}, chance {self.chance:.3f}"


def pooled(parts: Sequence[Evaluation], name: str, about: str, order: Ints) -> Evaluation:
    """Answers to prompts of several lengths as one set. `order` is each row's place in it."""

    def joined(arrays: Iterable[Any]) -> Any:
        each = list(arrays)
        return None if each[0] is None else np.concatenate(each)[order.argsort()]

    # In place of each prompt stands a checksum, by which a paired difference knows the sequences.
    sums = (np.array([crc32(row.tobytes()) for row in part.batch.tokens]) for part in parts)
    answers = joined(part.batch.answers for part in parts)
    chance = joined(part.batch.chance for part in parts)
    return Evaluation(
        Batch(name, about, joined(sums)[:, None], answers, chance),
        parts[0].interventions,
        joined(part.predictions for part in parts),
        joined(part.probabilities for part in parts),
        parts[0].metric,
        joined(part.values for part in parts),
        joined(part.logits for part in parts),
    )


def answers_in(
    chunk: Chunk,
    metric: Metric,
    batch: Batch,
    paired: Batch | None = None,
    posterior: Floats | None = None,
) -> Answers:
    """What the metric compares this chunk's logits with."""

    def rows_of(array: Any, dtype: Any) -> Tensor:
        return torch.as_tensor(array[chunk.rows].astype(dtype), device=chunk.tokens.device)

    needs_intact = metric.name == "kl" or metric not in METRICS.values()
    return Answers(
        rows_of(batch.answers, np.int64),
        None if paired is None else rows_of(paired.answers, np.int64),
        next(chunk.logits([()])) if needs_intact else None,
        None if posterior is None else rows_of(posterior, np.float32),
    )


def posterior_for(metric: Metric | None, model: Model, batch: Batch) -> Floats | None:
    """[n, token]: the ideal observer's, over the model's vocabulary, if the metric needs it."""
    if metric is None or metric.name != "kl-ideal" or model.task is None:
        return None
    if (posterior := model.task.ideal(batch)) is None:
        return None
    return np.pad(posterior, ((0, 0), (0, model.shape.vocabulary - posterior.shape[1])))


def evaluate_each(
    model: object,
    batch: Batch,
    variants: Sequence[Sequence[Intervention]],
    *,
    paired: Batch | None = None,
    others: Batch | None = None,
    metric: Metric | None = None,
    keep_logits: bool = False,
    absent_roles: bool = False,
    progress: Progress = silent,
) -> list[Evaluation]:
    """One Evaluation for each set of interventions. They share every pass that they can."""
    engine, size = as_model(model), (len(variants), len(batch))
    if batch.answers.max(initial=0) >= engine.shape.vocabulary:
        raise InputError(f"This model's tokens are 0 to {engine.shape.vocabulary - 1}.")
    metric = None if metric is METRICS["accuracy"] else metric
    posterior = posterior_for(metric, engine, batch)
    predictions, probabilities = np.empty(size, np.int32), np.empty(size, np.float32)
    values = np.empty(size, np.float32) if metric else None
    kept = np.empty((*size, engine.shape.vocabulary), np.float32) if keep_logits else None

    def score(chunk: Chunk) -> None:
        given = answers_in(chunk, metric or METRICS["accuracy"], batch, paired, posterior)
        for i, logits in enumerate(chunk.logits(variants)):
            logits = logits.float()
            predictions[i, chunk.rows] = logits.argmax(-1).cpu().numpy()
            probabilities[i, chunk.rows] = METRICS["probability"](logits, given).cpu().numpy()
            if metric is not None and values is not None:
                values[i, chunk.rows] = metric(logits, given).cpu().numpy()
            if kept is not None:
                kept[i, chunk.rows] = logits.cpu().numpy()

    map_chunks(
        score,
        engine,
        batch.tokens,
        chain(*variants),
        paired=None if paired is None else paired.tokens,
        others=None if others is None else others.tokens,
        spans=batch.spans,
        progress=progress,
        what=f"Evaluating {batch.name}",
        absent_roles=absent_roles,
    )
    probabilities[:, batch.answers < 0] = np.nan
    return [
        Evaluation(
            batch,
            describe(interventions),
            predictions[i],
            probabilities[i],
            "accuracy" if metric is None else metric.name,
            None if values is None else values[i],
            None if kept is None else kept[i],
        )
        for i, interventions in enumerate(variants)
    ]


def evaluate(
    model: object,
    batch: Batch,
    interventions: Intervention | Iterable[Intervention] = (),
    *,
    paired: Batch | None = None,
    others: Batch | None = None,
    metric: Metric | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """The model's answers and logits under these interventions.

    Patches take their activations from `paired`, row for row. Ablations take theirs from
    `others`, which are by default the batch's `stand_ins`.
    """
    engine, under = as_model(model), listed(interventions)
    if others is None and needs_stand_ins(under):
        (others,), _ = stand_ins([batch], engine.task)
    return evaluate_each(
        engine,
        batch,
        [under],
        paired=paired,
        others=others,
        metric=metric,
        keep_logits=True,
        progress=progress,
    )[0]
