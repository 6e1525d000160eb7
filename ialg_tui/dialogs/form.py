"""A form of one-line fields. It stays open, and says why, until what was typed is accepted."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Horizontal, VerticalScroll
from textual.content import Content
from textual.widgets import Input, Label, Static

from ialg.errors import InputError
from ialg.exports.cells import inert
from ialg_tui.dialogs.base import Dialog
from ialg_tui.keys import after, key

_NEW_LINE = "␤"
_LONGEST = 100_000
_EDITING = {binding.key: binding.action for binding in Binding.make_bindings(Input.BINDINGS)}


@dataclass(frozen=True)
class Field:
    name: str
    text: str = ""
    about: str = ""
    usual: str = ""  # what an empty field means
    choices: Mapping[str, str] = field(default_factory=dict)  # each with its summary
    label: str = ""  # by default, the name in words

    @property
    def caption(self) -> str:
        return self.label or self.name[:1].upper() + self.name[1:].replace("_", " ")


class LineInput(Input):
    """Textual's Input, with keys that act in the order typed."""

    def __init__(self, text: str = "", placeholder: str = "") -> None:
        super().__init__(_one_line(text), inert(placeholder), compact=True)
        self.cursor_blink = False

    async def on_key(self, event: events.Key) -> None:
        """Textual acts on an editing key only after it has bubbled up, when Enter may be past."""
        if action := _EDITING.get(event.key):
            event.stop().prevent_default()
            await self.run_action(action)

    def on_paste(self, event: events.Paste) -> None:
        if len(event.text) > _LONGEST:
            self.notify(f"That is past the limit of {_LONGEST:,} characters.", severity="error")
            event.stop().prevent_default()
        event.text = _one_line(event.text.strip("\r\n"))  # Input keeps only a first line


class Blank(LineInput):
    """Where a field has choices, left and right go round them."""

    def __init__(self, spec: Field) -> None:
        super().__init__(spec.text, spec.usual)
        self.spec = spec

    def action_cursor_left(self, select: bool = False) -> None:
        self._choose(-1) if self.spec.choices else super().action_cursor_left(select)

    def action_cursor_right(self, select: bool = False) -> None:
        self._choose(1) if self.spec.choices else super().action_cursor_right(select)

    def _choose(self, by: int) -> None:
        self.value = after(self.value or self.spec.usual, list(self.spec.choices), by)
        self.select_all()


def _one_line(text: str) -> str:
    return inert(_NEW_LINE.join(text.replace("\t", " ").splitlines()))


class Form(Dialog):
    AUTO_FOCUS = "Blank"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("down,tab", "app.focus_next"),
        key("up,shift+tab", "app.focus_previous"),
        Binding("enter", "submit", priority=True),
    ]

    def __init__(
        self, title: str, fields: Sequence[Field], accept: Callable[[dict[str, str]], None]
    ) -> None:
        super().__init__()
        self._title, self._accept = title, accept
        self._blanks = [Blank(spec) for spec in fields]
        self._note = Static(markup=False)
        self._indent = max(len(spec.caption) for spec in fields) + 1
        self._refused: object = None  # the fields and the focus, while the note says why

    def compose(self) -> ComposeResult:
        with Container(id="form") as frame:
            frame.border_title = Content(inert(self._title))
            frame.border_subtitle = "Enter accepts, Esc or Ctrl-C cancels"
            with VerticalScroll(can_focus=False):
                for blank in self._blanks:
                    label = Label(inert(blank.spec.caption).ljust(self._indent), markup=False)
                    yield Horizontal(label, blank)
            yield self._note

    def on_descendant_focus(self) -> None:
        self.on_input_changed()

    def _typed(self) -> dict[str, str]:
        return {blank.spec.name: blank.value.replace(_NEW_LINE, "\n") for blank in self._blanks}

    def on_input_changed(self) -> None:
        if isinstance(blank := self.focused, Blank) and self._refused != (self._typed(), blank):
            self._refused = None
            choices, chosen = blank.spec.choices, blank.value or blank.spec.usual
            listed = f"← → {', '.join(choices)}" if choices else ""
            self._say(" ".join(filter(None, (blank.spec.about, choices.get(chosen), listed))))

    def _say(self, text: str, *, fault: bool = False) -> None:
        self._note.update(inert(text))
        self._note.set_class(fault, "-fault")

    async def action_submit(self) -> None:
        await self.shell.typing_done(self._blanks)
        try:
            self._accept(self._typed())
        except InputError as error:
            self._refused = self._typed(), self.focused
            self._say(str(error), fault=True)
        else:
            await self.action_close()


def prompt(label: str, text: str, about: str, take: Callable[[str], None]) -> Form:
    return Form(label, [Field(label, text, about)], lambda typed: take(typed[label]))
