"""Where a diagram's boxes and wires go, on a grid of characters.

Each link ends in a port of its own, on its receiver's box. A sender's links share one trunk, which
runs down between the boxes and branches in the channel above each row that it feeds. No place
depends on a weight, so a diagram keeps its shape while its weights change.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby
from statistics import mean
from typing import NamedTuple

from ialg.exports.cells import inert
from ialg.views import Diagram, Node

type Point = tuple[int, int]  # x and y
type Ends = tuple[str, str, str]  # a link's sender, receiver and route
NUMBER = 4  # characters in a weight, as in +.43
_LONGEST_LABEL = 24


class Style(NamedTuple):
    stacked: bool = True  # the ports have a line of their own, above the name
    labels: bool = True
    numbers: bool = True


_STYLES = (  # from the fullest to the smallest
    Style(),
    Style(stacked=False),
    Style(labels=False),
    Style(stacked=False, labels=False),
    Style(labels=False, numbers=False),
    Style(stacked=False, labels=False, numbers=False),
)


@dataclass(frozen=True)
class Box:
    name: str
    caption: str  # the name, and then the label if there is room
    ports: Mapping[int, int]  # by link: where its text starts, from the box's left
    width: int
    height: int
    x: int = 0
    y: int = 0

    @property
    def outlet(self) -> int:
        """The column that its trunk leaves from."""
        return self.x + 1


@dataclass(frozen=True)
class Layout:
    style: Style
    boxes: tuple[Box, ...]  # by row, and then from the left
    wires: tuple[tuple[Point, ...], ...]  # by link: the corners, from its sender to its port
    width: int
    height: int


def lay_out(diagram: Diagram, width: int, height: int | None = None) -> Layout:
    """In the fullest style that fits. It has as many of the first links as `width` allows."""
    ends = tuple((link.sender, link.receiver, link.route) for link in diagram.links)
    return _fitted(diagram.nodes, ends, width, height)


@lru_cache(maxsize=64)
def _fitted(
    nodes: tuple[Node, ...], ends: tuple[Ends, ...], width: int, height: int | None
) -> Layout:
    while True:
        narrow = []
        for style in _STYLES:
            tries = [_arranged(nodes, ends, style, width, start) for start in (0, width // 3)]
            layout = min(tries, key=lambda tried: (tried.width > width, tried.height))
            if layout.width <= width:
                if height is None or layout.height <= height:
                    return _shifted(layout)
                narrow.append(layout)
            if narrow and not style.stacked:  # scrolling is better than losing labels
                return _shifted(narrow[-1])
        if narrow or len(ends) <= 1:
            return _shifted(narrow[0] if narrow else layout)
        ends = ends[: min(len(ends) * 7 // 8, width)]


def _arranged(
    nodes: Sequence[Node], ends: Sequence[Ends], style: Style, width: int, start: int
) -> Layout:
    linked = {name for sender, receiver, _ in ends for name in (sender, receiver)}
    rows = {node.name: node.row for node in nodes}
    shown = sorted((node for node in nodes if node.name in linked), key=lambda node: node.row)
    boxes: list[Box] = []
    wires: list[tuple[Point, ...]] = [()] * len(ends)
    trunks: dict[str, list[Point]] = {}  # by sender: the corners so far
    y = 0
    for row, members in groupby(shown, lambda node: node.row):
        columns = {sender: corners[-1][0] for sender, corners in trunks.items()}
        going_on = {sender for sender, receiver, _ in ends if rows[receiver] > row}
        lanes = {sender: x for sender, x in columns.items() if sender in going_on}
        unplaced = [_box(node, ends, columns, style) for node in members]
        placed, lanes = _Row(ends, columns, start).place(unplaced, lanes, width)

        pins = {sender: [x] for sender, x in lanes.items()}  # where each leaves the channel
        for box in placed:
            for link, offset in box.ports.items():
                pins.setdefault(ends[link][0], []).append(box.x + offset)
        tracks = _tracks(columns, pins)
        top = y + max(tracks.values(), default=0) + 1 if boxes else 0
        lines = max(box.height for box in placed)

        for box in placed:
            for link, offset in box.ports.items():
                sender, x = ends[link][0], box.x + offset
                bend = _bend(columns[sender], x, y + tracks.get(sender, 0))
                wires[link] = (*trunks[sender], *bend, (x, top))
        trunks = {
            sender: [*trunks[sender], *_bend(columns[sender], x, y + tracks.get(sender, 0))]
            for sender, x in lanes.items()
        }
        for box in placed:
            boxes.append(replace(box, y=top))
            if box.name in going_on:
                trunks[box.name] = [(box.outlet, top + box.height - 1)]
        y = top + lines
    right = [box.x + box.width for box in boxes] + [x + 1 for wire in wires for x, _ in wire]
    return Layout(style, tuple(boxes), tuple(wires), max(right, default=0), y)


def _bend(start: int, end: int, y: int) -> list[Point]:
    return [] if start == end else [(start, y), (end, y)]


def _box(node: Node, ends: Sequence[Ends], columns: Mapping[str, int], style: Style) -> Box:
    """Its ports stand in the order of their trunks, so that their wires do not cross."""
    label = inert(node.label)[:_LONGEST_LABEL] if style.labels else ""
    caption = f"{inert(node.name)} {label}".rstrip()
    links = [i for i, (_, receiver, _) in enumerate(ends) if receiver == node.name]
    ports, x = {}, 1 if style.stacked else len(caption) + 2
    for link in sorted(links, key=lambda i: (columns[ends[i][0]], "QKV".find(ends[i][2]))):
        ports[link] = x
        x += len(ends[link][2]) + NUMBER + 1 if style.numbers else 2
    height = 2 if style.stacked and ports else 1
    return Box(node.name, caption, ports, max(x, len(caption) + 2), height)


@dataclass(frozen=True)
class _Row:
    """Places one row's boxes, and the lanes in which trunks pass it.

    No wire may leave the channel above in the column where another trunk enters it.
    """

    ends: Sequence[Ends]
    columns: Mapping[str, int]  # where each trunk enters
    start: int  # for a box that nothing feeds

    def place(
        self, boxes: Sequence[Box], lanes: dict[str, int], width: int
    ) -> tuple[list[Box], dict[str, int]]:
        placed: list[Box] = []
        for box in sorted(boxes, key=lambda box: -box.width):
            taken = [(x, x + 1) for x in lanes.values()] + [(b.x, b.x + b.width) for b in placed]
            free = [x for x in _gaps(taken, box.width, width) if self._clear(self._pins(box), x)]
            if not free:
                return self._packed(boxes, lanes, width)
            placed.append(replace(box, x=min(free, key=lambda x: self._cost(box, x))))
        return sorted(placed, key=lambda box: box.x), lanes

    def _pins(self, box: Box) -> list[tuple[str, int]]:
        return [(self.ends[link][0], offset) for link, offset in box.ports.items()]

    def _clear(self, pins: Sequence[tuple[str, int]], x: int) -> bool:
        entering = self.columns.values()
        return all(x + at == self.columns[sender] or x + at not in entering for sender, at in pins)

    def _cost(self, box: Box, x: int) -> int:
        """The wire that runs sideways, and more for each bend."""
        runs = [abs(x + offset - self.columns[sender]) for sender, offset in self._pins(box)]
        return sum(run + 8 for run in runs if run) if runs else abs(x - self.start)

    def _packed(
        self, boxes: Sequence[Box], lanes: Mapping[str, int], width: int
    ) -> tuple[list[Box], dict[str, int]]:
        """Where the gaps are too narrow, lanes move aside too."""

        def wanted(item: Box | str) -> float:
            senders = [item] if isinstance(item, str) else [s for s, _ in self._pins(item)]
            return mean(self.columns[sender] for sender in senders) if senders else self.start

        items: list[Box | str] = [*boxes, *lanes]
        items.sort(key=wanted)
        sizes = [2 if isinstance(item, str) else item.width + 1 for item in items]
        placed, moved, x = [], {}, 0
        for i, item in enumerate(items):
            if isinstance(item, str) and lanes[item] + sum(sizes[i:]) < width:
                x = max(x, lanes[item])
            while not self._clear([(item, 0)] if isinstance(item, str) else self._pins(item), x):
                x += 1
            if isinstance(item, str):
                moved[item] = x
            else:
                placed.append(replace(item, x=x))
            x += sizes[i]
        return placed, moved


def _gaps(taken: Sequence[tuple[int, int]], size: int, width: int) -> Iterator[int]:
    """Where something of this size can start, a column clear of everything else."""
    start = 0
    for left, right in [*sorted(taken), (width + 1, width + 1)]:
        yield from range(start, min(left, width + 1) - size)
        start = right + 1


def _tracks(columns: Mapping[str, int], pins: Mapping[str, list[int]]) -> dict[str, int]:
    """The line of the channel on which each trunk runs sideways. Those apart share one."""

    def outermost_first(sender: str) -> tuple[bool, int]:
        rightward = mean(pins[sender]) > columns[sender]
        return rightward, -columns[sender] if rightward else columns[sender]

    tracks: dict[str, int] = {}
    spans: list[list[tuple[int, int]]] = []
    for sender in sorted(pins, key=outermost_first):
        left, right = min(columns[sender], *pins[sender]), max(columns[sender], *pins[sender])
        if left == right:
            continue
        fits = (all(right < a or b < left for a, b in track) for track in [*spans, []])
        tracks[sender] = next(i for i, fit in enumerate(fits) if fit)
        if tracks[sender] == len(spans):
            spans.append([])
        spans[tracks[sender]].append((left, right))
    return tracks


def _shifted(layout: Layout) -> Layout:
    """Against the left margin."""
    lefts = [box.x for box in layout.boxes] + [x for wire in layout.wires for x, _ in wire]
    left = min(lefts, default=0)
    return replace(
        layout,
        boxes=tuple(replace(box, x=box.x - left) for box in layout.boxes),
        wires=tuple(tuple((x - left, y) for x, y in wire) for wire in layout.wires),
        width=layout.width - left,
    )
