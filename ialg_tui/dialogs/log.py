"""What a trainer wrote."""

from textual.app import ComposeResult

from ialg.runs.folder import Run
from ialg_tui.dialogs.base import Dialog, Sheet
from ialg_tui.lab.trainers import log_of
from ialg_tui.widgets.lines import wrapped

_LAST_CHARACTERS = 4000


class TrainerLog(Dialog):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self._name_of_run = run.name
        none = "There is no log: only a training that the app started has one."
        self._text = log_of(run.path)[-_LAST_CHARACTERS:] or none

    def compose(self) -> ComposeResult:
        title = f"log of {self._name_of_run}"
        yield Sheet(title, "arrows scroll, q closes", lambda width: wrapped(self._text, width))
