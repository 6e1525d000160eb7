import io

import pytest
from rich.color import ColorSystem
from rich.console import Console
from rich.style import Style

from ialg.views import Chart, Grid, Series, Table, View
from ialg_tui.drawing.grid import draw_grid, heat_style
from ialg_tui.drawing.view import draw_table, draw_view

HOSTILE = "[red]é[/]:smile:\x1b[2J"


@pytest.mark.parametrize("ascii_only", [False, True])
def test_users_text_is_neither_markup_nor_an_escape_code(ascii_only):
    text = HOSTILE
    panels = (
        Table(text, (text,), ((text,),)),
        Grid(text, (text,), (text,), ((1.0,),)),
        Chart(text, text, text, (Series(text, (0, 1), (0, 1)),), ((0, text),)),
    )
    console = Console(file=io.StringIO(), width=120)
    console.print(draw_view(View(text, text, panels, (text,)), 120, ascii_only=ascii_only))
    shown = console.file.getvalue()
    assert shown.count("[/]:smile:\\x1b[2J") == 14
    assert "\x1b" not in shown
    assert shown.isascii() == ascii_only


def test_a_grid_shows_every_number():
    grid = Grid("", ("L0",), tuple("0123"), ((0.814, -0.3, None, -0.001),))
    drawn = draw_grid(grid, 80).plain
    assert drawn.splitlines()[1] == "L0  .81  -.30     -   .00 "


def test_a_wide_grid_goes_on_below():
    grid = Grid("", ("a",), tuple(map(str, range(30))), (tuple(v / 100 for v in range(30)),))
    lines = draw_grid(grid, 40).plain.splitlines()
    assert max(map(len, lines)) <= 40
    assert [n for line in lines[1::2] for n in line.split()[1:]] == [f".{v:02}" for v in range(30)]


@pytest.mark.parametrize("width", [20, 30, 45, 100])
def test_a_wide_table_goes_on_below_and_breaks_no_word(width):
    columns = ("structure", "accuracy", "solvers", "chance", "a long remark")
    console = Console(file=io.StringIO(), width=width)
    console.print(draw_table(Table("", columns, (("semigroups", 0.5, 0.25, 1.0, "two words"),))))
    words = {*console.file.getvalue().replace("─", "").split()}
    cells = {"semigroups", "0.500", "0.250", "1.000", "two", "words"}
    assert words == cells | {*" ".join(columns).split()}


def test_heat_reads_in_sixteen_colours_and_keeps_its_sign():
    def colours(value):
        style = Style.parse(heat_style(value, 1))
        return [c.downgrade(ColorSystem.STANDARD).number for c in (style.color, style.bgcolor)]

    for size in (0.2, 0.5, 1):
        assert all(len(set(colours(value))) == 2 for value in (size, -size))
    assert colours(0.5) != colours(-0.5)
    assert colours(1) != colours(-1)
