"""A diagram in characters. Weight, sign and route all read without colour."""

import math
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import NamedTuple

from ialg.exports.cells import inert
from ialg.exports.diagram.layout import Layout, Point, lay_out
from ialg.views import Diagram, Link

FAINT = 0.005  # a link that weighs less is not drawn
HEAVY = 0.2
_WIDTH = 100
_UP, _RIGHT, _DOWN, _LEFT = range(4)
# By the arms up, right, down and left, as digits in base 3: none, light or heavy.
_JOINTS = " ╴╸╷┐┑╻┒┓╶─╾┌┬┭┎┰┱╺╼━┍┮┯┏┲┳╵┘┙│┤┥╽┧┪└┴┵├┼┽┟╁╅┕┶┷┝┾┿┢╆╈╹┚┛╿┦┩┃┨┫┖┸┹┞╀╃┠╂╉┗┺┻┡╄╇┣╊╋"
_DASHED = str.maketrans("│─┃━", "╎╌╏╍")
_DOUBLED = str.maketrans("│─┌┐└┘├┤┬┴┼", "║═╔╗╚╝╠╣╦╩╬")
_ASCII = dict(zip("│─┃━╎╌╏╍║═×·", "|-H=:.:.##x.", strict=True))


class Glyph(NamedTuple):
    character: str
    link: int | None = None  # the link that it is part of
    node: str | None = None  # the box that it stands in


def weight_text(weight: float) -> str:
    """Four characters, with the sign."""
    if not math.isfinite(weight):
        return " nan"
    if abs(weight) < 0.995:
        return f"{weight:+z.2f}".replace("0.", ".")
    return f"{weight:+.1f}" if abs(weight) < 9.95 else f"{max(-999, min(weight, 999)):<+4.0f}"


def is_drawn(link: Link) -> bool:
    return abs(link.weight) >= FAINT and not link.cut


def port_text(link: Link, numbers: bool = True) -> str:
    if not numbers:
        return "×" if link.cut else link.route or ("-" if link.weight < 0 else "+")
    if link.cut:
        return f"{link.route}×cut"
    return link.route + (" ·· " if abs(link.weight) < FAINT else weight_text(link.weight))


def legend(diagram: Diagram, layout: Layout) -> list[str]:
    lines = [f"Numbers: {diagram.value_label}."] if diagram.value_label else []
    routes = "Q, K, V: into queries, keys, values. " if any(x.route for x in diagram.links) else ""
    lines.append(f"{routes}Heavy: {HEAVY} or more. Dashed: negative.")
    if len(layout.wires) < len(diagram.links):
        lines.append(f"Only the first {len(layout.wires)} of {len(diagram.links):,} edges fit.")
    return lines


def glyphs(
    diagram: Diagram, layout: Layout, chosen: Collection[int] = (), ascii_only: bool = False
) -> list[list[Glyph]]:
    """By line and column. The `chosen` links are drawn in double lines, over the others."""
    cells = _wire_glyphs(diagram, layout, chosen)
    for box in layout.boxes:
        last = box.y + box.height - 1
        texts = [(box.x, last, f"[{box.caption:<{box.width - 2}}]", None)] + [
            (box.x + offset, box.y, port_text(diagram.links[link], layout.style.numbers), link)
            for link, offset in box.ports.items()
        ]
        for x, y, text, link in texts:
            cells |= {(x + i, y): Glyph(c, link, box.name) for i, c in enumerate(text)}
    if ascii_only:
        cells = {at: g._replace(character=_in_ascii(g.character)) for at, g in cells.items()}
    blank = Glyph(" ")
    return [[cells.get((x, y), blank) for x in range(layout.width)] for y in range(layout.height)]


def _in_ascii(character: str) -> str:
    if character.isascii():
        return character
    return _ASCII.get(character, "+" if "─" <= character <= "╿" else "?")


def _steps(wire: tuple[Point, ...]) -> Iterator[tuple[Point, int]]:
    """Each cell that a wire touches, with each arm that it has there."""
    for (x0, y0), (x1, y1) in pairwise(wire):
        for y in range(y0, y1):
            yield from [((x0, y), _DOWN), ((x0, y + 1), _UP)]
        for x in range(min(x0, x1), max(x0, x1)):
            yield from [((x, y0), _RIGHT), ((x + 1, y0), _LEFT)]


def _wire_glyphs(diagram: Diagram, layout: Layout, chosen: Collection[int]) -> dict[Point, Glyph]:
    links = diagram.links
    passing: dict[Point, list[tuple[int, int]]] = {}
    for link, wire in enumerate(layout.wires):
        if is_drawn(links[link]) or link in chosen:
            for point, arm in _steps(wire):
                passing.setdefault(point, []).append((link, arm))

    cells = {}
    for point, here in passing.items():
        here = [(link, arm) for link, arm in here if link in chosen] or here
        # Where two trunks cross, the upright one passes in front, so that they do not seem joined.
        front = links[min(here, key=lambda step: step[1] in (_LEFT, _RIGHT))[0]].sender
        here = [(link, arm) for link, arm in here if links[link].sender == front]
        arms = [0] * 4
        for link, arm in here:
            heavy = abs(links[link].weight) >= HEAVY and link not in chosen
            arms[arm] = max(arms[arm], 2 if heavy else 1)
        character = _JOINTS[27 * arms[_UP] + 9 * arms[_RIGHT] + 3 * arms[_DOWN] + arms[_LEFT]]
        largest = max((link for link, _ in here), key=lambda link: abs(links[link].weight))
        if largest in chosen:
            character = character.translate(_DOUBLED)
        elif links[largest].weight < 0:
            character = character.translate(_DASHED)
        cells[point] = Glyph(character, largest)
    return cells


def diagram_text(diagram: Diagram) -> str:
    layout = lay_out(diagram, _WIDTH)
    lines = ("".join(g.character for g in line).rstrip() for line in glyphs(diagram, layout))
    return "\n".join([inert(diagram.title), *lines, *map(inert, legend(diagram, layout))])
