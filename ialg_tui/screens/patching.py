"""Patching: which layer carries the difference within pairs, and at which position."""

from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from ialg_tui.keys import after, key
from ialg_tui.screens.paired import PairedScreen
from ialg_tui.widgets.backdrop import Box
from ialg_tui.widgets.pane import Pane
from ialg_tui.widgets.patching import (
    EffectMap,
    HeadEffects,
    LargestEffects,
    OnePair,
    PatchedAccuracy,
    ProbeMap,
    sweeps,
    swept,
)
from ialg_tui.widgets.place_map import PlaceMap

_FEW_LAYERS = 6  # side by side, two maps of so many still have room for their numbers
_AROUND_A_MAP = 7  # rows: the frame, the heading and the foot


class Patching(PairedScreen):
    ABOUT = "Which layer carries the difference within pairs, and where?"
    TERMS = (
        "A pair is a base, which is run, and a source that differs in one respect. To patch "
        "a place is to give it the activation that it has on the source. resid.2 is the residual "
        "stream entering layer 2, and after the @ comes a position or a role, such as same.answer: "
        "the answer of the fact that matches the query. The metric logit-diff is the logit of the "
        "base's answer less that of the source's, so a place that carries the difference lowers it."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("space", "switch", "patch", "Switch the chosen place's patch on, or off"),
        key("b", "best", "best", "Go to the largest value, and then to the next"),
        key("s", "score(1)", "sweep", "Sweep the next: roles, positions, heads, MLPs or neurons"),
        key("S", "score(-1)", "", "The sweep before"),
        key("v", "view(1)", "view", "The next view: the map, the largest effects, a pair, probes"),
        key("V", "view(-1)", "", "The view before"),
        key("w", "wrong", "wrong", "The bases that were wrong, or that the patches broke"),
        key("E", "examine", "", "Examine the pair on the Sequence screen"),
        key("o", "options", "options", "Edit the metric, the method and the other options"),
    ]
    _view = 0

    def body(self) -> ComposeResult:
        self.effects, self.probes, self.accuracy = EffectMap(), ProbeMap(), PatchedAccuracy()
        self.views: list[Pane] = [
            self.effects,
            LargestEffects(self.effects),
            OnePair(),
            self.probes,
        ]
        self.heads = HeadEffects()
        self.more = Box(self.heads, self.probes, id="more")
        self.maps = Box(self.effects, self.more, id="maps")
        self.side = Box(*self.views[1:3], id="side")
        yield Box(self.maps, self.side, classes="-row")
        yield self.accuracy

    def about(self) -> str:
        return f"Pairs: {self.pairs_name()}. {self.ABOUT}"

    def arrange_for_state(self) -> None:
        for place, pane in enumerate(self.views):
            pane.display = self.roomy or place == self._view
        self.heads.display = self.roomy and swept(self.lab) in ("roles", "positions")
        for column in (self.more, self.maps, self.side):
            column.display = any(pane.display for pane in column.children)
        self.probes.set_class(self.roomy and not self.probes.now.answer, "-unmeasured")
        if answer := self.effects.now.answer:
            places = self.effects.places(answer)
            is_narrow = self.effects.sideways(places) and len(places.layers) <= _FEW_LAYERS
            self.maps.set_class(is_narrow, "-row")
            self.heads.styles.min_height = min(len(places.layers), 4) + _AROUND_A_MAP

    def _map(self) -> PlaceMap[Any]:
        return self.focused if isinstance(self.focused, PlaceMap) else self.effects

    def action_switch(self) -> None:
        self.lab.toggle_patch(self._map().chosen())

    def action_best(self) -> None:
        self._map().go_to_best()

    def action_score(self, by: int) -> None:
        kept = {name: value for name, value in self.lab.options("patch").items() if name != "site"}
        self.lab.set_options("patch", kept | {"over": after(swept(self.lab), sweeps(self.lab), by)})

    def action_view(self, by: int) -> None:
        self._view = (self._view + by) % len(self.views)
        self.arrange_for_state()
        self.set_focus(self.views[self._view])
        self.lab.changed()

    async def action_wrong(self) -> None:
        await self.show_mistakes(self.accuracy.chosen_set())

    async def action_examine(self) -> None:
        self.lab.examine(self.lab.example(*self.effects.require().result.example))
        await self.shell.show("sequence")
