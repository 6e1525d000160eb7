"""Numbers and users' text, as every table, axis and heat map shows them."""

import math
from collections.abc import Iterable

lazy from ialg.views import Cell, Grid


def inert(text: str) -> str:
    """One line of text, with control characters spelled out so that no terminal obeys them."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def cell_text(cell: Cell) -> str:
    if cell is None:
        return "-"
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, int):
        return f"{cell:,}"
    if isinstance(cell, float):
        if abs(cell) >= 1e9:
            return f"{cell:.2e}"
        return f"{cell:z,.0f}" if abs(cell) >= 1000 else f"{cell:z.3f}"
    return inert(cell)


def is_numeric(column: Iterable[Cell]) -> bool:
    return not any(isinstance(cell, str | bool) for cell in column)


def heat_text(value: float | None) -> str:
    """At most five characters, for anything under 1e9."""
    if value is None:
        return "-"
    if abs(value) < 0.995:
        return f"{value:z.2f}".replace("0.", ".")
    return f"{value:.2f}" if abs(value) < 9.995 else short(float(f"{value:.3g}"))


def short(value: float) -> str:
    """A number for an axis: 0.25, 1500, 20k, 1.5M, 1e-05."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if max(size, 1e4) <= abs(value) < 1e12:
            return f"{value / size:.5g}{suffix}"
    return f"{value:z.5g}"


def heat_scale(grid: Grid) -> float:
    """The size that gets the strongest colour. It is never so small that noise looks strong."""
    sizes = (abs(v) for row in grid.values for v in row if v is not None and math.isfinite(v))
    return max(0.1, max(sizes, default=0))
