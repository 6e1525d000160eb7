"""Pairs in a model, run with some edges taken from the source.

Before the first token in which a base and its source differ, no edge can change anything. So every
pass starts there, and an edge's pass starts at its receiver.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from hashlib import sha256
from itertools import chain, groupby

import numpy as np
lazy import torch

from ialg import limits
from ialg.errors import within
from ialg.model.sites import Hooks
from ialg.probes.engine.edges import EMBEDDING, Cut, cutting_hooks, sender_sites, written
from ialg.probes.engine.graph import LOGITS, ROUTES, Edge, Graph, depth
from ialg.probes.engine.metrics import METRICS, Answers, Metric
from ialg.probes.engine.model import Model, Projections
from ialg.probes.engine.trace import recorders
from ialg.probes.progress import each
from ialg.task import Bools, Floats, Ints, Pairs, Progress
from ialg.tensor import Tensor

_NUMBERS = 2**26  # the most to hold at once, of every sender's output or every edge's score
_KEPT = 2**24  # tokens x layers x width. Up to this, the intact passes are made only once


@dataclass(frozen=True, eq=False)
class Comparison:
    """A model, some pairs in groups of one length, and a metric."""

    model: Model
    groups: Sequence[Pairs]
    metric: Metric

    def __post_init__(self) -> None:
        within("A model's edges, for a circuit,", int(self.graph.every.sum()), 1, limits.EDGES)
        longest = max(pairs.base.tokens.shape[1] for pairs in self.groups)
        within("A prompt's tokens, for a circuit,", longest, 1, limits.CIRCUIT_TOKENS)

    def __len__(self) -> int:
        return sum(map(len, self.groups))

    @property
    def graph(self) -> Graph:
        return self.model.shape.graph

    @cached_property
    def key(self) -> Hashable:
        """All that decides an effect. None where a caller's own model or metric may change."""
        if not self.model.key or self.metric not in METRICS.values():
            return None
        content = sha256()
        for side in (side for pairs in self.groups for side in (pairs.base, pairs.source)):
            for array in (side.tokens, side.answers, *side.spans.values()):
                content.update(repr(array.shape).encode() + array.astype(np.int32).tobytes())
        names = tuple(self.groups[0].base.spans)
        return self.model.key, self.model.device, self.metric.name, names, content.digest()

    @property
    def distinct(self) -> int:
        """Pairs, not counting copies and reversals."""
        both = (zip(pairs.base.tokens, pairs.source.tokens, strict=True) for pairs in self.groups)
        return len({frozenset(x.tobytes() for x in pair) for pair in chain.from_iterable(both)})

    @cached_property
    def projections(self) -> list[Projections]:
        return [self.model.attention_input(layer).at_sites() for layer in range(self.graph.layers)]

    def contrasts(self, progress: Progress) -> Iterator[tuple[Contrast, Progress]]:
        for i, part in each(range(len(self._chunks)), progress):
            part(0, "Running the pairs")
            yield self._kept[i] if self._kept else Contrast(self, self._chunks[i]), part

    def by_pair(self, work: Callable[[Contrast, Progress], Tensor], progress: Progress) -> Floats:
        """What `work` gives for each pair, along the first axis. The order is always the same."""
        with torch.no_grad():
            return np.concatenate([work(*one).cpu().numpy() for one in self.contrasts(progress)])

    def ends(self, progress: Progress) -> Floats:
        """[2, pair]: the metric on the base, and on the source."""
        return self.by_pair(lambda contrast, _: torch.stack(contrast.ends, 1), progress).T

    @cached_property
    def _chunks(self) -> list[Pairs]:
        """Pairs that start to differ at about the same position go together."""
        graph, chunks = self.graph, []
        each_token = len(graph.senders) * max(self.model.shape.width, len(graph.receivers))
        most = min(self.model.chunk_tokens, _NUMBERS // each_token)
        for pairs in self.groups:
            order = np.argsort(_first_differences(pairs), kind="stable")
            parts = min(-(-pairs.base.tokens.size // max(most, 1)), len(pairs))
            chunks += [pairs[rows] for rows in np.array_split(order, parts)]
        return chunks

    @cached_property
    def _kept(self) -> list[Contrast]:
        tokens = sum(pairs.base.tokens.size for pairs in self.groups)
        small = tokens * self.graph.layers * self.model.shape.width <= _KEPT
        return [Contrast(self, pairs) for pairs in self._chunks] if small else []


def _first_differences(pairs: Pairs) -> Ints:
    differs = pairs.base.tokens != pairs.source.tokens
    return np.asarray(np.where(differs.any(1), differs.argmax(1), differs.shape[1] - 1))


class Contrast:
    """A chunk of pairs. Its activations hold the last positions, and not always all of them."""

    def __init__(self, comparison: Comparison, pairs: Pairs) -> None:
        self.comparison, self.pairs = comparison, pairs
        self.model, self.graph = model, graph = comparison.model, comparison.graph
        self._start = int(_first_differences(pairs).min())
        self.final = f"blocks.{graph.layers - 1}.hook_resid_post"
        # The receivers that are no heads, and the sites that they read.
        self.whole_inputs = {graph.receiver(LOGITS): self.final}
        for layer in range(graph.layers if graph.has_mlps else 0):
            self.whole_inputs[graph.receiver(f"mlp.{layer}")] = f"blocks.{layer}.hook_mlp_in"

        ids = partial(torch.tensor, dtype=torch.long, device=model.device)
        self.trace = model.trace(ids(pairs.base.tokens))
        self.base: dict[str, Tensor] = {}
        self.source: dict[str, Tensor] = {}
        senders = list(sender_sites(graph))
        residuals = [f"blocks.{layer}.hook_resid_pre" for layer in range(graph.layers)]
        with torch.no_grad():
            self._whole = self.trace.tail(EMBEDDING, self._start)
            intact = self._whole(recorders([*senders, *residuals], self.base, False))
            embedded = model.trace(ids(pairs.source.tokens)).read([EMBEDDING], False)[EMBEDDING]
            self.source[EMBEDDING] = embedded[:, -self.base[EMBEDDING].shape[1] :]
            hooks = recorders(senders[1:], self.source, False)
            swapped = self._whole({**hooks, EMBEDDING: lambda _: self.source[EMBEDDING]})
            self._answers = Answers(ids(pairs.base.answers), ids(pairs.source.answers), intact)
            self.ends = [comparison.metric(x, self._answers) for x in (intact, swapped)]

    def run(self, hooks: Hooks, metric: Metric | None = None) -> Tensor:
        """[pair]: the metric of the base, under these hooks."""
        return (metric or self.comparison.metric)(self._whole(hooks), self._answers)

    def differences(self) -> Tensor:
        """[pair, position, sender, d_model]: each output on the source, less that on the base."""
        pairs, positions, width = self.base[EMBEDDING].shape
        found = self.base[EMBEDDING].new_zeros(pairs, positions, len(self.graph.senders), width)
        for site, senders in sender_sites(self.graph).items():
            outputs = written(
                self.model.attention_output, site, self.source[site] - self.base[site]
            )
            found[:, -outputs.shape[2] :, senders] = outputs.permute(1, 2, 0, 3)
        return found

    def keeping(self, circuits: Sequence[Bools], progress: Progress) -> Tensor:
        """[pair, circuit]: the metric with every edge outside the circuit from the source."""
        found = []
        for circuit, part in each(circuits, progress):
            part(0, "Testing circuits")
            outside = self.graph.every & ~circuit
            cut = Cut(self.graph, self.model.attention_output, outside, self.source)
            found.append(self.run(cutting_hooks([cut])))
        return torch.stack(found, 1)

    def exact(
        self, edges: Sequence[Edge], progress: Progress, where: Sequence[Bools] | None = None
    ) -> Tensor:
        """[pair, edge]: each edge's effect. `where` has the positions [pair, position] of each."""
        differences, base = self.differences(), self.ends[0]
        projections = self.comparison.projections  # not in a hook: checking them may take a pass
        effects, sites = base.new_zeros(len(base), len(edges)), [*map(self._site, edges)]
        order, done = sorted(range(len(edges)), key=sites.__getitem__), 0
        for site, members in groupby(order, sites.__getitem__):
            rest = self.trace.tail(site, self._start)
            for i in members:
                progress((done := done + 1) / len(edges), "Patching edges")
                change = differences[:, :, self.graph.sender(edges[i].sender)]
                if where is not None:
                    marks = torch.as_tensor(where[i][:, -change.shape[1] :]).to(change)
                    change = change * marks[..., None]
                logits = rest({site: partial(self._received, projections, edges[i], change)})
                effects[:, i] = self.comparison.metric(logits, self._answers) - base
        return effects

    def _site(self, edge: Edge) -> str:
        receiver, _ = self.graph.index(edge)
        if edge.route is None:
            return self.whole_inputs[receiver]
        return f"blocks.{depth(edge.receiver)}.attn.hook_{edge.route.lower()}"

    def _received(
        self, projections: Sequence[Projections], edge: Edge, change: Tensor, activation: Tensor
    ) -> Tensor:
        """The receiver's site, when its input has changed by this much."""
        last = slice(-activation.shape[1], None)
        if edge.route is None:
            return activation + change[:, last]
        layer, head = map(int, edge.receiver.split("."))
        read = self.base[f"blocks.{layer}.hook_resid_pre"][:, last] + change[:, last]
        activation = activation.clone()
        activation[:, :, head] = projections[layer](read, ROUTES.index(edge.route), head)
        return activation
