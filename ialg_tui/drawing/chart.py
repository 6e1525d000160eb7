"""A Chart as lines of text."""

from collections.abc import Sequence
from itertools import chain, groupby, product
from operator import itemgetter

from msgspec import Struct
from rich.cells import cell_len, set_cell_size
from rich.text import Text
lazy import numpy as np

from ialg.task import Floats, Ints
from ialg_tui.drawing.text import ASCII, Styled, plain, safe
lazy from ialg.exports.points import plottable, thin
lazy from ialg.views import Chart
lazy from ialg_tui.drawing.axes import Axis
lazy from ialg_tui.drawing.canvas import Stroke, paint

# Of middling brightness, to read on dark and light themes. Glyphs tell series apart without them.
COLOURS = ("#0087ff", "#d75f00", "#00af5f", "#d75fd7", "#00afaf", "#af8700", "#875fff", "#808080")
_GLYPHS = {False: "●■▲◆▼○□△◇▽★☆", True: "ox+*#@%&$vsz"}
_LINES = {False: "│┤└─┬┊┃", True: "|++-+:|"}
_FAINT = (".", "dim")
_SHADE = {False: "░", True: "'"}
_GUTTER = 6  # the same for every chart, so that stacked charts line up
_ROOMY = 10  # a lower chart has no labels for its marks

type Cells = list[list[tuple[str, str]]]  # a character and its style, by row and column


class _Placed(Struct, frozen=True):
    x: Axis
    y: Axis
    curves: list[tuple[Floats, Floats]]
    bands: list[tuple[Floats, ...]]  # each curve's low and high, or nothing


def _place(chart: Chart) -> _Placed:
    curves, bands = [], []
    for series in chart.series:
        x, y = plottable(series.x, chart.log_x), plottable(series.y, chart.log_y)
        curves.append((x[~np.isnan(x)], y[~np.isnan(x)]))
        edges = (series.low, series.high) if series.low and not chart.scatter else ()
        bands.append(tuple(plottable(edge, chart.log_y)[~np.isnan(x)] for edge in edges))
    stated = plottable(chart.y_range or (np.nan,), chart.log_y)
    drawn = [*(y for _, y in curves), *chain(*bands)]
    heights = drawn if np.isnan(stated).any() else [stated]
    across = Axis.around([x for x, _ in curves], chart.log_x)
    return _Placed(across, Axis.around(heights, chart.log_y), curves, bands)


def x_at(chart: Chart, width: int, column: int) -> float:
    """The x under a column of a chart drawn at this width, for the mouse."""
    share = (column - _GUTTER - 1) / max(width - _GUTTER - 2, 1)
    return _place(chart).x.value(min(max(share, 0), 1))


def draw_chart(
    chart: Chart,
    width: int,
    height: int,
    *,
    cursor: float | None = None,
    legend: bool = True,
    x_axis: bool = True,
    styles: Sequence[int | None] = (),
    on_top: int | None = None,
    ascii_only: bool = ASCII,
) -> Text:
    """At most `width` by `height` cells, legend included. `cursor` is a place on the x axis.

    `styles` has each series' number for `glyph`. The series `on_top` is hidden by no other.
    """
    styles = styles or range(len(chart.series))
    placed, columns = _place(chart), width - _GUTTER - 1
    head = _heading(chart, styles, width, ascii_only)[: max(1, height // 3)] if legend else []
    marks: dict[int, str] = {}
    for x, label in sorted(chart.marks):
        if (at := placed.x.cell(x, columns)) is not None:
            marks[at] = ", ".join(filter(None, (marks.get(at), safe(label, ascii_only))))
    foot = _mark_labels(marks, width, height // 7) if x_axis and height >= _ROOMY else []
    rows = height - len(head) - 2 * x_axis - len(foot)
    if rows < 2 or columns < 4:
        return _join([Text("(no room for the chart)")], width)
    if all(np.isnan(y).all() for _, y in placed.curves):
        return _join([*head, Text("(no values to draw)", "dim")], width)

    wall, tick, corner, floor, notch, dotted, bar = tuple(_LINES[ascii_only])
    y_axis, y_ticks = placed.y.on_cells(rows)
    order = sorted(range(len(styles)), key=lambda i: (i == on_top, styles[i] is not None))
    curves, bands = [placed.curves[i] for i in order], [placed.bands[i] for i in order]
    stacked = _Placed(placed.x, y_axis, curves, bands)
    inks = [glyph(styles[i], ascii_only) for i in order]
    cells = _curves(stacked, inks, chart.scatter, columns, rows, ascii_only)
    rules = dict.fromkeys(marks, (dotted, "dim"))
    if cursor is not None:
        inside = min(max(cursor, placed.x.value(0)), placed.x.value(1))
        rules[placed.x.cell(inside, columns) or 0] = bar, "bold"
    for row, column in product(cells, rules):
        if row[column][0] == " ":
            row[column] = rules[column]
    _shade_bands(cells, stacked, inks, _SHADE[ascii_only])
    lines = []
    for level, row in zip(reversed(range(rows)), cells, strict=True):
        label = y_ticks.get(level, "")
        label = label if len(label) <= _GUTTER else _squeeze(label)
        line = Text.assemble((f"{label:>{_GUTTER}}{tick if label else wall}", "dim"))
        for style, run in groupby(row, itemgetter(1)):
            line.append("".join(character for character, _ in run), style)
        lines.append(line)
    if not x_axis:
        return _join([*head, *lines], width)

    x_ticks = placed.x.ticks(columns, columns // 10)
    base = "".join(notch if at in x_ticks else floor for at in range(columns))
    lines.append(Text(" " * _GUTTER + corner + base, "dim"))
    lines.append(Text(_tick_labels(x_ticks, width), "dim"))
    return _join([*head, *lines, *map(Text, foot)], width)


def _squeeze(label: str) -> str:
    """A tick's label in the gutter's width, or none if that would change its value."""
    shorter = label.replace("e+", "e").replace("e-0", "e-").replace("0.", ".", label[0] in "-0")
    return shorter if len(shorter) <= _GUTTER else ""


def glyph(series: int | None, ascii_only: bool = ASCII) -> Styled:
    """The character and the colour of a chart's series. None is a faint one, for reference."""
    if series is None:
        return _FAINT
    glyphs = _GLYPHS[ascii_only]
    return glyphs[series % len(glyphs)], COLOURS[series % len(COLOURS)]


def _heading(
    chart: Chart, styles: Sequence[int | None], width: int, ascii_only: bool
) -> list[Text]:
    """The title, what the axes are, and the legend, packed into as few lines as they fit."""
    y, x = (
        f"{label} (log)" if log else label
        for label, log in ((chart.y_label, chart.log_y), (chart.x_label, chart.log_x))
    )
    parts = [
        plain(chart.title, "bold", ascii_only),
        plain(" by ".join(filter(None, (y, x))), "dim", ascii_only),
    ]
    for index, series in zip(styles, chart.series, strict=True):
        name = plain(series.name, "", ascii_only)
        parts.append(Text.assemble(glyph(index, ascii_only), " ", name))
    lines: list[Text] = []
    for part in filter(len, parts):
        if lines and lines[-1].cell_len + 2 + part.cell_len <= width:
            lines[-1] = Text.assemble(lines[-1], "  ", part)
        else:
            lines.append(part)
    return lines


def _curves(
    placed: _Placed,
    inks: Sequence[Styled],
    scatter: bool,
    columns: int,
    rows: int,
    ascii_only: bool,
) -> Cells:
    strokes = []
    for index, (x, y) in enumerate(placed.curves):
        x, y = placed.x.share(x), placed.y.share(y)
        if scatter:  # one point for each cell that has any
            cell = np.round(x * (columns - 1)) * rows + np.round(y * (rows - 1))
            kept: Ints = np.unique(cell, return_index=True)[1]
        else:
            kept = thin(x, y, columns)
        points = zip(x[kept].tolist(), np.nan_to_num(y[kept], nan=-1).tolist(), strict=True)
        marker = inks[index][0] if scatter or ascii_only else "braille"
        strokes.append(Stroke(tuple(points), marker, joined=not scatter))
    painted = paint(tuple(strokes), columns, rows)
    cells = [[(c, "" if c == " " else inks[index][1]) for c, index in row] for row in painted]
    if len(strokes) > 1 and not (scatter or ascii_only):
        for index, stroke in enumerate(strokes):
            if inks[index] == _FAINT:
                continue
            for x_share, y_share in _stamps(stroke, index / len(strokes), max(2, columns // 24)):
                row, column = (
                    int((1 - y_share) * (rows - 1) + 0.5),
                    int(x_share * (columns - 1) + 0.5),
                )
                cells[row][column] = inks[index]
    return cells


def _shade_bands(cells: Cells, placed: _Placed, inks: Sequence[Styled], shade: str) -> None:
    """In the cells that are still empty, and whose middles lie inside a band."""
    rows, across = len(cells), np.linspace(0, 1, len(cells[0]))
    heights = np.linspace(1, 0, rows)[:, None]
    for (x, _), band, (_, colour) in reversed(
        [*zip(placed.curves, placed.bands, inks, strict=True)]
    ):
        if band and len(x):
            order = np.argsort(x)
            low, high = (
                np.interp(
                    across, placed.x.share(x[order]), placed.y.share(y[order]), np.nan, np.nan
                )
                for y in band
            )
            for row, column in np.argwhere((low <= heights) & (heights <= high)).tolist():
                if cells[row][column][0] == " ":
                    cells[row][column] = shade, colour


def _stamps(stroke: Stroke, offset: float, count: int) -> list[tuple[float, float]]:
    """A few places on a line for its glyph, staggered so that lines that coincide all show."""
    x, y = np.array(sorted(stroke.points)).reshape(-1, 2).T
    if not (y >= 0).any():
        return []
    places = x[0] + (x[-1] - x[0]) * (np.arange(count) + 0.1 + 0.9 * offset) / count
    heights = np.interp(places, x, np.where(y < 0, np.nan, y))
    return [(at, y) for at, y in zip(places, heights, strict=True) if not np.isnan(y)]


def _tick_labels(ticks: dict[int, str], width: int) -> str:
    """Each centred under its column of the canvas, unless it would touch the one before."""
    line = ""
    for at, label in sorted(ticks.items()):
        start = min(_GUTTER + 1 + at - len(label) // 2, width - len(label))
        if start > len(line):
            line = line.ljust(start) + label
    return line


def _mark_labels(marks: dict[int, str], width: int, most: int) -> list[str]:
    """Up to `most` lines. A label stands whole and clear of the others, or not at all."""
    lines = [""] * most
    carets = sorted(_GUTTER + 1 + at for at in marks)
    for caret, following in zip(carets, [*carets[1:], width + 1], strict=False):
        label = marks[caret - _GUTTER - 1]
        size = cell_len(label)
        before, after = (caret - size, f"{label}^"), (caret, f"^{label}")
        sides = (after, before) if caret + size + 1 < following else (before, after)
        for row, (start, text) in product(range(most), sides):
            if cell_len(lines[row]) < start and start + size < width:
                lines[row] = set_cell_size(lines[row], start) + text
                break
    return list(filter(None, lines))


def _join(lines: list[Text], width: int) -> Text:
    for line in lines:
        line.truncate(max(width, 1), overflow="crop")
    return Text("\n", no_wrap=True, overflow="crop").join(lines)
