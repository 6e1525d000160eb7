"""Lines set into a widget's frame, as Textual sets them, with less work.

Textual works out the border anew for each line, and copies the line for each style and filter.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from rich.segment import Segment
from rich.style import Style
from textual.color import Color
from textual.filter import LineFilter
from textual.strip import Strip


class _Line(Strip):
    __slots__ = ()

    def divide(self, cuts: Iterable[int]) -> Sequence[Strip]:
        """Uncut, Textual's keeps itself in its own cache, and is left to the garbage collector."""
        cuts = list(cuts)
        return [self] if cuts == [self.cell_length] else super().divide(cuts)


class Look(NamedTuple):
    ink: Style  # under each segment's own style
    background: Color
    filters: tuple[LineFilter, ...]


class Frame(NamedTuple):
    left: Strip
    right: Strip
    width: int  # between them
    look: Look

    def around(self, line: Strip) -> Strip:
        if (spare := self.width - line.cell_length) < 0:
            line = line.crop(0, self.width)
        inside = [*line, Segment(" " * spare)] if spare > 0 else line
        segments = [*self.left, *map(_painter(self.look), inside), *self.right]
        return _Line(segments, self.left.cell_length + self.width + self.right.cell_length)


@lru_cache(maxsize=8)
def _painter(look: Look) -> Callable[[Segment], Segment]:
    @lru_cache(maxsize=4096)
    def paint(segment: Segment) -> Segment:
        segments = [Segment(segment.text, look.ink + segment.style)]
        for one in look.filters:
            segments = one.apply(segments, look.background)
        return segments[0]

    return paint
