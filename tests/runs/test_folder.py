import json
import os
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
import tomli_w
import torch
from msgspec.structs import replace

from ialg.errors import InputError
from ialg.runs.folder import open_run
from ialg.runs.places import known_runs, runs_folder
from ialg.runs.weights import load_model, read_tensors, write_tensors

STORED = Path(__file__).with_name("format-1")


@pytest.fixture
def copy(tiny_run, tmp_path):
    return open_run(shutil.copytree(tiny_run.path, tmp_path / "copy"))


def edit(run, old, new):
    file = run.path / "run.toml"
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_a_run_of_format_1_opens_whole_and_resumes(tmp_path):
    from ialg.training.loop import resume

    expected = json.loads(STORED.with_suffix(".json").read_text())
    run = open_run(shutil.copytree(STORED, tmp_path / "old"))
    assert (run.state(), run.steps()) == ("stopped", expected["steps"])
    assert run.metrics().curve("loss")[1].tolist() == expected["loss"]
    logits = load_model(run)(torch.tensor([expected["tokens"]]))[0, -1]
    assert logits.tolist() == pytest.approx(expected["logits"], abs=1e-5)
    assert resume(run).state() == "finished"


def test_a_missing_run_or_step_names_the_nearest(tiny_run):
    with pytest.raises(InputError, match=r"no checkpoint at step 39\. The nearest is 40"):
        load_model(tiny_run, 39)
    with pytest.raises(InputError, match="Unknown run 'nothing'"):
        open_run("nothing")
    with pytest.raises(InputError, match=r"has no run\.toml"):
        open_run(tiny_run.path / "steps")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 2", "format = 3\nnovelty = 1", "Upgrade ialg"),
        ("format = 2", "format = ", "not valid TOML"),
        ("layers = 2", "layers = 1000000000", "config.model.layers"),
        ("vocabulary = 19", "vocabulary = 2", "smaller than the task's"),
        ('name = "algebra"', 'name = "os:system"', 'task.name is "os:system"'),
    ],
)
def test_a_damaged_manifest_says_what_is_wrong(copy, old, new, message):
    edit(copy, old, new)
    with pytest.raises(InputError, match=message):
        open_run(copy.path)


def test_a_manifest_cannot_claim_more_memory_than_its_weights_fill(tmp_path):
    copy = open_run(shutil.copytree(STORED, tmp_path / "old"))
    edit(copy, "\nwidth = 8\n", "\nwidth = 8192\n")
    with pytest.raises(InputError, match="has shape"):
        load_model(open_run(copy.path))


@pytest.mark.skipif(sys.platform != "linux", reason="other file systems refuse such a name")
def test_a_folder_whose_name_is_not_utf8_is_not_called_damaged(copy):
    path = copy.path.rename(copy.path.with_name(os.fsdecode(b"caf\xe9")))
    with pytest.raises(InputError, match="path is not UTF-8"):
        load_model(open_run(path))


def test_a_truncated_checkpoint_leaves_the_others_usable(copy):
    os.truncate(copy.checkpoint(40), 1000)
    with pytest.raises(InputError, match=r"000040\.safetensors is damaged"):
        load_model(copy)
    assert load_model(copy, 0).config == copy.config.model


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda weights: weights.pop("embed.weight"), "embed.weight is missing"),
        (lambda weights: weights.update(extra=torch.ones(1)), "extra is not part"),
        (lambda weights: weights["embed.weight"].fill_(torch.nan), "not finite"),
    ],
)
def test_every_tensor_is_accounted_for(copy, change, message):
    weights, _ = read_tensors(copy.checkpoint(40))
    change(weights)
    write_tensors(copy.checkpoint(40), weights)
    with pytest.raises(InputError, match=message):
        load_model(copy)


def test_a_run_deleted_while_open_says_so(copy):
    metrics = copy.metrics()
    shutil.rmtree(copy.path)
    assert not metrics.refresh()
    assert metrics.at("tokens", 40) == 16_000
    with pytest.raises(InputError, match="moved or deleted"):
        load_model(copy)


def test_what_is_derived_from_a_read_only_run_goes_to_the_users_folder(copy, monkeypatch):
    assert copy.derived("subspaces") == copy.path / "subspaces"
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    assert copy.derived("subspaces").is_relative_to(os.environ["IALG_HOME"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seed = 0", "seed = 5", "seed is 5 and was 0"),
        ("heads = 2", "heads = 4", "model.heads is 4 and was 2"),
        ("matrix_rate = 0.01", "matrix_rate = 0.1", "matrix_rate is 0.1 and was 0.01"),
        ("unique = 0.65", "unique = 0.65\nmix = 0.1", "stages.1.data.mix is 0.1 and was missing"),
        ("interventions = []", 'interventions = [{part = "0.0", action = "ablate"}]', "missing"),
    ],
)
def test_an_edited_manifest_is_refused_by_the_key(copy, old, new, message):
    edit(copy, old, new)
    with pytest.raises(InputError, match=f"{message}.*ialg fork"):
        open_run(copy.path)


def test_comments_and_line_ends_are_not_edits(copy):
    edit(copy, "seed = 0", "seed   = 0  # my favourite")
    edit(copy, "\n", "\r\n")
    assert load_model(open_run(copy.path)).config == copy.config.model


def test_a_checkpoint_of_another_run_or_step_is_refused(copy, tmp_path):
    from ialg.training.loop import train

    other = train(replace(copy.config, seed=1), tmp_path / "other", interrupted=lambda: True)
    shutil.copy(other.checkpoint(1), copy.checkpoint(1))
    with pytest.raises(InputError, match="seed is 0 and was 1"):
        load_model(copy, 1)
    shutil.copy(copy.checkpoint(0), copy.checkpoint(40))
    with pytest.raises(InputError, match="holds the weights of step 0"):
        load_model(copy, 40)


def test_a_run_of_format_1_that_lost_a_stage_says_so(tmp_path):
    from ialg.training.loop import resume

    file = shutil.copytree(STORED, tmp_path / "old") / "run.toml"
    table = tomllib.loads(file.read_text())
    del table["config"]["stages"][1]
    file.write_text(tomli_w.dumps(table))
    with pytest.raises(InputError, match="no longer has"):
        resume(file.parent)


def test_a_users_run_with_a_shipped_name_is_listed_and_opens(tiny_run, tmp_path, monkeypatch):
    own = shutil.copytree(tiny_run.path, runs_folder() / "demo")
    opened = [open_run(name) for name, path in known_runs().items() if path.name == "demo"]
    assert [(run.path == own, run.shipped) for run in opened] == [(True, False), (False, True)]
    monkeypatch.chdir(own.parent)
    assert open_run(open_run(opened[1].path).reference).shipped
