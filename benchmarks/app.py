"""The app as a user meets it: the real command, in a pseudo-terminal of 160x48.

IALG_BENCHMARK_MINUTES sets how long the stepping lasts over which memory must stay flat.
"""

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, islice, pairwise
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, mkdtemp

import msgspec
import numpy as np
import psutil
import tomli_w

from benchmarks.common import Row, benchmark_run
from benchmarks.terminal import IALG, MARK_FRAMES, Terminal
from ialg.errors import InputError
from ialg.runs.folder import MANIFEST, METRICS, Run, open_run

SIZE = (160, 48)
KEY_REPEAT = 1 / 60  # twice a usual keyboard's
EMPTY_APP = """
from textual.app import App
from textual.widgets import Static

class Empty(App):
    def compose(self):
        yield Static("first frame")

Empty().run()
"""
SCREEN_SIGNS = {
    "1": "The loss and each",
    "3": "Which heads do",
    "5": "One sequence:",
    "2": "eval: ",
    "4": "Swap a learned",
    "6": "The papers' claims",
    "7": "Every run.",
    "9": "Which edges carry",
    "8": "Which layer carries",
}
PANE_TITLE = r"[─━] (old: )?step (\S+), "
HOME, DOWN = "\x1b[H", "\x1b[B"


def rows() -> Iterator[Row]:
    with TemporaryDirectory() as scratch:
        folder, run = Path(scratch), open_run(benchmark_run())
        runs = {run.name: run, "huge": huge_copy(run, folder / "huge")}
        yield from first_frames(runs, folder)
        for label, one in runs.items():
            with opened(one, folder) as app:
                yield Row(f"{label}: first figure of an ablation", ablating(app, one), target=0.3)
                yield from holding(label, app, one)
                yield from idling(label, app)
                if label == "huge":
                    yield memory_growth(app)
        with training(folder / "live") as live:
            yield from training_beside_the_app(live, folder)
            for label, one in (runs | {"the training run": live}).items():
                with opened(one, folder) as app:
                    worst = float(np.percentile(list(key_delays(app, one)), 95))
                    yield Row(f"{label}: key to frame while training, p95", worst, target=0.05)


def huge_copy(run: Run, path: Path, rows: int = 10**6, checkpoints: int = 1000) -> Run:
    """The run's curves stretched over a million rows, with its checkpoints repeated."""
    (path / "steps").mkdir(parents=True)
    manifest = msgspec.to_builtins(run.manifest)
    manifest["config"]["steps"] = rows
    (path / MANIFEST).write_text(tomli_w.dumps(manifest))
    copy, metrics, steps = open_run(path), run.metrics(), run.steps()
    kept = [shutil.copy(run.checkpoint(step), path / f"{step}.weights") for step in steps]
    for index, step in enumerate(np.linspace(0, rows, checkpoints, dtype=int)):
        os.link(kept[index * len(kept) // checkpoints], copy.checkpoint(step))
    places = np.linspace(0, steps[-1], rows + 1)
    names = ("train_loss", "tokens", *(name for name in run.task.measures if name in metrics.names))
    curves = {name: np.interp(places, *metrics.curve(name)).round(6) for name in names}
    curves["train_loss"] += np.random.default_rng(0).normal(0, 0.02, rows + 1).round(6)
    with (path / METRICS).open("wb") as file:
        for step in range(rows + 1):
            row = {name: float(curves[name][step]) for name in (names[:2] if step % 10 else names)}
            file.write(msgspec.json.encode({"step": step, **row}) + b"\n")
    return copy


def launch(run: Run, folder: Path) -> Terminal:
    return Terminal([*IALG, "open", run.reference], SIZE, {"IALG_HOME": mkdtemp(dir=folder)})


@contextmanager
def opened(run: Run, folder: Path) -> Iterator[Terminal]:
    """On Heads, with its first figures."""
    with launch(run, folder) as app:
        app.time_until(SCREEN_SIGNS["1"])
        app.time_until("interval", "3")
        yield app


def processes(app: Terminal) -> list[psutil.Process]:
    own = psutil.Process(app.process.pid)
    return [own, *own.children()]


def cpu_seconds(app: Terminal) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes(app))


def settle(app: Terminal) -> None:
    """Wait until the worker has nothing left to do."""
    for _ in range(400):
        before = cpu_seconds(app)
        app.read(0.3)
        if cpu_seconds(app) - before < 0.025:
            return


def first_frames(runs: dict[str, Run], folder: Path) -> Iterator[Row]:
    def seconds(app: Terminal, sign: str) -> float:
        with app:
            app.time_until(sign)
            return time.perf_counter() - app.started

    rounds = [
        [
            seconds(Terminal([sys.executable, "-c", EMPTY_APP], SIZE), "first frame"),
            *(seconds(launch(run, folder), f" {run.name} ") for run in runs.values()),
        ]
        for _ in range(15)
    ]
    empty, *ours = np.min(rounds, axis=0).tolist()
    for label, best in zip(runs, ours, strict=True):
        yield Row(f"{label}: first frame", best, target=1)
        yield Row(f"{label}: first frame", best, empty, "an empty Textual app", 1 / 1.5)


def ablating(app: Terminal, run: Run) -> float:
    """The median over a head of each layer, none of which has been ablated before."""
    delays = []
    for _ in range(run.config.model.layers):
        settle(app)
        delays.append(app.time_until("intact ablated change", " "))
        app.time_until("interval", f" {DOWN}")
    return median(delays)


def heading(step: int) -> str:
    return f" step {step:,} of "


def holding(label: str, app: Terminal, run: Run) -> Iterator[Row]:
    """The backlog runs from the last key of a held ] to the frame of the last checkpoint."""
    steps = run.steps()
    app.time_until(heading(0), MARK_FRAMES + HOME)
    app.text()
    for _ in steps[2:]:
        app.send("]")
        app.read(KEY_REPEAT)
    backlog = app.time_until(heading(steps[-1]), "]")
    yield Row(f"{label}: backlog after holding ]", backlog, target=0.1)
    frames = list(islice(app.frames(), 100))
    assert frames
    wrong = sum(map(mislabelled, frames))
    work = f"{label}: frames with a figure under the wrong step, of the first {len(frames)}"
    yield Row(work, wrong, target=0, unit="frames")


def mislabelled(frame: str) -> bool:
    """Whether a pane has figures of another step than the cursor's, and does not call them old."""
    cursor, panes = re.findall(r" step (\S+) of ", frame)[0], re.findall(PANE_TITLE, frame)
    assert panes
    return any(step != cursor and not old for old, step in panes)


def idling(label: str, app: Terminal, seconds: float = 4) -> Iterator[Row]:
    settle(app)
    before = cpu_seconds(app)
    sent = app.read(seconds)
    share = (cpu_seconds(app) - before) / seconds
    yield Row(f"{label}: idle, with its worker", 100 * share, target=2, unit="% of a core")
    yield Row(f"{label}: sent while idle", sent, target=0, unit="bytes")


def memory_growth(app: Terminal) -> Row:
    """Over the second half of the stepping, at 30 keys a second. The first fills the caches."""
    minutes = float(os.environ.get("IALG_BENCHMARK_MINUTES", 15))
    keys, used = cycle("[" * 999 + " " + "]" * 999 + "m"), []
    for _ in range(2):
        end = time.perf_counter() + 30 * minutes
        while time.perf_counter() < end:
            app.send(next(keys))
            app.read(1 / 30)
            app.forget()
        settle(app)
        used.append(sum(process.memory_info().rss for process in processes(app)))
    work = f"huge: memory's growth in the second half of {minutes:g} min of stepping"
    return Row(work, max(100 * (used[1] / used[0] - 1), 0), target=5, unit="%")


def key_delays(app: Terminal, run: Run) -> Iterator[float]:
    """Stepping, ablating, changing screens and searching, at ten keys a second."""
    steps = run.steps()[:6]
    there_and_back = [*steps, *steps[-2::-1]]
    keys = [("]" if b > a else "[", heading(b)) for a, b in pairwise(there_and_back)]
    app.time_until(heading(0), HOME)
    for screen in [*SCREEN_SIGNS] * 2:
        ablations = [(" ", "off: "), (" ", "intact ")] if screen in "35" else []
        for key, sign in [(screen, SCREEN_SIGNS[screen]), *keys, *ablations]:
            app.read(0.1)
            yield app.time_until(sign, key)
    for key, sign in [(":", "Enter runs it"), ("tour", "How the"), ("\x03", "Which layer")] * 3:
        app.read(0.1)
        yield app.time_until(sign, key)


@contextmanager
def training(path: Path) -> Iterator[Run]:
    """The default preset on every core, once it is under way."""
    settings = ["--set=machine.compile=false", "--set=tracking.checkpoints=200", "--steps=50000"]
    command = [*IALG, "train", *settings, f"--out={path}"]
    quiet = subprocess.DEVNULL
    trainer = subprocess.Popen(command, stdout=quiet, stderr=quiet, start_new_session=True)
    try:
        while len(list(path.glob("steps/*.safetensors"))) < 6:
            if trainer.poll() is not None:
                raise InputError("The training ended before the benchmark did.")
            time.sleep(0.5)
        yield open_run(path)
    finally:
        trainer.kill()
        trainer.wait()


def training_beside_the_app(run: Run, folder: Path, seconds: float = 2) -> Iterator[Row]:
    """Windows of one training, in turn with the app following its curves, and frozen."""

    def next_row() -> tuple[float, float]:
        while not metrics.refresh():
            app.read(0.01)
        return time.perf_counter(), metrics.curve("tokens")[1][-1]

    metrics, costs = run.metrics(), {True: list[float](), False: list[float]()}
    with launch(run, folder) as app:
        app.time_until(SCREEN_SIGNS["1"])
        app.read(5)  # until its worker has loaded
        spent, watched = cpu_seconds(app), 0.0
        for attached in (True, False, False, True) * 2:
            for process in processes(app):
                process.resume() if attached else process.suspend()
            resumed = time.perf_counter()
            metrics.refresh()
            began, before = next_row()
            app.read(seconds)
            metrics.refresh()
            ended, after = next_row()
            costs[attached].append((ended - began) / (after - before) * 1e6)
            watched += attached * (time.perf_counter() - resumed)
        share = 100 * (cpu_seconds(app) - spent) / watched
    work = "training a million tokens with the app attached"
    yield Row(work, median(costs[True]), median(costs[False]), "without it", 0.9)
    yield Row("the app, while it draws that training's curves", share, unit="% of a core")
