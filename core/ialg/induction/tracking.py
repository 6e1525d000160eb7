"""What is measured while an induction model trains."""

import numpy as np

from ialg.induction.score import HeldOut
from ialg.probes import patterns
from ialg.probes.repeats import SETS
from ialg.task import Batch, Floats, Ints, Observer

PATTERNS = {"prefix_matching": patterns.prefix_matching, "previous_token": patterns.previous_token}
MEASURES = ("loss", "answer_loss", "icl_score", *PATTERNS, *SETS)
SEED = 7_000_001  # far from the seeds that users try
_PATTERN_SEQUENCES = 16  # every position of each is a trial
_PASS_TOKENS = 4096  # each has a log-probability for the whole vocabulary


def _losses(model: Observer, tokens: Ints) -> Floats:
    """[sequence, position], in nats."""
    parts = np.array_split(tokens, min(tokens.size // _PASS_TOKENS + 1, len(tokens)))
    right = [np.take_along_axis(model(x[:, :-1]), x[:, 1:, None], axis=2) for x in parts]
    return np.asarray(-np.concatenate(right)[..., 0])


class InductionTracker:
    """Losses come from `held_out`, and everything else from repeated random tokens."""

    def __init__(self, held_out: HeldOut, sets: dict[str, Batch]) -> None:
        self.held_out, self.sets = held_out, sets
        self.repeats = sets["repeat"].tokens[:_PATTERN_SEQUENCES]

    def __call__(self, model: Observer) -> dict[str, float]:
        terms = [(_losses(model, tokens), weights) for tokens, weights in self.held_out.terms]
        losses = terms[0][0]
        measured = {
            "loss": losses.mean(),
            "answer_loss": losses[:, losses.shape[1] // 2 :].mean(),
            "icl_score": sum((each @ weights).mean() for each, weights in terms),
        }
        for name, pattern in PATTERNS.items():  # of the best head
            measured[name] = model.attention(self.repeats, pattern).max()
        for name, batch in self.sets.items():
            measured[name] = (model(batch.tokens, last=True).argmax(1) == batch.answers).mean()
        return {name: float(value) for name, value in measured.items()}
