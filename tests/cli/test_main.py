import os
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from typer.testing import CliRunner

from ialg.experiments import EXPERIMENTS
from ialg_tui.cli import app

IALG = [sys.executable, "-m", "ialg_tui"]


def imported_by(*words):
    command = [sys.executable, "-X", "importtime", *IALG[1:], *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_help_imports_nothing_heavy():
    imported = imported_by("--help")
    assert "typer" in imported
    assert not imported & {"torch", "textual", "matplotlib", "transformer_lens"}


def test_info_needs_no_torch(tiny_run):
    assert not imported_by("info", tiny_run.path) & {"torch", "textual", "matplotlib"}


def test_every_listed_command_has_help(cli):
    names = re.findall(r"^  (\w\S*)  ", cli("--help").stdout, re.MULTILINE)
    assert {*EXPERIMENTS, "open", "train", "import", "solve"} <= set(names)
    for name in names:
        assert f"ialg {name} [OPTIONS]" in cli(name, "--help").stdout


def test_the_manuals_examples_use_options_that_exist(cli):
    page = (Path(__file__).parents[2] / "docs/commands.md").read_text()
    examples = re.findall(r"^ialg ([^>\n]+)", page, re.MULTILINE)
    assert len(examples) >= 10
    for example in examples:
        cli(*example.split(), "--help")
    cli("eval", "--no-such-option", "--help", status=2)


def test_version_is_the_packages(cli):
    assert cli("--version").stdout == f"ialg {version('ialg')}\n"


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ialg cov", "coverage"),
        ("ialg eval --abl", "--ablate"),
        ("ialg eval --mode z", "zero"),
        ("ialg info runs/m", "runs/mine"),
    ],
)
def test_the_shell_completes_commands_options_choices_and_runs(cli, tmp_path, typed, offered):
    (tmp_path / "runs/mine").mkdir(parents=True)
    words = {"COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    result = CliRunner().invoke(app, env={"_IALG_COMPLETE": "complete_bash", **words})
    assert result.stdout.split() == [offered]


def test_a_misspelt_command_gets_the_nearest(cli):
    assert "Did you mean 'eval'" in cli.refusal("evl")


def test_without_a_terminal_the_app_says_so(cli, tiny_run):
    assert "needs a terminal" in cli.refusal()
    assert "needs a terminal" in cli.refusal("open", tiny_run.path)


def test_open_refuses_a_bad_run_or_step_before_the_app_starts(cli, tiny_run):
    assert "Unknown run" in cli.refusal("open", "nowhere")
    assert "no checkpoint at step 999" in cli.refusal("open", tiny_run.path, "--step", 999)


def test_ctrl_c_is_quiet(cli, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    monkeypatch.setattr("ialg_tui.cli.algebra.measure", interrupt)
    assert not cli("coverage", status=130).output


@pytest.mark.parametrize("words", [["sample", "-n", "5000"], ["structure", "D4"]])
def test_a_closed_pipe_is_quiet(words):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*IALG, *words], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_a_locale_without_utf8_gets_ascii():
    words, environment = ["coverage", "-n", "5", "--facts", "9"], os.environ | {"LC_ALL": "C"}
    done = subprocess.run([*IALG, *words], env=environment, capture_output=True, check=True)
    assert done.stdout.isascii()
    assert b"o copy" in done.stdout


def test_help_lists_each_experiment_under_a_topic_by_its_title(cli):
    shown = cli("--help").stdout
    assert re.search(r"^Accuracy:\n  eval +Accuracy, intact and ablated$", shown, re.MULTILINE)
    assert "More experiments" not in shown
    assert all(kind.title and kind.title in shown for kind in EXPERIMENTS.values())
