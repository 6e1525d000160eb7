"""What all screens share: the timeline, the interventions, and the keys that work everywhere."""

from pkgutil import resolve_name
from typing import Any, ClassVar, get_args

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.dom import DOMNode

from ialg.errors import InputError
from ialg.options import Mode
from ialg_tui.keys import after, key, own_keys
from ialg_tui.lab.state import Interventions
from ialg_tui.screens import SCREENS, screen_path
from ialg_tui.terminal import LEAST_HEIGHT, LEAST_WIDTH, THEMES
from ialg_tui.widgets.backdrop import Backdrop, Box
from ialg_tui.widgets.bars import About, Heading, KeyBar, Tabs, TooSmall, TourBar
from ialg_tui.widgets.following import Following, Follows
from ialg_tui.widgets.timeline import Timeline
lazy from ialg_tui.dialogs.export import Reproduce, export_form
lazy from ialg_tui.dialogs.mistakes import Mistakes
lazy from ialg_tui.dialogs.options import options_form
lazy from ialg_tui.dialogs.saved import SavedInterventions
lazy from ialg_tui.dialogs.steps import go_to_step
lazy from ialg_tui.dialogs.training import fork_form, new_run_form
lazy from ialg_tui.lab.export import Export
lazy from ialg_tui.widgets.measured import Measuring


class LabScreen(Following, Backdrop):
    """A subclass gives ABOUT, TERMS, its own keys and `body`. It is built once for each task."""

    ABOUT: ClassVar[str]  # what it shows, in a line
    TERMS: ClassVar[str] = ""  # for the help
    AUTO_FOCUS = "#body *"
    ALLOW_IN_MAXIMIZED_VIEW = "#top, #bottom"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("[", "step(-1)", "step", "The checkpoint before", "[ ]"),
        key("]", "step(1)", "", "The next checkpoint"),
        key("{", "jump(-1)", "", "The transition before"),
        key("}", "jump(1)", "", "The next transition"),
        key("home", "go(0)", "", "The first checkpoint"),
        key("end", "go(None)", "", "Follow the newest checkpoint"),
        key("g", "go_to_step", "", "Go to a step"),
        key("p", "app.play", "", "Play the checkpoints like a film, or pause"),
        key("P", "pin", "", "Pin this checkpoint to compare with, or unpin it"),
        key("x", "log_x", "", "Steps on a log axis, or a linear one"),
        key("m", "mode", "", "What replaces an ablated part: resample, mean or zero"),
        key("u", "undo", "", "Undo an intervention or an edit"),
        key("U", "redo", "", "Redo what was undone"),
        key("c", "clear", "", "Clear the interventions"),
        key("i", "saved", "", "Save the interventions, or load some"),
        key("M", "measure", "", "Measure the pane now, or again"),
        key("o", "options", "", "Edit the options of the pane's experiment"),
        key("e", "export", "export", "Export the pane's data or figure"),
        key("y", "reproduce", "", "Copy the command or the Python that reproduces the pane"),
        key("n", "new", "", "Train a new model"),
        key("f", "fork", "", "Fork: train on from this checkpoint, with a change"),
        *(
            key(digit, f"app.show({name!r})", "", f"Go to {name.title()}")
            for digit, name in zip("1234567890", SCREENS, strict=False)
        ),
        key("tab", "app.focus_next", "", "The next pane"),
        key("shift+tab", "app.focus_previous"),
        key("z", "zoom", "", "Zoom: fill the screen with the pane, or go back"),
        key("T", "theme", "", "The next theme: dark, light, or the terminal's own colours"),
        key("t", "app.tour", "", "Take the tour"),
        key("escape", "escape", "", "End the tour or the film, or cancel slow measurements"),
        key("!", "app.puzzle", "", "Try a puzzle"),
        key(
            "colon,ctrl+p", "app.palette", "find", "Find and run anything, or type an intervention"
        ),
        key("?", "app.help", "help", "Help: the keys and the terms"),
        key("q", "app.quit", "quit", "Quit. A training goes on"),
        key("ctrl+c", "app.quit"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.set_classes(
            name for name, applies in self._kinds().items() if applies
        )  # now, so that it is styled and laid out only once

    def _kinds(self) -> dict[str, bool]:
        """The classes that the styles go by."""
        width, height = self.app.size
        return {
            "-small": width < LEAST_WIDTH or height < LEAST_HEIGHT,
            "-wide": width >= 130,
            "-tall": height >= 36,
            "-short": height < 36,
            "-no-timeline": self.lab.state.model is not None,
        }

    def body(self) -> ComposeResult:
        raise NotImplementedError

    async def arrive(self) -> None:
        """Called each time that the screen is shown. Later keys wait for it."""

    @property
    def roomy(self) -> bool:
        """Whether the terminal has room for every pane at once."""
        return self.has_class("-wide", "-tall")

    def about(self) -> str:
        return self.ABOUT

    def terms(self) -> str:
        return self.TERMS

    def compose(self) -> ComposeResult:
        self.tour_bar = TourBar()
        yield Box(Heading(), Tabs(), Timeline(), About(self.about), id="top")
        with Box(id="body"):
            yield from self.body()
        yield Box(self.tour_bar, KeyBar(), id="bottom")
        yield TooSmall()

    def arrange_screen(self) -> None:
        self.tour_bar.styles.height = self.tour_bar.rows()
        self.update_classes(self._kinds())
        super().arrange_screen()

    def follow(self) -> None:
        super().follow()
        panes = (
            [region for region in self.regions if region.can_focus and _is_displayed(region)]
            if self.is_mounted
            else []
        )
        if panes and self.app.app_focus and self.focused not in panes:  # it has been hidden
            self.set_focus(panes[0])

    def on_resize(self) -> None:
        self.lab.changed()

    def _focused_first(self) -> list[Follows]:
        shown = self.in_sight() or self.regions  # a key may come before the first layout
        return sorted(shown, key=lambda region: region is not self.focused)

    def export(self) -> Export:
        """That of the pane with the focus, or else of the first that has one."""
        for region in self._focused_first():
            if found := region.export():
                return found
        raise InputError("There is nothing to export here.")

    def measuring(self) -> Measuring[Any]:
        """The pane that M and o are for."""
        for region in self._focused_first():
            if isinstance(region, Measuring):
                return region
        raise InputError("Nothing on this screen is an experiment. Screen 2 lists them all.")

    def action_measure(self) -> None:
        self.measuring().start()

    async def action_options(self) -> None:
        pane = self.measuring()
        form = options_form(self.lab, pane.experiment, pane.fixed(), pane.defaults())
        await self.app.push_screen(form)

    async def action_export(self) -> None:
        await self.app.push_screen(export_form(self.shell, self.export()))

    async def action_reproduce(self) -> None:
        await self.app.push_screen(Reproduce(self.export()))

    async def action_go_to_step(self) -> None:
        await self.app.push_screen(go_to_step(self.lab))

    async def action_saved(self) -> None:
        await self.app.push_screen(SavedInterventions(self.lab))

    async def action_new(self) -> None:
        await self.app.push_screen(new_run_form(self.lab))

    async def action_fork(self) -> None:
        await self.app.push_screen(fork_form(self.lab))

    async def show_mistakes(self, sets: dict[str, Any]) -> None:
        """`sets` are the options of `eval` that choose the sequences."""
        await self.app.push_screen(Mistakes(sets))

    def action_step(self, by: int) -> None:
        self.lab.move(by)

    def action_jump(self, direction: int) -> None:
        self.lab.jump(direction)

    def action_go(self, step: int | None) -> None:
        self.lab.change(step=step)

    def action_pin(self) -> None:
        self.lab.change(pinned=self.lab.step if self.lab.pinned is None else None)

    def action_log_x(self) -> None:
        self.lab.change(log_x=not self.lab.log_x)

    def action_mode(self) -> None:
        now = self.lab.state.interventions
        self.lab.intervene(replace(now, mode=after(now.mode, get_args(Mode))))

    def action_undo(self) -> None:
        self.lab.undo()

    def action_redo(self) -> None:
        self.lab.redo()

    def action_clear(self) -> None:
        self.lab.intervene(Interventions(mode=self.lab.state.interventions.mode))

    def action_zoom(self) -> None:
        if self.maximized:
            self.minimize()
        elif self.focused:
            self.maximize(self.focused, container=False)

    def action_theme(self) -> None:
        self.app.theme = after(self.app.theme, [theme.name for theme in THEMES])
        self.lab.change(theme=self.app.theme)

    def action_escape(self) -> None:
        lab = self.lab
        if lab.tour is None and not lab.playing:
            lab.worker.cancel()
        lab.tour, lab.playing = None, False
        self.app.clear_notifications()
        lab.changed()


def _is_displayed(node: DOMNode) -> bool:
    """Or about to be, at the next layout."""
    return all(one.display for one in node.ancestors_with_self)


SHARED_KEYS = own_keys(LabScreen)


def screen_classes(task: str) -> dict[str, type[LabScreen]]:
    return {name: resolve_name(screen_path(name, task)) for name in SCREENS}


def particular_keys(kind: type[LabScreen]) -> list[Binding]:
    """Those of a screen's keys that do what no key does everywhere."""
    shared = {binding.action for binding in SHARED_KEYS}
    return [one for one in own_keys(kind) if one.tooltip and one.action not in shared]
