"""How much of each head's attention goes where a pattern says, for all heads in one pass."""

from collections.abc import Callable, Iterable

import numpy as np
lazy import torch

from ialg.probes.engine.interventions import Intervention
from ialg.probes.engine.model import Model
from ialg.probes.engine.running import Chunk
from ialg.task import Bools, Floats, Ints

type Pattern = Callable[[Ints, slice], Bools]
"""From tokens [n, position] and some queries, to the places to attend to, [n, query, key]."""


def pattern_sites(model: Model) -> list[str]:
    return [f"blocks.{layer}.attn.hook_pattern" for layer in range(model.shape.layers)]


def attention_in(
    chunk: Chunk,
    model: Model,
    tokens: Ints,
    patterns: Iterable[Pattern],
    under: Iterable[Intervention] = (),
) -> Floats:
    """[sequence, pattern, layer, head]: mean attention on the targets, over the queries that have
    one. NaN where no query has. `tokens` are the chunk's.
    """
    sites, patterns = pattern_sites(model), list(patterns)
    totals = np.zeros((len(tokens), len(patterns), model.shape.layers, model.shape.heads))
    queries = np.zeros(totals.shape[:2])
    for window, seen in chunk.windows(sites, list(under)):
        targets = np.stack([pattern(tokens, window)[..., : window.stop] for pattern in patterns], 1)
        mask = torch.as_tensor(targets, dtype=torch.float32, device=model.device).flatten(2)
        sums = torch.stack([mask @ seen[site].flatten(2).mT for site in sites], 2)
        totals += sums.cpu().numpy()
        queries += targets.any(3).sum(2)
    return np.asarray(totals / np.where(queries > 0, queries, np.nan)[..., None, None])
