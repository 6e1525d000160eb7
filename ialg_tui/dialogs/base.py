"""What all dialogs share. Esc can be slow under tmux, so each has a second way out."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.screen import ModalScreen
from textual.strip import Strip

from ialg_tui.keys import key
from ialg_tui.widgets.following import Following
from ialg_tui.widgets.lines import wrapped
from ialg_tui.widgets.pane import Pane


class Dialog(Following, ModalScreen[None]):
    AUTO_FOCUS = "*"
    BINDINGS: ClassVar[list[BindingType]] = [key("escape,ctrl+c,q", "close")]

    async def action_close(self) -> None:
        if self.is_active:
            await self.app.pop_screen()


class Sheet(Pane):
    """A dialog's text. `write` gives its lines for a width."""

    def __init__(self, title: str, keys: str, write: Callable[[int], Sequence[Strip]]) -> None:
        super().__init__()
        self.title_now, self.remark, self._write = title, keys, write

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        return self._write(width)


class Confirm(Dialog):
    """Ask before doing what is hard to take back."""

    BINDINGS: ClassVar[list[BindingType]] = [key("y,enter", "agree"), key("n", "close")]

    def __init__(self, title: str, question: str, then: Callable[[], None]) -> None:
        super().__init__()
        self._title, self._question, self._then = title, question, then

    def compose(self) -> ComposeResult:
        keys = "y or Enter: yes.  n or Esc: no"
        yield Sheet(self._title, keys, lambda width: wrapped(self._question, width))

    async def action_agree(self) -> None:
        await self.action_close()
        self._then()
