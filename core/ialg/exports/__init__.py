"""A View as text, HTML, CSV, JSON or a figure. Only a figure needs matplotlib."""

from pathlib import Path

from ialg.errors import InputError
from ialg.files import write_atomically, writing
from ialg.views import View

FIGURES = ("svg", "png", "pdf")
FORMATS = ("csv", "json", "txt", "html", *FIGURES)


def format_of(path: Path) -> str:
    """The format that a file's name asks for. Call it before the work, to refuse early."""
    extension = path.suffix.lower().removeprefix(".")
    if extension not in FORMATS:
        raise InputError(f"Cannot save as {path}: end its name in .{', .'.join(FORMATS)}.")
    with writing(path):
        if not path.parent.is_dir():
            raise InputError(f"Cannot write {path}: its folder does not exist.")
    return extension


def save(view: View, path: str | Path, data: object = None) -> None:
    """Write the format that the extension names. JSON holds `data`, or else the view itself."""
    from ialg.exports.data import json_text, view_csv
    from ialg.exports.text import view_html, view_text

    path = Path(path)
    extension = format_of(path)
    if extension in FIGURES:
        from ialg.exports.figures import figure_bytes

        content = figure_bytes(view, extension)
    elif extension == "json":
        content = json_text(view if data is None else data).encode()
    else:
        write = {"csv": view_csv, "txt": view_text, "html": view_html}[extension]
        content = write(view).encode()
    write_atomically(path, content)
