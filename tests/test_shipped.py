"""The shipped algebra runs. Each bar is what so few sequences can show."""

import re
from pathlib import Path

import pytest
from msgspec.structs import replace

import ialg
from ialg.algebra.tracking import SEED
from ialg.runs import places
from ialg.training.recipes import make_config

MANUAL = (Path(__file__).parents[1] / "docs" / "results.md").read_text("utf-8")


@pytest.mark.parametrize("name", ["demo", "natural"])
def test_a_shipped_run_is_its_presets_and_its_curves_are_its_weights(name):
    run, preset = ialg.open_run(name), make_config(name)
    assert replace(run.config, machine=preset.machine) == preset
    assert (run.steps()[0], run.steps()[-1]) == (0, preset.steps)
    for step in run.steps()[::8]:
        measured = ialg.measure("eval", run, step, dist="cancel", n=128, seed=SEED).results[0]
        assert measured.accuracy == pytest.approx(run.metrics().at("cancel", step), abs=0.01)


def test_the_shipped_runs_keep_their_budgets():
    names = [
        name for name in places.SHIPPED_NAMES if name.startswith(("demo", "natural", "induction"))
    ]
    files = [file for name in names for file in (places.SHIPPED / name).rglob("*.*")]
    trained = [file for file in files if file.parent.name not in ("results", "subspaces")]
    assert sum(file.stat().st_size for file in trained) <= 60e6
    assert sum(file.stat().st_size for file in set(files) - set(trained)) <= 2e6
    demo = ialg.open_run("demo")
    assert len(demo.steps()) >= 30
    assert demo.metrics().at("flop", demo.config.steps) <= 7.7e14
    assert not ialg.open_run("natural").metrics().stage_starts()


@pytest.mark.parametrize(
    ("dist", "facts", "n", "bar"),
    [
        ("copy", 50, 256, 0.97),
        ("commute", 50, 256, 0.95),
        ("identity", 50, 256, 0.97),
        ("cancel", 25, 256, 0.97),
        ("associate", 10, 1024, 0.6),
        ("holdout", 50, 384, 0.76),
        ("holdout", 200, 96, 0.9),
    ],
)
def test_the_demo_clears_each_bar_with_its_whole_interval_and_the_manual_has_it_right(
    dist, facts, n, bar
):
    measured = ialg.measure("eval", "demo", dist=dist, facts=facts, n=n).results[0]
    assert measured.low >= bar
    row = re.search(
        rf"^\| {dist.replace('holdout', 'hold-out')} \| {facts} \| ([\d.]+)", MANUAL, re.M
    )
    assert measured.low <= float(row[1]) <= measured.high


@pytest.mark.parametrize(("kind", "logits_carry_it"), [("closure", False), ("elimination", True)])
def test_the_demo_has_each_subspace(kind, logits_carry_it):
    found = ialg.measure("subspace", "demo", kind=kind, layer=3, n=256, updates=60)
    controls = dict(found.controls)
    assert (controls.pop("unembedding") > 0.6) == logits_carry_it
    assert found.low > 0.9 and max(controls.values()) < 0.5


def test_one_head_is_specific_to_copying_and_three_carry_any_answer():
    heads = ("3.4", "3.0", "3.1")
    effects = ialg.measure("copy-control", "demo", heads=heads, n=64).effects
    assert effects["copy"]["3.4"].low > 0.4 and effects["identity"]["3.4"].high < 0.2
    assert all(effects[source][" ".join(heads)].low > 0.8 for source in ("copy", "identity"))
    without = ialg.measure("eval", "demo", dist="copy", n=64, ablate=heads).results[0]
    assert without.high < 0.6


def test_the_demo_steers_in_the_layer_before_the_last_and_not_at_the_papers_site():
    found = ialg.measure("steering", "demo", n=48, scales=[1], facts=50)
    assert found.in_last_layer.rates["operand"].high < 0.6
    assert found.directions["component"].layer == 2
    assert found.directions["component"].rates["operand"].low > 0.7


@pytest.mark.parametrize(("step", "holds"), [(1934, True), (13234, False)])
def test_a_head_of_the_demo_promotes_the_operands_until_the_last_mlp_takes_over(step, holds):
    (row,) = ialg.measure("report", "demo", step, only=["query-promotion"], size=0.1).findings
    assert row.holds is holds and ("mlp.3 promotes both more" in row.detail) is not holds
