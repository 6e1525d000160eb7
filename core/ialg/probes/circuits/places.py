"""Where an edge acts: at which token it is read, and to which its head then carries it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
lazy import torch

from ialg.errors import InputError
from ialg.probes.circuits.contrast import Comparison, Contrast
from ialg.probes.circuits.gradients import estimated_effects, padded
from ialg.probes.circuits.scores import guide
from ialg.probes.engine.graph import Edge, depth
from ialg.probes.engine.model import Model
from ialg.probes.progress import portion
from ialg.task import Bools, Floats, Pairs, Progress, Task
from ialg.tensor import Tensor

By = Literal["positions", "roles"]
_ELSEWHERE = "elsewhere"


@dataclass(frozen=True)
class Where:
    at: str  # the position or role at which most of the edge's effect is read
    to: str  # where that arrives. Only keys and values reach another position
    effect: float  # of patching the edge there alone, exactly


def marked_places(task: Task, pairs: Pairs) -> dict[str, Bools]:
    """The base's roles and marked spans [pair, position], those with the fewest tokens first."""
    places = {name: task.role(name, pairs.base.tokens) for name in task.role_names}
    return dict(sorted({**places, **pairs.base.spans}.items(), key=lambda item: item[1].sum()))


def head_patterns(model: Model, pairs: Pairs, heads: Sequence[str]) -> Floats:
    """[head, pair, query, key], on the base."""
    sites = [f"blocks.{depth(head)}.attn.hook_pattern" for head in heads]
    tokens = torch.tensor(pairs.base.tokens, dtype=torch.long, device=model.device)
    with torch.no_grad():
        seen = model.trace(tokens).read(set(sites), False)
    picked = (seen[site][:, int(h.split(".")[1])] for site, h in zip(sites, heads, strict=True))
    return np.stack([pattern.cpu().numpy() for pattern in picked])


def _partition(task: Task, pairs: Pairs, by: By, from_end: bool) -> dict[str, Bools]:
    """Each position belongs to one place: the narrowest that has it."""
    shape = pairs.base.tokens.shape
    if by == "positions":
        one_each = np.eye(shape[1], dtype=bool)
        names = range(-shape[1], 0) if from_end else range(shape[1])
        return {str(name): np.broadcast_to(one_each[name], shape) for name in names}
    left, places = np.ones(shape, bool), {}
    for name, marks in marked_places(task, pairs).items():
        places[name], left = marks & left, left & ~marks
    return places | {_ELSEWHERE: left}


def check_places(task: Task, pairs: Pairs, by: By) -> None:
    if by == "roles" and not task.role_names and not pairs.base.spans:
        raise InputError("These pairs have no roles and no marked spans. Go by positions.")


def locate_edges(
    comparisons: Sequence[Comparison],
    task: Task,
    edges: Sequence[Edge],
    by: By,
    steps: int | None,
    progress: Progress,
) -> list[Where]:
    """Gradients split each effect by place. The largest part is then patched exactly."""
    groups = [pairs for one in comparisons for pairs in one.groups]
    comparison = comparisons[0] if len(comparisons) == 1 else replace(comparisons[0], groups=groups)
    graph = comparison.graph
    from_end = len({pairs.base.tokens.shape[1] for pairs in groups}) > 1
    receivers, senders = np.transpose([graph.index(edge) for edge in edges])
    carriers = sorted({edge.receiver for edge in edges if edge.route in ("K", "V")})
    parts = [Counter[str]() for _ in edges]
    flows: list[Counter[tuple[str, str]]] = [Counter() for _ in edges]

    for contrast, part in comparison.contrasts(portion(progress, 0, 0.7)):
        with torch.no_grad():
            scores = estimated_effects(contrast, guide(comparison.metric), steps, part)
        own, activity = (
            padded(x, contrast.trace.length).cpu().numpy()
            for x in (scores[:, :, receivers, senders], scores.sum(2).abs())
        )
        places = _partition(task, contrast.pairs, by, from_end)
        names, marks = list(places), np.stack(list(places.values()), 2).astype(np.float32)
        if carriers:
            attention = head_patterns(comparison.model, contrast.pairs, carriers)
        for i, edge in enumerate(edges):
            parts[i].update(dict(zip(names, np.tensordot(own[..., i], marks), strict=True)))
            if edge.route in ("K", "V"):
                # A key reaches the queries that attend to it, as far as their output matters.
                reach = attention[carriers.index(edge.receiver)] * np.abs(own[:, None, :, i])
                reach *= activity[:, :, graph.sender(edge.receiver), None]
                flow = (marks.mT @ reach.mT @ marks).sum(0)  # [key's place, query's place]
                arriving = enumerate(flow.argmax(1))
                flows[i].update({(names[k], names[q]): flow[k, q] for k, q in arriving})

    starts = [max(found, key=lambda name: abs(found[name])) for found in parts]

    def patched(contrast: Contrast, part: Progress) -> Tensor:
        places = _partition(task, contrast.pairs, by, from_end)
        nowhere = np.zeros(contrast.pairs.base.tokens.shape, bool)
        return contrast.exact(edges, part, [places.get(at, nowhere).copy() for at in starts])

    effects = comparison.by_pair(patched, portion(progress, 0.7, 1)).mean(0).tolist()
    return [
        Where(at, next((to for (key, to), _ in flow.most_common() if key == at), at), effect)
        for at, flow, effect in zip(starts, flows, effects, strict=True)
    ]
