"""Data for other programs: CSV and JSON."""

import csv
import io
import json
import math
from collections.abc import Iterable
from itertools import count

import msgspec

from ialg.exports.cells import inert
from ialg.views import Bars, Cell, Chart, Grid, Panel, ShadedText, Table, View


def json_text(data: object) -> str:
    """One line of ASCII. A number that is not finite becomes null."""
    finite = msgspec.json.decode(msgspec.json.encode(data, enc_hook=lambda array: array.tolist()))
    return json.dumps(finite) + "\n"


def csv_cell(cell: Cell) -> Cell:
    """Text that a spreadsheet would run as a formula gets the quote that marks it as text."""
    if isinstance(cell, str):
        text = inert(cell)
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
    return None if isinstance(cell, float) and not math.isfinite(cell) else cell


def csv_text(rows: Iterable[Iterable[Cell]]) -> str:
    text = io.StringIO()
    # Quoting all text keeps it one cell where a spreadsheet splits on semicolons.
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(csv_cell, row) for row in rows)
    return text.getvalue()


def as_table(panel: Panel) -> Table:
    """A panel's numbers. A chart has one row for each point."""
    if isinstance(panel, Grid):
        named = zip(panel.row_names, panel.values, strict=True)
        columns = (panel.row_label, *panel.column_names)
        return Table(panel.title, columns, tuple((name, *row) for name, row in named))
    if isinstance(panel, Bars):
        return panel.table or _bars_table(panel)
    if isinstance(panel, ShadedText):
        columns = ("position", "token", panel.value_label or "value")
        return Table(panel.title, columns, tuple(zip(count(), panel.tokens, panel.values)))
    if isinstance(panel, Chart):
        bounds = ("low", "high") if any(series.low for series in panel.series) else ()
        rows: list[tuple[Cell, ...]] = []
        for series in panel.series:
            edges = [getattr(series, side) or (None,) * len(series.x) for side in bounds]
            rows += [
                (series.name, *point) for point in zip(series.x, series.y, *edges, strict=True)
            ]
        columns = ("series", panel.x_label or "x", panel.y_label or "y", *bounds)
        return Table(panel.title, columns, tuple(rows))
    return panel


def _bars_table(panel: Bars) -> Table:
    """A row for each bar, without the columns that no bar fills."""
    bars = panel.bars
    marks = [{label: level for level, label in bar.marks} for bar in bars]
    columns: list[tuple[str, list[Cell]]] = [
        ("name", [bar.name for bar in bars]),
        ("series", [bar.series or None for bar in bars]),
        (panel.value_label or "value", [bar.value for bar in bars]),
        ("low", [bar.low for bar in bars]),
        ("high", [bar.high for bar in bars]),
    ]
    for label in dict.fromkeys(label for levels in marks for label in levels):
        columns.append((label, [levels.get(label) for levels in marks]))
    filled = [(name, cells) for name, cells in columns if any(c is not None for c in cells)]
    rows = zip(*(cells for _, cells in filled), strict=True)
    return Table(panel.title, tuple(name for name, _ in filled), tuple(rows))


def view_csv(view: View) -> str:
    """One rectangle with one header, so that any CSV reader takes it.

    Panels share the columns that they name alike. Each row says its panel, and what it was
    measured on.
    """
    columns: dict[tuple[str, int], None] = {}
    records = []
    for table in map(as_table, view.panels):
        names = [name or "row" for name in table.columns]
        keys = [(name, names[:index].count(name)) for index, name in enumerate(names)]
        columns |= dict.fromkeys(keys)
        records += [(table.title, dict(zip(keys, row, strict=True))) for row in table.rows]
    header = ["panel", *(name for name, _ in columns), "measured_on"]
    rows = ([title, *map(cells.get, columns), view.measured_on] for title, cells in records)
    return csv_text([header, *rows])
