"""Widgets that only hold others. Textual would draw each of their lines, and then cover it."""

from textual.containers import Container
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget


class Backdrop(Widget):
    """It has no border and no content, so its first line stands for all."""

    def render_lines(self, crop: Region) -> list[Strip]:
        return super().render_lines(Region(crop.x, 0, crop.width, 1)) * crop.height


class Box(Container, Backdrop):
    """Container comes first, since Textual takes a class's styles from its first base."""
