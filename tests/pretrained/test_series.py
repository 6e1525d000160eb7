"""A Trainer's output folder, opened as a run."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import ialg
from ialg import InputError, measure, open_run
from ialg.pretrained import loading
from ialg.pretrained.series import by_step
from ialg.results import to_json
from ialg.runs.summary import summarise
from tests.pretrained.folders import original, write_model, write_series


@pytest.fixture
def own(series, tmp_path):
    return shutil.copytree(series, tmp_path / "own")


def edit_state(folder, **changes):
    file = folder / "checkpoint-40/trainer_state.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.parametrize("layout", ["gpt2", "llama", "qwen3"])
def test_info_has_the_steps_the_shape_and_the_logged_loss(layout, tmp_path):
    summary = summarise(write_series(tmp_path, (10, 100), layout))
    assert (summary.steps, summary.state, summary.layers) == ([10, 100], "finished", 3)
    assert summary.parameters == original(tmp_path / "checkpoint-10").num_parameters()
    assert summary.measures == {"loss": 1, "eval_loss": 2}
    loss, held_out = summary.charts[0].series
    assert (loss.x, held_out.x, held_out.y) == ((5, 10, 95, 100), (10, 100), (20, 2))


def test_opening_a_series_loads_neither_torch_nor_transformers(series):
    code = (
        f"import sys; from ialg.runs.summary import summarise; summarise({str(series)!r}); "
        "print({'torch', 'transformers'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_step_gives_that_checkpoints_figures_however_it_is_named(series):
    alone = measure("heads", model=str(series / "checkpoint-20"))
    results = [
        measure("heads", series, 20),
        measure("heads", model=str(series), step=20),
        measure("heads", series / "checkpoint-20"),
    ]
    for result in results:
        assert result.n == 16 and np.array_equal(result.scores, alone.scores)
    assert str(results[0].measured_on).startswith("output at step 20;")
    assert measure("heads", series).measured_on.step == 40


def test_a_result_reproduces_with_a_runs_default_size_too(series):
    data, again = to_json(measure("eval", series, 10, n=512, facts=16, dist="repeat")), {}
    exec(data["reproduce"]["python"], again)
    assert to_json(again["result"]) == data


def test_a_measure_through_training_is_each_checkpoints_own(series):
    history = measure("heads-history", series, score="prefix-matching")
    assert history.steps == (10, 20, 40)
    for step, scores in zip(history.steps, history.scores, strict=True):
        alone = measure("heads", model=str(series / f"checkpoint-{step}"))
        assert np.array_equal(scores, alone.scores)
    assert measure("eval-history", series, 20, ablate=["1.1"], n=8).steps == (10, 20)


def test_few_checkpoints_stay_in_memory(tmp_path):
    measure("heads-history", write_series(tmp_path, range(10, 70, 10)), n=2)
    assert len(loading._LOADED) == 4


def test_the_final_model_beside_the_checkpoints_is_the_model_until_steps_are_asked_for(own):
    shutil.copytree(own / "checkpoint-20", own, dirs_exist_ok=True)
    final = measure("heads", model=str(own), n=2).measured_on
    assert (final.step, final.weights) == (None, measure("heads", own, 20).measured_on.weights)
    assert measure("heads-history", model=str(own), n=2).steps == (10, 20, 40)


def test_a_series_is_followed_while_a_trainer_writes_and_deletes_its_checkpoints(own, tmp_path):
    edit_state(own, max_steps=80)
    run = open_run(own)
    log = run.metrics()
    assert (run.state(), log.refresh()) == ("stopped", False)
    later = write_series(tmp_path / "later", (10, 20, 40, 80)) / "checkpoint-80"
    shutil.copytree(later, own / later.name, ignore=shutil.ignore_patterns("*.safetensors"))
    assert run.steps() == [10, 20, 40]
    shutil.copy(later / "model.safetensors", own / later.name)
    shutil.rmtree(own / "checkpoint-10")
    assert (run.steps(), run.state(), log.refresh()) == ([20, 40, 80], "finished", True)
    assert log.at("loss", 80) == 1.25


def test_a_log_keeps_a_nan_and_leaves_out_the_closing_mean(own):
    entries = [
        {"step": 1, "loss": 3.0, "note": "text"},
        {"step": 2, "loss": float("nan")},
        {"step": 2, "train_loss": 9.0, "train_runtime": 5.0},
    ]
    edit_state(own, log_history=entries, total_flos=2e9)
    log = open_run(own).metrics()
    assert log.names == ["loss"] and np.array_equal(log.curve("loss")[1], [3, np.nan], True)
    assert summarise(own).flop == 2e9


@pytest.mark.parametrize(
    "text", ["{", "[]", '{"log_history": [{"loss": 1}]}', '{"log_history": 3}']
)
def test_a_damaged_log_is_named(own, text):
    (own / "checkpoint-40/trainer_state.json").write_text(text)
    with pytest.raises(InputError, match=r"checkpoint-40/trainer_state\.json"):
        summarise(own)


def test_checkpoints_need_neither_a_log_nor_a_tokenizer_of_their_own(own):
    for file in [*own.glob("*/trainer_state.json"), *own.glob("*/tokenizer*")]:
        file.replace(own / file.name) if "tokenizer" in file.name else file.unlink()
    assert summarise(own).measures == {} and measure("heads", own, 10, n=2).scores.any()


@pytest.mark.parametrize(
    ("names", "steps", "left_out"),
    [
        ("main step0 step1000 step512", [0, 512, 1000], ""),
        ("step20-tokens4B step-3 step10-tokens2B", [10, 20], "step-3"),
        ("stage2-step5 stage1-step5 stage1-step9", [5, 9], "stage2-step5"),
        (
            "checkpoint-5 tmp-checkpoint-9 checkpoint-5-copy",
            [5],
            "checkpoint-5-copy tmp-checkpoint-9",
        ),
    ],
)
def test_steps_are_read_from_names_and_two_series_are_never_mixed(names, steps, left_out):
    found, others = by_step(tuple(names.split()))
    assert (list(found), others) == (steps, left_out.split())


def test_what_a_series_or_a_single_model_cannot_do_is_refused(series, tmp_path):
    single = series / "checkpoint-10"
    for attempt, message in [
        (lambda: measure("heads", series, 15), "no checkpoint at step 15. The nearest is 10"),
        (lambda: measure("heads", model=str(single), step=10), "no checkpoints by step"),
        (lambda: measure("heads-history", model=str(single)), "no checkpoints by step"),
        (lambda: open_run(single), "is one pretrained model"),
        (lambda: ialg.export_run(series, tmp_path / "out"), "as they are"),
        (lambda: ialg.fork(series, 10, tmp_path / "out"), "trains only its own"),
    ]:
        with pytest.raises(InputError, match=message):
            attempt()


def test_function_vector_effects_through_training_are_each_checkpoints_own(tmp_path):
    for step in (1, 2):
        write_model(tmp_path / f"step{step}", seed=step, max_position_embeddings=128)
    history = measure("heads-history", tmp_path, score="function-vector", n=2)
    alone = measure("function-vectors", tmp_path, 1, n=2, heads=2)
    assert history.scores[0] == pytest.approx(alone.effects, abs=1e-7)
    assert not np.allclose(*history.scores, atol=1e-6)
