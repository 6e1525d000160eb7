"""Circuit: the edges that carry a behaviour, and how they came to."""

from typing import ClassVar

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.binding import BindingType

from ialg import limits
from ialg.errors import InputError
from ialg.probes.circuits.scores import METHODS
from ialg.probes.engine.graph import EMBED, LOGITS
from ialg_tui.keys import after, key
from ialg_tui.screens.paired import PairedScreen
from ialg_tui.widgets.accuracy import Accuracy
from ialg_tui.widgets.backdrop import Box
from ialg_tui.widgets.circuit_diagram import CircuitDiagram
from ialg_tui.widgets.circuit_search import FaithfulnessCurve, Forming

_SIZES = (*range(1, 20), *range(20, 40, 2), *range(40, limits.DRAWN_EDGES + 1, 10))
_DIAGRAM, _CURVE, _FORMING = range(3)  # the views of a small terminal


class CircuitScreen(PairedScreen):
    ABOUT = "Which edges carry the behaviour? [ and ] show them form, and space cuts one."
    TERMS = (
        "An edge is one output's term in what a later head, MLP or the logits read. The circuit is "
        "found at the last checkpoint, and M on the diagram finds it at the cursor instead. "
        "A cut edge is ablated on every screen, until c clears it."
    )
    DEFAULT_CSS = """
    CircuitScreen #body { layout: horizontal; }
    CircuitScreen #main { width: 3fr; }
    CircuitScreen #beside { width: 2fr; }
    CircuitScreen #beside Forming { height: 6fr; }
    CircuitScreen #beside FaithfulnessCurve { height: 6fr; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        key(
            "space", "switch", "cut", "Cut the edge, ablate the node, or at an end keep the circuit"
        ),
        key("C", "keep", "keep", "Keep only the edges that are shown, or restore the others"),
        key("plus,equals_sign", "more(1)", "edges", "Show more edges", "+ -"),
        key("minus", "more(-1)", "", "Show fewer edges"),
        key("enter", "open", "", "See the chosen head's attention on one of the pairs"),
        key("a", "over_training", "over time", "Chart the circuit through training, or hide it"),
        key("v", "view(1)", "view", "The next view: the diagram, its faithfulness, its history"),
        key("V", "view(-1)", "", "The view before"),
        key("s", "score(1)", "", "The next method of scoring edges"),
        key("S", "score(-1)", "", "The method before"),
    ]

    def body(self) -> ComposeResult:
        self.search, self.forming, self.accuracy = FaithfulnessCurve(), Forming(), Accuracy()
        self.diagram = CircuitDiagram(self.search, self.forming)
        self.main = Box(self.diagram, self.accuracy, id="main")
        self.beside = Box(self.search, self.forming, id="beside")
        yield from (self.main, self.beside)

    @property
    def _views(self) -> list[int]:
        return [_DIAGRAM, _CURVE, *([_FORMING] if self.lab.run else [])]

    def arrange_for_state(self) -> None:
        lab, roomy = self.lab, self.roomy
        view = lab.state.circuit.view if lab.state.circuit.view in self._views else _DIAGRAM
        self.main.display = roomy or view == _DIAGRAM
        self.beside.display = roomy or view != _DIAGRAM
        self.search.display = roomy or view == _CURVE
        self.forming.display = lab.run is not None and (roomy or view == _FORMING)
        self.accuracy.display = bool(lab.state.interventions)
        self.accuracy.styles.height = 3 + self.accuracy.row_count
        if lab.has_catalog:
            self.search.start_once()
            # A training's history would restart at each checkpoint, and a series' may download.
            unasked = lab.snapshot.state != "running" and lab.task != "pretrained"
            if self.forming.display and self.search.now.final and unasked:
                self.forming.start_once()

    def _change(self, **fields: object) -> None:
        self.lab.change(circuit=replace(self.lab.state.circuit, **fields))

    def _shown(self) -> tuple[str, ...]:
        return tuple(str(edge.edge) for edge in self.diagram.edges())

    def action_switch(self) -> None:
        chosen = self.diagram.chosen()
        if chosen in (EMBED, LOGITS):
            return self.action_keep()
        return self.lab.toggle(chosen if isinstance(chosen, str) else str(chosen.edge))

    def action_keep(self) -> None:
        now = self.lab.state.interventions
        if not now.keep:
            self.diagram.found()
        self.lab.intervene(replace(now, keep=() if now.keep else self._shown()))

    def action_more(self, by: int) -> None:
        """A circuit that is kept grows and shrinks with the diagram."""
        count, now = self.search.count, self.lab.state.interventions
        follows = bool(now.keep) and now.keep == self._shown()
        sizes = [size for size in _SIZES[::by] if (size - count) * by > 0]
        if sizes and (by < 0 or not self.search.now.answer or self.diagram.fits()):
            self._change(edges=sizes[0])
        elif by > 0:
            raise InputError("No more edges fit. `ialg circuit --edges N` lists any number.")
        if follows:
            self.lab.intervene(replace(now, keep=self._shown()))

    async def action_open(self) -> None:
        chosen = self.diagram.chosen()
        names = [chosen] if isinstance(chosen, str) else [chosen.receiver, chosen.sender]
        if not (head := next((name for name in names if name[0].isdigit()), None)):
            raise InputError("Only a head has attention. The arrows walk to one.")
        self.lab.examine(self.lab.example(*self.diagram.found().result.example))
        self.lab.change(head=tuple(map(int, head.split("."))))
        await self.shell.show("sequence")

    def action_over_training(self) -> None:
        self.lab.its_run()
        hide = self.lab.state.circuit.view == _FORMING and not self.roomy
        self._change(view=_DIAGRAM if hide else _FORMING)
        if not hide and (self.search.now.final or self.roomy):
            self.forming.start(again=False)

    def action_view(self, by: int) -> None:
        self._change(view=(view := after(self.lab.state.circuit.view, self._views, by)))
        if self.roomy:
            (self.diagram, self.search, self.forming)[view].focus()

    def action_score(self, by: int) -> None:
        options = self.lab.options("circuit")
        method = options.get("method") or self.diagram.found().result.method
        self.lab.set_options("circuit", options | {"method": after(method, METHODS, by)})
