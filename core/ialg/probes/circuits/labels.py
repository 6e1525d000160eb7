"""What a head does: where it attends from the positions at which its output matters."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ialg.probes import patterns
from ialg.probes.circuits.places import head_patterns, marked_places
from ialg.probes.engine.model import Model
from ialg.task import Bools, Floats, Pairs, Task

_LEAST = 0.2  # attention on a pattern beyond an even spread, for a head to be named after it
_TIE = 0.05  # within this, the plainer name wins


@dataclass(frozen=True)
class HeadLabel:
    head: str
    label: str  # empty if no pattern fits
    attention: float | None  # the share that goes there


def _candidates(task: Task, pairs: Pairs) -> dict[str, Bools]:
    """Where a head might attend, plainest first. Each broadcasts to [pair, query, key]."""
    tokens = pairs.base.tokens
    found = {"previous token": patterns.previous_token(tokens)}
    for back in (0, 2, 3, 4):
        name = f"{back} back" if back else "own token"
        found[name] = np.eye(tokens.shape[1], k=-back, dtype=bool)[None]

    places = {name: marks[:, None] for name, marks in marked_places(task, pairs).items()}
    slots = defaultdict(list)
    for name, marks in places.items():
        if "." in name:
            slots[name.rpartition(".")[2]].append(marks)
    found |= {f"any {slot}": np.any(some, 0) for slot, some in slots.items() if len(some) > 1}
    found["duplicate token"] = patterns.duplicate_token(tokens)
    found["induction"] = patterns.prefix_matching(tokens)
    wholes, unit = {name.partition(".")[0] for name in places if "." in name}, task.unit[:-1]
    found |= {f"{name} {unit}" if name in wholes else name: mask for name, mask in places.items()}
    for name, token in (("answer", pairs.base.answers), ("source's answer", pairs.source.answers)):
        # From that token itself, attention on it is a duplicate's, and has nothing of an answer.
        is_it = tokens == token[:, None]
        found[f"{name} token"] = is_it[:, None] & ~is_it[:, :, None]
    changed = tokens != pairs.source.tokens
    return found | {"changed token": changed[:, None] & ~changed[:, :, None]}


def label_heads(
    model: Model, task: Task, heads: Sequence[str], activity: Sequence[tuple[Pairs, Floats]]
) -> tuple[HeadLabel, ...]:
    if not heads:
        return ()
    columns = [model.shape.graph.sender(head) for head in heads]
    attended: dict[str, Floats] = defaultdict(lambda: np.zeros(len(heads)))
    evenly: dict[str, Floats] = defaultdict(lambda: np.zeros(len(heads)))
    total, resting = np.full(len(heads), 1e-30), np.zeros(len(heads))
    for pairs, sizes in activity:
        weights = sizes[:, :, columns]  # [pair, query, head]
        total += weights.sum((0, 1))
        weighted = head_patterns(model, pairs, heads) * weights.transpose(2, 0, 1)[..., None]
        by_key, even = weighted.sum(2), np.tri(weights.shape[1], dtype=np.float32)
        even /= even.sum(1, keepdims=True)
        resting += by_key[:, :, 0].sum(1)
        for name, mask in _candidates(task, pairs).items():
            if mask.shape[1] == 1:  # the same keys for every query
                attended[name] += (by_key * mask[:, 0]).sum((1, 2))
                chance = mask[:, 0] @ even.T
            else:
                attended[name] += np.einsum("hsqk,sqk->h", weighted, mask)
                chance = (even * mask).sum(2)
            evenly[name] += (weights * chance[..., None]).sum((0, 1))

    def label(i: int) -> HeadLabel:
        # Many heads rest on the first token. Up to a point, that is not counted against them.
        working = max(total[i] - resting[i], total[i] / 4)
        beyond = {name: (attended[name][i] - evenly[name][i]) / working for name in attended}
        least = max(_LEAST, max(beyond.values()) - _TIE)
        name = next((name for name, value in beyond.items() if value >= least), "")
        return HeadLabel(heads[i], name, float(attended[name][i] / total[i]) if name else None)

    return tuple(map(label, range(len(heads))))
