"""Widgets that follow the lab, and the screen or dialog that holds them."""

from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar, cast

from textual import events
from textual.content import Content
from textual.screen import Screen
from textual.widget import Widget

from ialg.exports.cells import inert
from ialg_tui.lab.lab import Lab
from ialg_tui.shell import Shell
from ialg_tui.worker.jobs import Job
lazy from ialg_tui.lab.export import Export


class InLab(Widget):
    @property
    def shell(self) -> Shell:
        return cast(Shell, self.app)

    @property
    def lab(self) -> Lab:
        return self.shell.lab


class Follows(InLab):
    """A region of a screen. `follow` is called after every change of the lab."""

    HELP: ClassVar[str] = ""
    title_now = remark = ""  # `follow` sets them, for the frame's top and bottom
    _framed = ("", "")

    def follow(self) -> None:
        raise NotImplementedError

    def jobs(self) -> Sequence[Job]:
        """What the worker must measure for it."""
        return ()

    def export(self) -> Export | None:
        """What it shows, to be exported or reproduced."""
        return None

    def show_frame(self, more: str = "") -> None:
        frame = self.title_now, "  ".join(filter(None, (self.remark, more)))
        if frame != self._framed:
            self._framed = frame
            self.border_title, self.border_subtitle = (Content(inert(text)) for text in frame)

    def on_resize(self) -> None:
        self.lab.changed()

    def on_focus(self) -> None:
        self.lab.changed()

    def on_blur(self) -> None:
        self.lab.changed()


class Following(Screen[None], InLab):
    def __init__(self) -> None:
        super().__init__()
        self._styled_in = self.app.theme

    @cached_property
    def regions(self) -> list[Follows]:
        return [widget for widget in self.walk_children() if isinstance(widget, Follows)]

    def in_sight(self) -> Sequence[Follows]:
        return [region for region in self.regions if region.size.area] if self.is_mounted else []

    def arrange_for_state(self) -> None:
        """Show and hide panes, where that depends on the state."""

    def arrange_screen(self) -> None:
        self.arrange_for_state()

    def on_mount(self) -> None:
        self.arrange_screen()  # or it is laid out and drawn twice, and seen to jump

    def follow(self) -> None:
        if self.is_mounted:
            self.arrange_screen()
        for region in self.in_sight():
            region.follow()

    def on_screen_resume(self, event: events.ScreenResume) -> None:
        event.refresh_styles = self._styled_in != self.app.theme  # it takes half a key's time
        self._styled_in = self.app.theme
        self.lab.changed()
