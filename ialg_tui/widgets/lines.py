"""Lines of styled text. What goes in is never read as markup, and never obeyed by the terminal."""

import io
import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from rich.cells import cell_len, set_cell_size
from rich.console import Console, RenderableType
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from ialg.exports.cells import heat_text, inert
from ialg_tui.drawing.chart import COLOURS
from ialg_tui.drawing.text import merged

BLUE, ORANGE = COLOURS[:2]  # for gain and loss: no common colour blindness confuses them
Part = str | tuple[str, str]  # text, with or without a style

_CONSOLE = Console(file=io.StringIO(), color_system="truecolor", legacy_windows=False)
_style = lru_cache(maxsize=1024)(Style.parse)


@lru_cache(maxsize=1024)  # most lines are the same as in the last frame
def line(*parts: Part) -> Strip:
    return Strip([segment for part in parts if (segment := _segment(part)).text])


@lru_cache(maxsize=4096)
def _segment(part: Part) -> Segment:
    text, style = (part, "") if isinstance(part, str) else part
    return Segment(inert(text), _style(style))


def flowed(parts: Sequence[Part], width: int) -> list[Strip]:
    """A part that does not fit starts a new line."""
    lines = [line()]
    for strip in map(line, parts):
        if lines[-1].cell_length and lines[-1].cell_length + strip.cell_length > width:
            lines.append(line())
        lines[-1] += strip
    return lines


def wrapped(text: str, width: int, style: str = "") -> list[Strip]:
    parts = (textwrap.wrap(inert(one), max(width, 1)) or [""] for one in text[:4000].split("\n"))
    return [line((row, style)) for rows in parts for row in rows]


def rendered(renderable: RenderableType, width: int) -> list[Strip]:
    options = _CONSOLE.options.update(width=max(width, 1), height=None)
    return [Strip(row) for row in _CONSOLE.render_lines(renderable, options, pad=False)]


def dimmed(lines: Iterable[Strip]) -> list[Strip]:
    return [line((strip.text, "dim")) for strip in lines]


def beside(left: Sequence[Strip], right: Sequence[Strip], width: int) -> list[Strip]:
    """Two columns, of which the left is `width` wide."""
    rows = max(len(left), len(right))
    left, right = ([*side, *[line()] * (rows - len(side))] for side in (left, right))
    pairs = zip(left, right, strict=True)
    return [a.adjust_cell_length(width, _style("")) + b for a, b in pairs]


def labelled(facts: Mapping[str, str], width: int, style: str = "") -> list[Strip]:
    """Each text that is not empty, wrapped beside its label."""
    indent, lines = 1 + max(map(len, facts), default=0), []
    for label, text in facts.items():
        if text:
            lines += beside([line((label, "dim"))], wrapped(text, width - indent, style), indent)
    return lines


def fit(text: str, width: int) -> str:
    """Exactly `width` cells, with an ellipsis if it had to be cut."""
    text, width = inert(text), max(width, 1)
    cut = cell_len(text) > width
    return set_cell_size(text, width - 1) + "…" if cut else set_cell_size(text, width)


def _share(value: float | None) -> float:
    return 0 if value is None or math.isnan(value) else min(max(value, 0), 1)


def bar(
    share: float | None,
    width: int,
    before: float | None = None,
    marks: Sequence[tuple[float | None, str]] = (),
    colour: str = BLUE,
) -> list[Part]:
    """A share of 1. What was lost since `before` is hatched. Each mark is a level and its glyph."""
    full, had = (round(_share(value) * width) for value in (share, before))
    lost = max(had - full, 0)
    cells = [("▇", colour)] * full + [("░", ORANGE)] * lost + [("·", "dim")] * (width - full - lost)
    for level, glyph in marks if width else ():
        if level is not None and math.isfinite(level):
            at = max(round(_share(level) * width) - 1, 0)
            cells[at] = glyph, f"bold #ffffff on {colour}" if at < full else "bold"
    return list(merged(cells))


def number(value: float | None, width: int = 5) -> str:
    known = value is not None and math.isfinite(value)
    return f"{heat_text(value if known else None):>{width}}"


def tight(value: float | None, width: int) -> str:
    """A number in so many characters, with as many decimals as fit."""
    if value is None or not math.isfinite(value):
        return f"{'-':>{width}}"
    for places in (2, 1, 0):
        text = f"{value:z.{places}f}"
        if text.startswith(("0.", "-0.")):
            text = text.replace("0", "", 1)
        if len(text) <= width:
            return text.rjust(width)
    return ("+" if value > 0 else "-") * width


def signed(value: float, width: int = 5) -> Part:
    text = heat_text(value)
    if text == ".00":
        return f"{text:>{width}}"
    return (f"{'+' + text if value > 0 else text:>{width}}", BLUE if value > 0 else ORANGE)


def amount(count: float) -> str:
    """4.4M for 4,416,000."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= size:
            return f"{count / size:.1f}{suffix}"
    return f"{count:.0f}"
