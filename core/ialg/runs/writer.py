"""The one process that may change a run folder."""

import fcntl
import os
import platform
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path

import msgspec
import tomli_w

from ialg.errors import InputError
from ialg.files import write_atomically, writing
from ialg.runs.folder import (
    LOCK,
    MANIFEST,
    METRICS,
    STATUS,
    STOP,
    TASK_FILES,
    Manifest,
    Run,
    Status,
)
from ialg.tasks import make_task


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Be the folder's only writer. The system frees the lock however the process ends."""
    with writing(path):
        lock = (path / LOCK).open("ab")
    with lock:
        for _ in range(20):  # a reader that asks for the run's state holds it for a moment
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(0.05)
        else:
            raise InputError(f"Another trainer is writing to {path}.")
        yield


def check_free(path: Path) -> None:
    """Refuse a path that holds anything but what a trainer leaves before its run exists."""
    with writing(path):
        if (path / MANIFEST).exists():
            raise InputError(
                f"{path} already holds a run. Choose another folder, or go on with --resume."
            )
        if path.exists() and any(
            file.name != LOCK and not file.match(f"{MANIFEST}.*.tmp") for file in path.iterdir()
        ):
            raise InputError(f"{path} is not empty. Choose another folder.")


@contextmanager
def create_run(path: Path, manifest: Manifest) -> Iterator[Run]:
    """Make a new run, and hold its lock."""
    check_free(path)
    kept_files = make_task(manifest.config.task).kept_files()
    with writing(path):
        path.mkdir(parents=True, exist_ok=True)
    with locked(path):
        check_free(path)
        versions = {"python": platform.python_version()}
        for package in ("ialg", "torch", "numpy"):
            with suppress(metadata.PackageNotFoundError):
                versions[package] = metadata.version(package)
        manifest = msgspec.structs.replace(manifest, versions=versions)
        for name, content in kept_files.items():  # first, since a run must never be seen without
            with writing(path):
                (path / TASK_FILES).mkdir(exist_ok=True)
            write_atomically(path / TASK_FILES / name, content)
        write_atomically(path / MANIFEST, tomli_w.dumps(msgspec.to_builtins(manifest)).encode())
        with writing(path):
            (path / "steps").mkdir()
        yield Run(path.resolve(), manifest)


def append_metrics(run: Run, row: Mapping[str, float]) -> None:
    with writing(run.path / METRICS), (run.path / METRICS).open("ab") as file:
        file.write(msgspec.json.encode(row) + b"\n")


def sync_metrics(run: Run) -> int:
    """Put the metrics on the disk, and give their length."""
    with writing(run.path / METRICS), (run.path / METRICS).open("ab") as file:
        os.fsync(file.fileno())
        return file.tell()


def write_status(run: Run, status: Status) -> None:
    with suppress(InputError):  # it only informs, and must not hide the fault that it reports
        write_atomically(run.path / STATUS, msgspec.json.encode(status), durable=False)


def rewind(run: Run, step: int, metrics_length: int) -> None:
    """Drop what was written after the state that training goes on from."""
    if sync_metrics(run) < metrics_length:
        raise InputError(f"{run.path / METRICS} has lost rows, so the run cannot be resumed.")
    with writing(run.path):
        (run.path / "steps").mkdir(exist_ok=True)
        os.truncate(run.path / METRICS, metrics_length)
        later = [run.checkpoint(s) for s in run.steps() if s > step]
        for file in (*later, *run.path.glob("*.tmp"), *run.path.glob("steps/*.tmp")):
            file.unlink()
        (run.path / STOP).unlink(missing_ok=True)
