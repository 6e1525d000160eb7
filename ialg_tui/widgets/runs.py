"""The list of runs, and the chosen one in full."""

from collections.abc import Sequence

from rich.cells import cell_len
from textual.strip import Strip

from ialg.errors import InputError
from ialg.runs.folder import Run
from ialg_tui.drawing.chart import glyph
from ialg_tui.lab.run_list import ORDERS, Compared, Entry, arranged
from ialg_tui.widgets.lines import BLUE, ORANGE, Part, amount, fit, labelled, wrapped
from ialg_tui.widgets.pane import Pane
from ialg_tui.widgets.stock import Cell, RowTable, column_width

_STATE_STYLES = {"running": f"bold {BLUE}", "died": f"bold {ORANGE}", "damaged": f"bold {ORANGE}"}
_Table = tuple[Sequence[str], dict[str, Sequence[Cell]]]


class RunList(RowTable):
    HELP = (
        "In the list, the open run is underlined, and each compared one has its symbol on the "
        "chart. A fork stands under its parent. ▸ is a sweep: Enter lists its runs, and space "
        "draws their means over seeds, in bands from the lowest seed to the highest."
    )
    entries: tuple[Entry, ...] = ()
    order = next(iter(ORDERS))
    words = ""  # the filter
    unfolded: frozenset[str] = frozenset()
    _table: tuple[object, _Table] | None = None

    def __init__(self) -> None:
        super().__init__()
        self.cursor_foreground_priority = "renderable"  # a symbol keeps the chart's colour

    def compared(self) -> list[str]:
        """With no run open and none compared, the one under the cursor."""
        state = self.lab.state
        names = list(dict.fromkeys(filter(None, (state.run, *state.compared))))
        return names or list(self._names[self.cursor_row : self.cursor_row + 1])

    def _by_reference(self) -> dict[str, Entry]:
        return {one.reference: one for entry in self.entries for one in (entry, *entry.members)}

    def parent_of(self, run: Run) -> str | None:
        entry = self._by_reference().get(run.reference) if run.config.fork else None
        return entry.parent if entry else None

    def lines(self) -> list[Compared]:
        """The chart's. A line's place here is its symbol and colour, in the list too."""
        entries = self._by_reference()
        found = [
            line for name in self.compared() if name in entries for line in entries[name].lines
        ]
        labels = [line.label for line in found]
        return [
            line._replace(label=f"{line.runs[0].path.parent.name}/{line.label}")
            if labels.count(line.label) > 1
            else line
            for line in found
        ]

    def chosen(self) -> Entry:
        if entry := self._by_reference().get(self.chosen_name or ""):
            return entry
        if self.words:
            raise InputError("No run matches the filter. Press / to change it.")
        raise InputError("There is no run yet. Press n to train one.")

    def chosen_run(self) -> Run:
        entry = self.chosen()
        if entry.members:
            raise InputError("This is a sweep. Press Enter, and choose one of its runs.")
        if not entry.run:
            raise InputError(entry.about)
        return entry.run

    def table(self, width: int) -> _Table:
        shown = self.entries, self.order, self.words, self.unfolded, self.compared(), width
        if self._table is None or self._table[0] != (shown, self.lab.state.run):
            self._table = (shown, self.lab.state.run), self._rows(width)  # every key asks for it
        return self._table[1]

    def _rows(self, width: int) -> _Table:
        listed = arranged(self.entries, self.order, self.words, self.unfolded)
        lines = self.lines()
        room = min(
            max((2 * d + 2 + cell_len(e.path.name) for d, e in listed), default=3), width // 4
        )
        headings = ["", "run", "state", *(["task", "model", "steps"] if width > 110 else [])]
        rows: dict[str, list[Cell]] = {}
        for depth, entry in listed:
            own = [i for i, line in enumerate(lines) if any(r in line.runs for r in entry.runs)]
            symbols: list[Part] = [glyph(index) for index in own[:3]]
            cells = [symbols, self._name_cell(entry, depth, room), _state(entry), *_sizes(entry)]
            rows[entry.reference] = cells[: len(headings)]
        taken = sum(
            2 + column_width(column) for column in zip(headings, *rows.values(), strict=True)
        )
        for _, entry in listed:
            rows[entry.reference].append((fit(entry.about, width - taken - 2), "dim"))
        return [*headings, "what it is"], dict(rows)

    def _name_cell(self, entry: Entry, depth: int, room: int) -> list[Part]:
        branch = f"{'  ' * (min(depth, 4) - 1)}└ " if depth else ""
        if entry.members:
            branch += "▼ " if entry.reference in self.unfolded else "▸ "
        name = fit(entry.run.name if entry.run else entry.path.name, room - len(branch)).rstrip()
        return [
            (branch, "dim"),
            (name, "underline" if entry.reference == self.lab.state.run else ""),
        ]

    def follow(self) -> None:
        self.title_now = f"runs, {self.order}" + (f", with {self.words!r}" if self.words else "")
        super().follow()
        self.styles.height = min(3 + max(self.row_count, 2), self.app.size.height * 3 // 8)


def _state(entry: Entry) -> Part:
    share = ""
    if entry.run and entry.state != "finished":
        config = entry.run.config
        share = f" {max(entry.step - config.start, 0) / max(config.steps - config.start, 1):.0%}"
    return entry.state + share, _STATE_STYLES.get(entry.state, "")


def _sizes(entry: Entry) -> list[Cell]:
    """Of a sweep, those that all its runs share."""
    rows = [
        (c.task_name[:16], f"{m.layers}L {m.heads}H {amount(m.parameters)}", f"{c.steps:>7,}")
        for c, m in ((run.config, run.config.model) for run in entry.runs)
    ]
    columns = [{row[index] for row in rows} for index in range(3)]
    return [values.pop() if len(values) == 1 else "" for values in columns]


class RunInFull(Pane):
    def __init__(self, runs: RunList) -> None:
        super().__init__()
        self._runs = runs

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        try:
            entry = self._runs.chosen()
        except InputError as error:
            self.title_now = ""
            return wrapped(str(error), width, "dim")
        self.title_now = entry.path.name
        members = {m.path.name: f"{m.state}: {m.about}" for m in entry.members[:200]}
        facts = _facts(entry.run, entry) if entry.run else members
        return [
            *wrapped(entry.about, width),
            *labelled(facts | {"folder": str(entry.path)}, width),
        ]


def _facts(run: Run, entry: Entry) -> dict[str, str]:
    config, model = run.config, run.config.model
    step = config.steps if entry.state == "finished" else entry.step
    return {
        "state": f"{entry.state}, at step {step:,} of {config.steps:,}. {entry.message}",
        "task": " ".join([f"{config.task_name}.", *run.task.notes]),
        "model": f"{model.in_words}, width {model.width}, {amount(model.parameters)} parameters",
        "stages": ", ".join(stage.name for stage in config.stages) if config.stages[1:] else "",
        "with": ", ".join(map(str, config.interventions)),
        "seed": "" if run.manifest.imported else str(config.seed),
    }
