"""Taking a pane out of the app: as a file, or as the lines that reproduce it."""

import asyncio
import os
from collections.abc import Sequence
from itertools import chain, count
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.strip import Strip

from ialg import exports
from ialg.errors import InputError
from ialg.files import user_path
from ialg_tui.dialogs.base import Dialog, Sheet
from ialg_tui.dialogs.form import Field, Form
from ialg_tui.keys import key
from ialg_tui.lab.export import Export
from ialg_tui.shell import Shell
from ialg_tui.widgets.lines import BLUE, line, wrapped


def export_form(app: Shell, export: Export) -> Form:
    async def write(path: Path) -> None:
        with app.noticing():
            await asyncio.to_thread(lambda: exports.save(export.view(), path, export.data()))
            app.tell(f"Saved {path.absolute()}")

    def accept(typed: dict[str, str]) -> None:
        extension = typed["format"].strip().lstrip(".") or "csv"
        if name := typed["file"].strip():
            named = Path(name).suffix[1:].lower() in exports.FORMATS
            path = user_path(name if named else f"{name}.{extension}")
        else:
            stems = chain([export.stem], (f"{export.stem}-{i}" for i in count(2)))
            paths = (Path(f"{stem}.{extension}") for stem in stems)
            path = next(path for path in paths if not os.path.lexists(path))
        exports.format_of(path)
        if os.path.lexists(path):
            raise InputError(f"{path} exists. Choose another name.")
        app.run_worker(write(path), group="export")

    fields = [
        Field("format", usual="csv", choices=dict.fromkeys(exports.FORMATS, "")),
        Field("file", about="From the folder where ialg was started.", usual=export.stem),
    ]
    return Form("export", fields, accept)


class Reproduce(Dialog):
    """The terminal does the copying (OSC 52), so it works over ssh."""

    BINDINGS: ClassVar[list[BindingType]] = [
        key("c,y", "copy('command')"),
        key("p", "copy('python')"),
        key("enter", "close"),
    ]
    _copied = ""

    def __init__(self, export: Export) -> None:
        super().__init__()
        self._texts = {"command": export.command, "python": export.python}

    def compose(self) -> ComposeResult:
        yield Sheet("reproduce", "c copies the command, p the Python, q closes", self._write)

    def on_mount(self) -> None:
        self.action_copy("command")

    def action_copy(self, which: str) -> None:
        self._copied = which
        self.app.copy_to_clipboard(self._texts[which].encode(errors="replace").decode())
        self.lab.changed()

    def _write(self, width: int) -> Sequence[Strip]:
        lines = []
        for which, text in self._texts.items():
            sent = "  sent to the clipboard" if which == self._copied else ""
            lines += [line((which, "bold"), (sent, BLUE)), *wrapped(text, width), line()]
        hint = "Under tmux, copying needs `set -g set-clipboard on`. Or select with Shift held."
        return lines + wrapped(hint, width, "dim")
