"""Train: the curves, live."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from ialg.errors import InputError
from ialg_tui.keys import key
from ialg_tui.lab.charts import has_skills
from ialg_tui.lab.state import MOST_SMOOTHING
from ialg_tui.lab.terms import MEASURES
from ialg_tui.screens.base import LabScreen
from ialg_tui.widgets.backdrop import Box
from ialg_tui.widgets.training import CurvePane, Readout, TrainingStatus
lazy from ialg_tui.dialogs.log import TrainerLog
lazy from ialg_tui.dialogs.training import ask_to_stop
lazy from ialg_tui.widgets.view import InContext


class CurvesScreen(LabScreen):
    """A screen of training curves, with their keys."""

    BINDINGS: ClassVar[list[BindingType]] = [
        key("l", "log_y", "log", "The loss on a log axis, or a linear one"),
        key("+,=", "more(1)", "smooth", "Smooth the curves more", "+ -"),
        key("-", "more(-1)", "", "Smooth the curves less"),
    ]

    def action_log_y(self) -> None:
        self.lab.change(log_y=not self.lab.state.log_y)

    def action_more(self, by: int) -> None:
        self.lab.change(smoothing=min(max(self.lab.state.smoothing + by, 0), MOST_SMOOTHING))


class Train(CurvesScreen):
    ABOUT = "The loss and each skill through training. [ and ] move the cursor ▲."
    TERMS = (
        "A dotted line marks a change of training data, a fork or an intervention in training. "
        "Screen 2 measures the mechanisms on more sequences."
    )
    AUTO_FOCUS = "Readout"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("space", "switch", "curve", "Show or hide the chosen measure's curve"),
        key("n", "new", "new", "Train a new model"),
        key("f", "fork", "fork", "Fork: train on from this checkpoint, with a change"),
        key("X", "stop", "stop", "Stop the training, after asking. It can be resumed"),
        key("r", "resume", "resume", "Resume a training that stopped or died"),
        key("L", "log", "", "The trainer's log"),
        key("w", "wrong", "wrong", "The sequences that the chosen mechanism gets wrong"),
    ]

    def body(self) -> ComposeResult:
        self.readout = Readout()
        yield TrainingStatus()
        self.skills = CurvePane("skills", self.readout, shares=True)
        self.losses = CurvePane("losses", self.readout, shares=False)
        self.in_context = [InContext()] if self.lab.task == "pretrained" else []
        yield Box(self.losses, self.skills, *self.in_context, id="curves")
        yield self.readout

    def arrange_for_state(self) -> None:
        run, snapshot = self.lab.run, self.lab.snapshot
        self.skills.display = run is not None and (
            snapshot.loading or has_skills(run, snapshot.curves)
        )
        self.readout.display = run is not None
        for pane in self.in_context:  # what one pretrained model learns is within its context
            pane.display = run is None
            self.losses.set_class(run is None, "-note")

    def about(self) -> str:
        return "The loss through a context." if self.lab.state.model else self.ABOUT

    def terms(self) -> str:
        tracked = [name for name in MEASURES if name in self.lab.snapshot.curves.series]
        return "\n".join([self.TERMS, *(f"{name}: {MEASURES[name]}" for name in tracked)])

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        states = {"stop": ("running",), "resume": ("stopped", "died")}
        return action not in states or self.lab.snapshot.state in states[action]

    def action_switch(self) -> None:
        self.lab.curves()
        self.readout.switch_curve()

    async def action_stop(self) -> None:
        await self.app.push_screen(ask_to_stop(self.shell, self.lab.its_run()))

    def action_resume(self) -> None:
        self.lab.trainings.resume(self.lab.its_run())
        self.lab.change(step=None)

    async def action_log(self) -> None:
        await self.app.push_screen(TrainerLog(self.lab.its_run()))

    async def action_wrong(self) -> None:
        self.lab.curves()
        name = self.readout.chosen
        if name not in (*self.lab.its_run().task.mechanisms, "holdout"):
            raise InputError("Choose a mechanism in the list first, with the arrows.")
        await self.show_mistakes({"dist": name, "file": None})
