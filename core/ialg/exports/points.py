"""The points of a curve that are worth drawing."""

from collections.abc import Sequence

import numpy as np

from ialg.task import Floats, Ints


def plottable(values: Sequence[float] | Floats, log: bool) -> Floats:
    """Places along an axis, with NaN for a value that has none."""
    places = np.asarray(values, float)
    if log:
        places = np.log10(np.where(places > 0, places, np.nan))
    return np.where(np.abs(places) < 1e300, places, np.nan)


def thin(x: Floats, y: Floats, buckets: int) -> Ints:
    """Indices of the ends, and of the lowest, highest and first missing y in each stretch of x.

    So spikes and gaps survive. `x` is finite, and spaced as it will be drawn.
    """
    if len(x) <= 2 * buckets:
        return np.arange(len(x))
    bucket = ((x - x.min()) / (np.ptp(x) or 1) * buckets).astype(int)
    starts = np.flatnonzero(np.diff(bucket, prepend=-1))
    stretch = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(x)))
    lowest, highest = np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)
    kept = [np.array([0, len(x) - 1])]
    for chosen in (y == lowest[stretch], y == highest[stretch], np.isnan(y)):
        where = np.flatnonzero(chosen)
        kept.append(where[np.diff(stretch[where], prepend=-1) > 0])
    return np.unique(np.concatenate(kept))
