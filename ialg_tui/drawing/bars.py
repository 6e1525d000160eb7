"""Bars, each with its value, its interval and the levels that it is to be compared with."""

import math

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from ialg.exports.cells import heat_text
from ialg.views import Bar, Bars
from ialg_tui.drawing.chart import COLOURS
from ialg_tui.drawing.text import ASCII, plain, safe

_MARKS = {False: "┊△◇○", True: ":^*o"}
_FILLS = {False: "▇▆▅▄", True: "#=+%"}  # by series, so that they differ without colour
_LONGEST = 60


def _finite(value: float | None) -> float:
    return value if value is not None and math.isfinite(value) else 0.0


def _figures(bar: Bar) -> tuple[str, str]:
    known = bar.low is not None and bar.high is not None
    return heat_text(bar.value), f"{heat_text(bar.low)} to {heat_text(bar.high)}" if known else ""


def draw_bars(panel: Bars, width: int, *, ascii_only: bool = ASCII) -> Text:
    values = [_finite(bar.value) for bar in panel.bars]
    levels = [_finite(level) for bar in panel.bars for level, _ in bar.marks]
    low, high = panel.value_range or (min([0, *values, *levels]), max([0, *values, *levels]))
    series = list(dict.fromkeys(bar.series for bar in panel.bars))
    marks = list(dict.fromkeys(label for bar in panel.bars for _, label in bar.marks))
    names = [safe(bar.name, ascii_only) for bar in panel.bars]
    gutter = min(max(map(cell_len, names), default=0), width // 3)
    figures = max((len(_figures(bar)[1]) for bar in panel.bars), default=0) + 9
    cells = max(min(width - gutter - 1 - figures, _LONGEST), 0)

    def cell(value: float) -> int:
        return round(min(max((value - low) / (high - low or 1), 0), 1) * cells)

    def fill(name: str) -> tuple[str, str]:
        index = series.index(name)
        return _FILLS[ascii_only][index % 4], COLOURS[index % len(COLOURS)]

    def mark(label: str) -> tuple[str, str]:
        return _MARKS[ascii_only][marks.index(label) % 4], "bold"

    lines = [plain(panel.title, "bold", ascii_only)] if panel.title else []
    before = None
    for bar, name, value in zip(panel.bars, names, values, strict=True):
        start, end = sorted((cell(0), cell(value)))
        row = [fill(bar.series) if start <= at < end else (" ", "") for at in range(cells)]
        for level, label in bar.marks if cells else ():
            row[min(cell(_finite(level)), cells - 1)] = mark(label)
        figure, interval = _figures(bar)
        label = set_cell_size("" if name == before else name, gutter)
        lines.append(
            Text.assemble(label, " ", *row, (f"{figure:>7}", "bold"), (f"  {interval}", "dim"))
        )
        before = name
    legend = Text(
        f"{safe(panel.value_label, ascii_only)}, {low:z.3g} to {high:z.3g}".lstrip(", "), "dim"
    )
    for glyph, name in (*((fill(s), s) for s in series if s), *((mark(m), m) for m in marks)):
        legend = Text.assemble(legend, "  ", glyph, " ", safe(name, ascii_only))
    return Text("\n", overflow="fold").join([*lines, legend])
