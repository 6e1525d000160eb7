"""Results go to standard output. Progress and messages go to standard error."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import typer

from ialg import exports
from ialg.exports.cells import inert
from ialg.views import View

_LOG_SECONDS = 10
_PIPE_WIDTH = 120


def say(message: str) -> None:
    typer.echo(inert(message), err=True)


def check_saves(paths: Sequence[Path] | None) -> None:
    for path in paths or ():
        exports.format_of(path)


def show(view: View, data: object, as_json: bool, saves: Sequence[Path] | None = None) -> None:
    """Print a result, and then save it, so that a file that cannot be written loses nothing."""
    if as_json:
        print_json(data)
    else:
        print_view(view)
    for path in saves or ():
        exports.save(view, path, data)
        say(f"Saved {path}")


def print_json(data: object) -> None:
    from ialg.exports.data import json_text

    typer.echo(json_text(data), nl=False)


def print_view(view: View) -> None:
    from rich.console import Console

    from ialg_tui.drawing import draw_view
    from ialg_tui.drawing.text import ASCII

    console = Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH, highlight=False)
    ascii_only = ASCII or console.options.ascii_only
    console.print(draw_view(view, min(console.width, 140), ascii_only=ascii_only))


@contextmanager
def progress(what: str) -> Iterator[Callable[[float, str], None]]:
    """A bar on a terminal, or a line now and then in a log. What libraries print joins it."""
    with redirect_stdout(sys.stderr), (_bar if sys.stderr.isatty() else _log)(what) as report:
        yield report


@contextmanager
def _log(what: str) -> Iterator[Callable[[float, str], None]]:
    last = time.monotonic()

    def report(done: float, doing: str) -> None:
        nonlocal last
        if time.monotonic() - last >= _LOG_SECONDS:
            last = time.monotonic()
            say(f"{done:4.0%} {doing or what}")

    yield report


@contextmanager
def _bar(what: str) -> Iterator[Callable[[float, str], None]]:
    from rich import progress as bars
    from rich.console import Console

    from ialg_tui.drawing.text import ASCII, safe

    columns = (
        *([] if ASCII else [bars.BarColumn(24)]),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(compact=True),
        bars.TextColumn("{task.description}", markup=False),
    )
    with bars.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(safe(what), total=None)
        yield lambda done, doing: bar.update(
            task, completed=done, total=1, description=safe(doing or what)
        )
