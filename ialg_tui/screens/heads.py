"""Heads: score them, switch them off, and see what breaks."""

from collections.abc import Mapping
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container

from ialg.errors import InputError
from ialg.experiments import EXPERIMENTS
from ialg.experiments.heads import head_scores
from ialg_tui.keys import after, key
from ialg_tui.screens.base import LabScreen
from ialg_tui.widgets.accuracy import Accuracy
from ialg_tui.widgets.attention import Facts
from ialg_tui.widgets.head_grid import HeadGrid
from ialg_tui.widgets.measured import Measured
from ialg_tui.widgets.view import ChartPane
from ialg_tui.worker.jobs import Answer


class AblationHistory(ChartPane):
    TITLE = "over training"
    HELP = "The chart has the chosen mechanism's accuracy at each checkpoint, intact and ablated."
    START = "Press a to measure the chosen mechanism over all of training."

    def __init__(self, accuracy: Accuracy) -> None:
        super().__init__()
        self._accuracy = accuracy

    @property
    def experiment(self) -> str:
        return "eval-history"

    def heading(self, answer: Answer) -> str:
        return f"over training, {answer.data['measured_on']['interventions'] or 'intact'}"

    def fixed(self) -> Mapping[str, Any]:
        """The same sequences as the table beside it, but fewer."""
        shared = {*EXPERIMENTS[self.experiment].__struct_fields__} - {"n"}
        options = self.lab.options("eval") | self._accuracy.chosen_set()
        return {name: value for name, value in options.items() if name in shared}


class Heads(LabScreen):
    ABOUT = "Which heads do the work? Space switches one off, and the accuracies follow."
    TERMS = (
        "A head is written LAYER.HEAD, from 0. The text under the grid defines its score, which is "
        "that in the intact model until you press I. "
        "Ablations stay on as the cursor moves and on every screen, until c clears them."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("space", "ablate", "ablate", "Ablate the chosen head or MLP, or restore it"),
        key("m", "mode", "mode", "What replaces an ablated head: resample, mean or zero"),
        key("s", "score(1)", "score", "The next score, or with S the one before"),
        key("S", "score(-1)"),
        key("a", "history", "over time", "Draw the ablated accuracy over training. A hides it"),
        key("A", "hide_history"),
        key("w", "wrong", "wrong", "The sequences that were wrong, or that the ablation broke"),
        key("I", "intact", "", "Score the heads under the interventions, or intact"),
        key("o", "options", "options", "Edit the pane's options"),
        key("enter", "app.show('sequence')", "", "See the chosen head's attention on a sequence"),
    ]

    def body(self) -> ComposeResult:
        self.grid, self.accuracy = HeadGrid(), Accuracy()
        self.history = AblationHistory(self.accuracy)
        yield Container(self.grid, self.accuracy, id="now")
        yield Facts()
        yield self.history

    def action_ablate(self) -> None:
        self.lab.toggle(self.grid.chosen)

    def action_score(self, by: int) -> None:
        score = after(self.grid.score, list(head_scores(self.lab.task)), by)
        self.lab.set_options("heads", self.lab.options("heads") | {"score": score})

    def action_intact(self) -> None:
        self.lab.change(scores_intact=not self.lab.state.scores_intact)

    def action_history(self) -> None:
        if not self.lab.run:
            raise InputError("This needs a run with checkpoints.")
        self.add_class("-history")
        self.history.start(again=False)

    def action_hide_history(self) -> None:
        self.remove_class("-history")

    async def action_wrong(self) -> None:
        await self.ask("mistakes:Mistakes", self.accuracy.chosen_set())

    async def action_options(self) -> None:
        pane = self.focused if isinstance(self.focused, Measured) else self.grid
        await self.ask("options:options_form", self.lab, pane.experiment)
