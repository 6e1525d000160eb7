import numpy as np
import pytest

from ialg import InputError, measure
from ialg.induction.topics.phase_change import Course

STEPS = np.arange(0, 1001, 10)


def ramp(start, end, low, high):
    return np.interp(STEPS, [start, end], [low, high])


def test_the_window_runs_from_a_tenth_to_two_thirds_of_the_rise():
    window = Course.of("x", STEPS, ramp(300, 600, 0, -3), ramp(295, 595, 0, 0.9)).window
    assert (window.start, window.end) == (320, 500)
    assert (window.drop, window.share) == pytest.approx((1.8, 0.6))


def test_a_drop_at_another_time_has_no_share_in_the_window():
    assert Course.of("x", STEPS, ramp(700, 800, 0, -3), ramp(300, 400, 0, 0.9)).window.share == 0


def test_an_early_blip_does_not_open_the_window():
    matching = ramp(500, 600, 0, 0.9) + 0.3 * (STEPS == 100)
    assert Course.of("x", STEPS, -matching, matching).window.start >= 500


def test_a_small_rise_has_no_window():
    course = Course.of("x", STEPS, ramp(0, 1000, 0, -1), ramp(300, 400, 0.04, 0.2))
    assert course.window is None and course.steepest_drop(100) == pytest.approx(0.1)


def test_a_run_without_curves_says_so(keyed):
    with pytest.raises(InputError, match="recorded no in-context learning score"):
        measure("phase-change", keyed)
