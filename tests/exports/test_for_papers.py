import csv
from importlib.util import find_spec

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from matplotlib.container import ErrorbarContainer

import ialg
from ialg.exports.data import unique_names, view_csv
from ialg.exports.tables import view_latex, view_markdown
from ialg.views import Bar, Bars, Chart, Grid, Series, Table, View

BARS = Bars("Accuracy", "accuracy", (Bar("copy", 0.5, 0.4, 0.7), Bar("cancel", 0.2, 0.1, 0.25)))
CHART = Chart("Loss", "step", "nats", (Series("loss", (1, 10, 100), (3.0, 2.0, 1.0)),))
GRID = Grid("Heads", ("0",), ("0", "1"), ((0.5, -0.2),), "layer", "head", "effect")
VIEW = View("Title", "on these", (BARS, CHART, GRID))


def test_bars_have_their_values_and_intervals():
    (axes,) = ialg.figure(VIEW, panel="accuracy").axes
    assert [bar.get_width() for bar in axes.patches] == [0.5, 0.2]
    (errors,) = (c for c in axes.containers if isinstance(c, ErrorbarContainer))
    ends = [x for segment in errors.lines[2][0].get_segments() for x in segment[:, 0]]
    assert ends == pytest.approx([0.4, 0.7, 0.1, 0.25])


def test_a_figure_takes_a_size_and_log_axes():
    made = ialg.figure(VIEW, panel=2, size=(3, 2), log="x", title=False, caption=False)
    assert made.get_size_inches() == pytest.approx((3, 2))
    assert (made.axes[0].get_xscale(), made.axes[0].get_yscale()) == ("log", "linear")


def test_axes_and_colour_bars_have_labels():
    cells, colours = ialg.figure(VIEW, panel=3).axes
    assert (cells.get_xlabel(), cells.get_ylabel()) == ("head", "layer")
    assert colours.get_ylabel() == "effect"


def test_records_are_rows_that_say_what_they_were_measured_on():
    row = {"name": "copy", "accuracy": 0.5, "low": 0.4, "high": 0.7}
    assert ialg.to_records(VIEW, 1)[0] == {"panel": "Accuracy", **row, "measured_on": "on these"}


def test_no_function_of_the_package_is_hidden_by_a_module_of_its_name():
    assert not [name for name in ialg.__all__ if find_spec(f"ialg.{name}")]


NAMES = st.sampled_from(["low", "high", "a", "a_2", "a_low", "panel", "row", "", "=a", "'=a"])


@given(st.lists(NAMES, min_size=1, max_size=8))
def test_every_column_has_a_name_of_its_own_and_keeps_its_cells(names):
    assert len(set(unique_names(names))) == len(names)
    cells = tuple(range(len(names)))
    text = view_csv(View("", "", (Table("", tuple(names), (cells,)),)))
    header, row = csv.reader(text.splitlines())
    assert len(set(header)) == len(header)
    assert row[1:-1] == list(map(str, cells))


def test_markdown_renders_users_text_as_it_is():
    text = "a|b *c* <i> `d` [e](f) \\"
    page = view_markdown(View("", "", (Table("", ("name", "n"), ((text, 1),)),)))
    html = MarkdownIt().enable("table").render(page)
    assert ">a|b *c* &lt;i&gt; `d` [e](f) \\</td>" in html


def test_latex_escapes_users_text():
    latex = view_latex(View("", "", (Table("", ("a_b", "n"), (("50% & \\input{x}", -0.5),)),)))
    assert r"a\_b & n \\" in latex
    assert r"50\% \& \textbackslash{}input\{x\} & $-$0.500 \\" in latex
