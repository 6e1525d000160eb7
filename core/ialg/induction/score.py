"""The in-context learning score: the loss late in a sequence less the loss early in it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ialg.task import Floats, Ints


class Windows(NamedTuple):
    """Two runs of as many positions. The late one ends the sequence."""

    early: slice
    late: slice


PAPER_WINDOWS = Windows(slice(40, 60), slice(490, 510))  # around its tokens 50 and 500


def windows(positions: int) -> Windows:
    """An eighth of the positions, about where tokens 50 and 500 are among 512."""
    eighth = max(positions // 8, 1)
    return Windows(slice(eighth // 2, eighth // 2 + eighth), slice(positions - eighth, positions))


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Sequences to take the score on.

    The tokens of a real text differ far more among themselves than context makes them differ. So if
    `paired`, the early loss is that of the late tokens themselves, in a sequence that is cut at the
    front until they stand early. An excerpt starts anywhere, so the expected score is the same.
    """

    tokens: Ints  # [n, position + 1], from the start token on
    what: str
    windows: Windows
    paired: bool = False

    @property
    def terms(self) -> list[tuple[Ints, Floats]]:
        """Sequences to read, each with a weight for every position's loss. The weighted losses add
        up to the score, where more negative is better. The whole sequences come first.
        """
        early, late = weights = np.zeros((2, self.tokens.shape[1] - 1))
        for weight, window in zip(weights, self.windows, strict=True):
            weight[window] = 1 / (window.stop - window.start)
        if not self.paired:
            return [(self.tokens, late - early)]
        kept = self.windows.early.stop
        cut = np.hstack([self.tokens[:, :1], self.tokens[:, -kept:]])
        return [(self.tokens, late), (cut, -early[:kept])]

    @property
    def about(self) -> str:
        early, late = (f"{window.start + 1} to {window.stop}" for window in self.windows)
        less = (
            f"their loss when they stand at {early}"
            if self.paired
            else f"the loss on tokens {early}"
        )
        return f"{self.what}; the loss on tokens {late} less {less}, in nats"
