"""Mechanisms: the accuracies, and every other experiment of the catalog."""

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.strip import Strip

from ialg.experiments import EXPERIMENTS
from ialg_tui.keys import key
from ialg_tui.lab.lab import Lab
from ialg_tui.screens.base import LabScreen
from ialg_tui.widgets.accuracy import Accuracy
from ialg_tui.widgets.lines import fit, line
from ialg_tui.widgets.measured import Measured
from ialg_tui.widgets.pane import Rows
from ialg_tui.widgets.view import ViewPane

_SET_OPTIONS = ("dist", "pure", "mix", "structures", "facts", "seed")


def _offered(lab: Lab) -> list[str]:
    return [
        name
        for name, kind in EXPERIMENTS.items()
        if not lab.name or (kind.applies_to(lab.task) and (lab.run or not kind.spans_training))
    ]


def _chosen(lab: Lab) -> str:
    offered = _offered(lab)
    return lab.state.experiment if lab.state.experiment in offered else offered[0]


class Catalog(Rows):
    HELP = "The list has every experiment that applies. Those marked … take a while: press Enter."

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        names = _offered(self.lab)
        self.title_now, self.row = "experiments", names.index(_chosen(self.lab))
        self.choose_among(len(names))
        return [
            line((fit(name + "…" * EXPERIMENTS[name].slow, width), self.row_style(row)))
            for row, name in enumerate(names)
        ]

    def action_slide(self, by: int) -> None:
        names = _offered(self.lab)
        row = names.index(_chosen(self.lab)) + by
        self.lab.change(experiment=names[min(max(row, 0), len(names) - 1)])


class ChosenView(ViewPane):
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
        key("enter", "measure", "measure", "Measure now, or again"),
        key("o", "options", "options", "Edit the experiment's options"),
        key("w", "wrong", "wrong", "The sequences that were wrong, or that an ablation broke"),
        key("pagedown", "page(1)", "scroll", "Scroll the result", "pgdn"),
        key("pageup", "page(-1)"),
    ]

    def body(self) -> ComposeResult:
        self.accuracy, self.view = Accuracy(), ChosenView()
        yield from (Catalog(), self.accuracy, self.view)

    @property
    def pane(self) -> Measured:
        return self.accuracy if _chosen(self.lab) == "eval" else self.view

    def about(self) -> str:
        return (EXPERIMENTS[_chosen(self.lab)].__doc__ or self.ABOUT).partition("\n")[0]

    def arrange_for_state(self) -> None:
        for pane in (self.accuracy, self.view):
            pane.display = pane is self.pane

    def action_measure(self) -> None:
        self.pane.start()

    def action_page(self, direction: int) -> None:
        self.pane.action_page(direction)

    async def action_options(self) -> None:
        await self.ask("options:options_form", self.lab, self.pane.experiment)

    async def action_wrong(self) -> None:
        if self.pane is self.accuracy:
            sets = self.accuracy.chosen_set()
        else:
            request = self.view.job_at(self.lab.step).request
            sets = {name: getattr(request, name) for name in _SET_OPTIONS if hasattr(request, name)}
        await self.ask("mistakes:Mistakes", sets)
