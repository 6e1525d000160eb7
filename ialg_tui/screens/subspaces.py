"""Subspaces: fit one, patch it, and compare it with its controls."""

from collections.abc import Sequence
from typing import ClassVar, cast

from msgspec.structs import replace
from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container
from textual.events import ScreenResume
from textual.strip import Strip

from ialg.errors import InputError
from ialg.probes.subspaces.saved import saved_subspaces
from ialg.probes.subspaces.scoring import SubspaceResult
from ialg_tui.dialogs.options import options_form
from ialg_tui.keys import after, key
from ialg_tui.lab.state import TypedPrompt
from ialg_tui.screens.base import LabScreen
from ialg_tui.widgets.lines import BLUE, ORANGE, bar, line
from ialg_tui.widgets.pane import Area
from ialg_tui.widgets.subspace import Controls, Pair, Shift
from ialg_tui.worker.jobs import Answer, Failure, Job

_KINDS = ("closure", "elimination")


class FitStatus(Area):
    """The subspace that is chosen, and the fit that is under way."""

    fit: Job | None = None
    then_patch = False  # space came before the first fit was done

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        lab = self.lab
        if self.fit and (advance := lab.worker.slow.get(self.fit)):
            done = f" {advance.done:.0%} (Esc cancels)" + ", then patching" * self.then_patch
            return [line((" fitting ", f"bold {BLUE}"), *bar(advance.done, width // 4), done)]
        if lab.name and lab.task != "algebra":
            return []
        kind = (f"   Enter fits: {lab.options('subspace').get('kind', _KINDS[0])}", "dim")
        if not (name := lab.state.subspace):
            return [line(" no subspace yet", kind)]
        patched = lab.state.interventions.patch == name
        return [line(" ", (name, f"bold {ORANGE}" if patched else "bold"), kind)]


class Subspaces(LabScreen):
    ABOUT = "Swap a learned subspace from a source into a base: does the answer move?"
    TERMS = (
        "The base is the sequence being run, and the source is the one that activations come "
        "from. The closure is the symbols of the query's group, and the eliminated are those that "
        "cancelling rules out. A patch takes the source's coordinates inside the subspace, at the "
        "last =. If the subspace carries that set, the model says the target, which is the answer "
        "of neither sequence. A fit is saved with the run, and scored at the cursor's checkpoint."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "fit", "fit", "Fit a subspace at this checkpoint"),
        key("space", "patch", "patch", "Switch the patch on or off, for every screen"),
        key("k", "kind", "kind", "What to fit next: closure or elimination"),
        key("right", "choose(1)", "saved", "Choose among the saved subspaces", "← →"),
        key("left", "choose(-1)"),
        key("o", "options", "options", "Edit the layer, the rank and the other options"),
        key("E", "examine", "pair", "Put the pair's base and source under the microscope"),
    ]

    def body(self) -> ComposeResult:
        self.status, self.pair = FitStatus(), Pair()
        yield self.status
        yield Container(Shift(), Controls(), id="scores")
        yield self.pair

    def _saved(self) -> list[str]:
        fits = saved_subspaces(self.lab.run) if self.lab.run else []
        return [fitted.name for fitted in sorted(fits, key=lambda fitted: fitted.step)]

    @on(ScreenResume)
    def _find_saved(self) -> None:
        state, saved = self.lab.state, self._saved()
        if state.interventions.patch in saved or state.subspace not in saved:
            self._choose(state.interventions.patch or next(reversed(saved), None))

    def arrange_for_state(self) -> None:
        if (fit := self.status.fit) and fit not in self.lab.worker.slow:
            self.status.fit, outcome = None, self.lab.worker.outcome(fit)
            patch, self.status.then_patch = self.status.then_patch, False
            if isinstance(outcome, Failure):
                self.shell.warn(outcome.message)
            elif isinstance(outcome, Answer) and fit.run == self.lab.state.run:
                self._choose(cast(SubspaceResult, outcome.result).name, patch=patch)

    def _choose(self, name: str | None, *, patch: bool = False) -> None:
        self.lab.change(subspace=name)
        if (now := self.lab.state.interventions).patch or patch:
            self.lab.intervene(replace(now, patch=name))

    def action_fit(self) -> None:
        self.status.fit = self.lab.job("subspace", self.lab.step, {"patch": None})
        self.lab.worker.start(self.status.fit)

    def action_patch(self) -> None:
        name, now = self.lab.state.subspace, self.lab.state.interventions
        if name or now.patch:
            self.lab.intervene(replace(now, patch=None if now.patch else name))
        elif self.status.fit:
            self.status.then_patch = not self.status.then_patch
            self.lab.changed()
        else:
            raise InputError("There is no subspace to patch. Press Enter to fit one.")

    def action_kind(self) -> None:
        options = self.lab.options("subspace")
        kind = after(options.get("kind", _KINDS[0]), _KINDS)
        self.lab.set_options("subspace", options | {"kind": kind})

    def action_choose(self, by: int) -> None:
        if saved := self._saved():
            self._choose(after(self.lab.state.subspace, saved, by))

    async def action_options(self) -> None:
        await self.app.push_screen(options_form(self.lab, "subspace"))

    async def action_examine(self) -> None:
        if not (answer := self.pair.now.answer):
            raise InputError("There is no pair yet. Press Enter to fit a subspace.")
        self.lab.examine(TypedPrompt(answer.result.example.base, answer.result.example.source))
        await self.shell.show("sequence")
