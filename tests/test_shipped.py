"""The shipped algebra runs. Their bars leave room for these tests' few sequences."""

import pytest
from msgspec.structs import replace

import ialg
from ialg.algebra.tracking import SEED
from ialg.runs import places
from ialg.training.recipes import make_config


@pytest.mark.parametrize("name", ["demo", "natural"])
def test_a_shipped_run_is_its_presets_and_its_curves_are_its_weights(name):
    run, preset = ialg.open_run(name), make_config(name)
    assert replace(run.config, machine=preset.machine) == preset
    assert (run.steps()[0], run.steps()[-1]) == (0, preset.steps)
    for step in run.steps()[::8]:
        measured = ialg.measure("eval", run, step, dist="cancel", n=128, seed=SEED).results[0]
        assert measured.accuracy == pytest.approx(run.metrics().at("cancel", step), abs=0.01)


def test_the_shipped_runs_keep_their_budgets():
    files = [file for name in places.SHIPPED_NAMES for file in (places.SHIPPED / name).rglob("*.*")]
    assert sum(file.stat().st_size for file in files) <= 60e6
    demo = ialg.open_run("demo")
    assert len(demo.steps()) >= 30
    assert demo.metrics().at("flop", demo.config.steps) <= 7.7e14
    assert not ialg.open_run("natural").metrics().stage_starts()


@pytest.mark.parametrize(
    ("dist", "facts", "bar"),
    [
        ("copy", 50, 0.98),
        ("commute", 50, 0.98),
        ("identity", 50, 0.98),
        ("cancel", 25, 0.95),
        ("associate", 10, 0.5),
        ("holdout", 50, 0.83),
        ("holdout", 200, 0.97),
    ],
)
def test_the_demo_has_each_mechanism(dist, facts, bar):
    measured = ialg.measure("eval", "demo", dist=dist, facts=facts, n=8000 // facts).results[0]
    assert measured.high >= bar > measured.chance


@pytest.mark.parametrize("kind", ["closure", "elimination"])
def test_the_demo_has_each_subspace(kind):
    found = ialg.measure("subspace", "demo", kind=kind, layer=3, n=512, updates=100)
    assert found.accuracy > 0.9 > 0.5 > max(found.controls.values())


def test_three_heads_do_the_demos_copying():
    best = ialg.measure("heads", "demo", score="copy-effect", n=64).joint[-1]
    assert len(best.heads) == 3 and best.effect > 0.8
    without = ialg.measure("eval", "demo", dist="copy", n=64, ablate=list(best.heads)).results[0]
    assert without.high < 0.6
