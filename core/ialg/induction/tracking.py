"""What is measured while an induction model trains."""

import numpy as np

from ialg.induction.score import icl_scores
from ialg.probes import patterns
from ialg.probes.repeats import SETS, Alphabet
from ialg.task import Ints, Observer

PATTERNS = {"prefix_matching": patterns.prefix_matching, "previous_token": patterns.previous_token}
MEASURES = ("loss", "answer_loss", "icl_score", *PATTERNS, *SETS)
SEED = 7_000_001  # far from the seeds that users try
_PATTERN_SEQUENCES = 16  # every position of each is a trial


class InductionTracker:
    """Losses come from `stream`, and everything else from repeated random tokens."""

    def __init__(self, stream: Ints, alphabet: Alphabet) -> None:
        n, length = len(stream), stream.shape[1] - 1
        self.stream = stream
        self.sets = {name: alphabet.test_set(name, n, length, SEED) for name in SETS}
        self.repeats = self.sets["repeat"].tokens[:_PATTERN_SEQUENCES]

    def __call__(self, model: Observer) -> dict[str, float]:
        predicted = model(self.stream[:, :-1])
        losses = -np.take_along_axis(predicted, self.stream[:, 1:, None], axis=2)[..., 0]
        measured = {
            "loss": losses.mean(),
            "answer_loss": losses[:, losses.shape[1] // 2 :].mean(),
            "icl_score": icl_scores(losses).mean(),
        }
        for name, pattern in PATTERNS.items():  # of the best head
            measured[name] = model.attention(self.repeats, pattern).max()
        for name, batch in self.sets.items():
            measured[name] = (model(batch.tokens, last=True).argmax(1) == batch.answers).mean()
        return {name: float(value) for name, value in measured.items()}
