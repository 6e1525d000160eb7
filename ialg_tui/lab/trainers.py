"""Trainings that the app starts. Each has its own session, so it outlives the app and ssh."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
lazy import subprocess
lazy from hashlib import sha256

from msgspec import Struct

from ialg.errors import InputError
from ialg.runs.folder import Run, open_run
lazy from ialg_tui.logs import log_path, open_log

_TAIL_BYTES = 2**15


class _Trainer(Struct):
    process: subprocess.Popen[bytes]
    begun: bool = False  # its run can be opened


class Trainings:
    def __init__(self) -> None:
        self._trainers: dict[Path, _Trainer] = {}

    def start(self, path: Path, arguments: Sequence[str]) -> None:
        """`arguments` are those of `ialg`, and make it write to `path`."""
        if path in self._trainers:
            raise InputError(f"A trainer is already at work on {path.name}.")
        with open_log(_log_name(path)) as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "ialg_tui", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._trainers[path] = _Trainer(process)

    def resume(self, run: Run) -> None:
        if (state := run.state()) in ("running", "finished"):
            raise InputError(f"{run.name} is {state}, so there is nothing to resume.")
        self.start(run.path, ["train", "--resume", str(run.path)])

    def alive(self) -> list[Path]:
        return [path for path, trainer in self._trainers.items() if trainer.process.poll() is None]

    def starting(self) -> Path | None:
        return next((path for path, trainer in self._trainers.items() if not trainer.begun), None)

    def news(self) -> Iterator[Run | str]:
        """Each run that has just begun, and the complaint of each trainer that has just failed."""
        for path, trainer in list(self._trainers.items()):
            status = trainer.process.poll()
            if not trainer.begun and not status:
                with suppress(InputError):
                    run = open_run(path)
                    if status == 0 or run.state() == "running":
                        trainer.begun = True
                        yield run
            if status is not None:
                del self._trainers[path]
            if status:
                yield _complaint(path, status)


def log_of(path: Path) -> str:
    """The end of what the trainer of this run wrote, if the app started it."""
    return tail(log_path(_log_name(path)))


def move_log(old: Path, new: Path | None) -> None:
    """With its run. None deletes it."""
    log = log_path(_log_name(old))
    with suppress(OSError):
        if new is None:
            log.unlink()
        else:
            log.rename(log_path(_log_name(new)))


def tail(path: Path) -> str:
    """A file's last whole lines."""
    with suppress(OSError), path.open("rb") as file:
        start = file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        text = file.read(_TAIL_BYTES).decode(errors="replace")
        return text.partition("\n")[2] if start else text
    return ""


def _log_name(path: Path) -> str:
    """Runs in different folders may share a name."""
    return f"train-{path.name[:50]}-{sha256(os.fsencode(path)).hexdigest()[:8]}"


def _complaint(path: Path, status: int) -> str:
    if status > 0 and (lines := log_of(path).strip().splitlines()):
        return lines[-1]
    return f"The trainer of {path.name} ended with status {status}."
