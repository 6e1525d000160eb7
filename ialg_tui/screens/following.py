"""A screen or a dialog whose areas follow the lab."""

from collections.abc import Sequence
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, cast

from textual import events
from textual.screen import Screen

from ialg_tui.lab.lab import Lab
from ialg_tui.widgets.pane import Area

if TYPE_CHECKING:
    from ialg_tui.app import LabApp


class Following(Screen[None]):
    def __init__(self) -> None:
        super().__init__()
        self._styled_in = self.app.theme

    @property
    def lab_app(self) -> "LabApp":
        return cast("LabApp", self.app)

    @property
    def lab(self) -> Lab:
        return self.lab_app.lab

    @cached_property
    def _areas(self) -> list[Area]:
        return list(self.query(Area))

    def in_sight(self) -> Sequence[Area]:
        return [area for area in self._areas if area.size.area] if self.is_mounted else []

    def arrange_for_state(self) -> None:
        """Show and hide panes, where that depends on the state."""

    def follow(self) -> None:
        if self.is_mounted:
            self.arrange_for_state()
        for area in self.in_sight():
            area.follow()

    def _compositor_refresh(self) -> None:
        """Textual paints during a batch of updates too, only to throw the frame away."""
        if self.app._batch_count:
            self.refresh()
        else:
            super()._compositor_refresh()

    def on_screen_resume(self, event: events.ScreenResume) -> None:
        event.refresh_styles = self._styled_in != self.app.theme  # it takes half a key's time
        self._styled_in = self.app.theme
        self.lab.changed()

    async def ask(self, dialog: str, *arguments: Any) -> None:
        """Open a dialog, by `module:name` under dialogs/. Each is imported at its first use."""
        await self.app.push_screen(resolve_name(f"ialg_tui.dialogs.{dialog}")(*arguments))
