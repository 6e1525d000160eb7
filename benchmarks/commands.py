"""Commands from a cold start, and Python functions, on usual input and on ten times as much."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import ialg
from benchmarks.common import Row, benchmark_run, best_of


def _ialg(*words: object) -> bytes:
    command = [sys.executable, "-m", "ialg_tui", *map(str, words)]
    return subprocess.run(command, check=True, capture_output=True).stdout


def timed(work: str, *words: object, rounds: int = 2, target: float | None = None) -> Row:
    return Row(work, *best_of(lambda: _ialg(*words), rounds=rounds), target=target)


def _long_run(source: Path, path: Path, rows: int) -> Path:
    shutil.copytree(source, path)
    with (path / "metrics.jsonl").open("w") as file:
        for step in range(rows):
            loss = 1 + 1 / (step + 1) + step * 7919 % 100 / 1e3
            file.write(json.dumps({"step": step, "loss": loss, "copy": step / rows}) + "\n")
    return path


def _functions(run: Path, text: str, n: int) -> Iterator[Row]:
    model, batch = ialg.load(run), ialg.sample("copy", n)
    yield Row(f"`ialg.sample`, {n:,}", *best_of(lambda: ialg.sample("copy", n)))
    lines = "\n".join(text.splitlines()[:n])
    yield Row(f"`ialg.parse`, {n:,} of 50 facts", *best_of(lambda: ialg.parse(lines), rounds=2))
    yield Row(f"`ialg.evaluate`, {n:,}", *best_of(lambda: ialg.evaluate(model, batch), rounds=2))


def _many_runs(source: Path, folder: Path, count: int) -> Path:
    for number in range(count):
        shutil.copytree(
            source, folder / str(number), copy_function=lambda a, b: Path(b).symlink_to(a)
        )
    return folder


def rows() -> Iterator[Row]:
    run = ialg.open_run(benchmark_run()).path
    yield timed("`ialg --help`", "--help", rounds=10, target=0.3)
    yield timed("`ialg info`", "info", run)
    yield timed("`ialg coverage`", "coverage", rounds=1, target=20)
    yield timed("`ialg structure`", "structure", "D5")
    with TemporaryDirectory() as scratch:
        yield timed("`ialg export`", "export", run, "--out", Path(scratch, "lens"), rounds=1)
        for times in (1, 10):
            n, file = 10_000 * times, Path(scratch, "sequences.txt")
            file.write_bytes(_ialg("sample", "-n", n, "--facts", 50))
            yield timed(f"`ialg sample`, {n:,} of 50 facts", "sample", "-n", n, "--facts", 50)
            yield timed(f"`ialg solve --json`, {n:,} of 50 facts", "solve", file, "--json")
            long = _long_run(run, Path(scratch, f"run-{times}"), 10 * n)
            yield timed(f"`ialg info`, {10 * n:,} rows of metrics", "info", long)
            yield timed(f"`ialg metrics`, {10 * n:,} rows", "metrics", long)
            many = _many_runs(run, Path(scratch, f"runs-{times}"), 20 * times)
            yield timed(f"`ialg runs`, {20 * times} runs", "runs", many)
            n = 512 * times
            yield from _functions(run, file.read_text(), n)
            yield timed(f"`ialg eval`, five sets of {n:,}", "eval", run, "-n", n, rounds=1)
