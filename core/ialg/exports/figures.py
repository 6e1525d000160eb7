"""Figures for a paper, through matplotlib. No window opens, and no global setting changes."""

import io
import math
import textwrap
import warnings
from itertools import cycle
from threading import Lock

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from ialg.exports.cells import cell_text, heat_scale, heat_text, inert, is_numeric, short
from ialg.exports.data import as_table
from ialg.exports.points import plottable, thin
from ialg.views import Chart, Grid, Panel, Table, View

WIDTH = 6.5  # inches: the text width of a one-column paper
_LINE = 0.17  # inches, for a line of text
_CHARACTERS = 112  # across the figure
_MOST_ROWS = 60
_MOST_NAMES = 48

# Okabe and Ito's colours. Dashes and markers tell series apart in grey too.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#56B4E9", "#E69F00", "#000000", "#888888")
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
_MARKERS = "os^Dv<>P"
_STYLE = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "ialg",
    "savefig.dpi": 200,
}
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}  # the same data, the same bytes
_SETTINGS = Lock()  # rc_context is shared by every thread


def figure_bytes(loaded: View | Panel, extension: str) -> bytes:
    """A View's panels one above another, with what they were measured on. Or one panel alone."""
    view = loaded if isinstance(loaded, View) else View("", "", (loaded,))
    content = io.BytesIO()
    with _SETTINGS, matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        _figure(view).savefig(content, format=extension, metadata=_UNDATED.get(extension))
    return content.getvalue()


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(inert(text), max(width, 8), max_lines=8)


def _figure(view: View) -> Figure:
    title = _wrapped(view.title, 76)
    lines = (_wrapped(line, _CHARACTERS) for line in (view.measured_on, *view.notes) if line)
    caption = "\n".join(lines)
    heights = [_height(panel) for panel in view.panels]
    top, bottom = (_LINE * len(text.splitlines()) + 0.01 for text in (title, caption))
    ratios = [1.4 * top, *heights, bottom]
    figure = Figure((WIDTH, sum(ratios)), layout="constrained")
    stacked = figure.subfigures(len(ratios), squeeze=False, height_ratios=ratios, hspace=0)
    head, *parts, foot = stacked[:, 0]
    head.text(0.01, 0.5, title, va="center", size=10, weight="bold")
    foot.text(0.01, 0.5, caption, va="center", size=7, color="#444444")
    for part, panel in zip(parts, view.panels, strict=True):
        axes = part.subplots()
        axes.set_title(_wrapped(panel.title, 80))
        if isinstance(panel, Chart):
            _chart(axes, panel)
        elif isinstance(panel, Grid):
            _grid(part, axes, panel)
        else:
            _table(axes, as_table(panel))
    return figure


def _height(panel: Panel) -> float:
    if isinstance(panel, Chart):
        return max(2.8, 0.6 + _LINE * min(len(panel.series), _MOST_NAMES))
    if isinstance(panel, Grid):
        return 0.9 + min(0.32 * len(panel.values), max(3.2, 0.14 * len(panel.values)), 8)
    return 0.4 + 0.8 * _LINE * sum(_lines_in(row) + 0.2 for row in _table_cells(as_table(panel))[0])


def _chart(axes: Axes, chart: Chart) -> None:
    handles = []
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
        handles.append(line)
    for axis, log, data in (
        (axes.xaxis, chart.log_x, axes.dataLim.x1),
        (axes.yaxis, chart.log_y, axes.dataLim.y1),
    ):
        if log and data > 0:
            axes.set(**{f"{axis.axis_name}scale": "log"})
            low_end, high_end = axis.get_view_interval()
            if high_end < 300 * low_end:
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
    if handles:
        names = [_wrapped(series.name, 28) for series in chart.series[:_MOST_NAMES]]
        axes.legend(handles[:_MOST_NAMES], names, loc="upper left", bbox_to_anchor=(1, 1))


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


def _grid(part: SubFigure, axes: Axes, grid: Grid) -> None:
    rows, columns = len(grid.row_names), len(grid.column_names)
    if not rows * columns:
        axes.set_axis_off()
        return
    values, scale = np.array(grid.values, float), heat_scale(grid)
    palette, least = ("RdBu", -scale) if (values < 0).any() else ("Blues", 0)
    image = axes.imshow(
        values, palette, vmin=least, vmax=scale, aspect="auto", interpolation="nearest"
    )
    part.colorbar(image, ax=axes, fraction=0.04, pad=0.02)
    for axis, names in ((axes.xaxis, grid.column_names), (axes.yaxis, grid.row_names)):
        stride = math.ceil(len(names) / _MOST_NAMES)
        axis.set_ticks(range(0, len(names), stride), [inert(n)[:40] for n in names[::stride]])
    crowded = columns * (max(map(len, grid.column_names)) + 2) > 0.7 * _CHARACTERS
    axes.tick_params(length=0)
    axes.tick_params("x", labelrotation=90 * crowded)
    axes.spines[:].set_visible(False)
    if columns <= 20 and rows <= _MOST_NAMES:
        for (row, column), value in np.ndenumerate(values):
            colour = "white" if abs(value) > 0.6 * scale else "black"
            text = heat_text(grid.values[row][column])
            axes.text(column, row, text, ha="center", va="center", color=colour, size=7)


def _lines_in(row: list[str]) -> int:
    return max((cell.count("\n") + 1 for cell in row), default=1)


def _table_cells(table: Table) -> tuple[list[list[str]], list[int]]:
    """The header and the rows, wrapped to fit, and each column's width in characters."""
    rows = [[*map(inert, table.columns)], *([*map(cell_text, r)] for r in table.rows[:_MOST_ROWS])]
    if len(table.rows) > _MOST_ROWS:
        rows.append([f"and {len(table.rows) - _MOST_ROWS:,} more", *[""] * (len(rows[0]) - 1)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    most = max(widths, default=0)
    while most > 8 and sum(min(width, most) + 2 for width in widths) > 0.85 * _CHARACTERS:
        most = min(most - 1, _CHARACTERS)
    widths = [min(width, most) for width in widths]
    return [[*map(_wrapped, row, widths)] for row in rows], widths


def _table(axes: Axes, table: Table) -> None:
    """Ruled above, below and under the header, as journals set them."""
    rows, widths = _table_cells(table)
    tops = np.cumsum([0, *(_lines_in(row) + 0.2 for row in rows)])
    lefts = np.cumsum([0, *(width + 2 for width in widths)])
    span = max(lefts[-1], 0.85 * _CHARACTERS)
    for column, width in enumerate(widths):
        numeric = is_numeric(row[column] for row in table.rows)
        for top, row in zip(tops, rows, strict=False):
            x, side = lefts[column] + numeric * width, "right" if numeric else "left"
            size = 7.5 * 0.85 * _CHARACTERS / span
            axes.text(x, top + 0.25, row[column], ha=side, va="top", size=size).set_in_layout(False)
    axes.hlines(tops[[0, 1, -1]], 0, lefts[-1] - 2, "black", linewidth=0.6, clip_on=False)
    axes.set(xlim=(0, span), ylim=(tops[-1], 0))
    axes.set_axis_off()
