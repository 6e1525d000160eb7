"""Cutting edges: a receiver reads a sender's output on the source, and the others read its own.

The residual stream carries each output as the logits are to read it, so attributions still add up
to the logits. A receiver that is to read it the other way has the difference added to its input.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
lazy import torch

from ialg.model.sites import Hooks
from ialg.probes.engine.graph import EMBED, ROUTES, Graph
from ialg.task import Bools
from ialg.tensor import Tensor

EMBEDDING = "blocks.0.hook_resid_pre"  # with any learned positions
type Outputs = Callable[[int], tuple[Tensor, Tensor]]  # a layer's W_O and b_O


def sender_sites(graph: Graph) -> dict[str, slice]:
    """Each site that holds outputs, and its senders."""
    sites = {EMBEDDING: _run(graph.sender(EMBED), 1)}
    for layer in range(graph.layers):
        sites[f"blocks.{layer}.attn.hook_z"] = _run(graph.sender(f"{layer}.0"), graph.heads)
        if graph.has_mlps:
            sites[f"blocks.{layer}.hook_mlp_out"] = _run(graph.sender(f"mlp.{layer}"), 1)
    return sites


def _receiver_sites(graph: Graph) -> dict[str, slice]:
    sites = {}
    for layer in range(graph.layers):
        for route in ROUTES:
            first = graph.receiver(f"{layer}.0", route)
            sites[f"blocks.{layer}.hook_{route.lower()}_input"] = _run(first, graph.heads)
        if graph.has_mlps:
            sites[f"blocks.{layer}.hook_mlp_in"] = _run(graph.receiver(f"mlp.{layer}"), 1)
    return sites


def _run(start: int, count: int) -> slice:
    return slice(start, start + count)


def written(
    outputs: Outputs, site: str, activation: Tensor, heads: list[int] | None = None
) -> Tensor:
    """[sender, sequence, position, d_model]: what a site's senders add to the residual stream."""
    if activation.ndim == 3:
        return activation[None]
    weight = outputs(int(site.split(".")[1]))[0]
    if heads is not None and len(heads) < len(weight):
        activation, weight = activation[:, :, heads], weight[heads]
    return torch.einsum("sphe,hed->hspd", activation, weight)


@dataclass(frozen=True, eq=False)
class Cut:
    graph: Graph
    outputs: Outputs
    edges: Bools  # [receiver, sender]
    source: Mapping[str, Tensor] | None  # by site. None gives zeros
    where: Tensor | None = None  # [sequence or 1, position]. None is everywhere

    def less(self, other: Cut) -> list[Cut]:
        """What is left of it, where the other cut does not apply."""
        shared = self.edges & other.edges
        parts = [replace(self, edges=self.edges & ~shared)]
        if other.where is not None:
            where = ~other.where if self.where is None else self.where & ~other.where
            parts.append(replace(self, edges=shared, where=where))
        return [part for part in parts if part.edges.any()]


def _disjoint(cuts: Sequence[Cut]) -> list[Cut]:
    """Of two cuts of one edge, the later holds. Those with one source become one."""
    found: list[Cut] = []
    for cut in cuts:
        found = [part for earlier in found for part in earlier.less(cut)]
        if found and found[-1].source is cut.source and found[-1].where is cut.where:
            found[-1] = replace(cut, edges=found[-1].edges | cut.edges)
        else:
            found.append(cut)
    return found


class _Cutting:
    """One cut in one forward pass. Late in the last layer, a pass may hold one position only."""

    def __init__(self, cut: Cut) -> None:
        self.cut = cut
        # Now, since a pretrained model may run a pass of its own to check these weights.
        self.outputs = [cut.outputs(layer) for layer in range(cut.graph.layers)].__getitem__
        self.replaced = cut.edges[-1]  # by sender: the stream carries its output on the source
        self.signs = (cut.edges.astype(np.int8) - self.replaced) * cut.graph.every
        self.needed = self.signs.any(0)  # by sender: some receiver needs its difference
        self.slots = np.append(0, self.needed.cumsum())
        self.differences = torch.empty(0)  # [needed sender, sequence, position, d_model]

    def send(self, site: str, senders: slice, own: Tensor) -> Tensor:
        """What to add to these senders' outputs."""
        source, where, positions = self.cut.source, self.cut.where, own.shape[1]
        difference = -own if source is None else source[site][:, -positions:] - own
        if where is not None:
            here = where[:, -positions:]
            difference = difference * here.view(*here.shape, *[1] * (own.ndim - 2))
        if site == EMBEDDING:
            self.differences = own.new_empty(int(self.slots[-1]), *own.shape)
        if needed := np.flatnonzero(self.needed[senders]).tolist():
            slots = slice(self.slots[senders.start], self.slots[senders.stop])
            terms = written(self.outputs, site, difference, needed)
            self.differences[slots, :, -positions:] = terms
        return difference * torch.as_tensor(self.replaced[senders, None]).to(own)

    def receive(self, receivers: slice, read: Tensor) -> Tensor:
        signs = self.signs[receivers][:, self.needed]
        if not signs.any():
            return read
        count = np.flatnonzero(signs.any(0))[-1] + 1
        terms = self.differences[:count, :, -read.shape[1] :]
        added: Tensor = torch.tensordot(torch.as_tensor(signs[:, :count]).to(read), terms, 1)
        return read + (added[0] if read.ndim == 3 else added.permute(1, 2, 0, 3))


def cutting_hooks(cuts: Sequence[Cut]) -> Hooks:
    """The hooks of one forward pass."""
    if not cuts:
        return {}
    graph, states = cuts[0].graph, [_Cutting(cut) for cut in _disjoint(cuts)]

    def send(site: str, senders: slice, own: Tensor) -> Tensor:
        return sum((state.send(site, senders, own) for state in states), own)

    def receive(receivers: slice, read: Tensor) -> Tensor:
        for state in states:
            read = state.receive(receivers, read)
        return read

    hooks = {
        site: partial(send, site, senders)
        for site, senders in sender_sites(graph).items()
        if site == EMBEDDING or any(cut.edges[:, senders].any() for cut in cuts)
    }
    for site, receivers in _receiver_sites(graph).items():
        if any(state.signs[receivers].any() for state in states):
            hooks[site] = partial(receive, receivers)
    return hooks
