"""Figures for a paper, through matplotlib. No window opens, and no global setting changes."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

import matplotlib
from matplotlib.figure import Figure
from msgspec.structs import replace

from ialg.errors import InputError
from ialg.exports import panels
from ialg.exports.panels import CHARACTERS, LINE, wrapped
from ialg.exports.style import Style, styled
from ialg.views import Panel, Table, View

WIDTH = 6.5  # inches: the text width of a one-column paper
_LEAST_HEIGHT = 0.7  # of a panel

_STYLE = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "ialg",
    "savefig.dpi": 200,
}
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}  # the same data, the same bytes
_SETTINGS = Lock()  # rc_context is shared by every thread


def figure(shown: View | Panel, style: Style | None = None) -> Figure:
    """A View's panels one above another, with what they were measured on. Or one panel alone."""
    with _styling():
        made = _figure(shown, style or Style())
        made.draw_without_rendering()  # ticks are made when first drawn, from the settings then
    return made


def figure_bytes(shown: View | Panel, extension: str, style: Style | None = None) -> bytes:
    content = io.BytesIO()
    with _styling():
        made = _figure(shown, style or Style())
        made.savefig(content, format=extension, metadata=_UNDATED.get(extension))
    return content.getvalue()


@contextmanager
def _styling() -> Iterator[None]:
    with _SETTINGS, matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def _figure(shown: View | Panel, style: Style) -> Figure:
    view = shown if isinstance(shown, View) else View("", "", (shown,))
    if not style.panels:  # tables are left to the other formats, unless there is nothing else
        drawn = tuple(panel for panel in view.panels if not isinstance(panel, Table))
        view = replace(view, panels=drawn or view.panels)
    view = styled(view, style)

    width = style.inches[0] if style.inches else WIDTH
    title = wrapped(view.title, 0.68 * CHARACTERS * width)
    said = filter(None, (view.measured_on, *view.notes))
    caption = "\n".join(wrapped(line, CHARACTERS * width, 12) for line in said)
    top = 1.4 * LINE * len(title.splitlines()) + 0.001
    bottom = 0.75 * LINE * len(caption.splitlines()) + (0.08 if caption else 0.001)
    heights = [panels.height(panel, width) for panel in view.panels]
    if len(style.inches) == 2 and heights:
        room = style.inches[1] - top - bottom
        if room < _LEAST_HEIGHT * len(heights):
            raise InputError(
                f"A height of {style.inches[1]:g} inches leaves too little for the panels. "
                "Choose one panel, leave out the caption, or make the figure higher."
            )
        heights = [room * height / sum(heights) for height in heights]

    ratios = [top, *heights, bottom]
    made = Figure((width, sum(ratios)), layout="constrained")
    head, *parts, foot = made.subfigures(
        len(ratios), height_ratios=ratios, hspace=0, squeeze=False
    ).flat
    head.text(0.01, 0.5, title, va="center", size=10, weight="bold")
    foot.text(0.01, 0.5, caption, va="center", size=7, color="#444444")
    for part, panel in zip(parts, view.panels, strict=True):
        if panel.title not in ("", view.title):
            part.suptitle(wrapped(panel.title, 0.8 * CHARACTERS * width), x=0.01, ha="left", size=9)
        panels.draw(part.subplots(), panel, width)
    return made
