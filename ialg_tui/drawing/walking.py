"""Where an arrow key takes a cursor that stands on a diagram's node or link."""

from ialg.exports.diagram.layout import Layout
from ialg.views import Diagram

Spot = str | int  # a node's name, or a link's index


def spots(layout: Layout) -> list[Spot]:
    """In reading order: each box, and then its ports."""
    found: list[Spot] = []
    for box in layout.boxes:
        found += [box.name, *box.ports]
    return found


def along(layout: Layout, here: Spot, by: int) -> Spot:
    """To the left or right, and on into the next row."""
    every = spots(layout)
    return every[(every.index(here) + by) % len(every)]


def follow_wires(diagram: Diagram, layout: Layout, here: Spot, *, down: bool) -> Spot:
    """From a link to its end, and from a node to its first link that way, or else the next row."""
    links = diagram.links[: len(layout.wires)]
    if isinstance(here, int):
        return links[here].receiver if down else links[here].sender
    for index, link in enumerate(links):
        if here == (link.sender if down else link.receiver):
            return index
    box = next(box for box in layout.boxes if box.name == here)
    beyond = [other for other in layout.boxes if other.y != box.y and (other.y > box.y) == down]
    return min(beyond, key=lambda b: (abs(b.y - box.y), abs(b.x - box.x)), default=box).name
