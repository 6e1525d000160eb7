"""The one process that may change a run folder."""

import os
import platform
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path

import msgspec
import tomli_w

from ialg.errors import InputError
from ialg.files import exists, write_atomically, writing
from ialg.runs.folder import MANIFEST, METRICS, RESUME, STATUS, STOP, Manifest, Run, Status
from ialg.runs.lock import LEASE, LOCK, locked

# What `write_atomically` leaves of the trainer's own files, if it is killed while it writes one.
_SCRATCH = re.compile(rf"({MANIFEST}|{RESUME}|{STATUS}|{STOP}|\d+\.safetensors)\.\d+\.tmp")


def check_free(path: Path) -> None:
    """Refuse a path that holds anything but what a trainer leaves before its run exists."""
    with writing(path):
        if exists(path / MANIFEST):
            raise InputError(
                f"{path} already holds a run. Choose another folder, or go on with --resume."
            )
        names = [file.name for file in path.iterdir()] if path.exists() else []
    if not all(
        name == LOCK or name.startswith(LEASE) or _SCRATCH.fullmatch(name) for name in names
    ):
        raise InputError(f"{path} is not empty. Choose another folder.")


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("ialg", "torch", "numpy"):
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


@contextmanager
def create_run(
    path: Path, manifest: Manifest, files: Mapping[str, bytes] | None = None
) -> Iterator[Run]:
    """Make a new run, and hold its lock. `files`, by their paths, are there before it opens."""
    check_free(path)
    manifest = msgspec.structs.replace(manifest, versions=versions())
    try:
        text = tomli_w.dumps(msgspec.to_builtins(manifest)).encode()
    except UnicodeEncodeError as error:
        raise InputError("A run cannot record a name that is not UTF-8. Rename it.") from error
    with writing(path):
        path.mkdir(parents=True, exist_ok=True)
    with locked(path):
        check_free(path)
        with writing(path):
            for name, data in (files or {}).items():
                (path / name).parent.mkdir(exist_ok=True)
                write_atomically(path / name, data)
            write_atomically(path / MANIFEST, text)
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
    """Drop what the trainer wrote after the state that it goes on from, and nothing else."""
    if sync_metrics(run) < metrics_length:
        raise InputError(f"{run.path / METRICS} has lost rows, so the run cannot be resumed.")
    with writing(run.path):
        (run.path / "steps").mkdir(exist_ok=True)
        os.truncate(run.path / METRICS, metrics_length)
        present = [*run.path.iterdir(), *(run.path / "steps").iterdir()]
        scratch = [file for file in present if _SCRATCH.fullmatch(file.name)]
        later = [run.checkpoint(s) for s in run.steps() if s > step]
        for file in (*later, *scratch, run.path / STOP):
            file.unlink(missing_ok=True)
