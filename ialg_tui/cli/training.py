"""A training as a terminal or a log sees it."""

import os
import shlex
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path

import typer
from rich.filesize import decimal

from ialg.config import RunConfig
from ialg.errors import InputError
from ialg.model.memory import keep_freed_memory
from ialg.runs.folder import MANIFEST, Run, open_run
from ialg.runs.writer import versions
from ialg.tasks import make_task
from ialg.training import loop, parallel
from ialg.training.estimate import estimate
from ialg.training.sweep import Job
from ialg_tui.cli import output

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def say(message: str) -> None:
    """Only torchrun's first process speaks, and a terminal that has gone stops nothing."""
    if os.environ.get("RANK", "0") == "0":
        with suppress(OSError):
            output.say(message)


def announce(config: RunConfig, out: Path, *, timed: bool = False) -> None:
    keep_freed_memory()
    cost = estimate(config, out, timed=timed)
    machine = cost.config.machine
    say(
        f"{config.model.parameters:,} parameters, {config.steps - config.start:,} steps, about "
        f"{cost.tokens / 1e6:,.1f}M tokens and {cost.flop:.1e} FLOP, on {machine.device} in "
        f"{machine.precision}{', compiled' if machine.compile else ''}."
    )
    time = "" if cost.seconds is None else f"{_clock(cost.seconds)} in one uncompiled process, and "
    say(f"It takes about {time}{decimal(cost.disk_bytes)} of the {decimal(cost.free_bytes)} free.")
    if config.symmetric:
        say("Its weights are tied so that it treats all symbols alike.")
    for intervention in config.interventions:
        say(f"It is trained with {intervention}.")
    for note in () if config.fork else make_task(config.task).notes:
        say(note)


def start(config: RunConfig, out: Path, origin: str) -> Run:
    announce(config, out)
    say(f"Watch it with: ialg open {shlex.quote(str(out))}")
    return _attend(partial(loop.train, config, out, origin=origin))


def go_on(run: Run) -> Run:
    keep_freed_memory()
    began, now = run.manifest.versions, versions()
    others = [f"{name} {began[name]}" for name in now if began.get(name, now[name]) != now[name]]
    if others and run.state() != "finished":
        say(f"It began under {', '.join(others)}, so it may round otherwise than an unbroken run.")
    return _attend(partial(loop.resume, run))


def side_by_side(jobs: Sequence[Job], workers: int | None) -> list[Run]:
    """Train each to its end, or leave with a message."""
    keep_freed_memory()
    left = [job for job in jobs if not _finished(job.path)]
    shares = {job.path: 0.0 for job in left}
    workers = min(workers or parallel.workers_for(jobs), len(left))
    if workers > 1 and int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise InputError("Under torchrun the processes share one run at a time, so omit --jobs.")
    if left:
        say(f"Training {len(left)} of {len(jobs)} runs, {workers} at a time.")

    def watch(bar: Callable[[float, str], None], job: Job, step: int) -> None:
        share = (step - job.config.start) / (job.config.steps - job.config.start)
        if share == 1 and shares[job.path] < 1:
            say(f"Finished {job.path}: {job.origin}")
        shares[job.path] = share
        done = sum(share == 1 for share in shares.values())
        with suppress(OSError):
            bar(sum(shares.values()) / len(left), f"{done} of {len(left)} runs are finished")

    with _catching_signals() as caught, output.progress("starting") as bar:
        failures = parallel.train_all(
            left, workers, watch=partial(watch, bar), interrupted=lambda: bool(caught)
        )
    if failures:
        raise InputError(failures)
    if unfinished := [job.path for job in left if not _finished(job.path)]:
        say(f"Stopped, with {len(unfinished)} of the {len(jobs)} runs unfinished.")
        raise typer.Exit(128 + caught[0] if caught else 1)
    return [open_run(job.path) for job in jobs]


def _finished(path: Path) -> bool:
    return (path / MANIFEST).exists() and _at_end(open_run(path))


def _at_end(run: Run) -> bool:
    return run.steps()[-1:] == [run.config.steps] or run.manifest.imported


@contextmanager
def _catching_signals() -> Iterator[list[int]]:
    """The signals so far. The first only asks to stop, and a second ends the process at once."""
    caught: list[int] = []

    def stop(number: int, frame: object) -> None:
        caught.append(number)
        signal.signal(number, signal.SIG_DFL)

    before = {s: signal.signal(s, stop) for s in _SIGNALS if signal.getsignal(s) != signal.SIG_IGN}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _attend(work: Callable[..., Run]) -> Run:
    with _catching_signals() as caught, output.progress("starting") as bar:
        run = work(watch=partial(_show, bar), interrupted=lambda: bool(caught))
    where = shlex.quote(run.reference)
    if _at_end(run):
        say(f"Finished. Open it with: ialg open {where}")
    else:
        say(f"Stopped at step {run.status().step:,}. Go on with: ialg train --resume {where}")
    if caught:
        raise typer.Exit(128 + caught[0])
    return run


def _show(bar: Callable[[float, str], None], update: loop.Update) -> None:
    status, row, config = update.status, update.row, update.run.config
    place = f"step {status.step:,} of {config.steps:,}"
    speed = status.message
    if status.seconds_left:
        speed = f"{status.tokens_per_second:,.0f} tokens/s, {_clock(status.seconds_left)} left"
    if "loss" in row:
        names = ("loss", "answer_loss", *update.run.task.mechanisms)
        measured = "  ".join(f"{name} {row[name]:.2f}" for name in names if name in row)
        say(f"step {status.step:>7,}  {measured}")
    if "next_stage" in row and status.step > config.start:
        say(f"The data changes to stage {config.stages[int(row['next_stage'])].name!r}.")
    if status.message == "compiling":
        say("Compiling for a new length, which takes about half a minute the first time.")
    with suppress(OSError):
        bar((status.step - config.start) / (config.steps - config.start), f"{place}  {speed}")


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
