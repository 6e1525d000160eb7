"""Mechanisms: the accuracies, and every other experiment of the catalog."""

from collections.abc import Sequence
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from ialg_tui.keys import key
from ialg_tui.lab.lab import Lab
from ialg_tui.screens.base import LabScreen
from ialg_tui.widgets.accuracy import Accuracy, AccuracyHistory
from ialg_tui.widgets.backdrop import Box
from ialg_tui.widgets.measured import Measured
from ialg_tui.widgets.stock import Cell, Choices
from ialg_tui.widgets.view import InContext, ViewPane

_SET_OPTIONS = ("dist", "file", "pairs", "pure", "mix", "structures", "facts", "seed")


def _chosen(lab: Lab) -> str:
    if not lab.has_catalog or lab.state.experiment in lab.offered():
        return lab.state.experiment
    return "eval"


class Catalog(Choices):
    HELP = "The list has every experiment that applies. Those marked … take a while: press Enter."
    title_now = "experiments"

    def entries(self) -> Sequence[tuple[str | None, Cell]]:
        listed: list[tuple[str | None, Cell]] = []
        topic = None
        for name, kind in self.lab.offered().items() if self.lab.has_catalog else ():
            if kind.topic != topic:
                topic = kind.topic
                listed.append((None, (topic, "bold")))
            listed.append((name, f" {kind.title or name}{'…' if kind.slow else ''}"))
        return listed

    def follow(self) -> None:
        super().follow()
        if self.option_count:
            self.highlighted = self.get_option_index(_chosen(self.lab))

    def _turn(self, by: int) -> None:
        names = list(self.lab.offered())
        row = names.index(_chosen(self.lab)) + by
        self.lab.change(experiment=names[min(max(row, 0), len(names) - 1)])

    def action_cursor_down(self) -> None:
        self._turn(1)

    def action_cursor_up(self) -> None:
        self._turn(-1)

    def on_option_list_option_selected(self, event: Choices.OptionSelected) -> None:
        self.lab.change(experiment=event.option_id)


class ChosenView(ViewPane):
    START = "Press Enter to measure."

    @property
    def experiment(self) -> str:
        return _chosen(self.lab)


class Mechanisms(LabScreen):
    ABOUT = "Each mechanism's accuracy, and every other experiment, at the cursor."
    TERMS = (
        "A mechanism is a way to answer a query. In algebra, for the query ab=: copy repeats an "
        "earlier ab=, commute takes the answer of ba=, identity sees that an operand changes "
        "nothing, cancel rules out every answer but one, and associate composes three facts. "
        "Each is tested on sequences that it is enough to solve."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "measure", "measure", "Measure the chosen experiment now, or again"),
        key("o", "options", "options", "Edit the experiment's options"),
        key("w", "wrong", "wrong", "The sequences that were wrong, or that an ablation broke"),
        key("a", "over_training", "", "Draw the accuracy over training, or hide it"),
        key("pagedown", "page(1)", "scroll", "Scroll the result"),
        key("pageup", "page(-1)"),
    ]

    def body(self) -> ComposeResult:
        self.accuracy, self.view = Accuracy(), ChosenView()
        self.history = AccuracyHistory(self.accuracy)
        self.in_context = InContext()
        yield Catalog()
        yield Box(self.accuracy, self.history, self.in_context, self.view)

    def measuring(self) -> Measured[Any]:
        return self.accuracy if _chosen(self.lab) == "eval" else self.view

    def about(self) -> str:
        if not self.lab.has_catalog:
            return self.ABOUT
        kind = self.lab.kind(_chosen(self.lab))
        return f"{kind.name}: {(kind.__doc__ or self.ABOUT).splitlines()[0]}"

    def arrange_for_state(self) -> None:
        for pane in (self.accuracy, self.view):
            pane.display = pane is self.measuring()
        asked = self.has_class("-tall") or self.lab.state.over_training
        self.history.display = self.accuracy.display and asked and self.lab.run is not None
        has_room = self.accuracy.display and self.has_class("-tall")
        self.in_context.display = has_room and self.lab.state.model is not None
        shares = self.history.display or self.in_context.display
        self.accuracy.styles.height = self.accuracy.row_count + 8 if shares else "1fr"

    def action_over_training(self) -> None:
        self.lab.change(experiment="eval")
        self.history.switch()

    def action_page(self, direction: int) -> None:
        self.measuring().action_page(direction)

    async def action_wrong(self) -> None:
        if self.measuring() is self.accuracy:
            sets = self.accuracy.chosen_set()
        else:
            request = self.view.job_at(self.lab.step).request
            sets = {name: getattr(request, name) for name in _SET_OPTIONS if hasattr(request, name)}
        await self.show_mistakes(sets)
