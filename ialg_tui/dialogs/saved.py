"""Interventions, saved under a name for each run."""

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from ialg.errors import InputError, within
from ialg_tui.dialogs.base import Dialog
from ialg_tui.dialogs.form import prompt
from ialg_tui.keys import key
from ialg_tui.lab import memory
from ialg_tui.lab.lab import Lab
from ialg_tui.lab.state import Interventions
from ialg_tui.widgets.lines import fit
from ialg_tui.widgets.stock import Cell, Choices


class SavedList(Choices):
    title_now = "saved interventions"
    remark = "s saves what is on, Enter loads, d deletes, q closes"

    def __init__(self, saved: dict[str, Interventions]) -> None:
        super().__init__()
        self.saved = saved

    def entries(self) -> Sequence[tuple[str | None, Cell]]:
        rows = [(name, f"{fit(name, 24)}  {saved}") for name, saved in self.saved.items()]
        return [*rows, (None, (f"Now: {self.lab.state.interventions}", "dim"))]

    def name_chosen(self) -> str:
        if self.chosen is None:
            raise InputError("Nothing is saved for this run. Press s to save what is on.")
        return self.chosen


class SavedInterventions(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "load"),
        key("s", "save"),
        key("d", "delete"),
    ]

    def __init__(self, lab: Lab) -> None:
        super().__init__()
        self._subject = lab.state.run or lab.name
        self.list = SavedList(memory.saved_interventions(self._subject))

    def compose(self) -> ComposeResult:
        yield self.list

    def _store(self, name: str, interventions: Interventions | None) -> None:
        memory.save_interventions(self._subject, name, interventions)
        self.list.saved = memory.saved_interventions(self._subject)
        self.lab.changed()

    async def action_save(self) -> None:
        def take(typed: str) -> None:
            name = typed.strip()
            within("A name's length", len(name), 1, 100)
            if name in self.list.saved:
                raise InputError(f"{name!r} is taken. Choose another, or delete it first.")
            self._store(name, self.lab.state.interventions)

        await self.app.push_screen(prompt("Name", "", f"For {self.lab.state.interventions}", take))

    async def action_load(self) -> None:
        self.lab.intervene(self.list.saved[self.list.name_chosen()])
        await self.action_close()

    def action_delete(self) -> None:
        self._store(self.list.name_chosen(), None)
