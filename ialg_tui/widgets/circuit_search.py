"""The panes that search: the circuit with its faithfulness curve, and its history."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace
from textual.strip import Strip

from ialg import limits
from ialg.probes.circuits.forming import FormingCircuit
from ialg.probes.circuits.found import FoundCircuit
from ialg.probes.circuits.search import LISTED, Searching
from ialg_tui.widgets.background import BackgroundRenderer
from ialg_tui.widgets.lines import dimmed, line, wrapped
from ialg_tui.widgets.measured import Measured
from ialg_tui.widgets.view import chart_lines
from ialg_tui.worker.jobs import Answer, Job
lazy from ialg.results import Result

_FEW = 12  # edges, at first, in a small terminal
_CHARTED = 4


class Unasked[R: Result](Measured[R]):
    """A slow measurement that starts by itself, once. Esc cancels it, and M starts it again."""

    _started: Job | None = None

    def __init__(self) -> None:
        super().__init__()
        self.renderer = BackgroundRenderer(self)

    def start_once(self) -> None:
        self.measure()
        job, worker = self.now.job, self.lab.worker
        if job and job != self._started and worker.outcome(job) is None:
            self._started = job
            worker.start(job)


class FaithfulnessCurve(Unasked[FoundCircuit]):
    """It holds the search, which the other panes draw on."""

    TITLE = "faithfulness"
    HELP = (
        "Faithfulness is the share of the gap between base and source that a set of edges keeps, "
        "when every other edge comes from the source. The upright line is at the edges shown."
    )

    @property
    def experiment(self) -> str:
        return "circuit"

    @property
    def count(self) -> int:
        """Of the edges that are shown."""
        return self.lab.state.circuit.edges or (LISTED if self.screen.has_class("-tall") else _FEW)

    def fixed(self) -> Mapping[str, Any]:
        """Most counts share one search."""
        return {"edges": LISTED if self.count <= LISTED else limits.DRAWN_EDGES, "only": ()}

    def job_at(self, step: int | None) -> Job:
        """At the checkpoint where the circuit is found, wherever the cursor is."""
        lab = self.lab
        steps, chosen = lab.snapshot.steps, lab.state.circuit.step
        job = super().job_at(chosen if chosen in steps else max(steps, default=None))
        if lab.snapshot.state == "running" and chosen is None:  # or no search would ever end
            alike = (j for j in lab.worker.slow if (j.request, j.run) == (job.request, job.run))
            return next(alike, job)
        return job

    def draw_answer(self, answer: Answer[FoundCircuit], width: int, height: int) -> Sequence[Strip]:
        found = answer.result
        if not found.faithfulness:
            return wrapped("Circuits are tested once their edges are scored.", width, "dim")
        lines = [
            strip
            for measure, text in found.summary().rows
            for strip in wrapped(f"{measure}: {text}", width)
        ]
        chart = replace(found.faithfulness_chart(), title="")
        self.renderer.show(chart_lines, chart, width, max(height - len(lines), 8), self.count)
        ready = self.renderer.subject == chart
        return [*(self.renderer.lines if ready else dimmed(self.renderer.lines)), *lines]


class Forming(Unasked[FormingCircuit]):
    TITLE = "the final circuit, through training"
    HELP = (
        "The chart has the final circuit's faithfulness at each checkpoint, the whole gap between "
        "base and source, and the strengths of the largest edges and of the chosen one."
    )

    @property
    def experiment(self) -> str:
        return "circuit-history"

    def fixed(self) -> Mapping[str, Any]:
        """The same search as the diagram's."""
        options = self.lab.options("circuit").items()
        shared = {name: value for name, value in options if name in Searching.__struct_fields__}
        return shared | {"edges": LISTED, "only": ()}

    def draw_empty(self, width: int, height: int) -> Sequence[Strip]:
        return wrapped("It follows the search. M starts it at once.", width, "dim")

    def draw_answer(
        self, answer: Answer[FormingCircuit], width: int, height: int
    ) -> Sequence[Strip]:
        history, chosen = answer.result, self.lab.state.circuit.cursor
        edges = history.edges[:_CHARTED]
        if chosen in history.edges and chosen not in edges:
            edges = (*edges[:-1], chosen)
        chart = replace(history.chart(edges), title="", log_x=self.lab.log_x)
        on_top = next((i for i, series in enumerate(chart.series) if series.name == chosen), 0)
        self.renderer.show(chart_lines, chart, width, height, self.lab.step, on_top)
        return self.renderer.lines or [line()]
