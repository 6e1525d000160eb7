"""Running text, with each token shaded by a value."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.text import Text

from ialg.views import ShadedText
from ialg_tui.drawing.grid import heat_legend, heat_style
from ialg_tui.drawing.text import ASCII, Styled, plain, safe


def token_text(token: str, ascii_only: bool = ASCII) -> str:
    """On one line, and never empty."""
    return safe(token.replace("\n", "\\n" if ascii_only else "↵"), ascii_only) or "·"


def passage_rows(
    tokens: Sequence[str], width: int, separator: str = "", ascii_only: bool = ASCII
) -> list[list[int]]:
    """Which tokens stand on each line. A line ends where it is full, or where the text's does."""
    rows, used = [list[int]()], 0
    for place, token in enumerate(tokens):
        size = cell_len(token_text(token, ascii_only))
        if rows[-1] and (used + size > width or "\n" in tokens[place - 1]):
            rows.append([])
            used = 0
        rows[-1].append(place)
        used += size + len(separator)
    return rows


def draw_shaded_text(panel: ShadedText, width: int, *, ascii_only: bool = ASCII) -> Text:
    scale = max([0.1, *(abs(value) for value in panel.values if value is not None)])
    lines = [plain(panel.title, "bold", ascii_only)] if panel.title else []
    for row in passage_rows(panel.tokens, width, "", ascii_only):
        parts: list[Styled] = [
            (token_text(panel.tokens[place], ascii_only), heat_style(panel.values[place], scale))
            for place in row
        ]
        lines.append(Text.assemble(*parts))
    signed = any(value is not None and value < 0 for value in panel.values)
    label = safe(panel.value_label, ascii_only)
    lines.append(Text.assemble(*heat_legend(scale, label, signed=signed)))
    return Text("\n", no_wrap=True, overflow="crop").join(lines)
