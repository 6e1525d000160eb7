"""Results go to standard output. Progress and messages go to standard error."""

import io
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path

import typer
lazy from rich import progress as bars
lazy from rich.console import Console

from ialg import exports
from ialg.errors import InputError
from ialg.exports.cells import inert
from ialg.exports.data import json_text
from ialg.files import user_path
from ialg.views import View
from ialg_tui.cli.saves import save
lazy from ialg_tui.drawing.text import ASCII, safe
lazy from ialg_tui.drawing.view import draw_view

_LOG_SECONDS = 10
_PIPE_WIDTH = 120


def buffer_output() -> None:
    """Unbuffered, as PYTHONUNBUFFERED makes it, Python loses the rest of a short write unseen."""
    if isinstance(raw := getattr(sys.stdout, "buffer", None), io.RawIOBase):
        encoding, errors = sys.stdout.encoding, sys.stdout.errors
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(raw), encoding, errors, line_buffering=True)


def leave_output() -> None:
    """Drop what a full disk or a closed pipe refused, which Python would try again at exit."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def say(message: str) -> None:
    with suppress(OSError):  # a reader who has gone stops no work
        typer.echo(inert(message), err=True)


def check_saves(paths: Sequence[Path] | None) -> None:
    for path in paths or ():
        exports.format_of(user_path(path))


def show(view: View, data: object, as_json: bool, paths: Sequence[Path] | None = None) -> None:
    """Save a result and print it. If one of these fails, the others are still done."""
    saved, faults = [], []
    for path in paths or ():
        try:
            save(view, path, data)
            saved.append(path)
        except InputError as error:
            faults.append(str(error))
    try:
        if as_json:
            print_json(data)
        else:
            print_view(view)
    finally:
        for path in saved:
            say(f"Saved {path}")
        if faults:
            raise InputError(" ".join(dict.fromkeys(faults)))


def print_json(data: object) -> None:
    typer.echo(json_text(data), nl=False)


def print_view(view: View) -> None:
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
