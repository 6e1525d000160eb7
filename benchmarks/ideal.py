"""The ideal observer's time for one hold-out sequence, with no posterior cached."""

import time
from collections.abc import Iterator

from benchmarks.common import Row
from ialg.algebra.ideal import Prior, posteriors
from ialg.algebra.sampler import draw

N = 500


def rows() -> Iterator[Row]:
    for facts in (5, 10, 20, 50, 200):
        sequences = draw("holdout", N, facts, 0).facts
        start = time.perf_counter()
        posteriors(sequences, Prior("holdout"))
        seconds = (time.perf_counter() - start) / N
        yield Row(f"The ideal observer, a sequence of {facts} facts", seconds, target=0.002)
