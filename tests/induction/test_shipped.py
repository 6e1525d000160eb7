import zlib

import pytest
from msgspec.structs import replace

from ialg import measure, open_run
from ialg.induction.tracking import SEED
from ialg.runs.places import SHIPPED_NAMES
from ialg.training.recipes import make_config

NAMES = [name for name in SHIPPED_NAMES if name.startswith("induction")]
TEXT_NAMES = [name for name in SHIPPED_NAMES if name.startswith("text")]


@pytest.mark.parametrize("name", NAMES)
def test_a_shipped_run_is_its_presets_and_its_curves_are_its_weights(name):
    run, preset = open_run(name), make_config(name)
    assert replace(run.config, machine=preset.machine) == preset
    assert len(run.steps()) >= 10 and run.steps()[-1] == preset.steps
    for step in (run.steps()[len(run.steps()) // 2], preset.steps):
        tracked = measure("phase-change", run, step).runs[0]
        score = measure("icl", run, step, n=64, seed=SEED).score.value
        assert score == pytest.approx(tracked.score[-1], abs=1e-4)


def test_prefix_matching_needs_training_and_a_second_layer():
    trained, untrained, shallow = (
        measure("heads", run, step, score="prefix-matching", n=32).scores
        for run, step in (("induction", None), ("induction", 0), ("induction-1l", None))
    )
    assert trained[1].max() > 0.6
    assert max(trained[0].max(), untrained.max(), shallow.max()) < 0.2


def test_the_induction_heads_match_at_every_distance_and_not_at_a_fixed_one():
    for passage in ("abcd", "abcdefghijklmnop", "abcdefghijklmnopqrstuvwxyz01234"):
        seen = measure("attention", "induction", text=passage * 2)
        assert seen.scores["prefix-matching"].max() > 0.6
        assert seen.predictions[-3:-1] == tuple(passage[-2:])


@pytest.mark.parametrize("name", TEXT_NAMES)
def test_a_shipped_text_run_is_its_presets_and_its_curves_are_its_weights(name):
    # Each Python has its own standard library, so the texts' digests are not compared.
    run, preset = open_run(name), make_config(name, settings=["task.text=manual"])
    assert replace(run.config, machine=preset.machine, task=preset.task) == preset
    assert all(run.config.task[key] == preset.task[key] for key in ("vocabulary", "score_length"))
    tracked = measure("phase-change", run).runs[0]
    score = measure("icl", run, n=preset.tracking.sequences, seed=SEED).score.value
    assert score == pytest.approx(tracked.score[-1], abs=1e-3)
    matching = measure("heads", run, n=16).scores.max()
    assert (matching < 0.1 and score > -0.1) if name == "text-1l" else (score < -0.3)
    assert "Python Software Foundation" in (run.path / "task/NOTICE.txt").read_text("utf-8")


def test_on_real_text_the_induction_circuit_carries_the_score():
    only = ["one-layer", "induction-head", "mechanism"]
    found = measure("report", "text", only=only, size=0.1).findings
    assert [finding.holds for finding in found] == [True] * 3 and found[1].measured > 0.6
    held = measure("induction-ablation", "text", n=16, controls=1, hold_patterns=True)
    assert (
        held.induction.removed > 0.8 > 0.2 > max(held.outside.removed, held.previous_token.removed)
    )
    right, wrong, new = (kind.fall for kind in measure("passage", "text", n=16).kinds)
    assert right.low > 0.7 > 0.3 > max(wrong.high, new.high)


def test_the_text_runs_add_at_most_15_mb_to_the_wheel():
    files = [file for name in TEXT_NAMES for file in open_run(name).path.rglob("*.*")]
    assert sum(len(zlib.compress(file.read_bytes(), 1)) for file in files) <= 15e6
