"""The Sequence screen of an algebra run: one prediction, and ways to change its facts."""

from functools import partial
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from ialg_tui.algebra import edits
from ialg_tui.algebra.facts import Facts
from ialg_tui.algebra.microscope import CayleyTable, LogitAttribution, LogitLens, Prediction
from ialg_tui.dialogs.form import Field, Form, prompt
from ialg_tui.keys import key
from ialg_tui.lab.state import TypedPrompt
from ialg_tui.screens.sequence import SequenceScreen
from ialg_tui.widgets.attention import Matrix, Thumbnails
from ialg_tui.widgets.backdrop import Box


class OneSequence(SequenceScreen):
    ABOUT = "One sequence: change it, and the prediction follows."
    TERMS = (
        "You can also paste: several lines become a list to step through. With an intervention "
        "on, the source that its activations come from stands beside the base."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        *SequenceScreen.BINDINGS,
        key("enter", "edit", "edit", "Edit the chosen fact"),
        key("d,delete", "delete", "delete", "Delete the chosen fact"),
        key(
            "j", "inject(0)", "false fact", "Inject a false fact: the first operand is the identity"
        ),
        key("J", "inject(1)", "", "Inject a false fact: the second operand is the identity"),
        key("R", "rename", "rename", "Rename the symbols at random"),
    ]
    _renamings = 0

    def body(self) -> ComposeResult:
        self.main = self.facts = Facts()
        prediction, attribution, lens = Prediction(), LogitAttribution(), LogitLens()
        matrix, thumbnails = Matrix(self.facts.text), Thumbnails(self.facts.text)
        table = CayleyTable()
        self.details = [prediction, attribution, lens, table, matrix, thumbnails]
        yield self.facts
        with Box(id="details"):
            for column in ((prediction, attribution), (lens, thumbnails), (matrix, table)):
                yield Box(*column, classes="-column")

    def another(self, options: dict[str, Any], by: int) -> dict[str, Any]:
        return options | {"seed": max(options.get("seed", 0) + by, 0)}

    def _text(self) -> str:
        return self.lab.state.prompt.text or self.facts.require().result.text

    def _place(self) -> int:
        return max(len(edits.facts_of(self._text())) - 1 - self.facts.back, 0)

    def _become(self, text: str) -> None:
        """A source stays for as long as it has as many facts."""
        source = self.lab.state.prompt.source
        fits = source and source.count("=") == text.count("=")
        self.lab.examine(TypedPrompt(text, source if fits else None))

    def take(self, typed: str) -> None:
        self.lab.prompts = edits.prompts(typed, "the text")
        self.lab.examine(self.lab.prompts[0])

    async def action_write(self) -> None:
        def accept(typed: dict[str, str]) -> None:
            if not typed["source"].strip():
                return self.take(typed["base"])
            base, source = (edits.prompts(typed[n], f"the {n}")[0].text for n in ("base", "source"))
            return self.lab.examine(TypedPrompt(base, source))

        facts = "Facts such as ab=c,ba=? with any letters or digits as symbols."
        donor = "What interventions take activations from, with as many facts as the sequence."
        fields = [
            Field("base", self._text(), facts, label="Sequence"),
            Field("source", self.lab.state.prompt.source or "", donor, "a drawn one"),
        ]
        await self.app.push_screen(Form("write a sequence", fields, accept))

    async def action_edit(self) -> None:
        text, place = self._text(), self._place()
        form = prompt(
            f"Fact {place + 1}",
            edits.facts_of(text)[place],
            "One fact such as ab=c, or several with commas between them.",
            lambda typed: self._become(edits.replaced(text, place, typed)),
        )
        await self.app.push_screen(form)

    def action_delete(self) -> None:
        self._become(edits.replaced(self._text(), self._place(), ""))

    def action_inject(self, operand: int) -> None:
        self._become(edits.with_false_identity(self._text(), self._place(), operand))

    def action_rename(self) -> None:
        text, source = self._text(), self.lab.state.prompt.source
        self._renamings += 1
        renamed = partial(edits.renamed, seed=self._renamings)
        self.lab.examine(TypedPrompt(renamed(text), source and renamed(source)))
