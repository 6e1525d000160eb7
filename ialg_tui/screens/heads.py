"""Heads: score them, switch them off, and see what breaks."""

from contextlib import suppress
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from ialg.errors import InputError
from ialg.probes.heads import head_scores
from ialg_tui.keys import after, key
from ialg_tui.screens.base import LabScreen
from ialg_tui.widgets.accuracy import Accuracy, AccuracyHistory
from ialg_tui.widgets.attention import Matrix, Passage, Thumbnails
from ialg_tui.widgets.backdrop import Box
from ialg_tui.widgets.head_grid import HeadGrid
from ialg_tui.widgets.measured import Measured

_ACCURACY_WIDTH = 42
_GRID_ROWS = 5  # the fewest that show anything, with the frame
_CHART_ROWS = 9


class Heads(LabScreen):
    ABOUT = "Which heads do the work? Space switches one off, and the accuracies follow."
    TERMS = (
        "A head is written LAYER.HEAD, from 0. The text under the grid defines its score, which is "
        "that in the intact model until you press I. "
        "Ablations stay on as the cursor moves and on every screen, until c clears them."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("space", "switch", "ablate", "Ablate the chosen head or MLP, or restore it"),
        key("b", "best", "best", "Go to the head that scores most, and then to the next"),
        key("s", "score(1)", "score", "The next score for the heads"),
        key("S", "score(-1)", "", "The score before"),
        key("w", "wrong", "wrong", "The sequences that were wrong, or that the ablation broke"),
        key("a", "over_training", "over time", "Draw the accuracy over training, or hide it"),
        key("m", "mode", "mode", "What replaces an ablated part: resample, mean or zero"),
        key("I", "intact", "", "Score the heads under the interventions, or intact"),
        key("o", "options", "options", "Edit the options of the pane's experiment"),
        key("enter", "app.show('sequence')", "", "See the chosen head's attention on a sequence"),
    ]

    def attention_panes(self) -> tuple[Measured[Any], Measured[Any]]:
        """The chosen head's attention on running text, and as a matrix."""
        return Passage(), Matrix()

    def body(self) -> ComposeResult:
        self.grid, self.accuracy = HeadGrid(), Accuracy()
        self.history = AccuracyHistory(self.accuracy)
        self.upper = Box(self.grid, self.accuracy, id="now")
        self.thumbnails = Thumbnails()
        text, matrix = self.attention_panes()
        self.lower = Box(self.history, matrix.add_class("-if-roomy"), self.thumbnails, id="lower")
        yield from (self.upper, text.add_class("-if-tall"), self.lower)

    def arrange_for_state(self) -> None:
        """The accuracies go under a grid that leaves no room beside it. They are never hidden."""
        tall = self.has_class("-tall")
        self.history.display = self.lab.run is not None and (tall or self.lab.state.over_training)
        self.thumbnails.display = self.roomy and self.lab.run is None
        self.lower.display = self.history.display or self.roomy
        with suppress(InputError):
            room, rows = self.grid.room(), 4 + self.accuracy.row_count
            beside = room.width + _ACCURACY_WIDTH <= self.app.size.width
            chart = _CHART_ROWS if self.history.display else 0
            stacked = not beside and _GRID_ROWS + rows + chart <= self.body_rows
            self.set_class(stacked, "-stacked")
            self.grid.styles.min_width = room.width if beside else 0
            self.accuracy.styles.height = rows if stacked else "1fr"
            if tall:
                self.upper.styles.height = room.height + (rows if stacked else 0)
            else:
                self.upper.styles.height = rows if chart and not stacked else "2fr"

    @property
    def body_rows(self) -> int:
        return self.query_one("#body").size.height

    def action_switch(self) -> None:
        self.lab.toggle(self.grid.chosen())

    def action_score(self, by: int) -> None:
        self.lab.choose_score(after(self.grid.score, list(head_scores(self.lab.task)), by))

    def action_best(self) -> None:
        self.grid.go_to_best()

    def action_intact(self) -> None:
        self.lab.change(scores_intact=not self.lab.state.scores_intact)

    def action_over_training(self) -> None:
        self.history.switch()

    async def action_wrong(self) -> None:
        await self.show_mistakes(self.accuracy.chosen_set())
