"""Sequence: one prediction under the microscope."""

from collections.abc import Callable
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container

from ialg.errors import InputError
from ialg_tui.keys import after, key
from ialg_tui.lab import edits
from ialg_tui.lab.state import Specimen
from ialg_tui.screens.base import LabScreen
from ialg_tui.widgets.attention import Facts
from ialg_tui.widgets.measured import Measured
from ialg_tui.widgets.microscope import CayleyTable, LogitLens, Prediction, Pushes
from ialg_tui.widgets.reading import Reading

_OF_ALGEBRA = {"edit", "delete", "plant", "rename", "detail", "source"}


class OneSequence(LabScreen):
    ABOUT = "One sequence: change it, and the prediction follows."
    TERMS = (
        "You can also paste: several lines become a list to step through. With an intervention "
        "on, the source that its activations come from stands beside the base."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("n", "type", "type", "Type a sequence"),
        key("s", "sample", "sample", "Draw another sequence. o chooses the distribution"),
        key("enter", "edit", "edit", "Edit the chosen fact"),
        key("h", "head(1)", "head", "The next head, or with H the one before"),
        key("H", "head(-1)"),
        key("v", "detail", "view", "The next detail: solvers, Cayley table, logit lens, pushes"),
        key("d,delete", "delete", "delete", "Delete the chosen fact", "d"),
        key("f", "plant(0)", "false fact", "Plant a fact that makes a the identity. F makes it b"),
        key("F", "plant(1)"),
        key("r", "rename", "rename", "Rename the symbols at random"),
        key("space", "ablate", "ablate", "Ablate the chosen head, or restore it"),
        key("b", "source", "", "Type the source that interventions take activations from"),
        key(".", "browse(1)", "next", "The next sequence of a list, or the one before", ". ,"),
        key("comma", "browse(-1)"),
        key("o", "options", "", "Edit how sequences are drawn"),
        key("pagedown", "page(1)", "", "Scroll the detail", "pgdn"),
        key("pageup", "page(-1)"),
    ]
    _renamings = 0

    def body(self) -> ComposeResult:
        self.facts, self.reading = Facts(), Reading()
        self.details = [Prediction(), CayleyTable(), LogitLens(), Pushes()]
        self.detail = self.details[0].add_class("-chosen")
        yield from (self.facts, Container(*self.details, id="details"), self.reading)

    @property
    def pane(self) -> Facts | Reading:
        return self.facts if self.algebra else self.reading

    def about(self) -> str:
        tray, specimen = self.lab.tray, self.lab.state.specimen
        if len(tray) > 1 and specimen in tray:
            return f"Sequence {tray.index(specimen) + 1} of {len(tray)}: . is the next, and , back."
        return self.ABOUT

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "browse":
            return len(self.lab.tray) > 1
        return self.algebra or action not in _OF_ALGEBRA

    def _text(self) -> str:
        self.pane.measure()
        if text := self.lab.state.specimen.text:
            return text
        if not (answer := self.pane.now.current):
            raise InputError(self.pane.now.error or "One moment: the sequence is being drawn.")
        return str(answer.data["text"])

    def _place(self) -> int:
        return max(len(edits.facts_of(self._text())) - 1 - self.facts.back, 0)

    def _become(self, text: str) -> None:
        """A source stays for as long as it has as many facts."""
        source = self.lab.state.specimen.source
        fits = source and source.count("=") == text.count("=")
        self.lab.examine(Specimen(text, source if fits else None))

    def _take(self, typed: str) -> None:
        self.lab.tray = edits.specimens(typed, "the text") if self.algebra else (Specimen(typed),)
        self.lab.examine(self.lab.tray[0])

    async def _prompt(self, label: str, text: str, about: str, take: Callable[[str], None]) -> None:
        await self.ask("form:prompt", label, text, about, take)

    def on_paste(self, event: events.Paste) -> None:
        with self.lab_app.noticing():
            self._take(event.text)

    async def action_type(self) -> None:
        about = "Facts such as ab=c,ba=? with any letters or digits as symbols." * self.algebra
        await self._prompt("sequence", self.lab.state.specimen.text or "", about, self._take)

    async def action_edit(self) -> None:
        text, place = self._text(), self._place()
        await self._prompt(
            f"fact {place + 1}",
            edits.facts_of(text)[place],
            "One fact such as ab=c, or several with commas between them.",
            lambda typed: self._become(edits.replaced(text, place, typed)),
        )

    async def action_source(self) -> None:
        text = self._text()

        def take(typed: str) -> None:
            source = edits.specimens(typed, "the source")[0].text if typed.strip() else None
            self.lab.examine(Specimen(text, source))

        about = "As many facts as the base. Leave it empty for a drawn one."
        await self._prompt("source", self.lab.state.specimen.source or "", about, take)

    def action_sample(self) -> None:
        options = self.lab.options(self.pane.experiment)
        if self.lab.state.specimen.text is None:
            self.lab.set_options(
                self.pane.experiment, options | {"seed": options.get("seed", 0) + 1}
            )
        self.lab.examine(Specimen())

    def action_delete(self) -> None:
        self._become(edits.replaced(self._text(), self._place(), ""))

    def action_plant(self, operand: int) -> None:
        self._become(edits.with_false_identity(self._text(), self._place(), operand))

    def action_rename(self) -> None:
        self._renamings += 1
        texts = self._text(), self.lab.state.specimen.source
        self.lab.examine(Specimen(*(t and edits.renamed(t, self._renamings) for t in texts)))

    def action_browse(self, by: int) -> None:
        self.lab.examine(after(self.lab.state.specimen, self.lab.tray, by))

    def action_head(self, by: int) -> None:
        layers, heads = self.lab.shape()
        layer, head = self.lab.head
        self.lab.change(head=divmod((layer * heads + head + by) % (layers * heads), heads))

    def action_ablate(self) -> None:
        self.lab.toggle("{}.{}".format(*self.lab.head))

    def action_detail(self) -> None:
        self.detail.remove_class("-chosen")
        self.detail = after(self.detail, self.details).add_class("-chosen")

    def action_page(self, direction: int) -> None:
        focused = self.focused if isinstance(self.focused, Measured) else self.pane
        (self.detail if focused is self.facts else focused).action_page(direction)

    async def action_options(self) -> None:
        await self.ask(
            "options:options_form", self.lab, self.pane.experiment, ("text", "source", "head")
        )
