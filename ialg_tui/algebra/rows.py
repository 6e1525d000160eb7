"""An algebra sequence's facts, laid out in rows."""

from collections.abc import Sequence

from textual.strip import Strip

from ialg_tui.widgets.lines import line

FACT_WIDTH = 5


def abreast(width: int) -> int:
    return max((width + 1) // FACT_WIDTH, 1)


def fact_rows(facts: Sequence[str], styles: Sequence[str], width: int) -> list[Strip]:
    cells = [((fact, style), " ") for fact, style in zip(facts, styles, strict=True)]
    starts = range(0, len(cells), abreast(width))
    rows = (cells[start : start + abreast(width)] for start in starts)
    return [line(*(part for cell in row for part in cell)) for row in rows]


def plain_rows(title: str, text: str, width: int) -> list[Strip]:
    facts = text.split(",")[1:]
    styles = [""] * (len(facts) - 1) + ["bold"]
    return [line((title, "dim")), *fact_rows(facts, styles, width)]
