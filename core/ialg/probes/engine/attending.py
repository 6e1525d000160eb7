"""How much of each head's attention goes where a pattern says, for all heads in one pass."""

from collections.abc import Callable, Sequence

import numpy as np

from ialg.lazy import torch
from ialg.probes.engine.interventions import Intervention
from ialg.probes.engine.model import Model
from ialg.probes.engine.running import Chunk, chunks
from ialg.task import Bools, Floats, Ints, Progress, silent

Pattern = Callable[[Ints], Bools]
"""From tokens [n, position] to the places to attend to, [n, query, key]."""


def pattern_sites(model: Model) -> list[str]:
    return [f"blocks.{layer}.attn.hook_pattern" for layer in range(model.shape.layers)]


def attention_in(
    chunk: Chunk, model: Model, targets: Bools, under: Sequence[Intervention] = ()
) -> Floats:
    """[sequence, layer, head]: the attention on the targets, summed over queries."""
    seen = chunk.read(pattern_sites(model), under, last=False)
    mask = torch.as_tensor(targets, dtype=torch.float32, device=model.device).flatten(1)[..., None]
    sums = [(seen[site].flatten(2) @ mask)[..., 0] for site in pattern_sites(model)]
    return torch.stack(sums, 1).cpu().numpy()


def attention_on(
    model: Model,
    tokens: Ints,
    pattern: Pattern,
    under: Sequence[Intervention] = (),
    progress: Progress = silent,
    others: Ints | None = None,
) -> Floats:
    """[sequence, layer, head]: mean attention on the targets, over the queries that have one."""
    shares = np.empty((len(tokens), model.shape.layers, model.shape.heads), np.float32)
    for chunk in chunks(model, tokens, others=others, progress=progress, what="Reading attention"):
        targets = pattern(tokens[chunk.rows])
        queries = targets.any(2).sum(1).clip(min=1)
        shares[chunk.rows] = attention_in(chunk, model, targets, under) / queries[:, None, None]
    return shares
