import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ialg
from ialg.errors import InputError
from ialg.tasks import TASKS
from tests.plugins.conftest import ECHO, as_a_new_process

IALG = [sys.executable, "-m", "ialg_tui"]
SHORT = ("train", "--preset", "echo", "--steps", 10)


def edited(old, new, name="mine.py"):
    text = ECHO.read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))
    return name


def line_of(words):
    return ECHO.read_text().partition(words)[0].count("\n") + 1


def test_all_that_a_plugin_adds_reaches_the_command_line(cli, theirs):
    assert "count-tokens" not in cli("--help").stdout
    assert "Echoes:\n  count-tokens " in cli("--plugin", ECHO, "--help").stdout
    info = cli.json("info", theirs)
    assert info["measures"]["test"] == 1
    assert info["measures"]["size"] > 0
    assert cli.json("heads", theirs, "--score", "number")["scores"] == [[0, 1]]
    assert cli.json("report", theirs)["findings"][0]["holds"] is True
    assert cli.json("circuit", theirs, "--pairs", "first-changed")["edges"][0]["effect"] < -1

    def without(place):
        return cli.json("eval", theirs, "--ablate", place)["results"][0]["accuracy"]

    assert without("resid.0@first") < 0.35
    assert without("resid.0@1") == 1


def test_a_plugins_result_says_how_to_get_it_again(cli, theirs):
    counted = cli.json("count-tokens", theirs, "--times", 2, f"--plugin={ECHO}")
    assert counted["count"] == 8
    as_a_new_process()
    assert cli.json(*shlex.split(counted["reproduce"]["command"])[1:]) == counted
    as_a_new_process()
    exec(counted["reproduce"]["python"], names := {})
    assert names["result"].count == 8


def test_a_run_without_its_plugin_shows_its_curves_and_weights_and_says_what_to_pass(cli, theirs):
    info = cli.json("info", theirs)
    assert (info["task"], info["measures"]["test"]) == ("echo", 1)
    assert "size" in cli("info", theirs).stdout
    assert cli.json("runs", theirs)["runs"][0]["state"] == "finished"
    assert len(cli.json("heads", theirs, "--score", "ov-eigenvalues")["scores"][0]) == 2
    for words in (["eval"], ["circuit"], ["fork", "--steps", 5, "--out", "fork"]):
        refusal = cli.refusal(*words, theirs)
        assert "echo.py" in refusal
        assert "--plugin FILE" in refusal


def test_opening_a_run_runs_no_file_of_it_even_one_that_was_named_before(cli, theirs):
    inside = theirs / "echo.py"
    inside.write_text(ECHO.read_text() + "open('ran', 'a').write('x')\n")
    cli("--plugin", inside, "eval", theirs)
    as_a_new_process()
    cli("info", theirs)
    cli.refusal("eval", theirs)
    assert Path("ran").read_text() == "x"


def test_a_plugin_is_remembered_for_a_run_that_moves_and_not_for_a_copy(cli):
    cli("--plugin", ECHO, *SHORT, "--out", "mine")
    Path("mine").rename("moved")
    shutil.copytree("moved", "copy")
    as_a_new_process()
    assert "not loaded" in cli.refusal("eval", "copy")
    assert cli.json("count-tokens", "moved")["count"] == 4


def test_a_remembered_plugin_that_has_gone_is_named(cli):
    cli("--plugin", shutil.copy(ECHO, "mine.py"), *SHORT, "--out", "mine")
    as_a_new_process()
    Path("mine.py").unlink()
    assert cli.json("info", "mine")["step"] == 10
    assert "mine.py: No such file" in cli.refusal("eval", "mine")


def test_a_run_never_takes_the_task_of_another_runs_plugin(cli):
    for name in ("one", "two"):
        cli("--plugin", shutil.copy(ECHO, f"{name}.py"), *SHORT, "--out", name)
        as_a_new_process()
    cli("eval", "one")
    assert "both add the task" in cli.refusal("eval", "two")
    as_a_new_process()
    assert "two.py" in cli.json("eval", "two")["reproduce"]["command"]


def test_a_task_whose_vocabulary_has_changed_is_refused(cli, theirs):
    changed = edited('tuple("abcd")', 'tuple("dcba")')
    assert "another vocabulary" in cli.refusal("--plugin", changed, "eval", theirs)


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("import numpy as np", "import numpy as", "import numpy", "invalid syntax"),
        ("import numpy as np", "import nothing_so_called", "import numpy", "nothing_so_called"),
        ("tokens[:, 0]])", "tokens[:, 99]])", "return np.column", "IndexError"),
        ("rng.integers(4,", "rng.integers(4, 9,", "def sample", "the vocabulary has 4"),
        ("np.column_stack([tokens, tokens[:, 0]])", "tokens / 2", "def sample", "token ids"),
        ('"embed.weight"', '"embed.wait"', "plugin.add_measure", "wait"),
        ('add_task("echo"', 'add_task("algebra"', "plugin.add_task", "both add the task"),
        ('"size"', '"loss"', "plugin.add_measure", "already records"),
    ],
)
def test_an_error_in_a_plugin_names_its_file_and_line(cli, old, new, line, message):
    refusal = cli.refusal("--plugin", edited(old, new), *SHORT, "--out", "run").splitlines()[-1]
    assert f"mine.py, line {line_of(line)}: " in refusal
    assert message in refusal


def test_a_plugin_is_loaded_whole_or_not_at_all_and_again_after_an_edit(cli):
    with pytest.raises(InputError, match="ZeroDivisionError"):
        ialg.load_plugin(edited("plugin.add_experiments(CountTokens)", "1 / 0"))
    assert "echo" not in TASKS
    ialg.load_plugin(shutil.copy(ECHO, "mine.py"))
    ialg.load_plugin(edited('add_task("echo"', 'add_task("repeat"'))
    assert "repeat" in TASKS
    assert "echo" not in TASKS


def test_a_class_from_a_notebook_trains_and_is_measured_as_last_defined(tmp_path):
    cell = ECHO.read_text()
    exec(cell, {"__name__": "__main__"})
    run = ialg.train("echo", tmp_path / "run")
    assert ialg.measure("eval", run).results[0].accuracy == 1
    exec(cell.replace("tokens[:, 0]])", "3 - tokens[:, 0]])"), {"__name__": "__main__"})
    assert ialg.measure("eval", run.path).results[0].accuracy == 0


def test_a_notebook_sweeps_in_its_own_process(tmp_path, monkeypatch):
    monkeypatch.delattr(sys.modules["__main__"], "__file__", raising=False)
    exec(ECHO.read_text(), {"__name__": "__main__"})
    options = {"axes": ["seed=0,1"], "out": tmp_path / "sweep", "preset": "echo", "steps": 10}
    with pytest.raises(InputError, match="Leave jobs at 1"):
        ialg.sweep(**options, jobs=2)
    assert ialg.sweep(**options).arms[0].seeds == (0, 1)


def test_an_entry_point_needs_no_option(tmp_path, theirs):
    shutil.copy(ECHO, tmp_path / "echoes.py")
    (info := tmp_path / "echoes-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: echoes\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[ialg.plugins]\nechoes = echoes\n")
    paths = os.pathsep.join([str(tmp_path), *sys.path])
    shown = subprocess.check_output([*IALG, "--help"], env=os.environ | {"PYTHONPATH": paths})
    assert b"count-tokens" in shown


def test_a_sweeps_processes_have_the_plugin_and_name_its_error(cli):
    failing = edited("np.abs(model", 'np.abs(model.weight("pos_embed.weight")[8] + model')
    words = ("sweep", "model.context=8,9", "--preset", "echo", "--steps", 10, "--jobs", 2)
    refusal = cli.refusal("--plugin", failing, *words, "--out", "sweep")
    assert f"mine.py, line {line_of('plugin.add_measure')}: IndexError" in refusal
    assert ialg.open_run("sweep/run-2").state() == "finished"


def test_torchrun_trains_a_plugins_task_as_one_process_does(tmp_path, theirs):
    launch = ["torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    words = ["--plugin", ECHO, "train", "--preset", "echo", "--out", tmp_path / "together"]
    subprocess.run(
        [sys.executable, "-m", *launch, "--nproc-per-node", "2", *IALG[1:], *words],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"},
        check=True,
    )
    together, alone = ialg.open_run(tmp_path / "together"), ialg.open_run(theirs)
    assert together.config.machine.processes == 2
    assert together.metrics().at("size", 60) == pytest.approx(alone.metrics().at("size", 60), 0.01)


def test_the_manuals_plugin_trains_with_every_default(cli):
    page = (ECHO.parents[2] / "docs/plugins.md").read_text()
    Path("echo.py").write_text(page.partition("```python")[2].partition("```")[0])
    small = ("--steps", 10, "--set", "model.width=32", "--set", "batch_tokens=64", "--out", "run")
    cli("--plugin", "echo.py", "train", "--set", "task.name=echo", *small)
    assert "of 32 tokens" in cli.json("eval", "run", "-n", 8)["results"][0]["about"]
