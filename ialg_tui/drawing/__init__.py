"""The shapes of `ialg.views` as rich renderables, for the app and the command line alike."""

from ialg_tui.drawing.chart import draw_chart, x_at
from ialg_tui.drawing.grid import draw_grid, heat_legend, heat_style
from ialg_tui.drawing.view import draw_table, draw_view

__all__ = [
    "draw_chart",
    "draw_grid",
    "draw_table",
    "draw_view",
    "heat_legend",
    "heat_style",
    "x_at",
]
