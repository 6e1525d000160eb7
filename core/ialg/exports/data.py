"""Data for other programs: tables, records, CSV and JSON."""

import csv
import io
import json
import math
from collections.abc import Iterable, Iterator
from itertools import chain, count

import msgspec
from msgspec.structs import replace

from ialg.exports.cells import inert
from ialg.views import Bars, Cell, Chart, Diagram, Grid, Panel, ShadedText, Table, View

_POINTS = 8  # of each series, where a chart is shown as text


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
    writer.writerows([None if cell is None else csv_cell(cell) for cell in row] for row in rows)
    return text.getvalue()


def unique_names(names: Iterable[str], taken: Iterable[str] = ()) -> tuple[str, ...]:
    """A second interval is named after the column that it bounds. Other repeats are numbered."""
    names = list(names)
    used, stated, result = set(taken), set(names), list[str]()
    numbers, bounded = dict[str, int](), ""
    for name in names:
        is_bound = name in ("low", "high")
        unique = stem = f"{bounded}_{name}" if is_bound and bounded and name in used else name
        while unique in used or (unique != name and unique in stated):
            numbers[stem] = numbers.get(stem, 1) + 1
            unique = f"{stem}_{numbers[stem]}"
        bounded = bounded if is_bound else unique
        used.add(unique)
        result.append(unique)
    return tuple(result)


def as_table(panel: Panel) -> Table:
    """A panel's numbers, under column names that all differ."""
    table = _numbers(panel)
    return replace(table, columns=unique_names(table.columns)) if any(table.columns) else table


def _numbers(panel: Panel) -> Table:
    if isinstance(panel, Grid):
        named = zip(panel.row_names, panel.values, strict=True)
        columns = (panel.row_label, *panel.column_names)
        return Table(panel.title, columns, tuple((name, *row) for name, row in named))
    if isinstance(panel, Bars | Diagram) and panel.table is not None:
        return replace(panel.table, title=panel.title and (panel.table.title or panel.title))
    if isinstance(panel, Bars):
        return _bars_table(panel)
    if isinstance(panel, Diagram):
        columns = ("sender", "receiver", "route", panel.value_label or "weight")
        links = ((link.sender, link.receiver, link.route, link.weight) for link in panel.links)
        return Table(panel.title, columns, tuple(links))
    if isinstance(panel, ShadedText):
        columns = ("position", "token", panel.value_label or "value")
        return Table(panel.title, columns, tuple(zip(count(), panel.tokens, panel.values)))
    return _chart_table(panel) if isinstance(panel, Chart) else panel


def _chart_table(chart: Chart) -> Table:
    """A row for each point."""
    bounds = ("low", "high") if any(series.low for series in chart.series) else ()
    rows: list[tuple[Cell, ...]] = []
    for series in chart.series:
        edges = [getattr(series, side) or (None,) * len(series.x) for side in bounds]
        rows += [(series.name, *point) for point in zip(series.x, series.y, *edges, strict=True)]
    columns = ("series", chart.x_label or "x", chart.y_label or "y", *bounds)
    return Table(chart.title, columns, tuple(rows))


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


def abridged(panel: Panel) -> Table:
    """For people to read: a long curve keeps a few evenly spaced points."""
    table = as_table(panel)
    if not isinstance(panel, Chart) or all(len(s.x) <= _POINTS for s in panel.series):
        return table
    rows, start = [], 0
    for series in panel.series:
        last = len(series.x) - 1
        picks = {start + round(last * i / (_POINTS - 1)) for i in range(_POINTS) if last >= 0}
        rows += [table.rows[pick] for pick in sorted(picks)]
        start += len(series.x)
    title = f"{table.title} ({len(rows)} of {len(table.rows):,} points)".strip()
    return Table(title, table.columns, tuple(rows))


def _record_names(table: Table) -> tuple[str, ...]:
    return unique_names((name or "row" for name in table.columns), ("panel", "measured_on"))


def view_records(view: View) -> list[dict[str, Cell]]:
    """Every panel's rows, for a data frame. Each says its panel, and what it was measured on."""
    records = []
    for table in map(as_table, view.panels):
        names = _record_names(table)
        for row in table.rows:
            cells = dict(zip(names, row, strict=True))
            records.append({"panel": table.title, **cells, "measured_on": view.measured_on})
    return records


def view_csv(view: View) -> str:
    """One rectangle with one header. Panels share the columns that they name alike."""
    tables = [table for table in map(as_table, view.panels) if table.rows]
    columns = list(dict.fromkeys(name for table in tables for name in _record_names(table)))
    header = unique_names(str(csv_cell(name)) for name in ("panel", *columns, "measured_on"))

    def rows(table: Table) -> Iterator[list[Cell]]:
        places = [1 + columns.index(name) for name in _record_names(table)]
        blank: list[Cell] = [table.title, *[None] * len(columns), view.measured_on]
        for row in table.rows:
            filled = blank.copy()
            for place, cell in zip(places, row, strict=True):
                filled[place] = cell
            yield filled

    return csv_text(chain([header], *map(rows, tables)))
