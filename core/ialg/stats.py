"""Estimates with 95% intervals."""

from dataclasses import dataclass
from math import nan, sqrt
from statistics import NormalDist

import numpy as np

from ialg.task import Bools, Floats

Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    n: int

    def __str__(self) -> str:
        return f"{self.value:.3f} (95% interval {self.low:.3f} to {self.high:.3f}, n={self.n:,})"


def wilson(successes: int, n: int) -> Estimate:
    """A share, with Wilson's score interval. Of no trials, it is NaN."""
    if n == 0:
        return Estimate(nan, nan, nan, 0)
    share = successes / n
    centre = (successes + Z**2 / 2) / (n + Z**2)
    half = Z * sqrt(successes * (1 - share) + Z**2 / 4) / (n + Z**2)
    low = 0.0 if successes == 0 else centre - half
    return Estimate(share, low, 1.0 if successes == n else centre + half, n)


def share(hits: Bools) -> Estimate:
    return wilson(int(hits.sum()), len(hits))


def paired(after: Bools, before: Bools) -> Estimate:
    """The change in a share on the same trials."""
    counts = after & before, after & ~before, ~after & before
    both, gained, lost = (int(trials.sum()) for trials in counts)
    return paired_counts(both, gained, lost, len(after))


def paired_counts(both: int, gained: int, lost: int, n: int) -> Estimate:
    """The change in a share, with Newcombe's (1998) paired score interval.

    Unlike a normal interval, it keeps a width when no trial changes, or when all do.
    """
    a, b = wilson(both + gained, n), wilson(both + lost, n)
    cross = both * (n - both - gained - lost) - gained * lost
    spread = n**2 * sqrt(a.value * (1 - a.value) * b.value * (1 - b.value))
    correlation = (max(cross - n / 2, 0) if cross > 0 else cross) / spread if spread > 0 else 0

    def combined(x: float, y: float) -> float:
        return sqrt(max(x * x - 2 * correlation * x * y + y * y, 0))

    change = a.value - b.value
    below = combined(a.value - a.low, b.high - b.value)
    above = combined(a.high - a.value, b.value - b.low)
    return Estimate(change, change - below, change + above, n)


def student(values: Floats) -> Estimate:
    """A mean of few values, such as one for each seed, with Student's interval."""
    normal, n = mean(values), len(values)
    if n < 2:
        return normal
    # With t = sqrt(n - 1) tan(angle), the angle's density is proportional to cos(angle)^(n - 2).
    edges = np.linspace(0, np.pi / 2, 10_001)
    mass = np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (n - 2))
    t = sqrt(n - 1) * float(np.tan(np.interp(0.95 * mass[-1], mass, edges[1:])))
    half = (normal.high - normal.value) * t / Z
    return Estimate(normal.value, normal.value - half, normal.value + half, n)


def mean(values: Floats) -> Estimate:
    """A mean, with the normal interval. One value gives no interval."""
    n = len(values)
    centre = float(values.mean(dtype=np.float64)) if n else nan
    half = Z * float(values.std(ddof=1, dtype=np.float64)) / sqrt(n) if n > 1 else nan
    return Estimate(centre, centre - half, centre + half, n)


def mean_of_sums(total: float, squares: float, n: int) -> Estimate:
    """As `mean`, from the sum of the values and the sum of their squares."""
    centre = total / n if n else nan
    half = Z * sqrt(max(squares - total * centre, 0) / (n - 1) / n) if n > 1 else nan
    return Estimate(centre, centre - half, centre + half, n)
