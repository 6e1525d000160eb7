import asyncio
import json
import os
import shlex
import shutil
import socket
import time
from contextlib import asynccontextmanager, suppress
from multiprocessing.connection import Connection
from threading import Thread
from types import SimpleNamespace

import pytest
from textual import events
from textual.keys import _character_to_key
from textual.notifications import Notification
from typer.testing import CliRunner

from ialg.runs import places
from ialg.runs.folder import open_run
from ialg_tui import app as app_module
from ialg_tui.app import LabApp
from ialg_tui.cli import app as commands
from ialg_tui.lab import memory
from ialg_tui.opening import opening
from ialg_tui.worker import process
from ialg_tui.worker.__main__ import Server
from ialg_tui.worker.jobs import Orders


class User:
    """Someone at the app, who has only the keys and the screen."""

    def __init__(self, app, pilot):
        self.app, self.pilot, self.lab = app, pilot, app.lab

    def send(self, *keys):
        for key in keys:
            if len(key) == 1:
                self.app.post_message(events.Key(_character_to_key(key), key))
            else:
                self.app.post_message(events.Key(key, None))

    async def press(self, *keys):
        self.send(*keys)
        return await self.settled()

    async def enter(self, text):
        """Replace a form's field, and accept the form."""
        self.app.focused.value = text
        return await self.press("enter")

    async def find(self, typed):
        """Type in the palette, and Enter, all at once."""
        return await self.press(":", *typed, "enter")

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def notice(self):
        return " ".join(note.message for note in self.app._notifications)

    @property
    def words(self):
        """The screen without its frames, for a sentence that may wrap."""
        return " ".join(self.text.translate(dict.fromkeys(map(ord, "│┃"), " ")).split())

    def row(self, name):
        """The words after the first `name` that starts a line of a pane."""
        lines = self.text.replace("┃", "│").replace("│", "\n").splitlines()
        return next(line.split()[1:] for line in lines if line.split()[:1] == [name])

    async def until(self, condition, patience=40):
        end = time.monotonic() + patience
        while not condition():
            assert time.monotonic() < end, self.text
            await asyncio.sleep(0.01)

    async def settled(self):
        """The screen, once nothing is being read, measured or drawn."""
        for _ in range(2):
            await self.pilot.pause(0.002)
            await self.until(self._calm)
        await self.pilot.pause(0.002)
        return self.text

    def _calm(self):
        painting = any(worker.group in ("painting", "export") for worker in self.app.workers)
        busy = painting or self.app._following or self.app.message_queue_size
        lab = self.lab
        return (
            not (busy or lab.snapshot.loading or lab.pending)
            and lab.worker.idle
            and lab.has_catalog
        )


class WorkerThread:
    """The worker's own server in place of its process, which would import torch each time."""

    pid = 0

    def __init__(self, command, **_):
        self._socket = socket.socket(fileno=os.dup(int(command[-1])))
        self._server = Server(Connection(os.dup(self._socket.fileno())))
        Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with suppress(EOFError, OSError):
            self._server.serve()

    def kill(self):
        with self._server._turns:
            self._server._orders = Orders()
            self._server._turns.notify_all()
            self._server._app = SimpleNamespace(send=lambda _: None, recv=self._server._app.recv)
        self._socket.shutdown(socket.SHUT_RDWR)

    def wait(self):
        self._socket.close()


@pytest.fixture
def run(tiny_run, tmp_path):
    """A copy of the tiny run, among the user's own."""
    return open_run(shutil.copytree(tiny_run.path, places.runs_folder() / "tiny"))


@pytest.fixture
def using(tmp_path, monkeypatch):
    """`async with using(run) as user` opens the app as `ialg open` does, with no run shipped."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(places, "SHIPPED", tmp_path / "shipped")
    monkeypatch.setattr(app_module, "_POLL_SECONDS", 0.05)
    monkeypatch.setattr(Notification, "has_expired", False)  # however long settling takes
    monkeypatch.setattr(process, "subprocess", SimpleNamespace(Popen=WorkerThread, DEVNULL=None))

    @asynccontextmanager
    async def open_app(*runs, size=(100, 30), model=None, ahead=False):
        names = [run if isinstance(run, str) else str(run.path) for run in runs]
        app = LabApp(*opening(names, None, model, memory.last_state()))
        if not ahead:  # measuring the checkpoints on either side takes twice as long again
            app._ahead = lambda panes: []
        async with app.run_test(size=size) as pilot:
            user = User(app, pilot)
            await user.settled()
            try:
                yield user
            finally:
                print(user.text)  # for pytest to show if the test has failed

    return open_app


@pytest.fixture
def command_line():
    """The JSON that a command prints."""

    def answer(command):
        result = CliRunner().invoke(commands, [*shlex.split(command)[1:], "--json"])
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return answer
