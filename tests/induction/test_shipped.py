import pytest
from msgspec.structs import replace

from ialg import measure, open_run
from ialg.induction.tracking import SEED
from ialg.runs.places import SHIPPED_NAMES
from ialg.training.recipes import make_config

NAMES = [name for name in SHIPPED_NAMES if name.startswith("induction")]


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
