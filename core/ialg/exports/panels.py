"""Each kind of panel, drawn on matplotlib's axes. Widths and heights are in inches."""

import math
import textwrap
from itertools import cycle
from typing import cast

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from ialg.exports.cells import cell_text, heat_scale, heat_text, inert, is_numeric, short
from ialg.exports.data import as_table
from ialg.exports.diagram import figure as diagrams
from ialg.exports.points import plottable, thin
from ialg.task import Floats
from ialg.views import Bars, Chart, Diagram, Grid, Panel, ShadedText, Table

LINE = 0.17  # a line of text
CHARACTERS = 17  # in an inch of small type
_MONOSPACED = 72 / (7 * 0.602)  # characters in an inch, at 7 points
_NARROW = 5.0  # below this width a legend goes under its axes
_MOST_ROWS = 60
_MOST_NAMES = 48

# Okabe and Ito's colours. Dashes and markers tell series apart in grey too.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#56B4E9", "#E69F00", "#000000", "#888888")
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
_MARKERS = "os^Dv<>P"


def wrapped(text: str, characters: float, lines: int = 8) -> str:
    return textwrap.fill(inert(text), max(int(characters), 8), max_lines=lines)


def height(panel: Panel, width: float) -> float:
    if isinstance(panel, Chart):
        legend = LINE * min(len(panel.series), _MOST_NAMES)
        return 0.65 * width + legend / 2 if width < _NARROW else max(0.43 * width, 0.6 + legend)
    if isinstance(panel, Grid):
        return 1.0 + min(0.32 * len(panel.values), max(3.2, 0.14 * len(panel.values)), 8)
    if isinstance(panel, Bars):
        names = len({bar.name for bar in panel.bars})
        return min(0.85 + 0.17 * len(panel.bars) + 0.1 * names, 12) + 0.25 * (width < _NARROW)
    if isinstance(panel, ShadedText):
        return 0.95 + LINE * (max((row for row, *_ in _set_in_lines(panel, width)), default=0) + 1)
    if isinstance(panel, Diagram):
        return diagrams.height(panel)
    return 0.4 + 0.8 * LINE * sum(_lines_in(row) + 0.2 for row in _table_cells(panel, width)[0])


def draw(axes: Axes, panel: Panel, width: float) -> None:
    if isinstance(panel, Chart):
        _chart(axes, panel, width)
    elif isinstance(panel, Grid):
        _grid(axes, panel, width)
    elif isinstance(panel, Bars):
        _bars(axes, panel, width)
    elif isinstance(panel, ShadedText):
        _shaded_text(axes, panel, width)
    elif isinstance(panel, Diagram):
        diagrams.draw(axes, panel)
    else:
        _table(axes, as_table(panel), width)


def _legend(axes: Axes, entries: list[tuple[Artist, str]], width: float) -> None:
    handles = [handle for handle, _ in entries[:_MOST_NAMES]]
    names = [wrapped(name, 28) for _, name in entries[:_MOST_NAMES]]
    if not handles:
        return
    if width >= _NARROW:
        axes.legend(handles, names, loc="upper left", bbox_to_anchor=(1, 1))
        return
    longest = max(len(line) for name in names for line in name.split("\n"))
    abreast = max(int(width * CHARACTERS // (longest + 7)), 1)
    spacing = {"columnspacing": 1, "handlelength": 1.6, "handletextpad": 0.5, "borderpad": 0}
    axes.figure.legend(
        handles, names, loc="outside lower center", ncols=abreast, fontsize=7, **spacing
    )


def _chart(axes: Axes, chart: Chart, width: float) -> None:
    entries: list[tuple[Artist, str]] = []
    for series, colour, dashes, marker in zip(
        chart.series, cycle(_COLOURS), cycle(_DASHES), cycle(_MARKERS)
    ):
        across, up = plottable(series.x, chart.log_x), plottable(series.y, chart.log_y)
        kept = np.flatnonzero(~np.isnan(across))
        if not chart.scatter:
            kept = kept[thin(across[kept], up[kept], 2000)]
        x, y = np.array(series.x)[kept], np.where(np.isnan(up), np.nan, series.y)[kept]
        (line,) = axes.plot(x, y, color=colour, markersize=3, linewidth=1.2)
        line.set(linestyle="none" if chart.scatter else dashes, alpha=0.6 if chart.scatter else 1)
        line.set(marker=marker if chart.scatter or len(x) <= 20 else "none")
        if series.low:
            low, high = np.array(series.low, float)[kept], np.array(series.high, float)[kept]
            axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
        entries.append((line, series.name))
    for axis, log, data in (
        (axes.xaxis, chart.log_x, axes.dataLim.x1),
        (axes.yaxis, chart.log_y, axes.dataLim.y1),
    ):
        if log and data > 0:
            axes.set(**{f"{axis.axis_name}scale": "log"})
            low_end, high_end = axis.get_view_interval()
            if high_end < 3 * low_end:  # too little for powers of ten
                axis.set_major_locator(MaxNLocator(5))
            elif high_end < (30 if width < _NARROW else 300) * low_end:
                axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_minor_formatter(NullFormatter())
        # matplotlib's own labels for a log axis are mathtext, which is switched off.
        axis.set_major_formatter(FuncFormatter(lambda value, _: short(value)))
    if chart.y_range and not chart.log_y and chart.y_range[0] < chart.y_range[1]:
        margin = 0.03 * (chart.y_range[1] - chart.y_range[0])
        axes.set_ylim(chart.y_range[0] - margin, chart.y_range[1] + margin)
    _marks(axes, chart)
    axes.set(xlabel=inert(chart.x_label), ylabel=inert(chart.y_label), axisbelow=True)
    axes.grid(color="#eeeeee", linewidth=0.6)
    if [name for _, name in entries] not in ([chart.y_label], [""]):
        _legend(axes, entries, width)


def _marks(axes: Axes, chart: Chart) -> None:
    """Marks too close for a label each share one."""
    low, high = plottable(axes.get_xlim(), chart.log_x)
    groups: list[tuple[float, float, list[str]]] = []
    for x, label in sorted(chart.marks):
        if low <= (place := plottable([x], chart.log_x)[0]) <= high:
            axes.axvline(x, color="#888888", linewidth=0.6, linestyle=":")
            if not groups or place - groups[-1][1] > 0.025 * (high - low):
                groups.append((x, place, []))
            groups[-1][2].append(inert(label))
    for x, _, labels in groups:
        text = axes.text(x, 0.99, ", ".join(labels), rotation=90, ha="right", va="top", size=6.5)
        text.set(transform=axes.get_xaxis_transform(), color="#444444", clip_on=True)
        text.set(in_layout=False, bbox={"color": "white", "alpha": 0.7, "pad": 0})


def _bars(axes: Axes, panel: Bars, width: float) -> None:
    """Lying down, so that long names read. Each has its value at the right."""
    rows: dict[str, list[int]] = {}
    for index, bar in enumerate(panel.bars):
        rows.setdefault(bar.name, []).append(index)
    y = np.zeros(len(panel.bars))
    for place, (group, index) in enumerate((g, i) for g, r in enumerate(rows.values()) for i in r):
        y[index] = place + 0.5 * group
    figures = np.array([(bar.value, bar.low, bar.high) for bar in panel.bars], float).reshape(-1, 3)
    values, low, high = np.where(np.isfinite(figures), figures, np.nan).T

    entries: list[tuple[Artist, str]] = []
    series = dict.fromkeys(bar.series for bar in panel.bars)
    for name, colour in zip(series, cycle(_COLOURS)):
        mine = np.array([bar.series == name for bar in panel.bars])
        drawn = axes.barh(y[mine], values[mine], 0.9, color=colour, alpha=0.7, linewidth=0)
        if name:
            entries.append((drawn[0], name))
    middle, reach = (low + high) / 2, abs(high - low) / 2
    if not np.isnan(middle).all():
        axes.errorbar(middle, y, xerr=reach, fmt="none", color="black", linewidth=0.8, capsize=2)
    marks: dict[str, list[tuple[float, float]]] = {}
    for bar, row in zip(panel.bars, y.tolist(), strict=True):
        for level, label in bar.marks:
            marks.setdefault(label, []).append((level, row))
    for (label, points), marker in zip(marks.items(), cycle("oD^svP")):
        (line,) = axes.plot(*zip(*points, strict=True), marker, markersize=3.5, clip_on=False)
        line.set(markerfacecolor="white", markeredgecolor="black", markeredgewidth=0.6)
        entries.append((line, label))

    stride = max(math.ceil(len(rows) / _MOST_ROWS), 1)
    names = [wrapped(name, 0.33 * width * CHARACTERS, 2) for name in rows]
    axes.set_yticks([y[row].mean() for row in rows.values()][::stride], names[::stride])
    if len(y) <= _MOST_ROWS:
        numbers = axes.secondary_yaxis("right")
        numbers.set_yticks(y, [cell_text(bar.value) for bar in panel.bars], size=7)
        numbers.tick_params(length=0)
        numbers.spines[:].set_visible(False)
    if panel.value_range and panel.value_range[0] < panel.value_range[1]:
        least, most = panel.value_range
        axes.set_xlim(np.nanmin([least, *values, *low]), np.nanmax([most, *values, *high]))
    if (values < 0).any():
        axes.axvline(0, color="black", linewidth=0.6)
    axes.set(xlabel=inert(panel.value_label), ylim=(y.max(initial=0) + 0.7, -0.7), axisbelow=True)
    axes.tick_params("y", length=0)
    axes.grid(axis="x", color="#eeeeee", linewidth=0.6)
    _legend(axes, entries, width)
    if legend := axes.get_legend():
        legend.set_bbox_to_anchor((1 + 0.65 / width, 1))  # past the values


def _colours(values: Floats, scale: float) -> ScalarMappable:
    if (values < 0).any():
        return ScalarMappable(Normalize(-scale, scale), "RdBu")
    return ScalarMappable(Normalize(0, scale), "Blues")


def _ink(value: float, scale: float) -> str:
    return "white" if abs(value) > 0.6 * scale else "black"


def _grid(axes: Axes, grid: Grid, width: float) -> None:
    rows, columns = len(grid.row_names), len(grid.column_names)
    if not rows * columns:
        axes.set_axis_off()
        return
    values, scale = np.array(grid.values, float), heat_scale(grid)
    colours = _colours(values, scale)
    axes.imshow(
        values, colours.cmap, cast(Normalize, colours.norm), aspect="auto", interpolation="nearest"
    )
    label = wrapped(grid.value_label, 14 * (height(grid, width) - 0.7), 3)
    axes.figure.colorbar(colours, ax=axes, fraction=0.04, pad=0.02, label=label)
    across = (width - 1.1) * CHARACTERS - min(max(map(len, grid.row_names)), 40)
    for axis, names, most in (
        (axes.xaxis, grid.column_names, min(max(across / 2.2, 2), _MOST_NAMES)),
        (axes.yaxis, grid.row_names, _MOST_NAMES),
    ):
        stride = math.ceil(len(names) / most)
        axis.set_ticks(range(0, len(names), stride), [inert(n)[:40] for n in names[::stride]])
    if len(axes.get_xticks()) * (max(map(len, grid.column_names)) + 1.5) > 0.85 * across:
        axes.tick_params("x", labelrotation=90)
    axes.tick_params(length=0)
    axes.set(xlabel=inert(grid.column_label), ylabel=inert(grid.row_label))
    axes.spines[:].set_visible(False)
    if 4.2 * columns <= across and rows <= _MOST_NAMES:
        for (row, column), value in np.ndenumerate(values):
            text, ink = heat_text(grid.values[row][column]), _ink(value, scale)
            axes.text(
                column, row, text, ha="center", va="center", color=ink, size=7, in_layout=False
            )


def _text_columns(width: float) -> int:
    return int((width - 0.2) * _MONOSPACED)


def _set_in_lines(panel: ShadedText, width: float) -> list[tuple[int, int, str]]:
    """Each token's row, column and text, as far as there are rows."""
    placed, row, column = [], 0, 0
    for token in panel.tokens:
        text = inert(token)[: _text_columns(width)] or " "
        if column and column + len(text) > _text_columns(width):
            row, column = row + 1, 0
        if row >= _MOST_ROWS:
            break
        placed.append((row, column, text))
        row, column = (row + 1, 0) if token.endswith("\n") else (row, column + len(text))
    return placed


def _shaded_text(axes: Axes, panel: ShadedText, width: float) -> None:
    placed, values = _set_in_lines(panel, width), np.array(panel.values, float)
    scale = heat_scale(Grid("", (), (), (panel.values,)))
    cells = np.full((placed[-1][0] + 1 if placed else 1, _text_columns(width)), np.nan)
    for (row, column, text), value in zip(placed, values, strict=False):
        cells[row, column : column + len(text)] = value
        start = column + len(text) - len(text.lstrip())
        font = {"family": "monospace", "size": 7, "color": _ink(value, scale)}
        axes.text(start - 0.5, row + 0.2, text.strip(), font, in_layout=False)
    colours = _colours(values, scale)
    axes.imshow(
        cells, colours.cmap, cast(Normalize, colours.norm), aspect="auto", interpolation="nearest"
    )
    axes.set_axis_off()
    label = inert(panel.value_label)
    if len(placed) < len(values):
        label += f" (the first {len(placed):,} of {len(values):,} tokens)"
    axes.figure.colorbar(colours, ax=axes, location="bottom", shrink=0.5, aspect=30, label=label)


def _lines_in(row: list[str]) -> int:
    return max((cell.count("\n") + 1 for cell in row), default=1)


def _table_cells(table: Table, inches: float) -> tuple[list[list[str]], list[int]]:
    """The header and the rows, wrapped to fit, and each column's width in characters."""
    rows = [[*map(inert, table.columns)], *([*map(cell_text, r)] for r in table.rows[:_MOST_ROWS])]
    if len(table.rows) > _MOST_ROWS:
        rows.append([f"and {len(table.rows) - _MOST_ROWS:,} more", *[""] * (len(rows[0]) - 1)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    most = max(widths, default=0)
    while most > 8 and sum(min(width, most) + 2 for width in widths) > 0.85 * inches * CHARACTERS:
        most = min(most - 1, int(inches * CHARACTERS))
    widths = [min(width, most) for width in widths]
    return [[*map(wrapped, row, widths, strict=True)] for row in rows], widths


def _table(axes: Axes, table: Table, inches: float) -> None:
    """Ruled above, below and under the header, as journals set them."""
    rows, widths = _table_cells(table, inches)
    tops = np.cumsum([0, *(_lines_in(row) + 0.2 for row in rows)])
    lefts = np.cumsum([0, *(width + 2 for width in widths)])
    span = max(lefts[-1], 0.85 * inches * CHARACTERS)
    for column, width in enumerate(widths):
        numeric = is_numeric(row[column] for row in table.rows)
        for top, row in zip(tops, rows, strict=False):
            x, side = (lefts[column] + width, "right") if numeric else (lefts[column], "left")
            size = 7.5 * 0.85 * inches * CHARACTERS / span
            axes.text(x, top + 0.25, row[column], ha=side, va="top", size=size).set_in_layout(False)
    axes.hlines(tops[[0, 1, -1]], 0, lefts[-1] - 2, "black", linewidth=0.6, clip_on=False)
    axes.set(xlim=(0, span), ylim=(tops[-1], 0))
    axes.set_axis_off()
