"""Heads: score them, switch them off, and see what breaks."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container
from textual.strip import Strip

from ialg.errors import InputError
from ialg.experiments import EXPERIMENTS
from ialg.probes.heads import head_scores
from ialg_tui.keys import after, key
from ialg_tui.lab.charts import Plot, Trace
from ialg_tui.screens.base import LabScreen
from ialg_tui.widgets.accuracy import Accuracy
from ialg_tui.widgets.attention import Facts
from ialg_tui.widgets.easel import draw_plot
from ialg_tui.widgets.head_grid import HeadGrid
from ialg_tui.widgets.measured import Measured
from ialg_tui.widgets.reading import Reading
from ialg_tui.widgets.view import ChartPane
from ialg_tui.worker.jobs import Answer

_ACCURACY_WIDTH = 42


class AblationHistory(ChartPane):
    TITLE = "over training"
    HELP = "The chart has the chosen mechanism's accuracy at each checkpoint, intact and ablated."
    START = "Press a to draw the ablated accuracy over training."

    def __init__(self, accuracy: Accuracy) -> None:
        super().__init__()
        self._accuracy = accuracy

    @property
    def experiment(self) -> str:
        return "eval-history"

    def heading(self, answer: Answer) -> str:
        return f"over training, {answer.data['measured_on']['interventions'] or 'intact'}"

    def draw_empty(self, width: int, height: int) -> Sequence[Strip]:
        """What the trainer tracked, which costs nothing."""
        curves = self.lab.snapshot.curves
        traces = (Trace(name, curves, name) for name in self._accuracy.sets())
        plot = Plot.of("accuracy", traces, True, self.lab)
        self.title_now, self.remark = "over training, intact, as tracked", self.START
        self.easel.show(draw_plot, plot, width, height, self.lab.step)
        return self.easel.lines if isinstance(self.easel.subject, Plot) else []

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
        key("b", "best", "best", "Go to the head that scores most, and then to the next"),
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
        self.upper = Container(self.grid, self.accuracy, id="now")
        yield from (self.upper, Facts(), Reading(), self.history)

    def arrange_for_state(self) -> None:
        """The accuracies go under a grid that leaves no room beside it."""
        with suppress(InputError):
            room, rows = self.grid.room(), 3 + len(self.accuracy.sets())
            stacked = room.width + _ACCURACY_WIDTH > self.size.width
            self.set_class(stacked, "-stacked")
            self.grid.styles.min_width = 0 if stacked else room.width
            self.accuracy.styles.height = rows if stacked else "1fr"
            tall = self.has_class("-tall")
            self.upper.styles.height = room.height + rows * stacked if tall else "1fr"

    def action_ablate(self) -> None:
        self.lab.toggle(self.grid.chosen)

    def action_score(self, by: int) -> None:
        score = after(self.grid.score, list(head_scores(self.lab.task)), by)
        self.lab.set_options("heads", self.lab.options("heads") | {"score": score})

    def action_best(self) -> None:
        self.grid.go_to_best()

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
