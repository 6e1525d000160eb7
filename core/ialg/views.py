"""What a result looks like, as plain data.

The command line, the app, the HTML report and the exporters each draw these few shapes, so a new
experiment needs no drawing code. Every string is plain text, never markup.
"""

from collections.abc import Iterable, Sequence
from typing import Self

from msgspec import Struct

lazy from ialg.stats import Estimate

Cell = str | int | float | bool | None


class Table(Struct, frozen=True):
    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[Cell, ...], ...]


class Series(Struct, frozen=True):
    name: str
    x: tuple[float, ...]
    y: tuple[float, ...]
    low: tuple[float, ...] = ()  # an interval around y, where there is one
    high: tuple[float, ...] = ()

    @classmethod
    def of(cls, name: str, x: Iterable[float], estimates: Sequence[Estimate]) -> Self:
        low, high = tuple(e.low for e in estimates), tuple(e.high for e in estimates)
        return cls(name, tuple(x), tuple(e.value for e in estimates), low, high)


class Chart(Struct, frozen=True):
    title: str
    x_label: str
    y_label: str
    series: tuple[Series, ...]
    marks: tuple[tuple[float, str], ...] = ()  # labelled places on the x axis
    y_range: tuple[float, float] | None = None
    log_x: bool = False
    log_y: bool = False
    scatter: bool = False


class Grid(Struct, frozen=True):
    """A heat map, by row and then column. None is a cell without a value."""

    title: str
    row_names: tuple[str, ...]
    column_names: tuple[str, ...]
    values: tuple[tuple[float | None, ...], ...]
    row_label: str = ""  # what the rows are, such as "layer"
    column_label: str = ""
    value_label: str = ""  # what the colour shows, with its unit


class Bar(Struct, frozen=True):
    name: str
    value: float | None
    low: float | None = None  # its 95% interval
    high: float | None = None
    series: str = ""  # such as "intact" or "ablated". Bars of one name stand together
    marks: tuple[tuple[float, str], ...] = ()  # levels to compare with, such as (0.1, "chance")


class Bars(Struct, frozen=True):
    title: str
    value_label: str
    bars: tuple[Bar, ...]
    value_range: tuple[float, float] | None = None  # (0, 1) for an accuracy
    table: Table | None = None  # the same figures in full. Text, CSV and LaTeX give it instead


class ShadedText(Struct, frozen=True):
    """Running text, with each token coloured by a value. None is a token without one."""

    title: str
    tokens: tuple[str, ...]  # each as it stands in the text, with its spaces
    values: tuple[float | None, ...]
    value_label: str = ""


class Node(Struct, frozen=True):
    name: str
    row: int  # from the top
    label: str = ""  # what it does


class Link(Struct, frozen=True):
    """From a node to one in a lower row."""

    sender: str
    receiver: str
    route: str  # one letter for the receiver's input, or empty where it has only one
    weight: float  # signed. A size of 1 is the whole of what the diagram explains
    cut: bool = False


class Diagram(Struct, frozen=True):
    """A graph in rows. Where it does not fit, the last links are left out first."""

    title: str
    nodes: tuple[Node, ...]
    links: tuple[Link, ...]
    value_label: str = ""  # what a weight is
    table: Table | None = None  # the same figures in full. CSV and LaTeX give it instead


Panel = Table | Chart | Grid | Bars | ShadedText | Diagram


class View(Struct, frozen=True):
    title: str
    measured_on: str  # the run, step, sequences and interventions behind every number
    panels: tuple[Panel, ...]
    notes: tuple[str, ...] = ()
