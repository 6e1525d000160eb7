import json
import shlex
import shutil
from pathlib import Path

import pytest
import typer
from msgspec.structs import fields

import ialg
from ialg import reproduce
from ialg.experiments import EXPERIMENTS
from ialg.results import to_json
from ialg_tui.cli import experiments, output


@pytest.fixture
def run(cli, tiny_run):
    return shutil.copytree(tiny_run.path, "my run")


@pytest.mark.parametrize("kind", EXPERIMENTS.values(), ids=EXPERIMENTS)
def test_a_requests_command_line_gives_that_request_again(cli, run, monkeypatch, kind):
    def record(run, step, request, progress, device):
        asked.append((run.name, step, request))
        raise typer.Exit

    asked = []
    monkeypatch.setattr(experiments, "measure", record)
    others = {"n": 9, "seed": 5, "ablate": ("1.0", "mlp.1"), "ranks": (1, 2), "text": "ab=c, ba="}
    changed = {
        field.name: not field.default if isinstance(field.default, bool) else others[field.name]
        for field in fields(kind)
        if isinstance(field.default, bool) or field.name in others
    }
    for request in (kind(), kind(**changed)):
        cli(*shlex.split(reproduce.command(request, run, 0))[1:])
        assert asked.pop() == (run, 0, request)


def test_json_equals_the_python_result_and_reproduces_itself(cli, run):
    printed = cli.json("eval", run, "--dist", "copy", "-n", 16, "--ablate", "1.0,mlp.0")
    result = ialg.measure("eval", run, dist="copy", n=16, ablate=["1.0", "mlp.0"])
    assert printed == to_json(result)
    assert {"name", "accuracy", "low", "high", "chance", "n", "intact", "change"} <= set(
        printed["results"][0]
    )
    assert cli.json(*shlex.split(printed["reproduce"]["command"])[1:]) == printed


def test_saved_files_hold_what_was_printed(cli, run):
    printed = cli.json("heads", run, "-n", 8, "--save", "a.json", "--save", "a.csv")
    assert json.loads(Path("a.json").read_text()) == printed
    assert str(printed["scores"][1][0]) in Path("a.csv").read_text()


def test_progress_and_stray_prints_stay_off_standard_output(cli, run, monkeypatch):
    def noisy(*args, **kwargs):
        print("a library's banner")
        return measure(*args, **kwargs)

    measure = experiments.measure
    monkeypatch.setattr(experiments, "measure", noisy)
    monkeypatch.setattr(output, "_LOG_SECONDS", 0)
    result = cli("eval", run, "-n", 4, "--json")
    assert len(json.loads(result.stdout)["results"]) == 5
    assert "banner" in result.stderr
    assert "%" in result.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("eval --ablate 9.9", "no head 9.9"),
        ("eval --ablate L1H2", "LAYER.HEAD"),
        ("eval --step 39", "nearest is 40"),
        ("eval --mode zeros", "Did you mean 'zero'"),
        ("eval -n 0", "-n"),
        ("eval --withhold-zero --facts 99999", "--facts"),
        ("heads --score copy-efect", "Did you mean 'copy-effect'"),
        ("subspace-ranks --ranks 1,two", "--ranks"),
        ("sequence --text ab=c,a=", "fact 2"),
    ],
)
def test_bad_input_gets_one_line_that_names_the_cause(cli, run, words, message):
    (line,) = cli.refusal(*words.split(), run, "--json").splitlines()
    assert message in line


def test_a_truncated_checkpoint_is_named_and_the_others_still_serve(cli, run):
    Path(run, "steps/000040.safetensors").write_bytes(b"\0" * 9)
    assert "000040.safetensors is damaged" in cli.refusal("eval", run)
    assert cli.json("eval", run, "--step", 0, "-n", 4)["measured_on"]["step"] == 0
