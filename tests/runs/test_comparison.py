from math import isnan

import numpy as np
import pytest
from msgspec.structs import replace

from ialg.runs.comparison import compare
from ialg.runs.folder import Manifest
from ialg.runs.summary import summarise
from ialg.runs.writer import append_metrics, create_run
from ialg.stats import student
from ialg.training.forking import fork_config


@pytest.fixture
def write(tiny_run, tmp_path):
    """Writes a run whose copying rises evenly from chance to 1, over 100 steps around `onset`."""
    chance = tiny_run.task.chance_levels["copy"]

    def one(name, onset, last=1000, **changes):
        config = replace(tiny_run.config, steps=1000, **changes)
        with create_run(tmp_path / name, Manifest(config=config)) as run:
            for step in range(0, last + 1, 40):
                copy = float(np.interp(step, [onset - 50, onset + 50], [chance, 1]))
                append_metrics(run, {"step": step, "loss": onset / 100, "copy": copy})
        return run

    return one


@pytest.mark.parametrize(("n", "t"), [(2, 12.7062), (3, 4.3027), (5, 2.7764), (31, 2.0423)])
def test_students_interval_is_that_of_the_tables(n, t):
    values = np.random.default_rng(0).normal(size=n)
    half = t * values.std(ddof=1) / n**0.5
    assert student(values).high - values.mean() == pytest.approx(half, rel=1e-4)


def test_onsets_fall_between_measurements_and_differences_pair_the_seeds(write, tmp_path):
    for seed, onset in enumerate([310, 505, 700]):
        write(f"a-{seed}", onset, seed=seed)
        write(f"b-{2 - seed}", onset - 100 - seed, seed=seed, answer_weight=1.0)
    write("b-3", 5000, seed=3, answer_weight=1.0)
    result = compare(tmp_path)
    first, second = ({o.measure: o for o in arm.outcomes} for arm in result.arms)
    assert [arm.name for arm in result.arms] == ["answer_weight=4.0", "answer_weight=1.0"]
    assert first["copy"].onset.value == pytest.approx(505)
    assert (second["copy"].final.n, second["copy"].onset.n, first["loss"].onset) == (4, 3, None)
    change = result.differences[0].outcomes[-1].onset
    assert (change.value, change.high) == pytest.approx((-101, -101 + 4.3027 / 3**0.5), abs=1e-3)
    band = result.arms[0].curves["loss"]
    assert (band.low[0], band.y[0], band.high[0]) == pytest.approx((3.1, 5.05, 7))


def test_an_arm_ends_with_its_shortest_run_and_counts_a_repeat_once(write, tmp_path):
    runs = write("a", 100), write("b", 200, last=400, seed=1), write("c", 100)
    result = compare(runs)
    assert (result.arms[0].step, result.arms[0].seeds) == (400, (0, 1))
    assert "c repeats a, and is left out." in result.notes
    assert isnan(compare(runs[0]).arms[0].outcomes[0].final.low)
    assert result.view().panels


def test_arms_without_a_seed_in_common_are_said_to_have_no_difference(write):
    runs = write("a", 100), write("b", 200, seed=1, answer_weight=1.0)
    assert any("shares no seed" in note for note in compare(runs).notes)
    assert not any("shares no seed" in note for note in compare(runs[0]).notes)


def test_a_skill_that_a_fork_began_with_is_not_passed_off_as_its_own(tiny_run, tmp_path):
    with create_run(tmp_path, Manifest(config=fork_config(tiny_run, steps=10))) as run:
        append_metrics(run, {"step": 40, "loss": 1, "copy": 1, "cancel": 0})
        append_metrics(run, {"step": 50, "loss": 1, "copy": 1, "cancel": 1})
    for result in (compare(run), summarise(run)):
        assert any(note.endswith("its first step stands for that: copy.") for note in result.notes)
