"""What all screens share: the timeline, the interventions, and the keys that work everywhere."""

from typing import ClassVar, get_args

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container

from ialg.errors import InputError
from ialg.options import Mode
from ialg_tui.keys import after, key
from ialg_tui.lab.exhibit import Exhibit
from ialg_tui.lab.state import Interventions
from ialg_tui.screens import SCREENS
from ialg_tui.screens.following import Following
from ialg_tui.terminal import LEAST_HEIGHT, LEAST_WIDTH, THEMES
from ialg_tui.widgets.bars import About, Heading, KeyBar, Tabs, TooSmall, TourBar
from ialg_tui.widgets.pane import Pane
from ialg_tui.widgets.timeline import Timeline

_NUMBERS = f"1-{len(SCREENS)}"


class LabScreen(Following):
    """A subclass gives ABOUT, TERMS, its own keys and `body`."""

    ABOUT: ClassVar[str]  # what it shows, in a line
    TERMS: ClassVar[str] = ""  # for the help
    AUTO_FOCUS = "Pane"
    ALLOW_IN_MAXIMIZED_VIEW = "#top, #bottom"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("[", "step(-1)", "checkpoint", "The checkpoint before, or after", "[ ]"),
        key("]", "step(1)"),
        key("{", "jump(-1)", "", "The transition before, or after", "{ }"),
        key("}", "jump(1)"),
        key("home", "go(0)", "", "The first checkpoint, or follow the newest", "home end"),
        key("end", "go(None)"),
        key("g", "ask('steps:go_to_step')", "", "Go to a step"),
        key("p", "app.play", "", "Play the checkpoints like a film, or pause"),
        key("P", "pin", "", "Pin this checkpoint to compare with, or unpin it"),
        key("x", "log_x", "", "Steps on a log axis, or a linear one"),
        key("m", "mode", "", "What replaces an ablated head: resample, mean or zero"),
        key("u", "undo", "", "Undo an intervention or an edit, or redo it", "u U"),
        key("U", "redo"),
        key("c", "clear", "", "Clear the interventions"),
        key("i", "ask('saved:SavedInterventions')", "", "Save the interventions, or load some"),
        key("e", "export", "export", "Export the pane's data or figure"),
        key("y", "reproduce", "", "Copy the command or the Python that reproduces the pane"),
        *(
            key(str(i), f"app.show({name!r})", "", "Go to a screen" * (i == 1), _NUMBERS)
            for i, name in enumerate(SCREENS, 1)
        ),
        key("tab", "app.focus_next", "", "The next pane"),
        key("z", "zoom", "", "Fill the screen with the pane, or go back"),
        key("T", "theme", "", "The next theme: dark, light, or the terminal's own colours"),
        key("t", "app.tour", "", "Take the tour"),
        key("escape", "escape", "", "End the tour or the film, or cancel slow measurements", "esc"),
        key("!", "ask('puzzle:PuzzleDialog')", "", "Try a puzzle"),
        key("?", "help", "help", "This help"),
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
            "-no-facts": not self.algebra,
            "-pretrained": self.lab.state.model is not None,
        }

    def body(self) -> ComposeResult:
        raise NotImplementedError

    @property
    def algebra(self) -> bool:
        return self.lab.task == "algebra" or not self.lab.name

    def about(self) -> str:
        return self.ABOUT

    def terms(self) -> str:
        return self.TERMS

    def compose(self) -> ComposeResult:
        self.tour_bar = TourBar()
        yield Container(Heading(), Tabs(), Timeline(), About(), id="top")
        with Container(id="body"):
            yield from self.body()
        yield Container(self.tour_bar, KeyBar(), id="bottom")
        yield TooSmall()

    def follow(self) -> None:
        if self.is_mounted:
            self.tour_bar.styles.height = self.tour_bar.rows()
            self.update_classes(self._kinds())
            panes = [area for area in self.in_sight() if isinstance(area, Pane)]
            if panes and self.app.app_focus and self.focused not in panes:  # it has been hidden
                self.set_focus(panes[0])
        super().follow()

    def on_resize(self) -> None:
        self.lab.changed()

    def exhibit(self) -> Exhibit:
        """That of the pane with the focus, or else of the first that has one."""
        for pane in (self.focused, *self.in_sight()):
            if isinstance(pane, Pane) and (found := pane.exhibit()):
                return found
        raise InputError("There is nothing to export here.")

    async def action_ask(self, dialog: str) -> None:
        await self.ask(dialog, self.lab)

    async def action_export(self) -> None:
        await self.ask("export:export_form", self.lab_app, self.exhibit())

    async def action_reproduce(self) -> None:
        await self.ask("export:Reproduce", self.exhibit())

    async def action_help(self) -> None:
        await self.ask("help:Help", self)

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
        app = self.lab_app
        if app.tour_stop is None and not app.playing:
            self.lab.worker.cancel()
        app.tour_stop, app.playing = None, False
        app.clear_notifications()
        self.lab.changed()
