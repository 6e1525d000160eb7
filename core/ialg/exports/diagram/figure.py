"""A diagram as a figure: the same layout as in text, with each wire as thick as it weighs."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch, PathPatch
from matplotlib.path import Path

from ialg.exports.cells import inert
from ialg.exports.diagram.graphviz import NEGATIVE, POSITIVE
from ialg.exports.diagram.layout import NUMBER, Box, Layout, Point, lay_out
from ialg.exports.diagram.text import is_drawn, port_text
from ialg.views import Diagram

_INCHES = 6.2  # across the axes
_LINE = 1.9  # a line's height, in columns
_FEWEST_COLUMNS = 96
_FILLS = {"Q": "#FBE3B0", "K": "#C5E8DA", "V": "#E8D0E0"}


def _layout(diagram: Diagram) -> tuple[Layout, int]:
    """Every link is drawn, so a large diagram gets more columns, and smaller type."""
    columns = _FEWEST_COLUMNS
    while True:
        layout = lay_out(diagram, columns)
        if len(layout.wires) == len(diagram.links) and layout.style.stacked and layout.style.labels:
            return layout, columns
        columns += columns // 3


def height(diagram: Diagram) -> float:
    """In inches."""
    layout, columns = _layout(diagram)
    return 0.8 + (layout.height + 1) * _LINE * _INCHES / columns


def draw(axes: Axes, diagram: Diagram) -> None:
    layout, columns = _layout(diagram)
    points = 72 * _INCHES / columns  # in a column
    by_weight = sorted(
        zip(diagram.links, layout.wires, strict=True), key=lambda x: abs(x[0].weight)
    )
    for link, wire in by_weight:
        if is_drawn(link):
            patch = PathPatch(_rounded(wire), fill=False, zorder=1, capstyle="butt")
            patch.set(
                color=NEGATIVE if link.weight < 0 else POSITIVE,
                linestyle=(0, (2.5, 1.2)) if link.weight < 0 else "-",
                linewidth=points * (0.06 + 0.6 * math.sqrt(min(abs(link.weight), 1))),
            )
            axes.add_patch(patch)
    for box in layout.boxes:
        _draw_box(axes, diagram, box, 1.55 * points)
    left = (layout.width - columns) / 2
    axes.set(xlim=(left - 1, left + columns), ylim=(layout.height, -1), xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    legend = "Q, K, V: into queries, keys, values. Dashed: negative."
    numbers = f"Numbers: {inert(diagram.value_label)}.\n" if diagram.value_label else ""
    axes.set_xlabel(numbers + legend, size=7, color="#444444")


def _draw_box(axes: Axes, diagram: Diagram, box: Box, size: float) -> None:
    def patch(x: float, y: float, width: float, lines: float, fill: str, edge: str) -> None:
        shape = FancyBboxPatch((x, y), width, lines, "round,pad=0,rounding_size=0.5")
        shape.set(mutation_aspect=1 / _LINE, facecolor=fill, edgecolor=edge, linewidth=0.6)
        axes.add_patch(shape).set_zorder(2)

    patch(box.x, box.y - 0.55, box.width - 1, box.height + 0.1, "#F7F7F7", "#555555")
    last = box.y + box.height - 1
    axes.text(box.x + (box.width - 1) / 2, last, box.caption, size=size, ha="center", va="center")
    for index, offset in box.ports.items():
        link, x = diagram.links[index], box.x + offset - 0.7
        width = len(link.route) + NUMBER + 0.4
        patch(x, box.y - 0.45, width, 0.85, _FILLS.get(link.route, "#E4E4E4"), "none")
        text = port_text(link).replace("-", "−")
        axes.text(x + width / 2, box.y + 0.02, text, size=0.88 * size, ha="center", va="center")


def _rounded(wire: Sequence[Point]) -> Path:
    """Round corners show which way a wire turns where it leaves its trunk."""
    corners, radius = np.array(wire, float), np.array([0.9, 0.9 / _LINE])
    vertices, codes = [corners[0]], [Path.MOVETO]
    for before, corner, after in zip(corners, corners[1:], corners[2:], strict=False):
        start, end = (corner + ((x - corner) / 2).clip(-radius, radius) for x in (before, after))
        vertices += [start, corner, end]
        codes += [Path.LINETO, Path.CURVE3, Path.CURVE3]
    return Path([*vertices, corners[-1]], [*codes, Path.LINETO])
