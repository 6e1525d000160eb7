"""Making do with any terminal: few colours, no colours, or no Unicode."""

import os
from collections.abc import Sequence
from dataclasses import replace

from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.app import App
from textual.binding import Binding
from textual.color import Color
from textual.drivers.linux_driver import LinuxDriver
from textual.filter import LineFilter, NoColor
from textual.theme import BUILTIN_THEMES, Theme

from ialg_tui.drawing.grid import ON_DARK
from ialg_tui.drawing.text import ASCII

LEAST_WIDTH, LEAST_HEIGHT = 60, 20

_TERMINAL = BUILTIN_THEMES["ansi-dark"]
THEMES = (
    Theme(
        "dark",
        primary="#3d9df6",
        accent="#e69f00",
        foreground="#dde1e6",
        background="#14171c",
        surface="#1d222a",
        panel="#262d38",
        variables={"frame": "#4a5565"},
    ),
    Theme(
        "light",
        primary="#0062b8",
        accent="#a85a00",
        foreground="#1c2128",
        background="#fcfcfa",
        surface="#f0f0ec",
        panel="#e1e4e8",
        dark=False,
        variables={"frame": "#9aa3ad"},
    ),
    replace(_TERMINAL, name="terminal", variables={**_TERMINAL.variables, "frame": "ansi_default"}),
)


def _usual_theme(console: Console, no_color: bool) -> str:
    """With few colours, only the terminal's own are sure to read on its background."""
    if no_color or console.color_system in (None, "standard"):
        return "terminal"
    return "light" if os.environ.get("COLORFGBG", "").endswith((";7", ";15")) else "dark"


_STAND_INS = {
    "-": "─━╌−–",
    "|": "│┃▏▎▕▊",
    "+": "╭╮╰╯┌┐└┘┏┓┗┛├┤┬┴┼±",
    ":": "┊▃▄",
    "#": "█▇■",
    "=": "▅▆",
    ".": "░·▂…",
    "_": "▁",
    "^": "▲△↑",
    "v": "▼↓",
    ">": "→▶▸",
    "<": "←◂",
    "*": "◆●◇",
    "x": "×",
    " ": "▔▌▐",
    '"': "▀",
    "$": "↵",
}
_ASCII = str.maketrans({glyph: plain for plain, glyphs in _STAND_INS.items() for glyph in glyphs})


class _AsciiOnly(LineFilter):
    """For a locale that is not UTF-8. Every character keeps its width."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(_ascii(text), style) for text, style, _ in segments]


def _ascii(text: str) -> str:
    text = text.translate(_ASCII)
    return text if text.isascii() else "".join(c if c < "\x80" else "?" * cell_len(c) for c in text)


class _DarkHeat(LineFilter):
    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [
            Segment(segment.text, style + Style.parse(ON_DARK[style.bgcolor.name]))
            if (style := segment.style) and style.bgcolor and style.bgcolor.name in ON_DARK
            else segment
            for segment in segments
        ]


_DARK_HEAT, _NO_COLOUR = _DarkHeat(), NoColor()


class _LenientDriver(LinuxDriver):
    """Textual's own ends the app at a byte that is not UTF-8, such as a Latin-1 é."""

    def run_input_thread(self) -> None:
        while True:
            try:
                return super().run_input_thread()
            except UnicodeDecodeError as error:
                self._retype(error.object.decode(errors="ignore"))

    def _retype(self, text: str) -> None:
        """The plain keys that were read along with the bad byte."""
        if text.isprintable():
            for character in text:
                spelled = {",": "comma", " ": "space"}.get(character, character)
                (binding,) = Binding.make_bindings([Binding(spelled, "")])
                self.process_message(events.Key(binding.key, character))


class TerminalApp(App[None]):
    """Textual's App, fitted to the terminal at hand, and without the waits that it adds."""

    ENABLE_COMMAND_PALETTE = False  # Textual's can run a stale match when Enter is typed ahead

    def __init__(self, theme: str | None) -> None:
        super().__init__(driver_class=_LenientDriver)
        self.animation_level = "none"
        self._ascii = [_AsciiOnly()] if ASCII else []
        for one in THEMES:
            self.register_theme(one)
        if theme is None or theme not in [one.name for one in THEMES]:
            theme = _usual_theme(self.console, self.no_color)
        self.theme = self._styled_in = theme
        self.stylesheet.set_variables(self.get_css_variables())

    def get_line_filters(self) -> Sequence[LineFilter]:
        if self.no_color:  # Textual would turn the terminal's own colours black on black
            return [_NO_COLOUR, *self._ascii]
        heat = [_DARK_HEAT] if self.theme == "dark" else []
        return [*heat, *super().get_line_filters(), *self._ascii]

    def delay_update(self, delay: float = 0.0) -> None:
        """Textual holds back a change of screen for 50 ms, which is all that a key may take."""

    def refresh_css(self, animate: bool = True) -> None:
        """Textual parses the styles again for each screen. Only a new theme needs that."""
        if self.theme != self._styled_in:
            self._styled_in = self.theme
            super().refresh_css(animate)
