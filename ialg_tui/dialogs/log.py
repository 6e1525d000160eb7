"""What a trainer wrote, as it grows."""

import sys
from collections.abc import Sequence
from contextlib import suppress

import msgspec
from textual.app import ComposeResult
from textual.strip import Strip

from ialg.runs.folder import METRICS, Run
from ialg_tui.dialogs.base import Dialog
from ialg_tui.lab.trainers import log_of, tail
from ialg_tui.widgets.lines import wrapped
from ialg_tui.widgets.pane import Pane


def _recorded(run: Run) -> list[str]:
    """For a run that was trained elsewhere: its last rows of metrics, and its last word."""
    lines = []
    for text in tail(run.path / METRICS).splitlines():
        with suppress(msgspec.MsgspecError):
            row = msgspec.json.decode(text, type=dict[str, float | None])
            names = ("train_loss", "loss", *run.task.mechanisms)
            values = (f"{name} {row[name]:.3f}" for name in names if row.get(name) is not None)
            lines.append(f"step {row.get('step') or 0:>7,.0f}  {'  '.join(values)}")
    return [*lines, f"{run.state()}. {run.status().message}"]


class LogPane(Pane):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run, self.remark = run, "arrows scroll, q closes"
        self._text: list[str] = []
        self._wrapped: tuple[int, list[Strip]] = 0, []

    def on_mount(self) -> None:
        self._read()
        self.set_interval(1, self._read)

    def _read(self) -> None:
        printed = log_of(self._run.path).splitlines()
        self.title_now = f"log of {self._run.name}" + ("" if printed else ", from its metrics")
        if (text := printed or _recorded(self._run)) != self._text:
            if self.top + self.size.height >= len(self._wrapped[1]):  # unless it is scrolled back
                self.top = sys.maxsize
            self._text, self._wrapped = text, (0, [])
            self.lab.changed()

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        if self._wrapped[0] != width:
            self._wrapped = width, [row for text in self._text for row in wrapped(text, width)]
        return self._wrapped[1]


class TrainerLog(Dialog):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self._pane = LogPane(run)

    def compose(self) -> ComposeResult:
        yield self._pane
