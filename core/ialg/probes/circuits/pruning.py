"""Few edges that work together. The largest do not: many edges matter only beside others."""

import numpy as np

from ialg.probes.circuits.faithfulness import Faithfulness
from ialg.probes.engine.graph import Edge
from ialg.probes.progress import portion
from ialg.task import Floats, Progress

_START = 0.95  # the faithfulness of the circuit that is pruned
_FIRST_TOLERANCE, _GROWTH = 0.002, 1.6


def prune(faithfulness: Faithfulness, sizes: Floats, most: int, progress: Progress) -> list[Edge]:
    """As in ACDC (Conmy et al. 2023), each edge goes if the rest do nearly as well without it.

    The smallest are tried first, and the tolerance grows with each round until `most` are left.
    What counts is each pair's own error, so that dropping a negative edge is no gain.
    """
    graph, ranking = faithfulness.graph, faithfulness.ranking(sizes)
    start = max(ranking.smallest(_START, portion(progress, 0, 0)) or len(graph), most)
    kept, tolerance = graph.connected(ranking.first(start)), _FIRST_TOLERANCE
    error = faithfulness.error(kept)
    while kept.sum() > most:
        for edge in ranking.order[:start][::-1]:
            if kept.flat[edge] and kept.sum() > most:
                progress((start - kept.sum()) / (start - most), "Pruning")
                fewer = kept.copy()
                fewer.flat[edge] = False
                if not (without := faithfulness.error(fewer)) > error + tolerance:
                    kept, error = graph.connected(fewer), without
        tolerance *= _GROWTH
    return graph.edges(np.flatnonzero(kept))
