"""The compared runs: their curves, where they end, and how their configs differ."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace
from textual.strip import Strip

from ialg.views import Table, View
from ialg_tui.drawing.chart import glyph
from ialg_tui.keys import after
from ialg_tui.lab import charts
from ialg_tui.lab.charts import Curve, Plot
from ialg_tui.lab.describing import differences
from ialg_tui.lab.export import Export
from ialg_tui.lab.run_list import Compared
from ialg_tui.widgets.background import BackgroundRenderer, draw_plot
from ialg_tui.widgets.lines import beside, fit, line, number, wrapped
from ialg_tui.widgets.pane import Pane
from ialg_tui.widgets.runs import RunList

_LEAST_COLUMN = 10


class Overlay(Pane):
    """One measure of the compared runs. A second chart shows the one after the `first`'s."""

    def __init__(self, runs: RunList, first: Overlay | None = None) -> None:
        super().__init__()
        self._runs, self._first, self._renderer = runs, first, BackgroundRenderer(self)
        self.wanted = "loss"

    def measures(self) -> list[str]:
        """The loss, then the mechanisms, and then the rest."""
        lines = self._runs.lines()
        names = ["loss", *(name for one in lines for name in one.runs[0].task.mechanisms)]
        names += (name for one in lines for group in charts.measures(one.runs[0]) for name in group)
        recorded = {name for one in lines for name in one.curves.series}
        return [name for name in dict.fromkeys(names) if name in recorded]

    @property
    def measure(self) -> str:
        names = self.measures() or ["loss"]
        if self._first:
            return after(self._first.measure, names)
        return self.wanted if self.wanted in names else names[0]

    def _plot(self, lines: Sequence[Compared]) -> Plot:
        measure, shown = self.measure, {run.reference for one in lines for run in one.runs}
        curves = [Curve(one.label, one.curves, measure, i) for i, one in enumerate(lines)]
        for one in lines:
            if (parent := self._runs.parent_of(one.runs[0])) and parent not in shown:
                shown.add(parent)
                curves += charts.parent_of(one.runs[0], one.curves, measure, Path(parent).name)
        shares = all(measure not in charts.measures(one.runs[0])[0] for one in lines)
        chosen = (one.label for one in lines if one.runs[0].reference == self._runs.chosen_name)
        plot = Plot.of(measure, curves, shares, self.lab, next(chosen, None))
        if len(lines) == 1:
            return plot
        # Each run has its own stages, so only the places where runs part are marked.
        marks = {(m.step, m.label) for one in lines for m in one.curves.marks if m.kind != "stage"}
        return replace(plot, marks=tuple(sorted(marks)))

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        self.title_now = self.measure
        if not (lines := self._runs.lines()):
            return wrapped("Press space on a run to draw its curves.", width, "dim")
        banded = any(one.curves.bands for one in lines)
        self.remark = "░ lowest to highest seed" if banded else ""
        self._renderer.show(draw_plot, self._plot(lines), width, height, self.lab.step)
        return self._renderer.lines

    def export(self) -> Export | None:
        if not (lines := self._runs.lines()):
            return None
        runs = [run for one in lines for run in one.runs]
        export = Export.of_curves(self._plot(lines), runs)
        return export if len(runs) == len(lines) else _by_comparing(export, lines)


def _by_comparing(export: Export, lines: Sequence[Compared]) -> Export:
    references = [run.reference for one in lines for run in one.runs]
    return replace(
        export,
        command=shlex.join(["ialg", "compare", *references]),
        python=f"import ialg\n\ncomparison = ialg.compare({references!r})",
    )


class Differences(Pane):
    """The chart's measure where each run ends, and the settings in which they differ."""

    def __init__(self, runs: RunList, chart: Overlay) -> None:
        super().__init__()
        self._runs, self._chart, self._renderer = runs, chart, BackgroundRenderer(self)

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        self.title_now = "how they differ"
        if len(lines := self._runs.lines()) < 2:
            return wrapped("Press space on another run to compare it.", width, "dim")
        self._renderer.show(_draw_differences, lines, self._chart.measure, width)
        return self._renderer.lines

    def export(self) -> Export | None:
        if len(lines := self._runs.lines()) < 2:
            return None
        labels = ", ".join(one.label for one in lines)
        view = View("How the runs differ", labels, (_table(lines, self._chart.measure),))
        return _by_comparing(Export("runs", lambda: view, "", ""), lines)


def _table(lines: Sequence[Compared], measure: str) -> Table:
    table = differences([one.label for one in lines], [one.runs[0].config for one in lines])
    ends = [one.curves.at(measure, one.curves.last_step) for one in lines]
    rows = [(f"last {measure}", *(number(end and end[1]).strip() for end in ends))]
    if len(set(steps := [f"{end[0]:,}" if end else "-" for end in ends])) > 1:
        rows.append(("at step", *steps))
    seeds = [" ".join(str(run.config.seed) for run in one.runs) for one in lines]
    if len(set(seeds)) > 1:
        rows.append(("seed", *seeds))
    return replace(table, rows=(*rows, *(row for row in table.rows if row[0] != "seed")))


def _draw_differences(compared: Sequence[Compared], measure: str, width: int) -> list[Strip]:
    """The runs always stand side by side, so a long key gets a line of its own."""
    table = _table(compared, measure)
    longest = max(len(str(row[0])) for row in table.rows)
    each = (width - min(longest + 2, width * 4 // 9)) // len(compared)
    if each < _LEAST_COLUMN:
        each = max((width - 1) // len(compared), 4)
    indent, lines = max(width - each * len(compared), 1), list[Strip]()
    for key, *values in (table.columns, *table.rows):
        block = [line((str(key), "dim"))]
        if len(str(key)) >= indent:
            lines, block = lines + block, []
        for place, value in enumerate(values):
            symbol, colour = glyph(place)
            text = (
                wrapped(str(value), each - 1)
                if key
                else [line((fit(f"{symbol} {value}", each - 1), f"bold {colour}"))]
            )
            block = beside(block, text, indent + place * each)
        lines += block
    return lines
