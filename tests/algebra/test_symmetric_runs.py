"""The shipped runs with symmetric weights."""

import zlib

import pytest
from msgspec.structs import replace

import ialg
from ialg.algebra.tracking import SEED
from ialg.runs.places import SHIPPED
from ialg.training.recipes import make_config

NAMES = ["ordinary"]


@pytest.mark.parametrize("name", NAMES)
def test_a_run_is_its_presets_and_its_curves_are_its_weights(name):
    run, preset = ialg.open_run(name), make_config(name)
    assert replace(run.config, machine=preset.machine) == preset
    for step in (run.steps()[2], preset.steps):
        n = preset.tracking.sequences
        measured = ialg.measure("eval", run, step, dist="cancel", n=n, seed=SEED).results[0]
        assert measured.accuracy == pytest.approx(run.metrics().at("cancel", step), abs=0.02)


@pytest.mark.parametrize("name", NAMES)
def test_tied_weights_take_little_room_in_the_wheel(name):
    files = sorted((SHIPPED / name / "steps").iterdir())
    assert len(files) * len(zlib.compress(files[-1].read_bytes())) < 5e6


def test_ordinary_learns_closure_from_the_papers_data_with_no_help_but_symmetry():
    run = ialg.open_run("ordinary")
    config = run.config
    assert [stage.data for stage in config.stages] == [{"mix": 0.7}]
    assert (config.answer_weight, config.optimiser.last_gain) == (1, 1)
    assert (config.locality.toll, config.locality.skip_dropout) == (0, 0)
    assert run.metrics().at("closure_strict", config.steps) > 0.9
