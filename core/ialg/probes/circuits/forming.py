"""The `circuit-history` experiment: one circuit's edges and faithfulness at each checkpoint."""

from dataclasses import dataclass, replace
from math import nan

import numpy as np

from ialg import stats
from ialg.probes.circuits.faithfulness import Faithfulness, is_clear
from ialg.probes.circuits.found import share_of
from ialg.probes.circuits.search import Searching, plan_search
from ialg.probes.history import Checkpoints, checkpoints, training_marks
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import portion
from ialg.reproduce import refuse_unused
from ialg.results import Result, partial
from ialg.task import Progress
from ialg.views import Chart, Grid, Series, View

_CHARTED = 6  # edges. The heat map has them all


class CircuitHistory(Searching, frozen=True, kw_only=True):
    """Follow a circuit back through training: each edge's strength, and its faithfulness."""

    name = "circuit-history"
    title = "Watch a circuit form"
    spans_training = True

    checkpoints: Checkpoints = 40

    def run(self, loaded: LoadedModel, progress: Progress) -> FormingCircuit:
        return follow_circuit(loaded, self, progress)


@dataclass(frozen=True)
class Checkpoint:
    step: int
    base: float  # the metric
    source: float
    effects: tuple[float, ...]  # of each edge
    # Of the final circuit. None until the model tells base from source.
    faithfulness: stats.Estimate | None


@dataclass(frozen=True, kw_only=True, repr=False)
class FormingCircuit(Result):
    metric: str
    method: str
    base: float  # at the last checkpoint, whose gap is the unit of strength
    source: float
    edges: tuple[str, ...]  # the largest there
    circuit: tuple[str, ...]  # the smallest that keeps the target there, or the one that was given
    stages: tuple[tuple[float, str], ...]
    checkpoints: tuple[Checkpoint, ...]

    def strengths(self, checkpoint: Checkpoint) -> list[float]:
        """Each edge's effect, as a share of the final gap."""
        return [share_of(effect, self.base, self.source) for effect in checkpoint.effects]

    def chart(self, edges: tuple[str, ...] = ()) -> Chart:
        """With these edges, or else the largest."""
        points = self.checkpoints
        steps = tuple(point.step for point in points)
        by_edge = dict(zip(self.edges, zip(*map(self.strengths, points), strict=True), strict=True))
        value, low, high = (
            tuple(getattr(point.faithfulness, name, nan) for point in points)
            for name in ("value", "low", "high")
        )
        gaps = tuple(share_of(p.source - p.base, self.base, self.source) for p in points)
        series = (
            Series(f"faithfulness of {len(self.circuit):,} edges", steps, value, low, high),
            Series("whole gap", steps, gaps),
            *(Series(edge, steps, by_edge[edge]) for edge in edges or self.edges[:_CHARTED]),
        )
        unit = f"share of the final {self.metric} gap"
        return Chart("The circuit through training", "step", unit, series, self.stages)

    def view(self) -> View:
        chart, steps = self.chart(), tuple(str(point.step) for point in self.checkpoints)
        by_edge = zip(*map(self.strengths, self.checkpoints), strict=True)
        cells = tuple(tuple(x if np.isfinite(x) else None for x in row) for row in by_edge)
        title = f"Each edge's strength, by the method {self.method}"
        grid = Grid(title, self.edges, steps, cells, "edge", "step", chart.y_label)
        return self._view("A circuit through training", chart, grid)


def follow_circuit(
    loaded: LoadedModel, request: CircuitHistory, progress: Progress
) -> FormingCircuit:
    loaded.its_run()
    search = plan_search(loaded, request)
    if search.method == "exact" and not request.prune:
        refuse_unused(request, ["integration_steps"], "does not apply to the method exact")
    if request.prune:
        search = search.pruned(request.edges, portion(progress, 0, 0.3))
    graph, notes, circuit = search.graph, search.notes, list(search.given)
    scoring = portion(progress, 0.3 if request.prune else 0, 0.3)
    edges = search.largest(search.effects(scoring, search.given), request.edges)
    if not circuit:
        choosing = portion(progress, 0.3, 0.4)
        by_size = Faithfulness(search.held_out).ranking(np.abs(search.helps(choosing)))
        size = by_size.smallest(request.target, portion(choosing, 1, 1), also=request.edges)
        circuit = edges if size is None else by_size.connected(size)
    base, source = search.ends()
    if not is_clear(stats.mean(base - source)):
        notes += ("At the last checkpoint the metric does not clearly tell base from source.",)
    found = FormingCircuit(
        measured_on=loaded.measured_on(request, search.about),
        notes=notes,
        metric=search.held_out.metric.name,
        method=search.method,
        base=stats.mean(base).value,
        source=stats.mean(source).value,
        edges=tuple(map(str, edges)),
        circuit=tuple(map(str, circuit)),
        stages=training_marks(loaded),
        checkpoints=(),
    )
    for then, part in checkpoints(loaded, request.checkpoints, portion(progress, 0.4, 1)):
        there = search.on(then.model)
        effects = there.effects(portion(part, 0, 0.8), edges)
        faithfulness, kept = Faithfulness(there.held_out), None
        if is_clear(faithfulness.gap):
            (kept,) = faithfulness.of([graph.mask(circuit)], portion(part, 0.8, 1))
        base, source = there.ends()
        point = Checkpoint(
            then.step or 0,
            stats.mean(base).value,
            stats.mean(source).value,
            tuple(effects.estimate(graph.index(edge)).value for edge in edges),
            kept,
        )
        found = replace(found, checkpoints=(*found.checkpoints, point))
        partial(progress, found)
    return found
