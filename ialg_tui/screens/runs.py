"""Runs: all of them, and how the chosen ones compare."""

import asyncio
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container
from textual.events import ScreenResume

from ialg.runs.folder import open_run
from ialg_tui.dialogs.form import prompt
from ialg_tui.dialogs.training import ask_to_stop
from ialg_tui.keys import after, key
from ialg_tui.lab.run_list import RunReader
from ialg_tui.screens.base import LabScreen
from ialg_tui.widgets.runs import Differences, Overlay, RunList


class Runs(LabScreen):
    ABOUT = "Every run. Space compares one with the open run, and Enter opens it."
    TERMS = (
        "A run is running while a trainer holds its lock, on this machine or another. It has "
        "stopped if it was asked to, and died if its trainer ended otherwise. Both can be resumed."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "open", "open", "Open the chosen run"),
        key("space", "switch", "compare", "Add the chosen run to the comparison, or take it out"),
        key("v", "view(1)", "view", "The next measure on the chart"),
        key("V", "view(-1)", "", "The measure before"),
        key("n", "new", "new", "Train a new model"),
        key("O", "open_file", "folder", "Open a run in any folder"),
        key("X", "stop", "stop", "Stop the chosen run's training, after asking"),
        key("r", "resume", "resume", "Resume the chosen run"),
    ]

    def body(self) -> ComposeResult:
        self.list = RunList()
        self.overlay = Overlay(self.list)
        yield self.list
        yield Container(self.overlay, Differences(self.list), id="comparison")

    def on_mount(self) -> None:
        self._wake = asyncio.Event()
        self.run_worker(self._watch_runs())

    @on(ScreenResume)
    def _look_again(self) -> None:
        self._wake.set()

    async def _watch_runs(self) -> None:
        reader, listed = RunReader(), list[str]()
        while True:
            self._wake.clear()
            if self.is_current:
                compared = self.list.compared()
                listed += (reference for reference in compared if reference not in listed)
                entries = await asyncio.to_thread(reader.poll, listed, compared)
                if entries != self.list.entries:
                    self.list.entries = entries
                    self.lab.changed()
                if any(entry.snapshot.loading for entry in entries):
                    continue
            timer = asyncio.get_running_loop().call_later(2, self._wake.set)
            await self._wake.wait()
            timer.cancel()

    async def action_open(self) -> None:
        self.lab.open(self.list.chosen())
        await self.shell.show("train")

    def action_switch(self) -> None:
        reference, compared = self.list.chosen().reference, self.lab.state.compared
        others = tuple(other for other in compared if other != reference)
        self.lab.change(compared=others if reference in compared else (*others, reference))
        self._wake.set()

    def action_view(self, by: int) -> None:
        if names := self.overlay.measures():
            self.overlay.measure = after(self.overlay.measure, names, by)
            self.lab.changed()

    async def action_open_file(self) -> None:
        def take(typed: str) -> None:
            self.lab.open(open_run(typed.strip()))
            self._wake.set()

        await self.app.push_screen(prompt("Run", "", "A run's folder or name.", take))

    async def action_stop(self) -> None:
        await self.app.push_screen(ask_to_stop(self.shell, self.list.chosen()))

    def action_resume(self) -> None:
        self.lab.trainings.resume(self.list.chosen())
        self.shell.tell(f"Resuming {self.list.chosen().name}.")
