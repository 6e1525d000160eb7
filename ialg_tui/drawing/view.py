"""Tables, and whole Views."""

from rich import box, table
from rich.console import Group, RenderableType
from rich.text import Text

from ialg.exports.cells import cell_text, is_numeric
from ialg.views import Chart, Grid, Panel, Table, View
from ialg_tui.drawing.chart import draw_chart
from ialg_tui.drawing.grid import draw_grid
from ialg_tui.drawing.text import ASCII, plain

_RULED = {
    False: box.SIMPLE_HEAD,
    True: box.Box("    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True),
}


def draw_table(panel: Table, *, ascii_only: bool = ASCII) -> RenderableType:
    """Text wraps to the width on offer, and numbers stay whole."""
    drawn = table.Table(
        box=_RULED[ascii_only],
        show_header=any(panel.columns),
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
        border_style="dim",
    )
    for index, name in enumerate(panel.columns):
        numeric = is_numeric(row[index] for row in panel.rows)
        heading = plain(name, "", ascii_only)
        drawn.add_column(heading, justify="right" if numeric else "left", overflow="fold")
    for row in panel.rows:
        drawn.add_row(*(plain(cell_text(cell), "", ascii_only) for cell in row))
    return Group(plain(panel.title, "bold", ascii_only), drawn) if panel.title else drawn


def draw_panel(
    panel: Panel, width: int, height: int = 16, *, ascii_only: bool = ASCII
) -> RenderableType:
    """A chart takes `height` lines. Tables and grids take what they need."""
    if isinstance(panel, Chart):
        return draw_chart(panel, width, height, ascii_only=ascii_only)
    if isinstance(panel, Grid):
        return draw_grid(panel, width, ascii_only=ascii_only)
    return draw_table(panel, ascii_only=ascii_only)


def draw_view(view: View, width: int, chart_height: int = 16, *, ascii_only: bool = ASCII) -> Group:
    heading = plain(view.title, "bold", ascii_only), plain(view.measured_on, "dim", ascii_only)
    parts: list[RenderableType] = [line for line in heading if line]
    for panel in view.panels:
        parts += [Text(), draw_panel(panel, width, chart_height, ascii_only=ascii_only)]
    if view.notes:
        parts += [Text(), *(plain(note, "", ascii_only) for note in view.notes)]
    return Group(*parts)
