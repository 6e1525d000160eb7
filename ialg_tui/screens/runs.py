"""Runs: all of them, and how the chosen ones compare."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from ialg.files import user_path
from ialg.runs import places
from ialg.runs.folder import MANIFEST, open_run
from ialg_tui.dialogs.form import prompt
from ialg_tui.dialogs.log import TrainerLog
from ialg_tui.dialogs.managing import ask_to_delete, rename_form
from ialg_tui.dialogs.training import ask_to_stop
from ialg_tui.keys import after, key
from ialg_tui.lab.run_list import ORDERS, RunReader
from ialg_tui.screens.train import CurvesScreen
from ialg_tui.widgets.backdrop import Box
from ialg_tui.widgets.comparison import Differences, Overlay
from ialg_tui.widgets.runs import RunInFull, RunList

_POLL_SECONDS = 2


class Runs(CurvesScreen):
    ABOUT = "Every run. Space compares one with the open run, and Enter opens it."
    TERMS = (
        "A run is running while a trainer holds its lock, on this machine or another. It has "
        "stopped if it was asked to, and died if its trainer ended otherwise. Both can be resumed."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "open", "open", "Open the chosen run, or list a sweep's runs"),
        key("space", "switch", "compare", "Add the chosen run to the comparison, or take it out"),
        key("v", "view(1)", "view", "The next measure on the chart"),
        key("V", "view(-1)", "", "The measure before"),
        key("/", "filter", "filter", "List only the runs that hold some words"),
        key("D", "sort", "sort", "Sort the runs by name, age, state or size"),
        key("R", "rename", "rename", "Rename the chosen run"),
        key("d", "delete", "delete", "Delete the chosen run, after asking"),
        key("L", "log", "log", "The trainer's log"),
        key("n", "new", "new", "Train a new model"),
        key("O", "open_file", "folder", "Open a run or a sweep in any folder"),
        key("X", "stop", "stop", "Stop the chosen run's training, after asking"),
        key("r", "resume", "resume", "Resume the chosen run"),
        key("l", "log_y", "", "The loss on a log axis, or a linear one"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._reader, self._reading = RunReader(), asyncio.Lock()
        self._listed: list[str] = []  # from other folders. They stay until the app ends
        self._stale = asyncio.Event()
        self._moves = 0  # renamings and deletions. A reading that began before one is dropped

    def body(self) -> ComposeResult:
        self.list = RunList()
        self.overlay = Overlay(self.list)
        self.in_full, self.differences = RunInFull(self.list), Differences(self.list, self.overlay)
        second = Overlay(self.list, self.overlay).add_class("-if-roomy")
        yield self.list
        with Box(id="comparison"):
            yield Box(self.overlay, second, id="overlays")
            yield Box(self.in_full, self.differences)

    def arrange_for_state(self) -> None:
        self.differences.display = comparing = len(self.list.lines()) > 1
        self.in_full.display = not comparing or self.has_class("-tall")
        self.in_full.set_class(comparing, "-above")

    async def arrive(self) -> None:
        if not self.list.entries:
            await self._read(curves=False)  # keys wait for this, and need only the list
            self.list.fill()
            self.list.choose(self.lab.state.run)
        self._stale.set()

    def on_mount(self) -> None:
        self.run_worker(self._watch_runs())

    def on_data_table_row_highlighted(self) -> None:
        if not self.list.lines():
            self._stale.set()

    async def _watch_runs(self) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stale.wait(), _POLL_SECONDS)
            self._stale.clear()
            if self.is_current:
                await self._read()

    async def _read(self, *, curves: bool = True) -> None:
        async with self._reading:
            compared = self.list.compared()
            self._listed += [name for name in compared if name not in self._listed]
            moves = self._moves
            entries = await asyncio.to_thread(
                self._reader.poll, [*self._listed], compared if curves else ()
            )
        if moves == self._moves and entries != self.list.entries:
            self.list.entries = entries
            self.lab.changed()
        if any(one.loading for entry in entries for one in (entry, *entry.members)):
            self._stale.set()

    async def action_open(self) -> None:
        if (entry := self.list.chosen()).members:
            self.list.unfolded ^= {entry.reference}
            return self.lab.changed()
        self.lab.open(self.list.chosen_run())
        return await self.shell.show("train")

    def action_switch(self) -> None:
        entry, compared = self.list.chosen(), self.lab.state.compared
        reference = entry.reference if entry.members else self.list.chosen_run().reference
        others = tuple(other for other in compared if other != reference)
        self.lab.change(compared=others if reference in compared else (*others, reference))
        self._stale.set()

    def action_view(self, by: int) -> None:
        if names := self.overlay.measures():
            self.overlay.wanted = after(self.overlay.measure, names, by)
            self.lab.changed()

    def action_sort(self) -> None:
        self.list.order = after(self.list.order, list(ORDERS))
        self.lab.changed()

    async def action_filter(self) -> None:
        def take(typed: str) -> None:
            self.list.words = typed.strip()
            self.lab.changed()

        about = "Words of a run's name, state, task or description. None lists every run."
        await self.app.push_screen(prompt("Filter", self.list.words, about, take))

    async def action_rename(self) -> None:
        await self.app.push_screen(rename_form(self.lab, self.list.chosen().path, self._moved))

    async def action_delete(self) -> None:
        await self.app.push_screen(ask_to_delete(self.shell, self.list.chosen().path, self._moved))

    def _moved(self, old: Path, new: Path | None) -> None:
        """Its row goes at once, so that no later key acts on it."""
        self._moves += 1
        self.list.entries = tuple(entry for entry in self.list.entries if entry.path != old)
        self._listed = [name for name in self._listed if not Path(name).is_relative_to(old)]
        if new:
            self._listed.append(str(new))
            self.run_worker(self._choose(str(new)))
        self._stale.set()

    async def _choose(self, reference: str) -> None:
        await self._read()
        self.list.fill()
        self.list.choose(reference)

    async def action_log(self) -> None:
        await self.app.push_screen(TrainerLog(self.list.chosen_run()))

    async def action_open_file(self) -> None:
        def take(typed: str) -> None:
            path = user_path(typed.strip())
            if typed.strip() and not (path / MANIFEST).exists() and places.runs_in(path):
                self.lab.change(compared=(*self.lab.state.compared, str(path.resolve())))
            else:
                self.lab.open(open_run(typed.strip()))
            self._stale.set()

        about = "A run's name or folder, or a folder of runs."
        await self.app.push_screen(prompt("Run", "", about, take))

    async def action_stop(self) -> None:
        await self.app.push_screen(ask_to_stop(self.shell, self.list.chosen_run()))

    def action_resume(self) -> None:
        self.lab.trainings.resume(run := self.list.chosen_run())
        self.shell.tell(f"Resuming {run.name}.")
