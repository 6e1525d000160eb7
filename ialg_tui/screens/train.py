"""Train: the curves, live."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container

from ialg.errors import InputError
from ialg_tui.keys import key
from ialg_tui.lab import trainers
from ialg_tui.lab.state import MOST_SMOOTHING
from ialg_tui.lab.terms import MEASURES
from ialg_tui.screens.base import LabScreen
from ialg_tui.widgets.training import CurvePane, Readout, TrainingStatus


class Train(LabScreen):
    ABOUT = "The loss and each skill through training. [ and ] move the cursor ▲."
    TERMS = (
        "A dotted line marks a change of training data. Screen 2 measures the mechanisms on "
        "more sequences."
    )
    AUTO_FOCUS = "Readout"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("n", "ask('new_run:new_run_form')", "new", "Train a new model"),
        key("s", "stop", "stop", "Stop the training. It can be resumed"),
        key("r", "resume", "resume", "Resume a training that stopped or died"),
        key("l", "log_y", "log", "The loss on a log axis, or a linear one"),
        key("+,=", "smooth(1)", "smooth", "Smooth the curves more, or less", "+ -"),
        key("-", "smooth(-1)"),
        key("w", "wrong", "", "The sequences that the chosen mechanism gets wrong"),
    ]

    def body(self) -> ComposeResult:
        self.readout = Readout()
        yield TrainingStatus()
        yield Container(
            CurvePane("losses", shares=False),
            CurvePane("skills", shares=True),
            id="curves",
        )
        yield self.readout

    def terms(self) -> str:
        tracked = [name for name in MEASURES if name in self.lab.snapshot.curves.series]
        return "\n".join([self.TERMS, "", *(f"{name}: {MEASURES[name]}" for name in tracked)])

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        states = {"stop": ("running",), "resume": ("stopped", "died")}
        return action not in states or self.lab.snapshot.state in states[action]

    def action_stop(self) -> None:
        if run := self.lab.run:
            trainers.stop(run)
            self.lab_app.tell(f"{run.name} will save and stop after this step.")

    def action_resume(self) -> None:
        if run := self.lab.run:
            self.lab.trainings.resume(run)
            self.lab.change(step=None)

    def action_log_y(self) -> None:
        self.lab.change(log_y=not self.lab.state.log_y)

    def action_smooth(self, by: int) -> None:
        self.lab.change(smoothing=min(max(self.lab.state.smoothing + by, 0), MOST_SMOOTHING))

    async def action_wrong(self) -> None:
        run, name = self.lab.run, self.readout.chosen
        if not run or name not in (*run.task.mechanisms, "holdout"):
            raise InputError("Choose a mechanism in the list first, with the arrows.")
        await self.ask("mistakes:Mistakes", {"dist": name, "file": None})
