"""The only caller of plotext, which aborts the process on a NaN or a point far out of range.

It is given points in the unit square and no text, so axes and labels are drawn around it.
"""

import re
from functools import lru_cache
from threading import Lock

from msgspec import Struct
lazy import plotext

type Point = tuple[float, float]
type Ink = tuple[str, int]  # a character, and the stroke that drew it

_FIGURE = Lock()  # plotext has one figure for the whole process
_FIRST_COLOUR, _COLOURS = 16, 240
_RUN = re.compile(r"(?:\x1b\[38;5;(\d+)m)?([^\x1b]+)|\x1b\[0m")


class Stroke(Struct, frozen=True):
    points: tuple[Point, ...]
    marker: str  # one character, or "braille"
    joined: bool  # by lines, which break at a NaN


@lru_cache(maxsize=32)
def paint(strokes: tuple[Stroke, ...], width: int, height: int) -> tuple[tuple[Ink, ...], ...]:
    """Cells by row and column. 0 and 1 are the middles of the outermost cells."""
    with _FIGURE:
        figure = plotext.figure
        plotext.terminal.limit(False, False)
        figure.clear()
        figure.plot_size(width, height)
        figure.theme("colorless")
        figure.axes(False)
        for axis in "xy":
            figure.ruler(axis).frequency(0)
            figure.ruler(axis).lim(0, 1)
        for index, stroke in enumerate(strokes):
            kept = [i for i, (x, y) in enumerate(stroke.points) if 0 <= x <= 1 and 0 <= y <= 1]
            if not kept:
                continue
            marker = plotext.marker(stroke.marker, plotext.pixel(_FIRST_COLOUR + index % _COLOURS))
            xs, ys = zip(*(stroke.points[i] for i in kept), strict=True)
            signal = figure.signal(list(xs), list(ys), marker=marker).lines(stroke.joined)
            for place in range(1, len(kept)):
                if kept[place] != kept[place - 1] + 1:
                    signal.line(place, False)
            figure.draw(signal)
        lines = figure.build().string().split("\n")[:height]
    return tuple(
        tuple(
            (character, int(colour or _FIRST_COLOUR) - _FIRST_COLOUR)
            for colour, run in _RUN.findall(line)
            for character in run
        )
        for line in lines
    )
