import csv
import shutil
from pathlib import Path

import msgspec
import pytest
import torch

from ialg.errors import InputError
from ialg.model.init import initialise
from ialg.runs.folder import Manifest
from ialg.runs.weights import load_model, write_tensors
from ialg.runs.writer import create_run
from ialg.saving import check_target


def test_info_gives_the_contracts_fields(cli, tiny_run):
    info, model = cli.json("info", tiny_run.path), load_model(tiny_run)
    assert info["steps"] == tiny_run.steps()
    assert (info["layers"], info["heads"], info["tokens"]) == (2, 2, 40 * 400)
    assert info["parameters"] == sum(weight.numel() for weight in model.parameters())
    assert 1 < info["flop"] / (6 * info["parameters"] * info["tokens"]) < 2


def test_info_draws_curves_under_an_inert_name(cli, tiny_run):
    shutil.copytree(tiny_run.path, name := "[red]x\x1b[2J")
    shown = cli("info", name).stdout
    assert shown.startswith("[red]x\\x1b[2J\n")
    assert "accuracy by step" in shown
    assert "finished, at step 40 of 40" in shown


def test_info_reads_around_damaged_metrics(cli, tiny_run):
    shutil.copytree(tiny_run.path, "run")
    with Path("run/metrics.jsonl").open("a") as file:
        file.write('junk\n{"step":41,"loss":null}\n{"step":4')
    info = cli.json("info", "run")
    assert info["measures"]["loss"] is None
    assert "1 unreadable" in info["notes"][-1]


def test_info_takes_a_run_that_has_recorded_nothing(cli, tiny_run):
    with create_run(Path("new"), Manifest(config=tiny_run.config)):
        assert cli.json("info", "new")["steps"] == []
        assert "running, at step 0" in cli("info", "new").stdout


def test_runs_lists_a_damaged_run_beside_the_whole(cli, tiny_run):
    for name in ("a", "b"):
        shutil.copytree(tiny_run.path, f"all/{name}")
    Path("all/b/run.toml").write_text("[")
    whole, damaged = cli.json("runs", "all")["runs"]
    assert (whole["state"], whole["step"], damaged["state"]) == ("finished", 40, "unreadable")
    assert "not valid TOML" in cli("runs", "all").stdout


def test_metrics_go_to_standard_output_or_a_file(cli, tiny_run):
    text = cli("metrics", tiny_run.path).stdout
    *_, last = csv.DictReader(text.splitlines())
    assert (last["step"], float(last["loss"])) == ("40", tiny_run.metrics().at("loss", 40))
    cli("metrics", tiny_run.path, "--out", "m.csv")
    assert Path("m.csv").read_text() == text


def test_the_lines_that_export_prints_load_the_model_with_equal_logits(cli, tiny_run):
    lines, names = cli("export", tiny_run.path).stdout, {}
    assert "ialg" not in lines
    exec(lines, names)
    tokens = torch.arange(19).repeat(2, 3)
    torch.testing.assert_close(names["model"](tokens), load_model(tiny_run)(tokens))
    assert "already exists" in cli.refusal("export", tiny_run.path)


def test_an_export_that_cannot_be_expressed_leaves_nothing(cli, tiny_run):
    smeared = msgspec.structs.replace(tiny_run.config.model, smeared_keys=True)
    config = msgspec.structs.replace(tiny_run.config, model=smeared)
    with create_run(Path("run"), Manifest(config=config)) as run:
        write_tensors(run.checkpoint(0), initialise(smeared, 0).state_dict())
    assert "model.smeared_keys" in cli.refusal("export", "run")
    assert [path.name for path in Path().iterdir()] == ["run"]


@pytest.mark.parametrize("command", ["info", "metrics", "export", "eval", "runs", "import"])
def test_a_missing_folder_is_named(cli, command):
    assert "no/such" in cli.refusal(command, "no/such")


def test_awkward_paths_get_a_message(cli, tiny_run):
    for command in ("runs", "info"):
        assert "too long" in cli.refusal(command, "x" * 300)
    assert "too long" in cli.refusal("train", "--dry-run", "--out", "x" * 300)
    assert "too long" in cli.refusal("export", tiny_run.path, "--out", "x" * 300)
    with pytest.raises(InputError, match="too long"):  # before the work, and not when saving it
        check_target(Path("x" * 300 + ".json"))
    assert ".csv" in cli.refusal("metrics", tiny_run.path, "--out", ".")
    shutil.copytree(tiny_run.path, latin := "caf\udce9")
    assert "cannot be written as utf-8" in cli.refusal("info", latin, "--json")
