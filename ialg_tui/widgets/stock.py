"""Textual's list and table, filled from the lab, with keys that act in the order typed."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.binding import BindingType
from textual.content import Content
from textual.widgets import DataTable, OptionList
from textual.widgets.option_list import Option

from ialg.exports.cells import inert
from ialg_tui.keys import key
from ialg_tui.widgets.following import Follows
from ialg_tui.widgets.lines import Part

Cell = Part | list[Part]
_KEYS: list[BindingType] = [
    key("up", "cursor_up"),
    key("down", "cursor_down"),
    key("pageup", "page_up"),
    key("pagedown", "page_down"),
]


def text(cell: Cell) -> Text:
    parts = cell if isinstance(cell, list) else [cell]
    pairs = ((part, "") if isinstance(part, str) else part for part in parts)
    return Text.assemble(*((inert(words), style) for words, style in pairs), no_wrap=True, end="")


def column_width(cells: Sequence[Cell]) -> int:
    return max(text(cell).cell_len for cell in cells)


class Choices(OptionList, Follows, inherit_bindings=False):
    """A subclass gives `entries`. One without a name is a heading."""

    BINDINGS: ClassVar[list[BindingType]] = _KEYS
    _listed: Sequence[tuple[str | None, Cell]] = ()

    def entries(self) -> Sequence[tuple[str | None, Cell]]:
        raise NotImplementedError

    @property
    def chosen(self) -> str | None:
        self.fill()
        return self.highlighted_option.id if self.highlighted_option else None

    def fill(self) -> None:
        if (entries := self.entries()) != self._listed:
            before = self.highlighted_option.id if self.highlighted_option else None
            self._listed = entries
            self.set_options(
                Option(Content.from_rich_text(text(label)), name, disabled=name is None)
                for name, label in entries
            )
            names = [name for name, _ in entries]
            if before is not None and before in names:
                self.highlighted = names.index(before)
            else:
                self.action_first()

    def follow(self) -> None:
        self.fill()
        self.show_frame()


class RowTable(DataTable[Text], Follows, inherit_bindings=False):
    """A subclass gives `table`. The cursor stays on its row when the rows change."""

    BINDINGS: ClassVar[list[BindingType]] = _KEYS
    _filled: object = None
    _names: Sequence[str] = ()

    def __init__(self) -> None:
        super().__init__(cursor_type="row")

    def table(self, width: int) -> tuple[Sequence[str], dict[str, Sequence[Cell]]]:
        """The headings, and each row's cells by the row's name."""
        raise NotImplementedError

    @property
    def chosen_name(self) -> str | None:
        self.fill()
        return self._names[self.cursor_row] if self._names else None

    def choose(self, name: str | None) -> None:
        if name in self._names:
            self.move_cursor(row=self._names.index(name), animate=False)

    def fill(self) -> None:
        headings, rows = self.table((self.size.width or self.app.size.width) - 1)
        if (headings, list(rows.items())) != self._filled:
            self._filled = headings, list(rows.items())
            row, scrolled = self.cursor_row, self.scroll_y
            chosen = self._names[row] if self._names else None
            self.clear(columns=True)
            # DataTable measures columns only once it is idle, and keeps what it drew before then.
            for column in zip(headings, *rows.values(), strict=True):
                self.add_column(text(column[0]), width=column_width(column))
            for name, cells in rows.items():
                self.add_row(*map(text, cells), key=name)
            self._names, self.scroll_y = list(rows), scrolled
            self.move_cursor(row=self._names.index(chosen) if chosen in rows else row)

    def follow(self) -> None:
        self.fill()
        self.show_frame()

    def action_cursor_down(self) -> None:
        self.fill()
        super().action_cursor_down()

    def on_data_table_row_highlighted(self) -> None:
        self.lab.changed()
