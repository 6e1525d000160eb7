"""A model as a graph. An edge is one sender's term in the sum that a receiver reads."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ialg.errors import InputError
from ialg.task import Bools, Ints

EMBED, LOGITS = "embed", "logits"
ROUTES = ("Q", "K", "V")
_NUMBER = r"\d{1,9}"
_EDGE = re.compile(
    rf"(embed|(?:mlp|{_NUMBER})\.{_NUMBER})\s*(?:->|→)\s*"
    rf"(?:(logits|mlp\.{_NUMBER})|({_NUMBER}\.{_NUMBER})\.([qkv]))",
    re.ASCII,
)


@dataclass(frozen=True)
class Edge:
    sender: str  # embed, a head or an MLP
    receiver: str  # a head, an MLP or logits
    route: str | None = None  # one of ROUTES, into a head

    def __str__(self) -> str:
        inside = "" if self.route is None else f".{self.route.lower()}"
        return f"{self.sender}->{self.receiver}{inside}"


def is_edge(text: object) -> bool:
    """Whether it is meant as an edge, however badly it is written."""
    return isinstance(text, Edge) or (isinstance(text, str) and bool(re.search("->|→|-$", text)))


def parse_edge(text: str | Edge) -> Edge:
    written = re.sub(r"(?<!\d)0+(?=\d)", "", str(text).strip().lower())
    if written.endswith("-"):
        raise InputError(f"{written[:40]!r} is half an edge. In a shell, quote it: '0.3->1.2.k'.")
    if not (match := _EDGE.fullmatch(written)):
        raise InputError(
            f"{str(text)[:40]!r} is not an edge. It goes from embed, a head or an MLP, into a "
            "head's q, k or v, an MLP or logits, such as 0.3->1.2.k, embed->mlp.0 or 1.2->logits."
        )
    return Edge(match[1], match[2] or match[3], match[4] and match[4].upper())


def depth(node: str) -> float:
    """A head's is its layer, and an MLP's a half more. The embedding is first."""
    if node in (EMBED, LOGITS):
        return -1 if node == EMBED else np.inf
    first, second = node.split(".")
    return int(second) + 0.5 if first == "mlp" else int(first)


@dataclass(frozen=True)
class Graph:
    """A set of edges is a mask [receiver, sender], and both are in the order that they compute.

    Heads that share keys and values each have their own edges into them.
    """

    layers: int
    heads: int
    has_mlps: bool
    parallel: bool = False  # an MLP does not read the heads of its own layer

    @cached_property
    def senders(self) -> list[str]:
        by_layer = ([*self._heads(layer), *self._mlp(layer)] for layer in range(self.layers))
        return [EMBED, *(name for names in by_layer for name in names)]

    @cached_property
    def receivers(self) -> list[tuple[str, str | None]]:
        """Each with its route. A layer has all its queries, then its keys, values and MLP."""
        found: list[tuple[str, str | None]] = []
        for layer in range(self.layers):
            found += [(head, route) for route in ROUTES for head in self._heads(layer)]
            found += [(mlp, None) for mlp in self._mlp(layer)]
        return [*found, (LOGITS, None)]

    @cached_property
    def every(self) -> Bools:
        read = np.array([depth(name) for name, _ in self.receivers])
        written = np.array([depth(name) for name in self.senders])
        return np.asarray(written < (np.floor(read) if self.parallel else read)[:, None])

    def __len__(self) -> int:
        return int(self.every.sum())

    def sender(self, name: str) -> int:
        return self._columns[name]

    def receiver(self, name: str, route: str | None = None) -> int:
        return self._rows[name, route]

    def edge(self, receiver: int, sender: int) -> Edge:
        return Edge(self.senders[sender], *self.receivers[receiver])

    def edges(self, indices: Ints) -> list[Edge]:
        """From flat indices of a mask."""
        return [self.edge(*divmod(index, len(self.senders))) for index in indices.tolist()]

    def index(self, edge: Edge) -> tuple[int, int]:
        """Its receiver and its sender."""
        for name in (edge.sender, edge.receiver):
            if name != LOGITS and name not in self._columns:
                mlps = "an MLP" if self.has_mlps else "no MLP"
                raise InputError(
                    f"There is no {name}, in {edge}: the layers are 0 to {self.layers - 1}, "
                    f"and each has heads 0 to {self.heads - 1} and {mlps}."
                )
        at = self.receiver(edge.receiver, edge.route), self.sender(edge.sender)
        if not self.every[at]:
            raise InputError(f"There is no edge {edge}: {edge.sender} does not come before it.")
        return at

    def mask(self, edges: Iterable[Edge]) -> Bools:
        mask = np.zeros_like(self.every)
        for edge in edges:
            mask[self.index(edge)] = True
        return mask

    def connected(self, mask: Bools) -> Bools:
        """Those of the edges that lie on a path from the embedding to the logits."""
        node_of = np.array([self._columns.get(name, -1) for name, _ in self.receivers])
        fed, feeding = np.zeros((2, len(self.senders) + 1), bool)  # the last is the logits
        fed[0] = feeding[-1] = True
        for row, node in enumerate(node_of):
            fed[node] |= (mask[row] & fed[:-1]).any()
        for row, node in reversed(list(enumerate(node_of))):
            if feeding[node]:
                feeding[:-1] |= mask[row]
        return np.asarray(mask & fed[:-1] & feeding[node_of, None])

    def _heads(self, layer: int) -> list[str]:
        return [f"{layer}.{head}" for head in range(self.heads)]

    def _mlp(self, layer: int) -> list[str]:
        return [f"mlp.{layer}"] if self.has_mlps else []

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.senders)}

    @cached_property
    def _rows(self) -> dict[tuple[str, str | None], int]:
        return {receiver: i for i, receiver in enumerate(self.receivers)}
