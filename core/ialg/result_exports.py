"""A result on its way out of Python: to a file, a matplotlib figure or a data frame."""

from pathlib import Path
from typing import Any

from msgspec.structs import astuple
lazy from matplotlib.figure import Figure

from ialg import exports
from ialg.errors import InputError
from ialg.exports.data import view_records
from ialg.exports.style import Style, styled
from ialg.files import user_path
from ialg.results import Result, to_json
from ialg.settings import convert
from ialg.views import Cell, View
lazy from ialg.exports import figures


def save(result: Result | View, path: str | Path, **style: Any) -> None:
    """Write the format that the extension names: data, text, LaTeX or Markdown, or a figure.

    `style` is as for `figure`. A file that the result was measured on is never overwritten.
    """
    chosen = convert(style, Style)
    exports.check_style(chosen, [exports.format_of(user_path(path))])
    if not isinstance(result, Result):
        return exports.save(_view(result), path, None, chosen)
    values = astuple(result.measured_on.request)
    words = (word for value in values for word in (value if isinstance(value, tuple) else [value]))
    inputs = [word for word in words if isinstance(word, str)]
    return exports.save(result.view(), path, to_json(result), chosen, inputs)


def figure(result: Result | View, **style: Any) -> Figure:
    """The matplotlib figure, which belongs to no window.

    `panel` is a number from 1, a part of a title, or several. `size` is a width, or a width and a
    height, in inches. `log` is "x", "y", "xy" or "none". `title` and `caption` are False or a text.
    """
    return figures.figure(_view(result), convert(style, Style))


def to_records(result: Result | View, panel: Any = ()) -> list[dict[str, Cell]]:
    """A dict for each row of every panel, or of that `panel`, as `pandas.DataFrame` takes them."""
    return view_records(styled(_view(result), convert({"panel": panel}, Style)))


def _view(result: Result | View) -> View:
    if not isinstance(result, View) and not hasattr(result, "view"):
        raise InputError(f"Give a result of ialg.measure, not a {type(result).__name__}.")
    return result if isinstance(result, View) else result.view()
