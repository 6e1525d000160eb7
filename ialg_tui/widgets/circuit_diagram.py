"""A circuit's diagram: the layout of the search, with the strengths of the cursor's checkpoint."""

from collections.abc import Mapping, Sequence
from math import nan
from typing import Any, ClassVar

from msgspec import UNSET
from msgspec.structs import replace
from textual import events
from textual.binding import BindingType
from textual.strip import Strip

from ialg.errors import InputError
from ialg.exports.diagram.layout import Layout, lay_out
from ialg.exports.diagram.text import glyphs, legend, weight_text
from ialg.probes.circuits.diagram import circuit_diagram
from ialg.probes.circuits.found import EdgeEffect, FoundCircuit
from ialg.probes.engine.graph import EMBED, LOGITS
from ialg.views import Diagram
from ialg_tui.drawing.diagram import diagram_parts
from ialg_tui.drawing.walking import Spot, along, follow_wires, spots
from ialg_tui.keys import key
from ialg_tui.lab.export import Export
from ialg_tui.lab.lab import Pending
from ialg_tui.widgets.circuit_search import FaithfulnessCurve, Forming
from ialg_tui.widgets.lines import (
    BLUE,
    ORANGE,
    Part,
    bar,
    dimmed,
    fit,
    line,
    number,
    signed,
    wrapped,
)
from ialg_tui.widgets.measured import Measured
from ialg_tui.worker.jobs import Answer, Job

_SHARED = ("pairs", "metric", "n", "facts", "seed", "method", "integration_steps")
_ROUTES = {"Q": "the queries of ", "K": "the keys of ", "V": "the values of ", None: ""}


class CircuitDiagram(Measured[FoundCircuit]):
    """Its own measurement is of the shown edges alone, at the cursor."""

    TITLE = "circuit"
    HELP = (
        "Each box is a head, with what it attends to, or an MLP. An edge runs down from one box to "
        "a number on another: the share of the gap between base and source that is lost when only "
        "that edge comes from the source. The gap is that of the checkpoint where the circuit was "
        "found, so edges grow as the model learns. Strengths are those of the intact model."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("left", "walk(-1)", "", "The node or edge before, or the next", "← →"),
        key("right", "walk(1)"),
        key("up", "climb(False)", "", "Follow the strongest wire up, or down", "↑ ↓"),
        key("down", "climb(True)"),
    ]
    HEADINGS = 2

    def __init__(self, search: FaithfulnessCurve, forming: Forming) -> None:
        super().__init__()
        self._search, self._forming = search, forming
        self._shown_cursor: object = None

    @property
    def experiment(self) -> str:
        return "circuit"

    @property
    def waits(self) -> bool:
        return False

    def fixed(self) -> Mapping[str, Any]:
        return self._search.fixed()

    # What is measured

    def found(self) -> Answer[FoundCircuit]:
        """The search so far, for a key to act on."""
        self._search.start_once()
        search = self._search.now
        if search.job in self.lab.worker.slow and not search.current:
            raise Pending(search.job, so_far=True)
        if not search.answer:
            raise InputError(search.error or f"No circuit has been found yet. {self.START}")
        return search.answer

    def _drawn(self) -> Answer[FoundCircuit]:
        """Until a new search has a result, the old one."""
        return self._search.now.answer or self.found()

    def edges(self) -> Sequence[EdgeEffect]:
        return self._drawn().result.edges[: self._search.count]

    def job_at(self, step: int | None) -> Job:
        search = self._search.now
        if not search.current or (not search.final and step == search.current.job.step):
            raise Pending  # the search comes first
        request = search.current.job.request
        only = tuple(str(edge.edge) for edge in search.current.result.edges[: self._search.count])
        shared = {name: getattr(request, name) for name in _SHARED}
        unset = dict.fromkeys(self.lab.options(self.experiment), UNSET)
        return self.lab.job(self.experiment, step, unset | shared | {"only": only, "check": 0})

    def measure(self) -> None:
        self._search.start_once()
        super().measure()

    def jobs(self) -> Sequence[Job]:
        """Until the search has something to show, it goes before every other pane."""
        search = self._search.now
        if search.job in self.lab.worker.slow and not search.current:
            return [search.job]
        return super().jobs()

    def start(self, *, again: bool = True) -> None:
        """Search anew, at the cursor."""
        lab = self.lab
        step = None if lab.step in lab.snapshot.steps[-1:] else lab.step
        lab.change(circuit=replace(lab.state.circuit, step=step))
        self._search.start(again=again)

    def export(self) -> Export:
        self.found()
        if not self._search.now.final:
            return self._search.export()
        return super().export()

    def _effects(self, found: Answer[FoundCircuit]) -> tuple[dict[str, float], int | None]:
        """Each edge's effect, and the step that it is of: the cursor's, if any result has that."""
        step, own = self.lab.step, self.now.answer
        if step != found.job.step and not self.now.current:
            if self.lab.run:
                self._forming.measure()
            if self.lab.run and (history := self._forming.now.current):
                known = {point.step: point.effects for point in history.result.checkpoints}
                names = history.result.edges
                if step in known and {str(edge.edge) for edge in self.edges()} <= set(names):
                    return dict(zip(names, known[step], strict=True)), step
        usable = own and all(
            getattr(own.job.request, name) == getattr(found.job.request, name) for name in _SHARED
        )
        answer = own if own and usable and step != found.job.step else found
        return {str(edge.edge): edge.effect for edge in answer.result.edges}, answer.job.step

    # What is drawn

    def _diagram(self, found: FoundCircuit, effects: Mapping[str, float]) -> Diagram:
        on, edges = self.lab.state.interventions, [edge.edge for edge in self.edges()]
        shares = {edge: found.share(effects.get(str(edge), nan)) for edge in edges}
        cut = [
            edge
            for edge in edges
            if {str(edge), edge.sender} & {*on.ablate} or (on.keep and str(edge) not in on.keep)
        ]
        return circuit_diagram("", shares, found.labels, found.share_label, cut=cut)

    def _laid_out(self) -> tuple[Diagram, Layout]:
        found = self._drawn()
        diagram = self._diagram(found.result, self._effects(found)[0])
        width, height = self.size if self.size.area else self.app.size
        return diagram, lay_out(diagram, width, height - self.HEADINGS)

    def _spot(self, layout: Layout) -> Spot:
        every, edges = spots(layout), self.edges()
        names = [spot if isinstance(spot, str) else str(edges[spot].edge) for spot in every]
        cursor = self.lab.state.circuit.cursor
        return every[names.index(cursor) if cursor in names else 0]

    def chosen(self) -> str | EdgeEffect:
        """The node or the edge under the cursor."""
        self.found()
        spot = self._spot(self._laid_out()[1])
        return spot if isinstance(spot, str) else self.edges()[spot]

    def fits(self) -> bool:
        diagram, layout = self._laid_out()
        return len(layout.wires) == len(diagram.links)

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        if not self.lab.has_catalog:
            return [line(("Loading…", "dim"))]
        self.measure()
        search = self._search
        if error := search.now.error or self.now.error:
            self.title_now, self.remark = self.TITLE, ""
            return wrapped(error, width, f"bold {ORANGE}")
        if not (found := search.now.answer):
            self.title_now, self.remark, advance = self.TITLE, "", search.advance()
            return [line("Measuring…" if advance else self.START)]

        (diagram, layout), step = self._laid_out(), self._effects(found)[1]
        fresh = search.now.current is not None and step == self.lab.step
        self._name_frame(found, step, fresh)
        spot = self._spot(layout)
        node, links = (spot, ()) if isinstance(spot, str) else (None, (spot,))
        margin = " " * max((width - layout.width) // 2, 0)
        lines = [line(margin, *parts) for parts in diagram_parts(diagram, layout, node, links)]
        if (spot, layout, height) != self._shown_cursor:  # so that the page keys can scroll
            self._shown_cursor = spot, layout, height
            box = next(box for box in layout.boxes if spot == box.name or spot in box.ports)
            self.top = min(self.top, max(self.HEADINGS + layout.height - height, 0))
            self.keep_in_view(max(box.y - 3, 0), min(box.y + box.height + 2, layout.height - 1))
        lines = [self._verdict(), self._about(diagram, spot), *lines]
        for text in legend(diagram, layout):
            lines += wrapped(text, width, "dim")
        lines += wrapped(f"Found in {found.view.measured_on}", width, "dim")
        for note in found.view.notes:
            lines += wrapped(note, width, ORANGE)
        lines += [line(), *self._table(diagram, spot, width)]
        return lines if fresh else dimmed(lines)

    def _name_frame(self, found: Answer[FoundCircuit], step: int | None, fresh: bool) -> None:
        result, search = found.result, self._search
        pairs = getattr(found.job.request, "pairs", None) or self.lab.pairs or ""
        parts = [
            "" if step is None else f"step {step:,}",
            f"{len(self.edges())} of {result.total_edges:,} edges",
            "" if step == found.job.step else f"found at {found.job.step:,}",
            pairs.rpartition("/")[2],
            result.method,
        ]
        self.title_now = ("" if fresh else "old: ") + ", ".join(filter(None, parts))
        if not search.now.final:
            advance = search.advance()
            self.remark = f"refining {advance.done:.0%}" if advance else "stopped: M goes on"
        else:
            self.remark = "" if self.now.final else "measuring"

    def _verdict(self) -> Strip:
        """The faithfulness of just the edges that are shown, at the cursor."""
        answer = self.now.current
        if not answer or not answer.result.faithfulness:
            return line(("faithfulness …", "dim"))
        result, (point,) = answer.result, answer.result.faithfulness
        gap = f"  {result.metric} {result.base:z.2f} base, {result.source:z.2f} source"
        if not result.clear:
            return line("no clear gap to keep", (gap, "dim"))
        interval = f" {number(point.low, 0)} to {number(point.high, 0)},"
        random = f" random {number(point.random, 0)}"
        value = number(point.value, 0), "bold"
        return line("faithfulness ", value, (interval + random + gap, "dim"))

    def _about(self, diagram: Diagram, spot: Spot) -> Strip:
        if isinstance(spot, int):
            edge, link = self.edges()[spot], diagram.links[spot]
            where = f", {edge.where.at} to {edge.where.to}" if edge.where else ""
            return line(
                (f"{edge.sender} into {_ROUTES[edge.route]}{edge.receiver}", "bold"),
                f" {weight_text(link.weight)}{where}",
                (f"  space {'restores' if link.cut else 'cuts'} it", "dim"),
            )
        on = self.lab.state.interventions
        if spot in (EMBED, LOGITS):
            does = "restores the other edges" if on.keep else "keeps only these edges"
            return line((spot, "bold"), (f"  space {does}, and the arrows walk", "dim"))
        head = next((head for head in self._drawn().result.heads if head.head == spot), None)
        attends = f" attends to {head.label}: {head.attention:.2f}" if head and head.label else ""
        hint = f"  space {'restores' if spot in on.ablate else 'ablates'} it"
        return line((spot, "bold"), attends, (hint + (", enter shows it" if head else ""), "dim"))

    def _table(self, diagram: Diagram, spot: Spot, width: int) -> list[Strip]:
        """Every shown edge, for the room under the diagram."""
        found, pinned = self._drawn().result, self.pinned.current
        then = {e.edge: found.share(e.effect) for e in pinned.result.edges} if pinned else {}
        room = width // 4 if found.edges[0].where else width - 30
        lines = [line((f"{'edge':<17}share{'     ◆' if pinned else ''}", "dim"))]
        for index, (edge, link) in enumerate(zip(self.edges(), diagram.links, strict=True)):
            parts: list[Part] = [(fit(str(edge.edge), 16), "reverse" if index == spot else "")]
            parts += [signed(link.weight, 6), number(then.get(edge.edge), 6) if pinned else ""]
            where = f" {edge.where.at} to {edge.where.to}" if edge.where else ""
            size = bar(abs(link.weight), room, colour=ORANGE if link.weight < 0 else BLUE)
            lines.append(line(*parts, " ", *size, where))
        return lines

    # Keys and the mouse

    def _go(self, spot: Spot) -> None:
        cursor = spot if isinstance(spot, str) else str(self.edges()[spot].edge)
        self.lab.change(circuit=replace(self.lab.state.circuit, cursor=cursor))

    def action_walk(self, by: int) -> None:
        self.found()
        layout = self._laid_out()[1]
        self._go(along(layout, self._spot(layout), by))

    def action_climb(self, down: bool) -> None:
        self.found()
        diagram, layout = self._laid_out()
        self._go(follow_wires(diagram, layout, self._spot(layout), down=down))

    def on_click(self, event: events.Click) -> None:
        at = event.get_content_offset(self)
        if at and at.y >= self.HEADINGS and self._search.now.answer:
            diagram, layout = self._laid_out()
            x = at.x - max((self.size.width - layout.width) // 2, 0)
            y = at.y - self.HEADINGS + self.top
            if 0 <= x < layout.width and y < layout.height:
                _, link, node = glyphs(diagram, layout)[y][x]
                if (spot := node if link is None else link) is not None:
                    self._go(spot)
