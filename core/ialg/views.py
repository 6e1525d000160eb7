"""What a result looks like, as plain data.

The command line, the app, the HTML report and the exporters each draw these few shapes, so a new
experiment needs no drawing code. Every string is plain text, never markup.
"""

from msgspec import Struct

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


Panel = Table | Chart | Grid


class View(Struct, frozen=True):
    title: str
    measured_on: str  # the run, step, sequences and interventions behind every number
    panels: tuple[Panel, ...]
    notes: tuple[str, ...] = ()
