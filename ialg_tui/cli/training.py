"""A training as a terminal or a log sees it."""

import os
import shlex
import signal
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import typer
from rich.filesize import decimal

from ialg.config import RunConfig
from ialg.runs.folder import Run
from ialg_tui.cli import output

if TYPE_CHECKING:
    from ialg.training.loop import Update

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def say(message: str) -> None:
    """Only torchrun's first process speaks, and a terminal that has gone stops nothing."""
    if os.environ.get("RANK", "0") == "0":
        with suppress(OSError):
            output.say(message)


def announce(config: RunConfig, out: Path, *, timed: bool = False) -> None:
    from ialg.training.plan import plan

    cost = plan(config, out, timed=timed)
    machine = cost.config.machine
    say(
        f"{config.model.parameters:,} parameters, {config.steps:,} steps, about "
        f"{cost.tokens / 1e6:,.1f}M tokens and {cost.flop:.1e} FLOP, on {machine.device} in "
        f"{machine.precision}{', compiled' * bool(machine.compile)}."
    )
    time = "" if cost.seconds is None else f"{_clock(cost.seconds)} in one uncompiled process, and "
    say(f"It takes about {time}{decimal(cost.disk_bytes)} of the {decimal(cost.free_bytes)} free.")


def start(config: RunConfig, out: Path, origin: str) -> Run:
    from ialg.training.loop import train

    announce(config, out)
    say(f"Watch it with: ialg open {shlex.quote(str(out))}")
    return _attend(partial(train, config, out, origin=origin))


def go_on(run: Run) -> Run:
    from ialg.training.loop import resume

    return _attend(partial(resume, run))


def _attend(work: Callable[..., Run]) -> Run:
    """Show `work`'s progress. One signal stops it after its step, and a second at once."""
    caught: list[int] = []

    def stop(number: int, frame: object) -> None:
        caught.append(number)
        signal.signal(number, signal.SIG_DFL)

    before = {s: signal.signal(s, stop) for s in _SIGNALS if signal.getsignal(s) != signal.SIG_IGN}
    try:
        with output.progress("starting") as bar:
            run = work(watch=partial(_show, bar), interrupted=lambda: bool(caught))
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    where = shlex.quote(run.reference)
    if run.steps()[-1:] == [run.config.steps] or run.manifest.imported:
        say(f"Finished. Open it with: ialg open {where}")
    else:
        say(f"Stopped at step {run.status().step:,}. Go on with: ialg train --resume {where}")
    if caught:
        raise typer.Exit(128 + caught[0])
    return run


def _show(bar: Callable[[float, str], None], update: "Update") -> None:
    status, row, config = update.status, update.row, update.run.config
    place = f"step {status.step:,} of {config.steps:,}"
    pace = status.message
    if status.seconds_left:
        pace = f"{status.tokens_per_second:,.0f} tokens/s, {_clock(status.seconds_left)} left"
    if "loss" in row:
        names = ("loss", "answer_loss", *update.run.task.mechanisms)
        measured = "  ".join(f"{name} {row[name]:.2f}" for name in names if name in row)
        say(f"step {status.step:>7,}  {measured}")
    if "next_stage" in row:
        say(f"The data changes to stage {config.stages[int(row['next_stage'])].name!r}.")
    with suppress(OSError):
        bar(status.step / config.steps, f"{place}  {pace}")


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
