"""Shallow rules, which count symbols and never join one fact to another.

A rule keeps some of the symbols shown, prefers some of those, and guesses among the ties, or among
all if it keeps none. Where a rule scores well, a model's accuracy is no evidence of an algorithm.
"""

import numpy as np

from ialg.algebra.tokens import SYMBOLS, shown
from ialg.task import Bools, Ints

_CHUNK_FACTS = 2**18


def shallow_rules(facts: Ints) -> dict[str, float]:
    """Each rule's expected accuracy on sequences [n, k, 3] with known answers, the best first."""
    size = max(_CHUNK_FACTS // max(facts.shape[1], SYMBOLS), 1)
    hits = [_hits(facts[start : start + size]) for start in range(0, len(facts), size)]
    scores = {rule: sum(part[rule] for part in hits) / len(facts) for rule in hits[0]}
    return dict(sorted(scores.items(), key=lambda item: -item[1]))


def _hits(facts: Ints) -> dict[str, float]:
    n, k, _ = facts.shape
    rows, context = np.arange(n), facts[:, :-1]
    a, b, answers = facts[:, -1].T
    bins = context + SYMBOLS * rows[:, None, None]

    def count(bins: Ints) -> Ints:
        return np.bincount(bins.ravel(), minlength=n * SYMBOLS).reshape(n, SYMBOLS)

    anywhere, as_answer = count(bins), count(bins[..., 2])
    in_row = count(bins[..., 2][context[..., 0] == a[:, None]])
    in_column = count(bins[..., 2][context[..., 1] == b[:, None]])
    latest = np.full(n * SYMBOLS, -1)
    places = np.tile(np.arange(k - 1), n)  # numpy 2.4 reads past values that it must broadcast
    np.maximum.at(latest, bins[..., 2].ravel(), places)
    left, right = (np.arange(SYMBOLS) == operand[:, None] for operand in (a, b))
    symbols, operand, free = shown(facts), left | right, in_row + in_column == 0

    kept: dict[str, Bools] = {
        "a symbol": symbols,
        "the left operand": left,
        "the right operand": right,
        "an operand": operand,
        "an uneliminated operand": operand & free,
        "an uneliminated symbol": symbols & free,
        "an uneliminated symbol besides the operands": symbols & free & ~operand,
        "an uneliminated answer besides the operands": (as_answer > 0) & free & ~operand,
        "an answer of the row": in_row > 0,
        "an answer of the column": in_column > 0,
        "an answer of both the row and the column": (in_row > 0) & (in_column > 0),
    }
    preferred: dict[str, Ints] = {
        "": np.zeros_like(anywhere),
        ", the commonest": anywhere,
        ", the rarest": -anywhere,
        ", most often an answer": as_answer,
        ", least often an answer": -as_answer,
        ", last an answer": latest.reshape(n, SYMBOLS),
    }

    def expected(among: Bools, preference: Ints) -> float:
        best = np.where(among, preference, -3 * k).max(1, keepdims=True)
        ties = among & (preference == best)
        ties = np.where(ties.any(1, keepdims=True), ties, symbols)
        return float((ties[rows, answers] / ties.sum(1)).sum())

    return {
        keeping + preferring: expected(among, preference)
        for keeping, among in kept.items()
        for preferring, preference in preferred.items()
    }
