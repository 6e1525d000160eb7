"""Regions that are drawn line by line: charts, heat maps and bars."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from textual import events
from textual.binding import BindingType
from textual.geometry import Region, Size
from textual.strip import Strip

from ialg_tui.keys import key
from ialg_tui.widgets.following import Follows
from ialg_tui.widgets.framing import Frame, Look

_BLANK = Strip([])


class Area(Follows):
    """A subclass gives `draw`. Only the lines that differ from the last drawing are sent."""

    ALLOW_SELECT = False
    _framing = False

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.auto_links = False
        self.lines: Sequence[Strip] = ()  # those in view
        self._drawn_at = Size(0, 0)
        self._frame_used: Frame | None = None
        self._framed_lines: dict[int, tuple[Strip, Strip]] = {}  # by row: bare, and in the frame

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        raise NotImplementedError

    def follow(self) -> None:
        before = self.lines
        self._redraw()
        changed = [
            Region(0, y, self._drawn_at.width, 1)
            for y in range(max(len(before), len(self.lines)))
            if before[y : y + 1] != self.lines[y : y + 1]
        ]
        if changed:
            self.refresh(*changed)

    def show_frame(self, more: str = "") -> None:
        self._framing = True
        super().show_frame(more)
        self._framing = False

    def refresh(self, *regions: Region, **options: Any) -> Self:
        """For a new title, only the frame's lines. Textual would draw and send them all."""
        if self._framing:
            (left, top), (width, height) = self.content_offset, self.outer_size
            regions = tuple(Region(-left, y - top, width, 1) for y in (0, height - 1))
        return super().refresh(*regions, **options)

    def _redraw(self) -> None:
        width, height = self._drawn_at = self.size
        self.lines = self._in_view(self.draw(width, height), height)

    def _in_view(self, lines: Sequence[Strip], height: int) -> Sequence[Strip]:
        return list(lines[:height])

    def render_line(self, y: int) -> Strip:
        """Textual draws only the frame. `render_lines` sets the lines into it."""
        return _BLANK

    def render_lines(self, crop: Region) -> list[Strip]:
        if not self.size.area:
            return super().render_lines(crop)
        if self.size != self._drawn_at:  # so that no first frame is blank
            self._redraw()
            self.refresh()
        (top, right, bottom, left), (width, height) = self.styles.gutter, self.size
        whole = left + width + right
        *above, blank = super().render_lines(Region(0, 0, whole, top + 1))
        below = super().render_lines(Region(0, top + height, whole, bottom)) if bottom else []
        look = Look(self.rich_style, self.background_colors[1], tuple(self.get_line_filters()))
        frame = Frame(blank.crop(0, left), blank.crop(left + width, whole), width, look)
        lines = [*above, *self._set_into(frame, height), *below][crop.y : crop.bottom]
        return lines if crop.width == whole else [one.crop(*crop.column_span) for one in lines]

    def _set_into(self, frame: Frame, height: int) -> list[Strip]:
        before = self._framed_lines if frame == self._frame_used else {}
        lines = [*self.lines[:height], *[_BLANK] * (height - len(self.lines))]
        self._frame_used, self._framed_lines = frame, {}
        for y, line in enumerate(lines):
            was = before.get(y)
            self._framed_lines[y] = was if was and was[0] == line else (line, frame.around(line))
        return [framed for _, framed in self._framed_lines.values()]


class Pane(Area, can_focus=True):
    """An area with a frame and a title, which scrolls when its lines do not fit."""

    BINDINGS: ClassVar[list[BindingType]] = [
        key("up", "slide(-1)"),
        key("down", "slide(1)"),
        key("pageup", "page(-1)"),
        key("pagedown", "page(1)"),
    ]
    HEADINGS: ClassVar[int] = 0  # lines at the top that do not scroll
    ROW_LINES: ClassVar[int] = 1  # lines that belong together, and so scroll together

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.top = 0

    def keep_in_view(self, first: int, last: int) -> None:
        """Scroll to these lines. They are counted from below the headings."""
        self.top = min(max(self.top, last + self.HEADINGS + 1 - self.size.height), first)

    def _in_view(self, lines: Sequence[Strip], height: int) -> Sequence[Strip]:
        last_top = max(len(lines) - height, 0)
        self.top = self._whole_rows(min(self.top, last_top))
        more = ("↑" if self.top else "") + ("↓" if self.top < last_top else "")
        self.show_frame(more and f"{more} more")
        return [*lines[: self.HEADINGS], *lines[self.HEADINGS + self.top : self.top + height]]

    def _whole_rows(self, top: int) -> int:
        return math.ceil(top / self.ROW_LINES) * self.ROW_LINES

    def action_slide(self, by: int) -> None:
        self.top = max(self.top + by * self.ROW_LINES, 0)
        self.lab.changed()

    def action_page(self, direction: int) -> None:
        self.action_slide(direction * max((self.size.height - 2) // self.ROW_LINES, 1))

    def on_mouse_scroll_down(self) -> None:
        self.action_slide(1)

    def on_mouse_scroll_up(self) -> None:
        self.action_slide(-1)


class Rows(Pane):
    """A drawing in one-line rows, of which the arrows and the mouse choose one."""

    row = 0

    def choose_among(self, count: int) -> None:
        self.row = max(min(self.row, count - 1), 0)
        self.keep_in_view(self.row, self.row)

    def row_style(self, row: int) -> str:
        return "" if row != self.row else "reverse" if self.has_focus else "bold underline"

    def action_slide(self, by: int) -> None:
        self.row = max(self.row + by, 0)
        self.lab.changed()

    def on_click(self, event: events.Click) -> None:
        if (at := event.get_content_offset(self)) and at.y >= self.HEADINGS:
            self.action_slide(at.y - self.HEADINGS + self.top - self.row)
