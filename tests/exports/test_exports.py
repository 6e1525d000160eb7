import csv
import json
import math
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ialg.errors import InputError
from ialg.exports import Style, save
from ialg.exports.data import view_csv
from ialg.exports.figures import figure_bytes
from ialg.exports.points import thin
from ialg.exports.text import view_html, view_text
from ialg.views import Chart, Grid, Series, Table, View

CURVE = Series("loss", (0, 10, 100), (2.0, math.nan, 0.1), (1, 1, 0.05), (3, 3, 0.2))
VIEW = View(
    "Title",
    "on these",
    (
        Table("table", ("name", "change"), (("copy", -0.123456789), ("cancel", None))),
        Chart("chart", "step", "nats", (CURVE,), ((10, "mark"),), log_x=True, log_y=True),
        Grid("grid", ("L0",), ("0", "1"), ((0.5, None),)),
    ),
    ("a note",),
)


def saying(text):
    panels = (
        Table(text, (text,), ((text,),)),
        Grid(text, (text,), (text,), ((1.0,),)),
        Chart(text, text, text, (Series(text, (0, 1), (0, 1)),), ((0.5, text),)),
    )
    return View(text, text, panels, (text,))


def test_the_csv_is_one_table_with_every_number_unrounded():
    rows = [{k: v for k, v in r.items() if v} for r in csv.DictReader(view_csv(VIEW).splitlines())]
    assert {row.pop("measured_on") for row in rows} == {"on these"}
    assert [row.pop("panel") for row in rows] == ["table"] * 2 + ["chart"] * 3 + ["grid"]
    assert rows[0] == {"name": "copy", "change": "-0.123456789"}
    assert rows[3] == {"series": "loss", "step": "10", "low": "1", "high": "3"}
    assert rows[5] == {"row": "L0", "0": "0.5"}


@pytest.mark.parametrize("text", ["=1+1", "+a", "-a", "@SUM(A1)", " =1", "\t=1", "a\n=1", 'a",=1'])
def test_no_cell_of_text_is_a_formula(text):
    cells = [cell for row in csv.reader(view_csv(saying(text)).splitlines()) for cell in row]
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)
    assert any(text[-2:] in cell for cell in cells)


def test_json_has_null_for_what_is_not_finite(tmp_path):
    save(VIEW, tmp_path / "view.JSON")
    saved = json.loads((tmp_path / "view.JSON").read_text(), parse_constant=pytest.fail)
    assert saved["panels"][1]["series"][0]["y"] == [2.0, None, 0.1]


def test_a_figure_shows_users_text_as_it_is():
    text = r"_$\bad$ <b>"
    drawn = ElementTree.fromstring(figure_bytes(saying(text), "svg", Style(panel=(1, 2, 3))))
    labels = [node.text for node in drawn.iter("{http://www.w3.org/2000/svg}text")]
    assert labels.count(text) == 10


@pytest.mark.parametrize(("name", "start"), [("a.png", b"\x89PNG"), ("a.pdf", b"%PDF")])
def test_the_extension_chooses_the_format(tmp_path, name, start):
    save(VIEW, tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)


def test_a_log_axis_has_plain_labels():
    drawn = figure_bytes(VIEW.panels[1], "svg").decode()
    assert ">100<" in drawn
    assert "mathdefault" not in drawn


@pytest.mark.filterwarnings("error")
def test_empty_panels_still_make_a_figure():
    nothing = Series("gone", (0, 1), (0, math.nan))
    panels = (
        Table("first", (), ()),
        Grid("second", (), (), ()),
        Chart("third", "", "", (nothing, Series("none", (), ())), log_y=True),
    )
    drawn = figure_bytes(View("", "", panels), "svg", Style(panel=(1, 2, 3))).decode()
    assert all(title in drawn for title in ("first", "second", "third"))


@pytest.mark.parametrize(("name", "message"), [("a.xlsx", r"\.csv"), ("no/a.csv", "folder")])
def test_a_file_that_cannot_be_written_is_refused(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        save(VIEW, tmp_path / name)


def test_text_and_html_keep_users_text_inert():
    view = saying('"><script>\x1b[2J')
    assert "\x1b" not in view_text(view) + view_html(view)
    assert "<script" not in view_html(view)


def test_text_lines_up_a_table_and_abridges_a_long_curve():
    curve = Series("y", tuple(range(1000)), tuple(range(1000)))
    text = view_text(View("", "", (VIEW.panels[0], Chart("long", "", "", (curve,)))))
    assert "name    change\ncopy    -0.123\ncancel       -" in text
    assert "8 of 1,000 points" in text
    assert text.endswith("999  999")


@given(st.integers(0, 2**32), st.integers(1, 20))
def test_thinning_keeps_the_ends_the_extremes_and_a_gap(seed, buckets):
    rng = np.random.default_rng(seed)
    x, y = np.sort(rng.random(500)), rng.standard_cauchy(500)
    y[gap := rng.integers(500)] = np.nan
    kept = thin(x, y, buckets)
    assert {0, 499, gap, np.nanargmin(y), np.nanargmax(y)} <= set(kept)
    assert len(kept) <= 2 * buckets + 5
