"""A Grid as a heat map, with the number in every cell."""

import math
from bisect import bisect_right

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from ialg.exports.cells import heat_scale, heat_text
from ialg_tui.drawing.text import ASCII, Styled, plain, safe
lazy from ialg.views import Grid

# Blue against orange, from weak to strong. Each sets both colours, so the theme does not matter.
_POSITIVE = ("#000000 on #afd7ff", "#000000 on #5fd7ff", "bold #ffffff on #0000d7")
_NEGATIVE = ("#000000 on #ffd7af", "#000000 on #ffd75f", "bold #ffffff on #af2f00")
_LEVELS = (0.1, 0.35, 0.65)
# Where the background is known to be dark, the strongest is the brightest.
ON_DARK = {
    "#afd7ff": "#ffffff on #005f87",
    "#5fd7ff": "#000000 on #00afff",
    "#0000d7": "#000000 on #afffff",
    "#ffd7af": "#ffffff on #875f00",
    "#ffd75f": "#000000 on #d78700",
    "#af2f00": "#000000 on #ffd787",
}


def heat_style(value: float | None, scale: float) -> str:
    if value is None or not math.isfinite(value):
        return "dim"
    level = bisect_right([share * scale for share in _LEVELS], abs(value))
    return (_POSITIVE if value > 0 else _NEGATIVE)[level - 1] if level else ""


def heat_legend(
    scale: float, label: str = "", *, signed: bool = True, floor: float = 0
) -> list[Styled]:
    """The scale of a heat map: each colour, with the size that it starts from."""
    sizes = [share * scale for share in _LEVELS]
    values = [*(-size for size in reversed(sizes)), *sizes] if signed else sizes
    swatches = [(f" {heat_text(floor + value)} ", heat_style(value, scale)) for value in values]
    return [("scale ", "dim"), *swatches, (f" {label}", "dim")]


def draw_grid(grid: Grid, width: int, *, ascii_only: bool = ASCII) -> Text:
    """Columns that do not fit go on below."""
    scale = heat_scale(grid)
    names = [safe(name, ascii_only) for name in grid.row_names]
    gutter = min(max(map(cell_len, names), default=0), width // 2)
    headings = [safe(name, ascii_only) for name in grid.column_names]
    numbers = [[heat_text(value) for value in row] for row in grid.values]
    least = max((len(number) for row in numbers for number in row), default=1)
    inner = max(least, 4, min(max(map(cell_len, headings), default=0), width - gutter - 2))
    abreast = max(1, (width - gutter) // (inner + 2))

    lines = [plain(grid.title, "bold", ascii_only)] if grid.title else []
    if grid.row_label and grid.column_label:
        lines.append(plain(f"{grid.row_label} down, {grid.column_label} across", "dim", ascii_only))
    for start in range(0, len(headings), abreast):
        columns = range(start, min(start + abreast, len(headings)))
        fitted = (set_cell_size(headings[c], inner).rstrip() for c in columns)
        top = "".join(" " * (inner + 1 - cell_len(name)) + name + " " for name in fitted)
        lines.append(Text(" " * gutter + top, "dim"))
        for row, name in enumerate(names):
            line = Text.assemble((set_cell_size(name, gutter), "dim"))
            for column in columns:
                style = heat_style(grid.values[row][column], scale)
                line.append(f" {numbers[row][column]:>{inner}} ", style)
            lines.append(line)
    signed = any(value is not None and value < 0 for row in grid.values for value in row)
    lines.append(
        Text.assemble(*heat_legend(scale, safe(grid.value_label, ascii_only), signed=signed))
    )
    return Text("\n", no_wrap=True, overflow="crop").join(lines)
