"""A score for every head, by layer. The cursor chooses one, and space ablates it."""

from collections.abc import Sequence
from typing import ClassVar

from textual import events
from textual.binding import BindingType
from textual.strip import Strip

from ialg.experiments.heads import head_scores
from ialg.exports.cells import heat_scale
from ialg.views import Grid
from ialg_tui.drawing import heat_style
from ialg_tui.keys import key
from ialg_tui.widgets.lines import ORANGE, Part, line, number, tight, wrapped
from ialg_tui.widgets.measured import Measured
from ialg_tui.worker.jobs import Answer

Scores = Sequence[Sequence[float | None]]
_GUTTER, _CELL = 3, 6


class HeadGrid(Measured):
    HELP = (
        "The grid has a row for each layer and a column for each head, and one for the MLP. "
        "Blue is positive and orange negative. Brackets are the cursor, and x is ablated. "
        "To ablate is to replace a head's output: by that on another sequence (resample), by "
        "its mean, or by zero."
    )
    HEADINGS = 1
    BINDINGS: ClassVar[list[BindingType]] = [
        key("up", "move(-1, 0)", "head", "Move the grid's cursor", "arrows"),
        key("down", "move(1, 0)"),
        key("left", "move(0, -1)"),
        key("right", "move(0, 1)"),
    ]
    _left = 0  # the first column in view
    _seen = (-1, -1)  # where the cursor was last drawn

    @property
    def experiment(self) -> str:
        return "heads"

    def heading(self, answer: Answer) -> str:
        return str(answer.data["score"])

    @property
    def score(self) -> str:
        return str(self.lab.options("heads").get("score") or next(iter(head_scores(self.lab.task))))

    def shape(self) -> tuple[int, int, bool]:
        """Layers, heads, and whether there is a column of MLPs."""
        run = self.lab.run
        return *self.lab.shape(), not run or run.config.model.mlp_width > 0

    def _part(self, layer: int, column: int) -> str:
        return f"{layer}.{column}" if column < self.shape()[1] else f"mlp.{layer}"

    @property
    def chosen(self) -> str:
        return self._part(*self._within(*self.lab.state.head))

    def _within(self, layer: int, column: int) -> tuple[int, int]:
        layers, heads, mlps = self.shape()
        return min(max(layer, 0), layers - 1), min(max(column, 0), heads + mlps - 1)

    def action_move(self, down: int, right: int) -> None:
        layer, column = self._within(*self.lab.state.head)
        self.lab.change(head=self._within(layer + down, column + right))

    def on_click(self, event: events.Click) -> None:
        if self.now.answer and (at := event.get_content_offset(self)) and at.y:
            place = at.y - 1 + self.top, (at.x - _GUTTER) // _CELL + self._left
            if place == self._within(*place):
                if place == self.lab.state.head:
                    self.lab.toggle(self._part(*place))
                self.lab.change(head=place)

    def draw_answer(self, answer: Answer, width: int, height: int) -> Sequence[Strip]:
        data, (layer, column) = answer.data, self._within(*self.lab.state.head)
        _, heads, mlps = self.shape()
        abreast = max((width - _GUTTER) // _CELL, 1)
        self._left = min(max(self._left, column + 1 - abreast), column, heads + mlps - abreast)
        self._left = max(self._left, 0)
        columns = range(self._left, min(self._left + abreast, heads + mlps))
        if (layer, column) != self._seen:
            self._seen = layer, column
            self.keep_in_view(layer, layer)

        names = "".join(f"{c if c < heads else 'mlp':>{_CELL - 1}} " for c in columns)
        edges = "←" * (columns.start > 0) + "→" * (columns.stop < heads + mlps)
        lines = [line((f"{edges:{_GUTTER}}{names}", "dim")), *self._rows(data["scores"], columns)]
        if pinned := self.pinned.current:
            lines.append(line((f"◆ at step {pinned.job.step:,}", "dim")))
            lines += self._rows(pinned.data["scores"], columns)
        lines += [line(), line(*self._detail(answer, layer, column))]
        lines += wrapped(f"{data['about']}. {answer.view.measured_on}", width, "dim")
        for note in answer.view.notes:
            lines += wrapped(note, width, ORANGE)
        return lines

    def _rows(self, scores: Scores, columns: range) -> list[Strip]:
        scale = heat_scale(Grid("", (), (), tuple(map(tuple, scores))))
        cursor, ablated = self._within(*self.lab.state.head), self.lab.state.interventions.ablate
        rows = []
        for layer, row in enumerate(scores):
            cells: list[Part] = [(f"{f'L{layer}':{_GUTTER}}", "dim")]
            for column in columns:
                value = row[column] if column < len(row) else None
                text, style = tight(value, _CELL - 2), heat_style(value, scale)
                left, right = "[]" if (layer, column) == cursor else "  "
                if self._part(layer, column) in ablated:
                    left, style = "x", f"bold reverse {ORANGE}"
                cells.append((f"{left}{text}{right}", style))
            rows.append(line(*cells))
        return rows

    def _detail(self, answer: Answer, layer: int, column: int) -> list[Part]:
        data, part = answer.data, self._part(layer, column)
        off = (" ablated" * (part in self.lab.state.interventions.ablate), ORANGE)
        if column >= len(data["scores"][layer]):
            return [(part, "bold"), off]
        parts: list[Part] = [(f"head {part}", "bold"), number(data["scores"][layer][column], 6)]
        if data.get("low"):
            low, high = (number(data[end][layer][column], 0) for end in ("low", "high"))
            parts.append((f" ({low} to {high})", "dim"))
        return [*parts, off]
