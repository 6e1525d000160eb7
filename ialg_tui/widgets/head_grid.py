"""A score for every head, by layer. The cursor chooses one, and space ablates it."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from textual import events
from textual.binding import BindingType
from textual.geometry import Size
from textual.strip import Strip

from ialg.probes.heads import HeadScores, head_scores
from ialg.task import Floats
from ialg_tui.drawing.grid import heat_legend, heat_style
from ialg_tui.keys import after, key
from ialg_tui.lab.state import INTACT
from ialg_tui.widgets.lines import ORANGE, Part, line, number, tight, wrapped
from ialg_tui.widgets.measured import Measured
from ialg_tui.worker.jobs import Answer, Job

_ABLATED = f"bold reverse {ORANGE}"
_GUTTER = 3
_TIGHT, _NARROW, _WIDE = 5, 6, 10  # cells
_TEXT_ROWS = 10  # above and below the cells


class HeadGrid(Measured[HeadScores]):
    TITLE = "heads"
    HELP = (
        "The grid has a row for each layer and a column for each head, and one for the MLP. "
        "Blue is positive and orange negative. Brackets are the cursor, and x is ablated. "
        "To ablate is to replace a head's output: by that on another sequence (resample), by "
        "its mean, or by zero."
    )
    HEADINGS = 1
    BINDINGS: ClassVar[list[BindingType]] = [
        key("up", "move(-1, 0)", "", "Move the grid's cursor", "arrows"),
        key("down", "move(1, 0)"),
        key("left", "move(0, -1)"),
        key("right", "move(0, 1)"),
    ]
    _cell = Size(_NARROW, 1)
    _left = 0  # the first column in view
    _seen = (-1, -1, -1)  # where the cursor was last drawn, and in how many rows
    _ranked: tuple[Job, tuple[int, int]] | None = None  # where b last put it, and on which scores

    @property
    def experiment(self) -> str:
        return "heads"

    def heading(self, answer: Answer[HeadScores]) -> str:
        return answer.result.score

    def fixed(self) -> Mapping[str, Any]:
        return INTACT if self.lab.state.scores_intact else {}

    @property
    def score(self) -> str:
        return str(self.lab.options("heads").get("score") or next(iter(head_scores(self.lab.task))))

    def shape(self) -> tuple[int, int, bool]:
        """Layers, heads, and whether there is a column of MLPs."""
        return *self.lab.shape(), self.lab.has_mlps

    def room(self) -> Size:
        """What it takes to show every cell and the text, with the frame."""
        layers, heads, mlps = self.shape()
        rows = layers if self.lab.pinned is None else 2 * layers + 1
        return Size(_GUTTER + _NARROW * (heads + mlps) + 2, rows + _TEXT_ROWS + 2)

    def _part(self, layer: int, column: int) -> str:
        return f"{layer}.{column}" if column < self.shape()[1] else f"mlp.{layer}"

    def _cursor(self) -> tuple[int, int]:
        if not self.lab.knows_shape:
            self.require()
        return self._within(*self.lab.state.head)

    def chosen(self) -> str:
        return self._part(*self._cursor())

    def _within(self, layer: int, column: int) -> tuple[int, int]:
        layers, heads, mlps = self.shape()
        return min(max(layer, 0), layers - 1), min(max(column, 0), heads + mlps - 1)

    def action_move(self, down: int, right: int) -> None:
        layer, column = self._cursor()
        self.lab.change(head=self._within(layer + down, column + right))

    def go_to_best(self) -> None:
        """To the next best, if the cursor is where b left it on these same scores."""
        answer = self.require()
        assert self.now.job
        scores = np.nan_to_num(answer.result.scores, nan=-np.inf)
        ranked = [divmod(int(at), scores.shape[1]) for at in np.argsort(-scores, None, "stable")]
        here = self.lab.state.head
        best = after(here if (self.now.job, here) == self._ranked else None, ranked)
        self._ranked = self.now.job, best
        self.lab.change(head=best)

    def on_click(self, event: events.Click) -> None:
        if self.now.answer and (at := event.get_content_offset(self)) and at.y:
            row, column = at.y - 1 + self.top, (at.x - _GUTTER) // self._cell.width
            place = row // self._cell.height, column + self._left
            if place == self._within(*place):
                if place == self.lab.state.head:
                    self.lab.toggle(self._part(*place))
                self.lab.change(head=place)

    def draw_answer(self, answer: Answer[HeadScores], width: int, height: int) -> Sequence[Strip]:
        result, (layer, column) = answer.result, self._within(*self.lab.state.head)
        if self.lab.state.interventions and not result.measured_on.interventions:
            self.remark = ", ".join(filter(None, ("scored intact", self.remark)))
        layers, heads, mlps = self.shape()
        across = min(max((width - _GUTTER) // (heads + mlps), _TIGHT), _WIDE)
        roomy = (
            across >= 8 and 3 * layers * (1 + (self.lab.pinned is not None)) <= height - _TEXT_ROWS
        )
        self._cell = Size(across, 3 if roomy else 1)
        abreast = max((width - _GUTTER) // across, 1)
        self._left = min(max(self._left, column + 1 - abreast), column, heads + mlps - abreast)
        self._left = max(self._left, 0)
        columns = range(self._left, min(self._left + abreast, heads + mlps))
        if (layer, column, height) != self._seen:
            if height != self._seen[2]:
                self.top = 0
            self._seen = layer, column, height
            self.keep_in_view(layer, layer)  # tall cells always fit

        names = "".join(
            f" {c if c < heads else 'mlp':>{self._digits}} ".center(across) for c in columns
        )
        edges = ("←" if columns.start else "") + ("→" if columns.stop < heads + mlps else "")
        lines = [line((f"{edges:{_GUTTER}}{names}", "dim")), *self._rows(result.scores, columns)]
        if pinned := self.pinned.current:
            lines.append(line((f"◆ at step {pinned.job.step:,}", "dim")))
            lines += self._rows(pinned.result.scores, columns)
        lines.append(line(*self._detail(result, layer, column)))
        signed = bool((result.scores < -0.1 * _scale(result.scores)).any())
        lines.append(line(*heat_legend(_scale(result.scores), signed=signed)))
        lines.append(line("[ ]", (" cursor  ", "dim"), ("x", _ABLATED), (" switched off", "dim")))
        for group in result.joint[1:]:
            together = f"{' + '.join(group.heads)} together"
            lines.append(line(together, (number(group.effect, 6), "bold")))
        return [*lines, *wrapped(f"{result.about}.", width), *self.provenance(answer, width)]

    @property
    def _digits(self) -> int:
        return min(self._cell.width, _NARROW) - 2

    def _rows(self, scores: Floats, columns: range) -> list[Strip]:
        scale = _scale(scores)
        cursor, ablated = self._within(*self.lab.state.head), self.lab.state.interventions.ablate
        rows = []
        for layer, row in enumerate(scores.tolist()):
            cells: list[tuple[str, str]] = []
            for column in columns:
                value = row[column] if column < len(row) and np.isfinite(row[column]) else None
                text, style = tight(value, self._digits), heat_style(value, scale)
                left, right = "[]" if (layer, column) == cursor else "  "
                if self._part(layer, column) in ablated:
                    style = _ABLATED
                    left, text = (left, "x" + text[1:]) if text[0] == " " else ("x", text)
                cells.append((f"{left}{text}{right}".center(self._cell.width), style))
            margin = [line(" " * _GUTTER, *((" " * len(text), style) for text, style in cells))]
            margin *= self._cell.height // 2
            rows += [*margin, line((f"{f'L{layer}':{_GUTTER}}", "dim"), *cells), *margin]
        return rows

    def _detail(self, result: HeadScores, layer: int, column: int) -> list[Part]:
        part = self._part(layer, column)
        off = (" off" if part in self.lab.state.interventions.ablate else "", ORANGE)
        if column >= len(result.scores[layer]):
            return [(part, "bold"), off]
        parts: list[Part] = [(f"head {part}", "bold"), number(result.scores[layer, column], 6)]
        if result.low is not None and result.high is not None:
            low, high = (number(end[layer, column], 0) for end in (result.low, result.high))
            parts.append((f" ({low} to {high})", "dim"))
        return [*parts, off]


def _scale(scores: Floats) -> float:
    """The size that gets the strongest colour. It is never so small that noise looks strong."""
    return float(np.abs(scores[np.isfinite(scores)]).max(initial=0.1))
