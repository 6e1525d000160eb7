"""The regions of the Runs screen."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from rich.cells import cell_len
from textual.strip import Strip

from ialg.errors import InputError
from ialg.exports.cells import inert
from ialg.runs.folder import Run
from ialg.views import View
from ialg_tui.lab import charts
from ialg_tui.lab.charts import Curve, Plot
from ialg_tui.lab.export import Export
from ialg_tui.lab.follower import Curves
from ialg_tui.lab.run_list import Entry, differences, labels
from ialg_tui.widgets.background import BackgroundRenderer, draw_plot
from ialg_tui.widgets.lines import BLUE, ORANGE, Part, amount, beside, fit, line, wrapped
from ialg_tui.widgets.pane import Pane, Rows

_STATE_STYLES = {"running": f"bold {BLUE}", "died": f"bold {ORANGE}"}


class RunList(Rows):
    HELP = "In the list, ▶ is the open run and ■ one that is compared with it."
    HEADINGS = 1
    entries: tuple[Entry, ...] = ()

    def compared(self) -> list[str]:
        state = self.lab.state
        return list(dict.fromkeys(filter(None, (state.run, *state.compared))))

    def comparison(self) -> dict[str, tuple[Run, Curves]]:
        """The compared runs, by label."""
        found = {e.reference: (e.run, e.snapshot.curves) for e in self.entries if e.run}
        pairs = [found[reference] for reference in self.compared() if reference in found]
        return dict(zip(labels([run for run, _ in pairs]), pairs, strict=True))

    def chosen(self) -> Run:
        if not self.entries:
            raise InputError("There is no run yet. Press n to train one.")
        entry = self.entries[min(self.row, len(self.entries) - 1)]
        if not entry.run:
            raise InputError(entry.fault)
        return entry.run

    def follow(self) -> None:
        super().follow()
        self.styles.height = 3 + max(len(self.entries), 2)

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        self.title_now = "runs"
        self.choose_among(len(self.entries))
        names = [inert(Path(entry.reference).name) for entry in self.entries]
        room = min(max(map(cell_len, names), default=0), width // 4) + 2
        top = f"  {'':{room}}{'state':9}{'step':>17}  {'task':10}{'model':14}seed"
        lines = [line((top, "dim"))]
        for row, entry in enumerate(self.entries):
            opened, compared = self.lab.state.run, self.lab.state.compared
            mark = "▶" if entry.reference == opened else "■" if entry.reference in compared else " "
            name = fit(names[row], room - 1), self.row_style(row)
            lines.append(line((mark, BLUE), " ", name, " ", *_describe(entry)))
        return lines


def _describe(entry: Entry) -> list[Part]:
    if not entry.run:
        return [("damaged  ", f"bold {ORANGE}"), (entry.fault, "dim")]
    config, state = entry.run.config, entry.snapshot.state or ""
    step = f"{entry.snapshot.status.step:,} of " * (state != "finished") + f"{config.steps:,}"
    shape = f"{config.model.layers}L {config.model.heads}H {amount(config.model.parameters)}"
    return [
        (f"{state:9}", _STATE_STYLES.get(state, "")),
        f"{step:>17}  {fit(str(config.task.get('name', 'algebra')), 10)}{shape:14}{config.seed:<6}",
        (entry.snapshot.status.message if state == "died" else str(entry.run.path), "dim"),
    ]


class Overlay(Pane):
    """One measure of the compared runs."""

    measure = "loss"

    def __init__(self, runs: RunList) -> None:
        super().__init__()
        self._runs, self._renderer = runs, BackgroundRenderer(self)

    def measures(self) -> list[str]:
        groups = (
            group for run, _ in self._runs.comparison().values() for group in charts.measures(run)
        )
        return list(dict.fromkeys(name for group in groups for name in group))

    def _plot(self) -> Plot:
        comparison = self._runs.comparison()
        traces = (
            Curve(label, curves, self.measure, style)
            for style, (label, (_, curves)) in enumerate(comparison.items())
        )
        shares = all(self.measure not in charts.measures(run)[0] for run, _ in comparison.values())
        return Plot.of(self.measure, traces, shares, self.lab)

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        self.title_now = "curves"
        if not self._runs.comparison():
            return []
        self._renderer.show(draw_plot, self._plot(), width, height, self.lab.step)
        return self._renderer.lines

    def export(self) -> Export | None:
        runs = [run for run, _ in self._runs.comparison().values()]
        return Export.of_curves(self._plot(), runs) if runs else None


class Differences(Pane):
    """The settings in which the compared runs differ."""

    def __init__(self, runs: RunList) -> None:
        super().__init__()
        self._runs, self._renderer = runs, BackgroundRenderer(self)

    def _compared(self) -> list[Run]:
        return [run for run, _ in self._runs.comparison().values()]

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        self.title_now = "configs differ in"
        if len(runs := self._compared()) < 2:
            return wrapped("Press space on another run to compare it.", width, "dim")
        self._renderer.show(_draw_differences, runs, width)
        return self._renderer.lines

    def export(self) -> Export | None:
        if len(runs := self._compared()) < 2:
            return None
        view = View("How the configs differ", ", ".join(labels(runs)), (differences(runs),))
        references = [run.reference for run in runs]
        command = shlex.join(["ialg", "open", *references])
        python = f"import ialg\n\nconfigs = [ialg.open_run(run).config for run in {references!r}]"
        return Export("configs", lambda: view, command, python)


def _draw_differences(runs: Sequence[Run], width: int) -> list[Strip]:
    """The runs always stand side by side, so a long key gets a line of its own."""
    table, lines = differences(runs), list[Strip]()
    longest = max((len(str(row[0])) for row in table.rows), default=0)
    each = max((width - min(longest + 2, width * 4 // 9)) // len(runs), 4)
    indent = max(width - each * len(runs), 1)
    for key, *values in (table.columns, *table.rows):
        block = [line((str(key), "dim"))]
        if len(str(key)) >= indent:
            lines, block = lines + block, []
        for place, value in enumerate(values):
            text = wrapped(str(value), each - 1, "bold" * (not key))
            block = beside(block, text, indent + place * each)
        lines += block
    return lines if table.rows else [line("nothing")]
