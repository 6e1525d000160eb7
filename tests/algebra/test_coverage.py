import pytest

from ialg.algebra.coverage import coverage
from ialg.errors import InputError


@pytest.mark.parametrize(
    ("dist", "expected"),
    [("train", [68.0, 10.2, 4.0, 3.2, 4.7, 90.0]), ("holdout", [0, 0, 29.1, 38.3, 17.5, 85.0])],
)
def test_coverage_is_within_a_point_of_an_independent_implementation(dist, expected):
    assert [100 * auc for auc in coverage(dist, 400).auc.values()] == pytest.approx(expected, abs=1)


def test_copy_coverage_in_one_group_follows_its_formula():
    found = coverage("train", 1000, 20, structures=["C4"], mix=0)
    exact = [1 - (15 / 16) ** (k - 1) for k in found.facts]
    assert found.curves["copy"] == pytest.approx(exact, abs=0.05)
    assert found.auc["copy"] == pytest.approx(sum(exact) / 20, abs=2 * found.margin["copy"])
    assert sum(found.auc.values()) == pytest.approx(2 * found.auc["total"])


def test_lengths_without_sequences_are_left_out_and_named():
    view = coverage("associate", 10, 6, pure=True).view()
    chart, table = view.panels
    assert (chart.series[-1].x, chart.series[-1].y) == ((4, 5, 6), (1, 1, 1))
    assert table.rows[4] == ("associate", 1, 0)
    assert "k = 1, 2, 3" in view.notes[-1]


def test_an_impossible_or_enormous_curve_is_refused():
    with pytest.raises(InputError, match="at least 4 facts"):
        coverage("associate", 10, 3)
    with pytest.raises(InputError, match="whole curve"):
        coverage("train", 10_000, 2000)
