"""A task from files, a plugin's task and figures, at the usual size and at ten times that."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import ialg
from benchmarks.commands import timed
from benchmarks.common import Row, best_of
from ialg.views import Bar, Bars, Chart, Grid, Series, Table, View

_MARKOV = Path(__file__).parents[1] / "examples" / "markov.py"
_CONFIG = 'task = { name = "files", train = "train.txt", tests = { unseen = "test.txt" } }'


def _write_lines(path: Path, count: int) -> None:
    rng = np.random.default_rng(count)
    rows, sizes = rng.integers(100, size=(count, 24)).tolist(), rng.integers(8, 25, size=count)
    lines = (" ".join(map(str, row[:size])) for row, size in zip(rows, sizes, strict=True))
    path.write_text("\n".join(lines))


def _files(folder: Path, times: int) -> Iterator[Row]:
    lines, run = 100_000 * times, folder / f"files-{times}"
    _write_lines(folder / "train.txt", lines)
    _write_lines(folder / "test.txt", lines // 100)
    (config := folder / "files.toml").write_text(_CONFIG)
    words = "train", "--config", config, "--steps", 10, "--out", run
    yield timed(f"`ialg train`, 10 steps on a file of {lines:,} lines", *words, rounds=1)
    yield timed(f"`ialg info`, a run on {lines:,} lines", "info", run)
    words = "eval", run, "-n", lines // 100, "--ablate", "1.0"
    yield timed(f"`ialg eval --ablate`, a file of {lines // 100:,} lines", *words, rounds=1)


def _plugin(folder: Path, times: int) -> Iterator[Row]:
    run, n = folder / f"markov-{times}", 512 * times
    words = "--plugin", _MARKOV, "train", "--preset", "markov", "--steps", 100 * times, "--out", run
    yield timed(f"`ialg train --preset markov`, {100 * times:,} steps", *words, rounds=1)
    words = "--plugin", _MARKOV, "eval", run, "-n", n
    yield timed(f"`ialg eval` on a plugin's task, {n:,} sequences", *words, rounds=1)


def _figures(folder: Path, times: int) -> Iterator[Row]:
    rng, points, heads = np.random.default_rng(0), 10_000 * times, 12 * times
    steps, names = tuple(range(points)), tuple(map(str, range(heads)))
    curves = tuple(Series(name, steps, tuple(rng.random(points).tolist())) for name in "abcde")
    cells = tuple(map(tuple, rng.random((12, heads)).tolist()))
    panels = (
        Chart("curves", "step", "loss", curves),
        Grid("heads", names[:12], names, cells),
        Bars("bars", "accuracy", tuple(Bar(name, 0.5, 0.4, 0.6) for name in names)),
        Table("table", names[:12], tuple(zip(*cells, strict=True))),
    )
    for extension in ("pdf", "csv", "tex"):
        save = partial(ialg.save, View("", "", panels), folder / f"figure.{extension}")
        what = f"{5 * points:,} points, {12 * heads:,} cells and {heads} bars"
        yield Row(f"`ialg.save` as .{extension}, {what}", *best_of(save, rounds=2))


def rows() -> Iterator[Row]:
    with TemporaryDirectory() as scratch:
        for work in (_files, _plugin, _figures):
            for times in (1, 10):
                yield from work(Path(scratch), times)
