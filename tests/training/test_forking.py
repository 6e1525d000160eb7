import shutil

import pytest
import torch
from typer.testing import CliRunner

import ialg
from ialg.errors import InputError
from ialg.runs.folder import open_run
from ialg.runs.summary import summarise
from ialg.runs.weights import load_model
from ialg.training.estimate import estimate
from ialg.training.forking import fork_config
from ialg.training.loop import resume, train
from ialg.training.recipes import make_config
from ialg.training.schedule import FORK_WARMUP, rate_factor
from ialg_tui.cli import app

ABLATE = 'interventions=[{part="1.0", action="ablate"}]'


def same_weights(one, other):
    return all(
        map(torch.equal, one.state_dict().values(), other.state_dict().values(), strict=True)
    )


def test_the_twin_of_step_0_is_its_parent_again(tiny_run, tmp_path):
    twin = ialg.fork(tiny_run, 0, tmp_path)
    assert (tmp_path / "metrics.jsonl").read_text() == (tiny_run.path / "metrics.jsonl").read_text()
    assert same_weights(load_model(twin), load_model(tiny_run))


def test_a_fork_branches_from_its_parent_and_then_needs_it_no_more(tiny_run, contents, tmp_path):
    parent = open_run(shutil.copytree(tiny_run.path, tmp_path / "parent"))
    step = parent.steps()[2]
    config = fork_config(parent, step, ["stages.1.data.mix=0.1"])
    whole = train(config, tmp_path / "whole")
    broken = train(config, tmp_path / "broken", interrupted=lambda: True)
    cost = estimate(config, tmp_path)
    assert contents(parent.path) == contents(tiny_run.path)
    shutil.rmtree(parent.path)
    assert contents(resume(broken).path).items() >= contents(whole.path).items()

    assert same_weights(load_model(whole, step), load_model(tiny_run, step))
    ours, theirs = whole.metrics(), whole.parent_metrics()
    assert ours.curve("loss")[0][[0, -1]].tolist() == [step, 40]
    assert ours.at("loss", step) == theirs.at("loss", step)
    assert ours.at("loss", 40) != theirs.at("loss", 40) == tiny_run.metrics().at("loss", 40)
    assert (ours.stage_starts(), ours.at("flop", 40)) == ([(10, 1)], theirs.at("flop", 40))
    assert cost.tokens == (40 - step) * 400
    summary = summarise(whole.path)
    assert (summary.fork.step, summary.fork.changes) == (step, ("stages.1.data.mix=0.1",))
    assert [series.name for series in summary.charts[0].series][:2] == ["loss", "parent's loss"]


def test_a_fork_keeps_its_parents_schedule_unless_it_goes_past_it():
    parent = open_run("demo").config
    inside, past = fork_config("demo", 15194, steps=100), fork_config("demo", steps=1000)
    step = 15194 + FORK_WARMUP
    assert rate_factor(inside, 15194) < rate_factor(inside, step) == rate_factor(parent, step) < 1
    assert (inside.steps, past.steps, rate_factor(past, 17_600)) == (15_294, 18_500, 1)
    assert rate_factor(past, 18_499) < 0.01


def test_a_fork_keeps_the_limit_on_memory_that_its_parent_was_given(tiny, tiny_run, tmp_path):
    parent = train(tiny("machine.pass_tokens=120", "steps=1"), tmp_path)
    assert [fork_config(run).machine.pass_tokens for run in (parent, tiny_run)] == [120, 0]


def test_a_fork_of_a_fork_can_bring_an_ablated_head_back(tiny_run, tmp_path):
    ablated = ialg.fork(tiny_run, out=tmp_path / "a", settings=ABLATE, steps=2)
    back = ialg.fork(ablated, out=tmp_path / "b", settings="interventions=[]", steps=1)
    heads = [
        load_model(r, s).blocks[1].attn.out.weight[:, :8] for r, s in ((ablated, 42), (back, 42))
    ]
    assert ablated.config.trained_with(42) == "trained with 1.0 ablated to zero from step 40"
    assert not heads[0].any()
    assert torch.equal(heads[1], load_model(tiny_run).blocks[1].attn.out.weight[:, :8])
    assert back.parent_metrics().curve("loss")[0][[0, -4, -3, -1]].tolist() == [0, 34, 40, 42]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.heads=4", "cannot change the model"),
        ("optimiser.warmup=0.02", "would do nothing"),
        ("steps=100", "--steps"),
        ("fork.step=1", "--step"),
        ("stages.0.data.mix=0.2", "earlier stage"),
        ('interventions=[{part="0.0", action="freeze", end=10}]', "would never have"),
    ],
)
def test_a_change_that_cannot_apply_is_refused(tiny_run, setting, message):
    with pytest.raises(InputError, match=message):
        fork_config(tiny_run, tiny_run.steps()[-2], [setting])


def test_a_fork_is_neither_put_in_its_parent_nor_trained_from_nothing(tiny_run, tmp_path):
    with pytest.raises(InputError, match="never touches"):
        ialg.fork(tiny_run, out=tiny_run.path / "fork")
    fork = ialg.fork(tiny_run, out=tmp_path, steps=1)
    with pytest.raises(InputError, match="ialg fork"):
        make_config(file=fork.path / "run.toml")


def test_the_command_trains_the_twin_and_compares_them(tiny_run, tmp_path, monkeypatch):
    monkeypatch.setattr("ialg.training.parallel.cores", lambda: 1)
    words = ["fork", str(tiny_run.path), "--set", ABLATE, "--steps", "2", "--twin"]
    result = CliRunner().invoke(app, [*words, "--out", str(tmp_path / "f")], catch_exceptions=False)
    assert "Paired differences from interventions=none: interventions=1.0" in result.stdout
    fork, twin = (open_run(tmp_path / name) for name in ("f", "f-twin"))
    assert (twin.config.fork.changes, twin.steps(), fork.steps()) == ((), *[[40, 41, 42]] * 2)


def test_a_change_to_a_stage_that_the_fork_never_reaches_is_refused(tiny_run):
    with pytest.raises(InputError, match=r"ends at step 10, before stages\.1 begins"):
        fork_config(tiny_run, 0, ["stages.1.data.mix=0.2"], steps=10)
    assert fork_config(tiny_run, 0, ["stages.1.data.mix=0.2"], steps=11).steps == 11
    assert fork_config(tiny_run, 0, ["stages.0.share=0.1", "stages.1.data.mix=0.2"], steps=10)


@pytest.mark.parametrize("settings", [[], ["--set", "batch_tokens=400"]])
def test_a_fork_that_changes_nothing_gets_no_twin(tiny_run, tmp_path, settings):
    words = ["fork", str(tiny_run.path), *settings, "--twin", "--out", str(tmp_path / "f")]
    assert "the twin itself" in CliRunner().invoke(app, words).output
    assert not list(tmp_path.iterdir())
