"""What is measured while an algebra model trains, always on the paper's own distributions."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from ialg.algebra.sampler import Sample, Unattainable, draw
from ialg.algebra.solvers import ALGORITHMS
from ialg.algebra.tokens import EQUALS, SYMBOLS, VOCABULARY, to_tokens
from ialg.task import Floats, Ints, Predictor

MEASURES = ("loss", "answer_loss", "structure", "closure", "promotion", *ALGORITHMS, "holdout")
SEED = 7_000_001  # far from the seeds that users try, since a stage may end on these sequences


def _uniform(positions: Ints) -> Floats:
    return np.full((*positions.shape, len(VOCABULARY)), -np.log(len(VOCABULARY)))


class AlgebraTracker:
    def __init__(self, n: int, facts: int, structures: Sequence[str]) -> None:
        stream = draw("train", max(n // 2, 1), facts, SEED, structures=structures)
        self.stream = to_tokens(stream.facts)
        self.sets: dict[str, Sample] = {}
        for name in (*ALGORITHMS, "holdout"):
            with suppress(Unattainable):  # a user's own structure may have no identity, say
                self.sets[name] = draw(name, n, facts, SEED, structures=structures)

    def chance_levels(self) -> dict[str, float]:
        """Of a uniform guess: among all tokens, or for an accuracy among the symbols shown."""
        blind = self(lambda tokens, last=False: _uniform(tokens[:, 0] if last else tokens))
        levels = {name: blind[name] for name in ("closure", "promotion") if name in blind}
        guesses = {name: float(sample.batch.chance.mean()) for name, sample in self.sets.items()}
        return {"structure": 1 / len(VOCABULARY), **levels, **guesses}

    def __call__(self, predict: Predictor) -> dict[str, float]:
        inputs, targets = self.stream[:, :-1], self.stream[:, 1:]
        predicted = predict(inputs)
        losses = -np.take_along_axis(predicted, targets[..., None], axis=2)[..., 0]
        measured = {
            "loss": losses.mean(),
            "answer_loss": losses[inputs == EQUALS].mean(),
            "structure": (predicted.argmax(2) == targets)[targets >= SYMBOLS].mean(),
        }
        for name, sample in self.sets.items():
            predicted = predict(sample.batch.tokens, last=True)
            measured[name] = (predicted.argmax(1) == sample.batch.answers).mean()
            probability, (a, b, _) = np.exp(predicted[:, :SYMBOLS]), sample.facts[:, -1].T
            if name == "identity":
                symbols = np.arange(SYMBOLS)
                operands = (symbols == a[:, None]) | (symbols == b[:, None])
                measured["promotion"] = (probability * operands).sum(1).mean()
            if name == "holdout":
                group = sample.worlds.group
                own = group == np.take_along_axis(group, a[:, None], axis=1)
                measured["closure"] = (probability * own).sum(1).mean()
        return {name: float(measured[name]) for name in MEASURES if name in measured}
