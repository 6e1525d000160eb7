"""What a result looks like, as plain data.

The command line, the app, the HTML report and the exporters each draw these few shapes, so a new
experiment needs no drawing code. Every string is plain text, never markup.
"""

from dataclasses import dataclass

Cell = str | int | float | bool | None


@dataclass(frozen=True)
class Table:
    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[Cell, ...], ...]


@dataclass(frozen=True)
class Series:
    name: str
    x: tuple[float, ...]
    y: tuple[float, ...]
    low: tuple[float, ...] = ()  # an interval around y, where there is one
    high: tuple[float, ...] = ()


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    series: tuple[Series, ...]
    marks: tuple[tuple[float, str], ...] = ()  # labelled places on the x axis
    y_range: tuple[float, float] | None = None
    log_x: bool = False
    log_y: bool = False
    scatter: bool = False


@dataclass(frozen=True)
class Grid:
    """A heat map, by row and then column. None is a cell without a value."""

    title: str
    row_names: tuple[str, ...]
    column_names: tuple[str, ...]
    values: tuple[tuple[float | None, ...], ...]


Panel = Table | Chart | Grid


@dataclass(frozen=True)
class View:
    title: str
    measured_on: str  # the run, step, sequences and interventions behind every number
    panels: tuple[Panel, ...]
    notes: tuple[str, ...] = ()
