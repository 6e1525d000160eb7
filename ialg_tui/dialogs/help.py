"""A screen's keys and terms, gathered from the screen and its panes."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.strip import Strip

from ialg_tui.dialogs.base import Dialog, Sheet
from ialg_tui.keys import declared, key
from ialg_tui.screens.base import LabScreen
from ialg_tui.widgets.lines import BLUE, beside, line, wrapped
from ialg_tui.widgets.pane import Area

_KEY_WIDTH = 10


class Help(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [key("?,enter", "close")]

    def __init__(self, screen: LabScreen) -> None:
        super().__init__()
        areas = screen.query(Area)
        keys = declared([*screen.in_sight(), screen])
        self._shared = [binding for binding in keys if binding in LabScreen.BINDINGS]
        self._own = [binding for binding in keys if binding not in LabScreen.BINDINGS]
        self._about = screen.ABOUT
        self._terms = list(filter(None, (screen.terms(), *(area.HELP for area in areas))))

    def compose(self) -> ComposeResult:
        title = f"help: {self.lab.state.screen.title()}"
        yield Sheet(title, "arrows scroll, q closes", lru_cache(1)(self._write))

    def _write(self, width: int) -> Sequence[Strip]:
        half = width // 2 if width > 110 else width
        keys = [*_section("Here", self._own, half), *_section("Everywhere", self._shared, half)]
        terms = [line(("Terms", f"bold {BLUE}"))]
        for paragraph in self._terms:
            terms += [*wrapped(paragraph, half), line()]
        body = keys + terms if half == width else beside(keys, terms, half)
        return [*wrapped(self._about, width, "bold"), line(), *body]


def _section(title: str, bindings: Iterable[Binding], width: int) -> list[Strip]:
    lines = [line((title, f"bold {BLUE}"))]
    for binding in bindings:
        about = wrapped(binding.tooltip, width - _KEY_WIDTH - 2)
        lines += beside([line((str(binding.key_display), "bold"))], about, _KEY_WIDTH)
    return [*lines, line()]
