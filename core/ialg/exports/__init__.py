"""A View as data, text, tables or a figure. Only a figure needs matplotlib."""

from collections.abc import Iterable
from pathlib import Path
from pkgutil import resolve_name

from ialg.errors import InputError
from ialg.files import user_path
lazy from ialg.exports.data import json_text
lazy from ialg.exports.figures import figure_bytes
lazy from ialg.exports.style import Style, styled
lazy from ialg.saving import check_target, save_file
lazy from ialg.views import View

__all__ = ["FIGURES", "FORMATS", "Style", "check_style", "format_of", "save"]

FIGURES = ("svg", "png", "pdf")
_WRITERS = {  # each takes a View, and gives text
    "csv": "data:view_csv",
    "txt": "text:view_text",
    "html": "text:view_html",
    "md": "tables:view_markdown",
    "tex": "tables:view_latex",
    "dot": "diagram.graphviz:view_dot",
}
FORMATS = ("csv", "json", "txt", "md", "tex", "html", *FIGURES, "dot")
_STYLED = {"size": FIGURES, "log": (*FIGURES, "html")}  # the rest apply to all but JSON


def format_of(path: Path, inputs: Iterable[str | Path] = ()) -> str:
    """The format that a file's name asks for. Call it before the work, to refuse early."""
    extension = path.suffix.lower().removeprefix(".")
    if extension not in FORMATS:
        raise InputError(f"Cannot save as {path}: end its name in .{', .'.join(FORMATS)}.")
    check_target(path, inputs)
    return extension


def check_style(style: Style, extensions: Iterable[str]) -> None:
    """Refuse a setting that would change none of these formats."""
    asked = set(extensions)
    for name in style.__struct_fields__:
        formats = _STYLED.get(name, tuple(f for f in FORMATS if f != "json"))
        if getattr(style, name) != getattr(Style(), name) and not asked.intersection(formats):
            raise InputError(
                f"The choice of {name} applies only to a file saved as .{', .'.join(formats)}."
            )


def save(
    view: View,
    path: str | Path,
    data: object = None,
    style: Style | None = None,
    inputs: Iterable[str | Path] = (),
) -> None:
    """Write the format that the extension names. JSON holds `data`, or else the view itself."""
    path, style = user_path(path), style or Style()
    extension = format_of(path, inputs)
    if extension in FIGURES:
        content = figure_bytes(view, extension, style)
    elif extension == "json":
        content = json_text(view if data is None else data).encode()
    else:
        text = resolve_name(f"{__name__}.{_WRITERS[extension]}")(styled(view, style))
        content = text.encode()
    save_file(path, content)
