"""Runs: all of them, and how the chosen ones compare."""

import asyncio
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container
from textual.events import ScreenResume

from ialg.runs.folder import open_run
from ialg_tui.keys import after, key
from ialg_tui.lab import trainers
from ialg_tui.lab.run_list import Shelf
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
        key("space", "compare", "compare", "Add the chosen run to the comparison, or take it out"),
        key(
            "v", "measure(1)", "measure", "The next measure on the chart, or with V the one before"
        ),
        key("V", "measure(-1)"),
        key("n", "ask('new_run:new_run_form')", "new", "Train a new model"),
        key("o", "add", "folder", "Open a run in any folder"),
        key("s", "stop", "stop", "Stop the chosen run's training"),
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
        shelf, listed = Shelf(), list[str]()
        while True:
            self._wake.clear()
            if self.is_current:
                compared = self.list.compared()
                listed += (reference for reference in compared if reference not in listed)
                entries = await asyncio.to_thread(shelf.poll, listed, compared)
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

    def action_compare(self) -> None:
        reference, compared = self.list.chosen().reference, self.lab.state.compared
        others = tuple(other for other in compared if other != reference)
        self.lab.change(compared=others if reference in compared else (*others, reference))
        self._wake.set()

    def action_measure(self, by: int) -> None:
        if names := self.overlay.measures():
            self.overlay.measure = after(self.overlay.measure, names, by)
            self.lab.changed()

    async def action_add(self) -> None:
        def take(typed: str) -> None:
            self.lab.open(open_run(typed.strip()))
            self._wake.set()

        await self.ask("form:prompt", "run", "", "A run's folder or name.", take)

    def action_stop(self) -> None:
        trainers.stop(self.list.chosen())
        self.shell.tell(f"{self.list.chosen().name} will save and stop after this step.")

    def action_resume(self) -> None:
        self.lab.trainings.resume(self.list.chosen())
        self.shell.tell(f"Resuming {self.list.chosen().name}.")
