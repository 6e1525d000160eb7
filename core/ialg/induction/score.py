"""The in-context learning score: the loss late in a sequence less the loss early in it."""

import numpy as np

from ialg.task import Floats


def windows(positions: int) -> tuple[slice, slice]:
    """Early and late positions. The paper takes tokens 50 and 500 of 512, and a short sequence
    is less noisy with an eighth of its positions around each.
    """
    eighth = max(positions // 8, 1)
    return slice(eighth // 2, eighth // 2 + eighth), slice(positions - eighth, positions)


def icl_scores(losses: Floats) -> Floats:
    """One score for each sequence, from losses [..., position]. More negative is better."""
    early, late = windows(losses.shape[-1])
    return np.asarray(losses[..., late].mean(-1) - losses[..., early].mean(-1))


def describe_windows(positions: int) -> str:
    early, late = (f"{w.start + 1} to {w.stop}" for w in windows(positions))
    return f"the loss on tokens {late} less the loss on tokens {early}, in nats"
