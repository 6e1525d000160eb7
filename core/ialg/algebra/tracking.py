"""What is measured while an algebra model trains, always on the paper's own distributions."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from ialg.algebra.closure import ClosureTest, closure_test
from ialg.algebra.embeddings import OutOfReach
from ialg.algebra.ideal import Prior, answer_loss_floor
from ialg.algebra.measures import MEASURES
from ialg.algebra.sampler import Sample, draw
from ialg.algebra.solvers import ALGORITHMS
from ialg.algebra.tokens import EQUALS, SYMBOLS, VOCABULARY, shown, to_facts, to_tokens
from ialg.errors import Unattainable
from ialg.task import Floats, Predictor

SEED = 7_000_001  # far from the seeds that users try, since a stage may end on these sequences
_SHARES = {"closure": "holdout", "promotion": "identity"}  # probabilities, and the set of each


def _guess(sample: Sample) -> Floats:
    symbols = shown(to_facts(sample.batch.tokens))
    return np.asarray(symbols / symbols.sum(1, keepdims=True))


def _share(sample: Sample, probability: Floats, measure: str) -> float:
    """The mean probability [n, symbol] on the query's group, or on its operands."""
    a, b, group = sample.facts[:, -1, :1], sample.facts[:, -1, 1:2], sample.worlds.group
    if measure == "closure":
        counted = group == np.take_along_axis(group, a, axis=1)
    else:
        counted = (np.arange(SYMBOLS) == a) | (np.arange(SYMBOLS) == b)
    return float((probability * counted).sum(1).mean())


class AlgebraTracker:
    def __init__(self, n: int, facts: int, structures: Sequence[str], seed: int = 0) -> None:
        seed += SEED
        stream = draw("train", max(n // 2, 1), facts, seed, structures=structures)
        self.stream = to_tokens(stream.facts)
        self.sets: dict[str, Sample] = {}
        for name in (*ALGORITHMS, "holdout"):
            with suppress(Unattainable):  # a user's own structure may have no identity, say
                self.sets[name] = draw(name, n, facts, seed, structures=structures)
        self.closure: ClosureTest | None = None
        with suppress(Unattainable):
            self.closure = closure_test(n, facts, seed, structures)
        self.prior = Prior(structures=tuple(structures))

    def floors(self) -> dict[str, float]:
        """The ideal observer's loss on the answers that `answer_loss` is taken on."""
        try:
            return {"answer_loss": answer_loss_floor(to_facts(self.stream), self.prior)}
        except OutOfReach:
            return {}

    def chance_levels(self) -> dict[str, float]:
        """Of a uniform guess among the symbols shown, or for `structure` among all tokens.

        `closure` has none, and so no onset: it is read at the `=`, where any skill raises it.
        """
        levels = {}
        if sample := self.sets.get("identity"):
            levels["promotion"] = _share(sample, _guess(sample), "promotion")
        guesses = {name: float(sample.batch.chance.mean()) for name, sample in self.sets.items()}
        closure = self.closure.chance_levels() if self.closure else {}
        return {"structure": 1 / len(VOCABULARY), **closure, **levels, **guesses}

    def __call__(self, predict: Predictor) -> dict[str, float]:
        inputs, targets = self.stream[:, :-1], self.stream[:, 1:]
        predicted = predict(inputs)
        losses = -np.take_along_axis(predicted, targets[..., None], axis=2)[..., 0]
        measured = {
            "loss": losses.mean(),
            "answer_loss": losses[inputs == EQUALS].mean(),
            "structure": (predicted.argmax(2) == targets)[targets >= SYMBOLS].mean(),
        }
        if self.closure:
            measured |= self.closure.levels(predict(self.closure.tokens, last=True))
        for name, sample in self.sets.items():
            predicted = predict(sample.batch.tokens, last=True)
            measured[name] = (predicted.argmax(1) == sample.batch.answers).mean()
            for measure in (m for m, its_set in _SHARES.items() if its_set == name):
                measured[measure] = _share(sample, np.exp(predicted[:, :SYMBOLS]), measure)
        return {name: float(measured[name]) for name in MEASURES if name in measured}
