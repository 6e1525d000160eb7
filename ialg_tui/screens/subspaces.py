"""Subspaces: fit one, patch it, and compare it with its controls."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.strip import Strip

from ialg.errors import InputError
from ialg.probes.subspaces.saved import Fitted, saved_subspaces
from ialg_tui.dialogs.options import options_form
from ialg_tui.keys import after, key
from ialg_tui.screens.paired import PairedScreen
from ialg_tui.widgets.backdrop import Box
from ialg_tui.widgets.lines import BLUE, ORANGE, bar, line
from ialg_tui.widgets.pane import Area
from ialg_tui.widgets.subspace import (
    Controls,
    Pair,
    PairList,
    PairToFit,
    Shift,
    SubspaceHistory,
    WhereToFit,
    fit_options,
    variable,
)
from ialg_tui.worker.jobs import Answer, Job


class FitStatus(Area):
    """The subspace that is chosen, and the fit that is under way."""

    fit: Job | None = None
    then_patch = False  # the patch is to be on once the fit is done

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        lab = self.lab
        if self.fit and (advance := lab.worker.slow.get(self.fit)):
            done = (
                f" {advance.done:.0%} (Esc cancels){', then patching' if self.then_patch else ''}"
            )
            return [line((" fitting ", f"bold {BLUE}"), *bar(advance.done, width // 4), done)]
        pairs = variable(lab)
        following = (
            f"   Enter fits: {Path(pairs).name}" if pairs else "   O opens your pairs",
            "dim",
        )
        if not (name := lab.state.subspace):
            return [line(" no saved subspace", following)]
        patched = lab.state.interventions.patch == name
        return [line(" ", (name, f"bold {ORANGE}" if patched else "bold"), following)]


class Subspaces(PairedScreen):
    ABOUT = "Swap a learned subspace from a source into a base: does the answer move?"
    TERMS = (
        "The base is the sequence being run, and the source is the one that activations come "
        "from. A patch takes the source's coordinates inside the subspace. If the subspace "
        "carries what differs, the model says the target. A fit is saved with the run, and scored "
        "at the cursor's checkpoint."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "measure", "fit", "Fit a subspace at this checkpoint"),
        key("space", "switch", "patch", "Switch the subspace's patch on or off, for every screen"),
        key(".", "next(1)", "pair", "The next pair", ". ,"),
        key("comma", "next(-1)", "", "The pair before"),
        key("k", "pairs(1)", "kind", "The next kind of pairs"),
        key("right", "choose(1)", "saved", "Choose among the saved subspaces", "← →"),
        key("left", "choose(-1)"),
        key("a", "over_training", "", "Score the subspace over training, or hide that"),
        key("o", "options", "options", "Edit the site, the rank and the other options"),
        key("E", "examine", "examine", "Examine the pair on the Sequence screen"),
        key("pagedown", "page(1)", "", "Scroll the pair"),
        key("pageup", "page(-1)"),
    ]
    PAIR_PANE: ClassVar[type[Pair]] = Pair
    _pairs_seen: object = ()  # the run and the pairs that the chosen subspace was found for

    def body(self) -> ComposeResult:
        self.status, self.pair, self.history = FitStatus(), self.PAIR_PANE(), SubspaceHistory()
        self.list = PairList().add_class("-if-roomy")
        self.lower = Box(self.history, self.list, classes="-row")
        yield self.status
        yield Box(Controls(), Shift(), id="scores")
        self.before = Box(WhereToFit(), PairToFit(), classes="-row")
        yield from (self.pair, self.lower, self.before)

    def pair_names(self) -> list[str]:
        first = self.lab.run.task.variable_pairs if self.lab.run else None
        names = super().pair_names()
        start = names.index(first) if first in names else 0
        return names[start:] + names[:start]

    def _saved(self) -> list[Fitted]:
        fits = saved_subspaces(self.lab.run) if self.lab.run else []
        return sorted(fits, key=lambda fitted: fitted.step)

    async def arrive(self) -> None:
        state, names = self.lab.state, [fitted.name for fitted in self._saved()]
        if state.interventions.patch in names:
            self._choose(state.interventions.patch)
        elif state.subspace not in names:
            self._pairs_seen = ()
        elif not self._pairs_seen:
            self._pairs_seen = state.run, variable(self.lab)
        self._follow_pairs()

    def _follow_pairs(self) -> None:
        """Other pairs bring the newest subspace that was fitted for them."""
        lab = self.lab
        if self._pairs_seen != (now := (lab.state.run, variable(lab))):
            self._choose(next((f.name for f in self._saved()[::-1] if f.kind == now[1]), None))

    def _follow_fit(self) -> None:
        status, worker = self.status, self.lab.worker
        if status.fit and status.fit not in worker.slow:
            outcome, patch = worker.outcome(status.fit), status.then_patch
            status.fit, status.then_patch = None, False
            name = getattr(outcome.result, "name", None) if isinstance(outcome, Answer) else None
            if name in [fitted.name for fitted in self._saved()]:
                self._choose(name, patch=patch)

    def arrange_for_state(self) -> None:
        self._follow_pairs()
        self._follow_fit()
        tall, asked = self.has_class("-tall"), self.lab.state.over_training
        self.history.display = self.lab.run is not None and (tall or asked)
        self.list.set_class(self.history.display, "-beside")
        unfitted = not (self.lab.state.subspace or self.status.fit or self.pair.now.answer)
        self.before.display = self.roomy and unfitted and variable(self.lab) is not None
        self.set_class(self.before.display, "-unfitted")
        self.lower.display = (self.history.display or self.roomy) and not self.before.display
        self.pair.display = tall or not self.history.display

    def _choose(self, name: str | None, *, patch: bool = False) -> None:
        lab = self.lab
        self._pairs_seen = lab.state.run, variable(lab)
        lab.change(subspace=name)
        if (now := lab.state.interventions).patch or patch:
            lab.intervene(replace(now, patch=name))

    def action_measure(self) -> None:
        self._follow_pairs()
        self.lab.job("subspace", self.lab.step, fit_options(self.lab))  # or it is refused
        self.status.then_patch = bool(self.lab.state.interventions.patch)
        self._choose(None)
        self.pair.start()
        self.status.fit = self.pair.job_at(self.lab.step)

    def action_switch(self) -> None:
        self._follow_pairs()
        name, now = self.lab.state.subspace, self.lab.state.interventions
        if name or now.patch:
            self.lab.intervene(replace(now, patch=None if now.patch else name))
        elif not self.lab.run:
            raise InputError("A subspace is saved with a run, and this model has none to patch.")
        elif self.status.fit:
            self.status.then_patch = not self.status.then_patch
            self.lab.changed()
        else:
            raise InputError("There is no subspace to patch. Press Enter to fit one.")

    def action_next(self, by: int) -> None:
        count = len((self.pair.now.answer or self.pair.require()).result.examples)
        self.lab.change(pair=(self.lab.state.pair + by) % count)

    def action_choose(self, by: int) -> None:
        if saved := {fitted.name: fitted for fitted in self._saved()}:
            fitted = saved[after(self.lab.state.subspace, list(saved), by)]
            if fitted.kind in self.pair_names():
                self.lab.choose_pairs(fitted.kind)
            self._choose(fitted.name)

    def action_over_training(self) -> None:
        self.history.switch()

    def action_page(self, direction: int) -> None:
        self.pair.action_page(direction)

    async def action_options(self) -> None:
        await self.app.push_screen(options_form(self.lab, "subspace", fit_options(self.lab)))

    async def action_examine(self) -> None:
        self._follow_pairs()
        answer = self.pair.require()
        self.lab.prompts = tuple(
            self.lab.example(p.base, p.source, p.target) for p in answer.result.examples
        )
        self.lab.examine(self.lab.prompts[self.pair.place(answer)])
        await self.shell.show("sequence")
