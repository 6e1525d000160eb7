"""Sequence: one text, and where the heads look in it."""

from collections.abc import Sequence
from typing import Any, ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType

from ialg_tui.dialogs.form import prompt
from ialg_tui.keys import after, key
from ialg_tui.lab.state import TypedPrompt
from ialg_tui.screens.base import LabScreen
from ialg_tui.widgets.attention import Guesses, LossPassage, Matrix, Passage, Thumbnails
from ialg_tui.widgets.backdrop import Box
from ialg_tui.widgets.measured import Measured


class SequenceScreen(LabScreen):
    """`main` is always shown. Of the `details`, a small terminal shows one at a time."""

    BINDINGS: ClassVar[list[BindingType]] = [
        key("W", "write", "write", "Write a sequence of your own"),
        key(".", "next(1)", "next", "The next sequence: of the list, or else a drawn one", ". ,"),
        key("comma", "next(-1)", "", "The sequence before"),
        key("h", "head(1)", "head", "The next head"),
        key("H", "head(-1)", "", "The head before"),
        key("space", "switch", "ablate", "Ablate the chosen head, or restore it"),
        key("v", "view(1)", "view", "The next detail of the sequence"),
        key("V", "view(-1)", "", "The detail before"),
        key("pagedown", "page(1)", "", "Scroll the detail"),
        key("pageup", "page(-1)"),
    ]
    main: Measured[Any]
    details: Sequence[Measured[Any]]

    @property
    def _detail(self) -> int:
        return self.lab.state.detail % len(self.details)

    def take(self, typed: str) -> None:
        """Show what was typed or pasted."""
        raise NotImplementedError

    def another(self, options: dict[str, Any], by: int) -> dict[str, Any]:
        """The options that give the next sequence of a set, or the one before."""
        if self.lab.has_own_pairs or {"dist", "file", "pairs"} & options.keys():
            return options | {"row": max(options.get("row", 0) + by, 0)}
        return options | {"dist": next(iter(self.lab.mechanisms), None)}  # it was the example

    def arrange_for_state(self) -> None:
        for place, pane in enumerate(self.details):
            pane.display = self.roomy or place == self._detail
        for column in self.query(".-column"):
            column.display = any(pane.display for pane in column.children)

    def about(self) -> str:
        listed, shown = self.lab.prompts, self.lab.state.prompt
        if len(listed) > 1 and shown in listed:
            return (
                f"Sequence {listed.index(shown) + 1} of {len(listed)}: . is the next, and , back."
            )
        return self.ABOUT

    def on_paste(self, event: events.Paste) -> None:
        with self.shell.noticing():
            self.take(event.text)

    def action_next(self, by: int) -> None:
        lab, experiment = self.lab, self.main.experiment
        if len(lab.prompts) > 1 and lab.state.prompt in lab.prompts:
            return lab.examine(after(lab.state.prompt, lab.prompts, by))
        if lab.state.prompt.text is None:
            lab.set_options(experiment, self.another(lab.options(experiment), by))
        return lab.examine(TypedPrompt())

    def _head(self) -> tuple[int, int]:
        if not self.lab.knows_shape:
            self.main.require()
        return self.lab.head

    def action_head(self, by: int) -> None:
        (layer, head), (layers, heads) = self._head(), self.lab.shape()
        self.lab.change(head=divmod((layer * heads + head + by) % (layers * heads), heads))

    def action_switch(self) -> None:
        self.lab.toggle("{}.{}".format(*self._head()))

    def action_view(self, by: int) -> None:
        self.lab.change(detail=(self._detail + by) % len(self.details))
        self.arrange_for_state()
        detail = self.details[self._detail]
        self.set_focus(
            detail if self.roomy or isinstance(detail, Matrix | Thumbnails) else self.main
        )

    def action_page(self, direction: int) -> None:
        pane = self.focused if self.focused in self.details else self.details[self._detail]
        assert isinstance(pane, Measured)
        pane.action_page(direction)


class OneText(SequenceScreen):
    ABOUT = "One sequence: where each head looks, and what each token costs."
    TERMS = "You can also paste a text."
    AUTO_FOCUS = "Passage"

    def body(self) -> ComposeResult:
        self.main = Passage()
        matrix, thumbnails, losses, guesses = Matrix(), Thumbnails(), LossPassage(), Guesses()
        self.losses = losses
        self.details = [matrix, thumbnails, losses, guesses]
        yield self.main
        with Box(id="details"):
            yield Box(matrix, classes="-column")
            yield Box(thumbnails, losses, guesses, classes="-column")

    def arrange_for_state(self) -> None:
        super().arrange_for_state()
        self.losses.styles.height = min(self.losses.rows + 2, 12) if self.roomy else "1fr"

    def take(self, typed: str) -> None:
        self.lab.examine(TypedPrompt(typed or None))

    async def action_write(self) -> None:
        text = self.lab.state.prompt.text or ""
        about = "Any text that the model can read. Leave it empty for an example."
        await self.app.push_screen(prompt("Sequence", text, about, self.take))
