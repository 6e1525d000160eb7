"""Coverage: the share of queries that each algorithm is the first to solve, by number of facts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ialg import limits
from ialg.algebra.sampler import check_size, draw
from ialg.algebra.solvers import ALGORITHMS, solved
from ialg.algebra.structures import TRAINING, expand, listed
from ialg.errors import Unattainable, within
from ialg.task import Progress, silent
from ialg.views import Chart, Series, Table, View

_MOST_FACTS = 400_000_000  # over the whole curve


@dataclass(frozen=True)
class Coverage:
    measured_on: str
    facts: tuple[int, ...]  # each number of facts at which the distribution has sequences
    curves: dict[str, tuple[float, ...]]  # by algorithm, and `total`
    auc: dict[str, float]  # each curve's mean
    margin: dict[str, float]  # half the width of each AUC's 95% interval

    def view(self) -> View:
        x = tuple(map(float, self.facts))
        series = tuple(Series(name, x, curve) for name, curve in self.curves.items())
        rows = tuple((name, auc, self.margin[name]) for name, auc in self.auc.items())
        left_out = sorted(set(range(1, self.facts[-1])) - set(self.facts))
        notes = [f"A query counts for the first that solves it, of {', '.join(ALGORITHMS)}."]
        if left_out:
            notes.append(f"Left out, for want of sequences: k = {', '.join(map(str, left_out))}.")
        return View(
            "Coverage",
            self.measured_on,
            (
                Chart("Queries solved", "facts", "share", series, y_range=(0, 1)),
                Table("Mean over the numbers of facts", ("algorithm", "AUC", "± (95%)"), rows),
            ),
            tuple(notes),
        )


def coverage(
    dist: str = "train",
    n: int = 1000,
    facts: int = 200,
    seed: int = 0,
    *,
    pure: bool = False,
    mix: float = 0.5,
    structures: Sequence[str] = TRAINING,
    withhold_zero: bool = False,
    progress: Progress = silent,
) -> Coverage:
    """Solve `n` fresh sequences for each number of facts from 1 to `facts`."""
    check_size(n, facts, seed)
    within("The number of facts over the whole curve", n * facts * (facts + 1) // 2, 1, _MOST_FACTS)
    members = expand(structures)
    shares = {}
    for k in range(facts, 0, -1):
        progress(1 - k / facts, f"{k} facts")
        try:
            sample = draw(
                dist,
                n,
                k,
                seed * limits.FACTS + k,
                pure=pure,
                mix=mix,
                structures=members,
                withhold_zero=withhold_zero,
            )
        except Unattainable:
            if k == facts:
                raise
            continue
        so_far = np.logical_or.accumulate(solved(sample.facts), axis=1).mean(0)
        shares[k] = [*np.diff(so_far, prepend=0), so_far[-1]]

    lengths = tuple(sorted(shares))
    curves = dict(
        zip((*ALGORITHMS, "total"), np.array([shares[k] for k in lengths]).T, strict=True)
    )
    zero = ", no identity at symbol 0" * withhold_zero
    return Coverage(
        f"{n:,} {'pure ' * pure}{dist} sequences for each of {lengths[0]} to {facts:,} facts, from "
        f"{listed(structures)}, mix {mix:g}{zero}, seed {seed}",
        lengths,
        {name: tuple(y.round(12).tolist()) for name, y in curves.items()},
        {name: float(y.mean()) for name, y in curves.items()},
        {
            name: float(1.96 * np.sqrt((y * (1 - y)).mean() / n / len(y)))
            for name, y in curves.items()
        },
    )
