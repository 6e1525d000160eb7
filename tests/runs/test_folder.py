import json
import os
import shutil
import sys
from pathlib import Path

import pytest
import torch

from ialg.errors import InputError
from ialg.runs.folder import open_run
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
        ("format = 1", "format = 2\nnovelty = 1", "Upgrade ialg"),
        ("format = 1", "format = ", "not valid TOML"),
        ("layers = 2", "layers = 1000000000", "config.model.layers"),
        ("vocabulary = 19", "vocabulary = 2", "smaller than the task's"),
        ('name = "algebra"', 'name = "os:system"', "Unknown task"),
    ],
)
def test_a_damaged_manifest_says_what_is_wrong(copy, old, new, message):
    edit(copy, old, new)
    with pytest.raises(InputError, match=message):
        open_run(copy.path)


def test_a_manifest_cannot_claim_more_memory_than_its_weights_fill(copy):
    edit(copy, "\nwidth = 16\n", "\nwidth = 8192\n")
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
