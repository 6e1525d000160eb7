"""A screen whose experiment runs on pairs: the task's own, or those in the user's file."""

from pathlib import Path
from typing import ClassVar

from textual.binding import BindingType

from ialg.errors import InputError
from ialg_tui.dialogs.form import prompt
from ialg_tui.keys import after, key
from ialg_tui.screens.base import LabScreen


class PairedScreen(LabScreen):
    """The choice is `lab.state.pairs`, which all such screens share."""

    BINDINGS: ClassVar[list[BindingType]] = [
        key("k", "pairs(1)", "pairs", "The next kind of pairs"),
        key("K", "pairs(-1)", "", "The kind of pairs before"),
        key("O", "open_file", "file", "Open a file of your own pairs"),
    ]

    def pair_names(self) -> list[str]:
        """Those that k goes round. The first is the default."""
        return list(self.lab.pair_names)

    def pairs_name(self) -> str:
        chosen = self.lab.state.pairs or next(iter(self.pair_names()), "none yet. O opens a file")
        return Path(chosen).name

    def action_pairs(self, by: int) -> None:
        if not (names := self.pair_names()):
            raise InputError(f"{self.lab.name} has no pairs of its own. Press O to give a file.")
        self.lab.choose_pairs(after(self.lab.state.pairs or names[0], names, by))

    async def action_open_file(self) -> None:
        about = (
            "JSON Lines or CSV, with the columns base, source, answer and source_answer. "
            "The screen follows the file as you edit it."
        )
        await self.app.push_screen(prompt("Pairs file", "", about, self.lab.open_pairs))
