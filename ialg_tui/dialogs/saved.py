"""Interventions, saved under a name for each run."""

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.strip import Strip

from ialg.errors import InputError, within
from ialg_tui.dialogs.base import Dialog
from ialg_tui.keys import key
from ialg_tui.lab import memory
from ialg_tui.lab.lab import Lab
from ialg_tui.lab.state import Interventions
from ialg_tui.widgets.lines import fit, line, wrapped
from ialg_tui.widgets.pane import Rows


class SavedList(Rows):
    def __init__(self, saved: dict[str, Interventions]) -> None:
        super().__init__()
        self.saved = saved
        self.title_now = "saved interventions"
        self.remark = "s saves, Enter loads, d deletes, q closes"

    @property
    def chosen(self) -> str:
        if not self.saved:
            raise InputError("Nothing is saved for this run. Press s to save what is on.")
        return list(self.saved)[min(self.row, len(self.saved) - 1)]

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        self.choose_among(len(self.saved))
        rows = [
            line((fit(name, 24), self.row_style(row)), f"  {interventions}")
            for row, (name, interventions) in enumerate(self.saved.items())
        ]
        return [*rows, line(), *wrapped(f"Now: {self.lab.state.interventions}", width, "dim")]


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

        await self.ask("form:prompt", "name", "", f"For {self.lab.state.interventions}", take)

    async def action_load(self) -> None:
        self.lab.intervene(self.list.saved[self.list.chosen])
        await self.action_close()

    def action_delete(self) -> None:
        self._store(self.list.chosen, None)
