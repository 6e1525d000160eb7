"""A heat map of layers by positions, roles or parts, with a cursor."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np
from rich.cells import cell_len
from textual import events
from textual.binding import BindingType
from textual.strip import Strip

from ialg.task import Floats, Ints
from ialg_tui.drawing.grid import heat_legend, heat_style
from ialg_tui.drawing.passage import token_text
from ialg_tui.drawing.text import Styled, merged
from ialg_tui.keys import after, key
from ialg_tui.widgets.lines import ORANGE, Part, fit, flowed, line, tight
from ialg_tui.widgets.measured import Measured
from ialg_tui.worker.jobs import Answer
lazy from ialg.results import Result

_SWITCHED = f"bold reverse {ORANGE}"
_NUMBERED, _WIDEST = 6, 16  # cells: the fewest that hold a number in brackets, and the most


class Places(NamedTuple):
    layers: Sequence[int]
    columns: Sequence[str]
    tokens: Sequence[str]  # where the columns are positions
    parts: Sequence[str]  # by layer, then column
    values: Floats  # likewise
    label: str  # what a value is
    scale: float
    floor: float = 0  # the value that gets no colour

    def names(self) -> list[str]:
        texts = (token_text(token).strip() or "·" for token in self.tokens)
        return [f"{at} {text}" for at, text in zip(self.columns, texts, strict=False)] or [
            *self.columns
        ]


class PlaceMap[R: Result](Measured[R]):
    """Long names go down the side, with the layers across. Many columns get a character each."""

    BINDINGS: ClassVar[list[BindingType]] = [
        key("up", "move(-1, 0)", "", "Move the map's cursor", "arrows"),
        key("down", "move(1, 0)"),
        key("left", "move(0, -1)"),
        key("right", "move(0, 1)"),
    ]
    _part: str | None = None  # under the cursor. At first it is on the largest value
    _ranked: object = None  # where b last put it, and on which figures
    _corner = (0, 0)  # the first row and column in view
    _geometry = (0, 1, 1, 1)  # the gutter, the lines of headings, and a cell's width and height

    def places(self, answer: Answer[R]) -> Places:
        raise NotImplementedError

    def detail(self, answer: Answer[R], index: int) -> Sequence[Part]:
        """The figures of one place."""
        raise NotImplementedError

    def is_switched(self, part: str) -> bool:
        return False

    def sideways(self, places: Places) -> bool:
        names = places.names()
        fits = not places.tokens or len(names) <= max(self.screen.size.height - 16, 24)
        return max(map(len, names)) > 3 and len(names) < 100 and fits

    def _ranking(self, places: Places) -> list[int]:
        sizes = np.abs(np.nan_to_num(places.values - places.floor))
        return list(np.argsort(-sizes, kind="stable").tolist())

    def cursor(self, places: Places) -> int:
        """As an index of the parts."""
        return (
            places.parts.index(self._part)
            if self._part in places.parts
            else self._ranking(places)[0]
        )

    def _indices(self, places: Places) -> Ints:
        """The parts' indices, by row and column as they are drawn."""
        table = np.arange(len(places.parts)).reshape(len(places.layers), -1)
        return table.T if self.sideways(places) else table

    def choose(self, part: str) -> None:
        self._part = part
        self.lab.changed()

    def chosen(self) -> str:
        places = self.places(self.require())
        self.choose(part := places.parts[self.cursor(places)])
        return part

    def action_move(self, down: int, right: int) -> None:
        places = self.places(self.now.answer or self.require())
        table = self._indices(places)
        at = np.argwhere(table == self.cursor(places))[0] + (down, right)
        self.choose(places.parts[table[tuple(at.clip(0, np.array(table.shape) - 1))]])

    def go_to_best(self) -> None:
        """To the next largest, if the cursor is where b left it on these same figures."""
        places = self.places(self.require())
        ranking, here = self._ranking(places), self.cursor(places)
        best = after(here if self._ranked == (self.now.job, here) else None, ranking)
        self._ranked = self.now.job, best
        self.choose(places.parts[best])

    def on_click(self, event: events.Click) -> None:
        if self.now.answer and (at := event.get_content_offset(self)):
            places = self.places(self.now.answer)
            table, (gutter, headings, across, down) = self._indices(places), self._geometry
            row = (at.y - headings) // down + self._corner[0]
            column = (at.x - gutter) // across + self._corner[1]
            if at.y >= headings and 0 <= row < len(table) and 0 <= column < table.shape[1]:
                self.choose(places.parts[table[row, column]])

    def draw_answer(self, answer: Answer[R], width: int, height: int) -> Sequence[Strip]:
        places = self.places(answer)
        table, cursor, sideways = self._indices(places), self.cursor(places), self.sideways(places)
        layers = [f"L{layer}" for layer in places.layers]
        row_names = places.names() if sideways else layers
        gutter = min(max(map(cell_len, row_names)), width // 3) + 1
        across = min(max((width - gutter) // table.shape[1], 1), _WIDEST)
        headings = 2 if places.tokens and not sideways else 1
        foot = [
            *flowed([(places.parts[cursor], "bold"), *self.detail(answer, cursor)], width),
            *flowed(self._legend(places, across), width),
        ]
        room = max(height - headings - (2 if width > 76 else 4), 1)  # the foot stays in view
        down = min(max((room - 3) // len(table), 1), 3)
        self._geometry = gutter, headings, across, down

        (row, column), (top, left) = np.argwhere(table == cursor)[0].tolist(), self._corner
        rows = _window(row, top, room // down, len(table))
        columns = _window(column, left, max((width - gutter) // across, 1), table.shape[1])
        self._corner = rows.start, columns.start
        beyond = rows.start, rows.stop < len(table), columns.start, columns.stop < table.shape[1]
        if arrows := "".join(arrow for arrow, more in zip("↑↓←→", beyond, strict=True) if more):
            self.remark = f"{self.remark}  {arrows} more cells".strip()

        ruler = _ruler(layers if sideways else places.columns, columns, across)
        lines = [line(" " * gutter, (ruler, "dim"))]
        if headings > 1:
            tokens = (fit(token_text(places.tokens[at]).strip()[:across], across) for at in columns)
            looks = ("bold reverse" if at == column else "" for at in columns)
            lines.append(line(" " * gutter, *merged(list(zip(tokens, looks, strict=True)))))
        for at in rows:
            cells = [
                self._cell(places, index, index == cursor, across)
                for index in table[at, columns].tolist()
            ]
            margin = line(" " * gutter, *merged([(" " * across, style) for _, style in cells]))
            name = fit(row_names[at], gutter), "bold" if at == row else "dim"
            lines += [
                *[margin] * ((down - 1) // 2),
                line(name, *merged(cells)),
                *[margin] * (down // 2),
            ]
        return [*lines, *foot, *self.provenance(answer, width)]

    def _legend(self, places: Places, across: int) -> list[Styled]:
        signed = not places.floor and bool((places.values < 0).any())
        digits = f", in ninths of {places.scale:.3g}" if across < 3 else ""
        return heat_legend(places.scale, places.label + digits, signed=signed, floor=places.floor)

    def _cell(self, places: Places, index: int, chosen: bool, width: int) -> Styled:
        value = float(places.values[index])
        size = max(value - places.floor, 0) if places.floor else value
        style = heat_style(size, places.scale)
        switched = self.is_switched(places.parts[index])
        if width >= _NUMBERED:
            left, right = "[]" if chosen else "  "
            text = f"{'x' if switched else left}{tight(value, min(width - 2, 5))}{right}"
            return text.center(width), _SWITCHED if switched else style
        if width >= 3:
            text = tight(value, max(width - 1, 3)).rjust(width)
        else:
            ninths = round(9 * abs(size) / places.scale) if np.isfinite(size) else 0
            text = f"{min(ninths, 9) or '·'}".rjust(width, "-" if size < 0 and ninths else " ")
        if switched:
            text, style = "x".center(width), _SWITCHED
        return text, "bold reverse" if chosen else style or "dim"


def _window(cursor: int, start: int, size: int, count: int) -> range:
    """`size` of `count` things, moved no further from `start` than it takes to show the cursor."""
    start = max(min(max(start, cursor + 1 - size), cursor, count - size), 0)
    return range(start, min(start + size, count))


def _ruler(names: Sequence[str], columns: range, across: int) -> str:
    """Every column's name, or where they would touch, every fifth, tenth or twentieth."""
    longest = max(len(names[at]) for at in columns)
    if longest < across:
        return "".join(f"{names[at]:>{min(across - 1, 6)}} ".center(across) for at in columns)
    every = next((n for n in (5, 10, 20) if n * across > longest), 50)
    ruler = ""
    for at in columns:
        if at % every == 0:
            ruler = ruler.ljust((at - columns.start) * across) + names[at]
    return ruler
