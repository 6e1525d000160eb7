"""A Diagram in colour, with a cursor."""

from collections.abc import Collection
from itertools import groupby

from rich.text import Text

from ialg.exports.diagram.layout import Layout, lay_out
from ialg.exports.diagram.text import HEAVY, Glyph, glyphs, is_drawn, legend
from ialg.views import Diagram
from ialg_tui.drawing.text import ASCII, plain

_POSITIVE, _NEGATIVE = "#0087d7", "#d75f00"  # both read on a dark background and on a light one


def diagram_parts(
    diagram: Diagram,
    layout: Layout,
    node: str | None = None,
    chosen: Collection[int] = (),
    *,
    ascii_only: bool = ASCII,
) -> list[list[tuple[str, str]]]:
    """Each line's runs of text, with styles. The cursor is on a `node`, or on `chosen` links."""

    def style(glyph: Glyph) -> str:
        if glyph.link is None:
            return "" if glyph.node is None else "bold reverse" if glyph.node == node else "bold"
        link, is_port = diagram.links[glyph.link], glyph.node is not None
        if glyph.link in chosen:
            return "bold reverse" if is_port else "bold"
        if not is_drawn(link):
            return "dim"
        colour = _NEGATIVE if link.weight < 0 else _POSITIVE
        return f"bold {colour}" if is_port and abs(link.weight) >= HEAVY else colour

    return [
        [("".join(g.character for g in run), look) for look, run in groupby(line, style)]
        for line in glyphs(diagram, layout, chosen, ascii_only)
    ]


def draw_diagram(diagram: Diagram, width: int, *, ascii_only: bool = ASCII) -> Text:
    layout = lay_out(diagram, width)
    parts = diagram_parts(diagram, layout, ascii_only=ascii_only)
    lines = [Text.assemble(*line, no_wrap=True, overflow="crop") for line in parts]
    for line in lines:
        line.rstrip()
    key = [plain(line, "dim", ascii_only) for line in legend(diagram, layout)]
    return Text("\n").join([plain(diagram.title, "bold", ascii_only), *lines, *key])
