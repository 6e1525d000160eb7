import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ialg.stats import Z, mean, paired, wilson


@given(st.integers(1, 5000), st.floats(0, 1))
def test_wilsons_ends_are_the_shares_that_the_score_test_just_rejects(n, share):
    found = wilson(round(share * n), n)
    assert 0 <= found.low <= found.value <= found.high <= 1
    for end in (found.low, found.high):
        assert (found.value - end) ** 2 == pytest.approx(Z**2 * end * (1 - end) / n, abs=1e-12)


@pytest.mark.parametrize("n", [32, 256])
@pytest.mark.parametrize("cells", [(0.3, 0.02, 0.6, 0.08), (0.9, 0.02, 0.03, 0.05), (0.25,) * 4])
def test_the_paired_interval_covers_the_true_change_95_times_in_100(n, cells):
    draws = np.random.default_rng(0).choice(4, (1500, n), p=cells)  # both, after, before, neither
    found = [paired(row < 2, row % 2 == 0) for row in draws]
    covered = np.mean([e.low <= cells[1] - cells[2] <= e.high for e in found])
    few_change = n * (cells[1] + cells[2]) < 5  # then it errs on the wide side
    assert 0.93 < covered <= (1 if few_change else 0.98)


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1))
def test_a_paired_interval_has_width_holds_its_value_and_mirrors(trials):
    after, before = np.array(trials).T
    found, mirrored = paired(after, before), paired(before, after)
    assert -1 - 1e-9 <= found.low <= found.value <= found.high <= 1 + 1e-9
    assert found.high - found.low > 0
    assert found.low == pytest.approx(-mirrored.high)


def test_pairing_narrows_the_interval():
    before = np.arange(200) < 100
    after = np.arange(200) < 95
    together, apart = paired(after, before), paired(after[::-1], before)
    assert together.value == apart.value and together.high < 0 < apart.high


def test_too_few_trials_give_no_figure():
    assert np.isnan(wilson(0, 0).value) and np.isnan(paired(*np.empty((2, 0), bool)).low)
    assert mean(np.array([2.0])).value == 2 and np.isnan(mean(np.array([2.0])).low)
    assert mean(np.array([1.0, 3.0])).high == pytest.approx(2 + Z)
