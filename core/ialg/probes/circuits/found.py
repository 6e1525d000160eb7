"""A circuit as a result: its edges, its heads and its faithfulness, and how they are shown."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan

import numpy as np

from ialg import limits
from ialg.probes.circuits.diagram import circuit_diagram
from ialg.probes.circuits.faithfulness import Point
from ialg.probes.circuits.labels import HeadLabel
from ialg.probes.circuits.places import Where
from ialg.probes.engine.graph import Edge
from ialg.results import Result
from ialg.views import Cell, Chart, Diagram, Panel, Series, Table, View


def share_of(effect: float, base: float, source: float) -> float:
    """Of the way from the base's metric to the source's. It is positive if the edge helps."""
    return effect / (source - base) if source != base else nan


@dataclass(frozen=True)
class EdgeEffect:
    sender: str
    receiver: str
    route: str | None
    effect: float  # the metric with this edge from the source, less the intact base's
    low: float
    high: float
    exact: float | None = None  # where it was patched
    estimate: float | None = None  # by gradients
    where: Where | None = None

    @property
    def edge(self) -> Edge:
        return Edge(self.sender, self.receiver, self.route)


@dataclass(frozen=True)
class Agreement:
    """Between estimated and exact effects, on the largest edges."""

    edges: int
    correlation: float
    same_sign: int
    median_error: float  # as a share of the exact effect

    def __str__(self) -> str:
        return (
            f"on {self.edges} edges: correlation {self.correlation:.2f}, {self.same_sign} with "
            f"the same sign, median error {self.median_error:.0%}"
        )


@dataclass(frozen=True)
class Smallest:
    """The fewest of the largest edges that were found to keep the target."""

    edges: int
    value: float
    low: float
    high: float
    members: tuple[str, ...]  # those of them on a path from the embedding to the logits


@dataclass(frozen=True, kw_only=True, repr=False)
class FoundCircuit(Result):
    metric: str
    base: float
    source: float
    clear: bool  # whether base and source differ in the metric by more than noise
    example: tuple[str, str]  # a base and its source, each with its answer
    method: str
    total_edges: int
    edges: tuple[EdgeEffect, ...]
    heads: tuple[HeadLabel, ...]
    agreement: Agreement | None
    faithfulness: tuple[Point, ...] = ()
    smallest: Smallest | None = None
    cpr: float | None = None
    cmd: float | None = None

    def share(self, effect: float) -> float:
        return share_of(effect, self.base, self.source)

    @property
    def share_label(self) -> str:
        return f"share of the {self.metric} gap that is lost with the edge"

    def table(self, title: str) -> Table:
        columns: dict[str, list[Cell]] = {
            "edge": [str(e.edge) for e in self.edges],
            "effect": [e.effect for e in self.edges],
            "low": [e.low for e in self.edges],
            "high": [e.high for e in self.edges],
            "share": [self.share(e.effect) for e in self.edges],
        }
        for name in ("exact", "estimate"):
            if any(getattr(e, name) not in (None, e.effect) for e in self.edges):
                columns[name] = [getattr(e, name) for e in self.edges]
        if places := [e.where for e in self.edges if e.where]:
            columns["at"] = [where.at for where in places]
            columns["to"] = [where.to for where in places]
            columns["effect there"] = [where.effect for where in places]
        return Table(title, tuple(columns), tuple(zip(*columns.values(), strict=True)))

    @property
    def labels(self) -> dict[str, str]:
        return {head.head: head.label for head in self.heads}

    def diagram(self) -> Diagram:
        drawn = self.edges[: limits.DRAWN_EDGES]
        title = f"{len(drawn):,} of {self.total_edges:,} edges, by the method {self.method}"
        shares = {e.edge: self.share(e.effect) for e in drawn}
        return circuit_diagram(title, shares, self.labels, self.share_label, self.table("Edges"))

    def faithfulness_chart(self) -> Chart:
        points = [point for point in self.faithfulness if point.edges]
        x, value, low, high, random = (
            tuple(getattr(point, name) for point in points)
            for name in ("edges", "value", "low", "high", "random")
        )
        series = Series("the largest", x, value, low, high), Series("random", x, random)
        marks = ((self.smallest.edges, "smallest"),) if self.smallest else ()
        title = "Faithfulness on other pairs"
        return Chart(title, "edges kept", "faithfulness", series, marks, log_x=True)

    def summary(self) -> Table:
        rows = [(self.metric, f"{self.base:.3f} on the base, {self.source:.3f} on the source")]
        if small := self.smallest:
            kept = f"{small.value:.3f} ({small.low:.3f} to {small.high:.3f})"
            connected = f"{len(small.members):,} of them connected"
            rows.append(("smallest circuit", f"{small.edges:,} edges, {connected}, keep {kept}"))
        for point in self.faithfulness:
            if point.edges == len(self.edges):
                rows.append((f"{point.edges:,} edges", f"keep {point}"))
        if self.cpr is not None:
            rows.append(("MIB areas", f"CPR {self.cpr:.3f}, CMD {self.cmd:.3f}"))
        if self.agreement:
            rows.append(("gradients against exact", str(self.agreement)))
        return Table("Summary", ("measure", "found"), tuple(rows))

    def view(self) -> View:
        panels: list[Panel] = [self.diagram()]
        if self.heads:
            rows = tuple((h.head, h.label or None, h.attention) for h in self.heads)
            panels.append(Table("Heads", ("head", "attends to", "attention"), rows))
        if len(self.faithfulness) > 1:
            panels.append(self.faithfulness_chart())
        return self._view("Circuit", *panels, self.summary())


def agreement_of(edges: Sequence[EdgeEffect]) -> Agreement | None:
    both = [(e.exact, e.estimate) for e in edges if e.exact and e.estimate is not None]
    if len(both) < 3:
        return None
    exact, estimate = np.transpose(both)
    varied = exact.std() > 0 and estimate.std() > 0
    return Agreement(
        len(both),
        float(np.corrcoef(exact, estimate)[0, 1]) if varied else nan,
        int((np.sign(exact) == np.sign(estimate)).sum()),
        float(np.median(np.abs(estimate / exact - 1))),
    )
