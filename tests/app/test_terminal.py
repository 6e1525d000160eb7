"""The real command with its real worker, in a pseudo-terminal, in tmux and through sshd."""

import base64
import getpass
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from benchmarks.terminal import IALG, Terminal
from ialg.runs import places
from ialg.runs.folder import open_run

SSHD = shutil.which("sshd") or shutil.which("sshd", path="/usr/sbin")
TINY = Path(__file__).parents[1] / "tiny.toml"


def eventually(condition, terminal=None):
    end = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < end
        terminal.read(0.05) if terminal else time.sleep(0.05)
    return found


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_app_draws_without_its_slow_imports():
    heavy = ("torch", "transformer_lens", "matplotlib", "plotext", "numpy")
    opened = "import sys, ialg_tui.app as a, ialg_tui.screens.train; a.opening([], 0, None, None)"
    code = f"{opened}; print({heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("environment", "colours"),
    [
        ({"COLORTERM": "truecolor"}, rb"48;2;20;23;28"),
        ({"COLORTERM": "truecolor", "COLORFGBG": "0;15"}, rb"48;2;252;252;250"),
        ({"TERM": "screen", "LC_ALL": "C"}, None),
        ({"NO_COLOR": "1"}, None),
    ],
)
def test_it_reads_in_any_colours_and_locale(run, environment, colours):
    with Terminal([*IALG, "open", run.name], (80, 24), environment) as app:
        app.wait_for("tiny  step 40 of 40", "1 Train", "New here?", "answer_loss", "floor in grey")
        assert not [cell for cell in app.cells() if cell.fg == cell.bg != "default"]
        if colours:
            assert colours in app.output
        else:
            assert not re.search(rb"[34]8;[25];", app.output)
        if "NO_COLOR" in environment:
            assert {colour for cell in app.cells() for colour in (cell.fg, cell.bg)} == {"default"}
        assert app.output.isascii() == ("LC_ALL" in environment)
        app.send(b"\xe9")  # a Latin-1 é
        app.read(0.1)
        app.send("[")
        app.wait_for(f"step {run.steps()[-2]} of")
        app.send("q")
        eventually(lambda: app.process.poll() is not None, app)
        assert app.process.returncode == 0


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_under_tmux_escape_closes_a_dialog(run, tmp_path_factory):
    tmux = ["tmux", "-S", str(tmp_path_factory.mktemp("t") / "s"), "-f", os.devnull]
    with Terminal([*tmux, "new", shlex.join([*IALG, "open", run.name])], (80, 25)) as app:
        try:
            app.wait_for("tiny  step 40 of 40")
            app.send("?")
            app.wait_for("help: Train")
            app.send("\x1b")
            eventually(lambda: "help: Train" not in app.text(), app)
        finally:
            subprocess.run([*tmux, "kill-server"])


@pytest.fixture
def ssh(tmp_path):
    """A server of our own on loopback, and the command that logs in to it."""
    for name in ("host", "user"):
        keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / name]
        subprocess.run(keygen, check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {
        "ListenAddress": f"127.0.0.1:{port}",
        "HostKey": tmp_path / "host",
        "AuthorizedKeysFile": tmp_path / "user.pub",
        "PasswordAuthentication": "no",
        "StrictModes": "no",
        "PidFile": "none",
    }
    command = [SSHD, "-f", os.devnull, *(f"-o{key}={value}" for key, value in settings.items())]
    if refusal := subprocess.run([*command, "-t"], capture_output=True, text=True).stderr:
        pytest.skip(f"sshd cannot run here: {refusal}")
    known = tmp_path / "known"
    known.write_text(f"[127.0.0.1]:{port} {(tmp_path / 'host.pub').read_text()}")
    with subprocess.Popen([*command, "-D", "-e"], stderr=subprocess.PIPE) as server:
        try:
            assert b"listening" in server.stderr.readline()
            login = ["-i", tmp_path / "user", "-p", port, f"{getpass.getuser()}@127.0.0.1"]
            options = ["-F", os.devnull, f"-oUserKnownHostsFile={known}", "-oBatchMode=yes"]
            yield psutil.Process(server.pid), ["ssh", "-t", *options, *map(str, login)]
        finally:
            server.terminate()


@pytest.mark.skipif(not SSHD, reason="needs sshd")
def test_over_ssh_a_training_outlives_a_dropped_connection(run, ssh):
    server, login = ssh
    variables = [f"IALG_HOME={places.data_folder()}", "LC_ALL=C.UTF-8", "OMP_NUM_THREADS=1"]
    command = [*login, shlex.join(["env", *variables, *IALG, "open"])]
    path, trainer = places.runs_folder() / "live", None
    try:
        with Terminal([*command[:-1], f"{command[-1]} {run.name}"]) as app:
            app.wait_for("tiny  step 40 of 40")
            app.send(f"n\tlive\t\t50000\t\t{TINY}\r")
            app.wait_for("ialg  live ", "running")
            remote = server.children(recursive=True)
            (trainer,) = [process for process in remote if "train" in process.cmdline()]
            trainer.nice(10)

            app.resize(120, 40)
            app.send("3 ")
            app.wait_for("off: 0.0", "intact ablated", "attention of head 0.0")
            app.send("\x1b[H")
            app.wait_for("step 0, n=256, copy-effect")
            app.send("y")
            app.wait_for("sent to the clipboard")
            copied = re.search(rb"\x1b\]52;c;(.*?)\a", app.output)[1]
            assert base64.b64decode(copied).decode() == f"ialg heads {path} --step 0"
            app.process.kill()
        eventually(lambda: all(ended(process) for process in remote if process != trainer))
        assert open_run(path).state() == "running"

        with Terminal(command) as app:
            app.wait_for("ialg  live  step 0 of", "off: 0.0", "Which heads")
            app.send("1Xy")
            app.wait_for("stopped", "r resumes it")
            app.send("r")
            app.wait_for("running")
            (trainer,) = [p for p in server.children(recursive=True) if "train" in p.cmdline()]
            app.send("q")
            app.wait_for("live is still training")
    finally:
        if trainer and not ended(trainer):
            trainer.kill()
