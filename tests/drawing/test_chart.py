import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from ialg.views import Chart, Series
from ialg_tui.drawing.chart import draw_chart, x_at


def chart(*curves, **options):
    series = tuple(
        Series(f"s{i}", tuple(map(float, range(len(y)))), tuple(y)) for i, y in enumerate(curves)
    )
    return Chart("", "", "", series, **options)


def lines(chart, width=48, height=14, **options):
    return draw_chart(chart, width, height, **{"ascii_only": True} | options).plain.split("\n")


def inked(drawn, glyph="o"):
    """The tick beside each column's topmost point."""
    found = {}
    for line in drawn[1:]:
        for column, character in enumerate(line[7:]):
            if character == glyph:
                found.setdefault(column, line[:6].strip())
    return found


def test_a_point_stands_beside_its_ticks():
    drawn = lines(chart([0, 0.2, 0.6, 1, 0.4], scatter=True))
    assert inked(drawn) == {0: "0", 10: "0.2", 20: "0.6", 30: "1", 40: "0.4"}
    assert [drawn[-1][7 + 10 * x] for x in range(5)] == list("01234")


def test_a_log_axis_spaces_decades_evenly_and_leaves_out_zero():
    drawn = lines(chart([1000, 0, 10, -5, 0.1], log_y=True, scatter=True), height=12)
    assert inked(drawn) == {0: "1000", 20: "10", 40: "0.1"}


def test_one_spike_in_many_points_is_drawn():
    values = np.zeros(200_001)
    values[150_000] = 1
    assert inked(lines(chart(values.tolist())))[30] == "1"


def test_a_line_breaks_at_a_value_that_is_not_a_number():
    assert set(inked(lines(chart([1, 1, math.nan, 1, 1])))) == {*range(11), *range(30, 41)}


def test_a_chart_of_nothing_finite_says_so():
    assert "no values" in lines(chart([math.nan, math.inf]))[-1]


def test_series_that_coincide_can_be_told_apart_without_colour():
    legend, *rest = lines(chart(*[[0, 1, 1]] * 3), 80, ascii_only=False)
    assert legend == "● s0  ■ s1  ▲ s2"
    assert set("●■▲") <= set("".join(rest))


def test_the_cursor_marks_and_mouse_agree_on_a_place():
    marked = chart([0] * 5, marks=((1, "a long label"), (2, "b"), (4, "end")), y_range=(0, 1))
    drawn = lines(marked, height=12, cursor=3)
    assert drawn[1][7:].index("|") == 30
    assert drawn[-1][5:] == f"a long label^{'':9}{'^b':17}end^"
    assert x_at(marked, 48, 37) == pytest.approx(3)


def test_crowded_marks_all_keep_their_labels_where_there_is_room():
    drawn = lines(chart([0] * 5, marks=((0, "copy"), (0, "commute"), (1, "cancel"))))
    assert [line[7:] for line in drawn[-2:]] == ["^commute, copy", f"{'':10}^cancel"]


NUMBERS = st.floats() | st.sampled_from([0.0, 1.0, 0.5, 5e-324, 1e299, -1e299])


@settings(max_examples=80)
@given(
    st.lists(st.lists(st.tuples(NUMBERS, NUMBERS), max_size=6), max_size=3),
    st.text(max_size=12),
    st.tuples(st.booleans(), st.booleans(), st.booleans(), st.booleans()),
    st.none() | st.tuples(NUMBERS, NUMBERS),
    st.tuples(st.integers(1, 60), st.integers(1, 16)),
    NUMBERS,
)
def test_any_chart_fits_its_size_as_inert_text(curves, text, flags, y_range, size, place):
    series = tuple(Series(text, tuple(x for x, _ in c), tuple(y for _, y in c)) for c in curves)
    drawn = Chart(text, text, text, series, ((place, text),), y_range, *flags[:3])
    found = lines(drawn, *size, cursor=place, ascii_only=flags[3])
    assert len(found) <= size[1]
    assert all(cell_len(line) <= size[0] and line.isprintable() for line in found)
    assert not flags[3] or "".join(found).isascii()


def test_a_band_is_shaded_from_its_low_to_its_high():
    series = Series("mean", (0, 1), (5, 5), (1.5, 1.5), (8.5, 8.5))
    lines = draw_chart(Chart("", "", "", (series,), y_range=(0, 10)), 40, 14).plain.splitlines()
    shaded = [line.partition("┤")[0].strip() for line in lines if "░" in line and "┤" in line]
    assert shaded == ["8", "6", "4", "2"]


@pytest.mark.parametrize("height", range(12, 50))
def test_a_tall_chart_has_evenly_spaced_ticks_between_its_ends(height):
    drawn = lines(chart([0, 1]), height=height, legend=False, x_axis=False)
    gaps = np.diff([row for row, line in enumerate(drawn) if line[:6].strip()])
    assert len(gaps) >= 2 and len(set(gaps)) == 1
