"""The sequences that induction is measured on, for each kind of subject."""

from dataclasses import dataclass

import numpy as np

from ialg.algebra.task import Algebra
from ialg.algebra.tokens import COMMA, SYMBOLS
from ialg.lazy import Tensor, torch
from ialg.probes import patterns
from ialg.probes.engine.attending import Pattern
from ialg.probes.loaded import LoadedModel
from ialg.probes.repeats import SHORTEST, Alphabet, Repeating
from ialg.task import Batch, Bools, Ints


@dataclass(frozen=True, eq=False)
class Trials:
    """A position counts if `pattern` gives it somewhere to copy its answer from."""

    tokens: Ints  # [n, position]
    answers: Ints  # [n, position], each next token
    pattern: Pattern
    about: str

    @staticmethod
    def of(batch: Batch, pattern: Pattern) -> "Trials":
        answers = np.column_stack([batch.tokens[:, 1:], batch.answers])
        return Trials(batch.tokens, answers, pattern, batch.about)


def alphabet(loaded: LoadedModel) -> Alphabet:
    task = loaded.task
    if isinstance(task, Repeating):
        return task.alphabet
    if isinstance(task, Algebra):
        return Alphabet(COMMA, np.arange(SYMBOLS))
    return Alphabet(0, np.arange(1, len(task.vocabulary)))


def repeats(loaded: LoadedModel, n: int, length: int | None, seed: int) -> Trials:
    """Repeated random tokens. For the algebra, those are symbols, with no facts about them."""
    tokens = loaded.task.tokens_in(loaded.length(length))
    if not isinstance(loaded.task, Repeating):
        tokens = max(tokens - 1, SHORTEST)
    return Trials.of(alphabet(loaded).test_set("repeat", n, tokens, seed), patterns.prefix_matching)


def copying_trials(loaded: LoadedModel, n: int, length: int | None, seed: int) -> Trials:
    """What the subject was trained to copy: repeated tokens, or the answer of a repeated fact."""
    if not isinstance(loaded.task, Algebra):
        return repeats(loaded, n, length, seed)
    return Trials.of(loaded.task.test_set("copy", n, loaded.length(length), seed), _same_fact)


def _same_fact(tokens: Ints) -> Bools:
    """From the query's `=`, the answers that followed the same `ab=`."""
    prefixes = np.lib.stride_tricks.sliding_window_view(tokens[:, :-1], 3, axis=1)
    targets = np.zeros((*tokens.shape, tokens.shape[1]), bool)
    targets[:, -1, 3:] = (prefixes == tokens[:, None, -3:]).all(2)
    return targets


def token_losses(logits: Tensor, answers: Ints) -> Tensor:
    """[sequence, position], in nats."""
    index = torch.as_tensor(answers.astype(np.int64), device=logits.device)[..., None]
    return (logits.logsumexp(-1) - logits.gather(-1, index)[..., 0]).cpu()
