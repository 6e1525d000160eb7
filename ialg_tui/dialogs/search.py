"""A dialog with a line to type in, above what it finds."""

from collections.abc import Callable, Iterable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container
from textual.content import Content

from ialg_tui.dialogs.base import Dialog
from ialg_tui.dialogs.form import LineInput
from ialg_tui.keys import key, own_keys
from ialg_tui.widgets.backdrop import Backdrop
from ialg_tui.widgets.following import Follows


def matching[T](query: str, things: Iterable[T], text_of: Callable[[T], str]) -> list[T]:
    """Those that hold every word of the query, with whole words first, and then words' starts."""
    words = query.casefold().replace(",", "").split()
    found = []
    for thing in things:
        text = f" {text_of(thing).casefold().replace(',', '').replace(':', '').replace('. ', ' ')} "
        if all(word in text for word in words):
            closeness = sum((f" {word} " in text) + (f" {word}" in text) for word in words)
            found.append((-closeness, thing))
    return [thing for _, thing in sorted(found, key=lambda pair: pair[0])]


class Search(Dialog, Backdrop):
    AUTO_FOCUS = "LineInput"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("up", "turn('up')"),
        key("down", "turn('down')"),
        key("pageup", "turn('pageup')"),
        key("pagedown", "turn('pagedown')"),
    ]

    def __init__(self, title: str, keys: str, line: LineInput, found: Follows) -> None:
        super().__init__()
        self._frame, self.line, self.found = (title, keys), line, found
        found.can_focus = False

    def compose(self) -> ComposeResult:
        with Container(id="search") as frame:
            frame.border_title, frame.border_subtitle = map(Content, self._frame)
            yield from (self.line, self.found)

    def on_input_changed(self) -> None:
        self.lab.changed()

    async def catch_up(self) -> None:
        """Keys that were typed ahead act on what was typed before them."""
        await self.shell.typing_done([self.line])
        self.found.follow()

    async def action_turn(self, pressed: str) -> None:
        await self.catch_up()
        keys = {binding.key: binding.action for binding in own_keys(type(self.found))}
        await self.found.run_action(keys[pressed])
