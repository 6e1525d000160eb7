"""Tables, and whole Views."""

from msgspec import Struct
from msgspec.structs import replace
from rich import box, table
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.text import Text

from ialg.exports.cells import cell_text, is_numeric
from ialg.exports.data import as_table
from ialg.views import Bars, Chart, Diagram, Grid, Panel, ShadedText, Table, View
from ialg_tui.drawing.bars import draw_bars
from ialg_tui.drawing.chart import draw_chart
from ialg_tui.drawing.diagram import draw_diagram
from ialg_tui.drawing.grid import draw_grid
from ialg_tui.drawing.passage import draw_shaded_text
from ialg_tui.drawing.text import ASCII, plain, safe

_RULED = {
    False: box.SIMPLE_HEAD,
    True: box.Box("    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True),
}
_GAP = 2  # between columns
_LONGEST_WORD = 26  # a longer one may be broken


class _Fitted(Struct, frozen=True):
    """Text wraps between words. Columns that do not fit go on below, after the first again."""

    panel: Table
    ascii_only: bool

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        rows = [self.panel.columns, *(map(cell_text, row) for row in self.panel.rows)]
        texts = [[safe(text, self.ascii_only) for text in row] for row in rows]
        columns = list(zip(*texts, strict=True))
        most = [max(1, *map(cell_len, column)) for column in columns]
        words = (" ".join(column).split() for column in columns)
        least = [min(max(map(cell_len, some), default=1), _LONGEST_WORD) for some in words]
        blocks = [[0]] if columns else []
        for index in range(1, len(columns)):
            needed = sum(least[i] + _GAP for i in blocks[-1]) + least[index]
            if needed > options.max_width and len(blocks[-1]) > 1:
                blocks.append([0])
            blocks[-1].append(index)
        for block in blocks:
            widths = {index: most[index] for index in block}
            for _ in range(sum(widths.values()) + _GAP * (len(block) - 1) - options.max_width):
                widths[max(block, key=lambda i: (widths[i] > least[i], widths[i]))] -= 1
            yield from [Text()] * (block is not blocks[0])
            yield self._table(texts, widths)

    def _table(self, texts: list[list[str]], widths: dict[int, int]) -> table.Table:
        drawn = table.Table(
            box=_RULED[self.ascii_only],
            show_header=any(self.panel.columns),
            show_edge=False,
            pad_edge=False,
            collapse_padding=True,
            border_style="dim",
        )
        for index, width in widths.items():
            numeric = is_numeric(row[index] for row in self.panel.rows)
            drawn.add_column(
                Text(texts[0][index]),
                justify="right" if numeric else "left",
                overflow="fold",
                width=max(width, 1),
            )
        for row in texts[1:]:
            drawn.add_row(*(Text(row[index]) for index in widths))
        return drawn


def draw_table(panel: Table, *, ascii_only: bool = ASCII) -> RenderableType:
    drawn = _Fitted(panel, ascii_only)
    return Group(plain(panel.title, "bold", ascii_only), drawn) if panel.title else drawn


def draw_panel(
    panel: Panel, width: int, height: int = 16, *, ascii_only: bool = ASCII
) -> RenderableType:
    """A chart takes `height` lines. Tables and grids take what they need."""
    if isinstance(panel, Chart):
        return draw_chart(panel, width, height, ascii_only=ascii_only)
    if isinstance(panel, Grid):
        return draw_grid(panel, width, ascii_only=ascii_only)
    if isinstance(panel, Bars | Diagram):
        if isinstance(panel, Bars):
            drawn: RenderableType = draw_bars(panel, width, ascii_only=ascii_only)
        else:
            drawn = draw_diagram(panel, width, ascii_only=ascii_only)
        if panel.table is None:
            return drawn
        return Group(
            drawn, Text(), draw_table(replace(panel.table, title=""), ascii_only=ascii_only)
        )
    if isinstance(panel, ShadedText):
        return draw_shaded_text(panel, width, ascii_only=ascii_only)
    return draw_table(as_table(panel), ascii_only=ascii_only)


def draw_view(view: View, width: int, chart_height: int = 16, *, ascii_only: bool = ASCII) -> Group:
    heading = plain(view.title, "bold", ascii_only), plain(view.measured_on, "dim", ascii_only)
    parts: list[RenderableType] = [line for line in heading if line]
    for panel in view.panels:
        parts += [Text(), draw_panel(panel, width, chart_height, ascii_only=ascii_only)]
    if view.notes:
        parts += [Text(), *(plain(note, "", ascii_only) for note in view.notes)]
    return Group(*parts)
