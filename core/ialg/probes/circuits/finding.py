"""The `circuit` experiment: score every edge, and test the largest on other pairs."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from itertools import zip_longest
from math import nan
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from ialg import limits, stats
from ialg.errors import InputError
from ialg.options import Topic
from ialg.probes.circuits.contrast import Comparison
from ialg.probes.circuits.diagram import circuit_diagram
from ialg.probes.circuits.faithfulness import (
    Faithfulness,
    Point,
    faithfulness_curve,
    first,
    is_clear,
    ranked,
)
from ialg.probes.circuits.labels import HeadLabel, label_heads
from ialg.probes.circuits.places import By, Where, locate_edges
from ialg.probes.circuits.scores import STEPS, Method, Scores, score_edges, usual_method
from ialg.probes.engine.graph import Edge
from ialg.probes.loaded import LoadedModel
from ialg.probes.pairs import PairCount, Paired, load_pairs, metric_of
from ialg.probes.progress import each, portion
from ialg.results import Result
from ialg.task import Floats, Progress, silent
from ialg.views import Cell, Chart, Diagram, Panel, Series, Table, View

_LEAST_AGREEMENT = 0.8  # the correlation of estimates with exact effects, below which it warns
UNCLEAR = (
    "The metric does not clearly differ between base and source on these pairs, so shares of "
    "that gap, and faithfulness, mean little."
)


class Search(Paired, frozen=True, kw_only=True):
    """How a circuit is looked for."""

    topic = Topic.CIRCUITS
    slow = True

    n: PairCount = 32
    method: Annotated[
        Method | None,
        Meta(description="How edges are scored. By default exact if the model is small, or else "
             "integrated."),
    ] = None  # fmt: skip
    edges: Annotated[
        int, Meta(ge=1, le=limits.EDGES, description="How many of the largest edges to give.")
    ] = 20
    integration_steps: Annotated[
        int, Meta(ge=1, le=1000, description="Passes that integrated gradients average.")
    ] = STEPS
    target: Annotated[
        float, Meta(gt=0, le=1, description="The faithfulness that the smallest circuit must keep.")
    ] = 0.9


class Circuit(Search, frozen=True, kw_only=True):
    """Find the edges that carry a behaviour, draw them, and test them on other pairs."""

    name = "circuit"
    title = "Find a circuit"

    by: Annotated[
        By | None, Meta(description="Also say at which token each edge is read, and where it goes.")
    ] = None
    check: Annotated[
        int,
        Meta(ge=0, le=limits.EDGES, description="How many of the largest estimates to patch too."),
    ] = 20
    faithfulness: Annotated[
        bool, Meta(description="Test circuits of each size, which takes some 40 passes.")
    ] = True
    random_circuits: Annotated[
        int, Meta(ge=1, le=1000, description="Random circuits of each size to compare with.")
    ] = 3

    def run(self, loaded: LoadedModel, progress: Progress) -> "FoundCircuit":
        return find_circuit(loaded, self, progress)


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
class EdgeEffects(Result):
    metric: str
    base: float
    source: float
    edges: tuple[EdgeEffect, ...]

    def share(self, effect: float) -> float:
        """Of the way from the base's metric to the source's. It is positive if the edge helps."""
        return effect / (self.source - self.base) if self.source != self.base else nan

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


@dataclass(frozen=True, kw_only=True, repr=False)
class FoundCircuit(EdgeEffects):
    method: str
    total_edges: int
    heads: tuple[HeadLabel, ...]
    agreement: Agreement | None
    faithfulness: tuple[Point, ...] = ()
    smallest: Smallest | None = None
    cpr: float | None = None
    cmd: float | None = None

    @property
    def labels(self) -> dict[str, str]:
        return {head.head: head.label for head in self.heads}

    def diagram(self) -> Diagram:
        drawn = self.edges[: limits.DRAWN_EDGES]
        title = f"The {len(drawn):,} largest of {self.total_edges:,} edges"
        shares = {e.edge: self.share(e.effect) for e in drawn}
        return circuit_diagram(title, shares, self.labels, self.share_label)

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
        if self.cpr is not None:
            rows.append(("MIB areas", f"CPR {self.cpr:.3f}, CMD {self.cmd:.3f}"))
        if self.agreement:
            rows.append(("gradients against exact", str(self.agreement)))
        return Table("Summary", ("measure", "found"), tuple(rows))

    def view(self) -> View:
        panels: list[Panel] = [self.diagram(), self.table(f"Edges, by the method {self.method}")]
        if self.heads:
            rows = tuple((h.head, h.label or None, h.attention) for h in self.heads)
            panels.append(Table("Heads", ("head", "attends to", "attention"), rows))
        if self.faithfulness:
            panels.append(self.faithfulness_chart())
        return self._view("Circuit", *panels, self.summary())


def _agreement(edges: Sequence[EdgeEffect]) -> Agreement | None:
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


@dataclass(frozen=True, eq=False)
class Split:
    """Effects are over the `scored` pairs. The first of those choose the circuits to test."""

    scored: tuple[Comparison, ...]
    held_out: Comparison
    about: str
    notes: tuple[str, ...]


def split_pairs(loaded: LoadedModel, request: Search) -> Split:
    pairs, measure = load_pairs(loaded, request), metric_of(loaded, request)
    everything = Comparison(loaded.model, pairs.groups, measure)
    if pairs.drawn:
        seed = (request.seed + 1) % 2**62
        fresh = load_pairs(loaded, msgspec.structs.replace(request, seed=seed))
        about = f"{pairs.about}; faithfulness on as many more, seed {seed}"
        return Split((everything,), replace(everything, groups=fresh.groups), about, pairs.notes)
    if len(everything) < 2:
        note = "One pair both chose the edges and tested them, so faithfulness is too high."
        return Split((everything,), everything, pairs.about, (*pairs.notes, note))
    halves = tuple(replace(everything, groups=half.groups) for half in pairs.halves())
    about = f"{pairs.about}; circuits chosen on {len(halves[0]):,} and tested on the others"
    return Split(halves, halves[1], about, pairs.notes)


def find_circuit(loaded: LoadedModel, request: Circuit, progress: Progress) -> FoundCircuit:
    model, graph, split = loaded.model, loaded.model.shape.graph, split_pairs(loaded, request)
    method, steps = request.method or usual_method(model.shape), request.integration_steps
    if method == "attribution" and steps != STEPS and not request.by:
        raise InputError("The method attribution takes one gradient, so it has no steps.")
    everything = replace(split.held_out, groups=[g for c in split.scored for g in c.groups])
    everything = split.scored[0] if len(split.scored) == 1 else everything
    scoring = 0.9 if not request.faithfulness else 0.7 if method == "exact" else 0.25

    parts: list[Scores] = []
    for comparison, part in each(split.scored, portion(progress, 0, scoring)):
        parts.append(score_edges(comparison, method, steps, part))
    scores = sum(parts[1:], parts[0])
    base, source = np.hstack([c.ends(silent) for c in split.scored])
    gap = stats.mean(base - source)

    largest = ranked(graph.every, np.abs(scores.effects.means))[: request.edges]
    indices = [divmod(int(flat), len(graph.senders)) for flat in largest]
    edges = [graph.edge(*at) for at in indices]
    checking = portion(progress, scoring, scoring + 0.1)
    if method == "exact":
        exact = [float(scores.effects.means[at]) for at in indices]
    elif checked := edges[: request.check]:
        effects = [c.by_pair(lambda x, p: x.exact(checked, p), checking) for c in split.scored]
        exact = np.concatenate(effects).mean(0).tolist()
    else:
        exact = []
    estimates = scores.estimates.means if everything.metric.differentiable else None
    places = []
    if request.by:
        places = locate_edges(everything, loaded.task, edges, request.by, steps, checking)
    listed = []
    for edge, at, patched, where in zip_longest(edges, indices, exact, places):
        effect, estimate = scores.effects.estimate(at), None
        if estimates is not None:
            estimate = float(estimates[at])
        listed.append(
            EdgeEffect(
                *astuple(edge), effect.value, effect.low, effect.high, patched, estimate, where
            )
        )

    named = {name for edge in edges for name in (edge.sender, edge.receiver)}
    heads = [name for name in graph.senders if name in named and name[0].isdigit()]
    agreement, notes = _agreement(listed[: request.check]), list(split.notes)
    if not is_clear(gap):
        notes.append(UNCLEAR)
    if method != "exact" and agreement and agreement.correlation < _LEAST_AGREEMENT:
        notes.append(
            "The estimates follow the exact effects only loosely. Saturated attention hides edges "
            "from gradients, and edges that back each other up are each small when patched alone."
        )
    found = FoundCircuit(
        measured_on=loaded.measured_on(request, split.about),
        notes=tuple(notes),
        metric=everything.metric.name,
        base=stats.mean(base).value,
        source=stats.mean(source).value,
        method=method,
        total_edges=len(graph),
        edges=tuple(listed),
        heads=label_heads(model, loaded.task, heads, scores.activity),
        agreement=agreement,
    )
    if not request.faithfulness:
        return found
    helps = parts[0].effects.means * (-1 if gap.value > 0 else 1)
    return _tested(found, split.held_out, helps, request, portion(progress, scoring + 0.1, 1))


def _tested(
    found: FoundCircuit, held_out: Comparison, helps: Floats, request: Circuit, progress: Progress
) -> FoundCircuit:
    graph = held_out.graph
    curve = faithfulness_curve(
        Faithfulness(held_out),
        graph.every,
        helps,
        also=request.edges,
        target=request.target,
        draws=request.random_circuits,
        seed=request.seed,
        progress=progress,
    )
    smallest = None
    if point := next((point for point in curve.points if point.edges == curve.smallest), None):
        order = ranked(graph.every, np.abs(helps))[: point.edges]
        connected = graph.connected(first(graph.every, order, point.edges))
        on_paths = (divmod(int(flat), len(graph.senders)) for flat in order if connected.flat[flat])
        members = tuple(str(graph.edge(*at)) for at in on_paths)
        smallest = Smallest(point.edges, point.value, point.low, point.high, members)
    return replace(
        found, faithfulness=curve.points, smallest=smallest, cpr=curve.cpr, cmd=curve.cmd
    )
