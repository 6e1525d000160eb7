"""A run folder, as any number of readers see it while one trainer writes."""

import fcntl
import os
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Literal

import msgspec

from ialg import limits
from ialg.config import RunConfig
from ialg.errors import InputError, unknown
from ialg.files import read_bytes, write_atomically
from ialg.runs import places
from ialg.runs.metrics import Metrics
from ialg.settings import Settings, convert, read_toml
from ialg.task import Task
from ialg.tasks import make_task

FORMAT = 1
MANIFEST = "run.toml"
METRICS = "metrics.jsonl"
RESUME = "resume.safetensors"
STATUS = "status.json"
LOCK = "trainer.lock"
STOP = "stop"
TASK_FILES = "task"  # the folder of Task.kept_files

State = Literal["running", "finished", "stopped", "died"]


class Manifest(Settings, frozen=True, kw_only=True):
    format: int = FORMAT
    origin: str = ""  # the preset and config file, or where the run was imported from
    imported: bool = False
    versions: dict[str, str] = msgspec.field(default_factory=dict)
    config: RunConfig


class Status(msgspec.Struct, frozen=True):
    """The trainer's last word. All that depends on the clock is here, and not in the metrics."""

    step: int = 0
    tokens_per_second: float = 0.0
    seconds_left: float | None = None
    stopped: bool = False
    message: str = ""


@dataclass(frozen=True)
class Run:
    path: Path
    manifest: Manifest

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def config(self) -> RunConfig:
        return self.manifest.config

    @cached_property
    def task(self) -> Task:
        return make_task(self.config.task, self.path / TASK_FILES)

    @property
    def shipped(self) -> bool:
        return self.name in places.SHIPPED_NAMES and self.path.parent == places.SHIPPED.resolve()

    @cached_property
    def reference(self) -> str:
        """What to type for RUN to open this run."""
        return self.name if self.shipped else str(self.path)

    def steps(self) -> list[int]:
        """The checkpoints that there are now."""
        try:
            names = (name.partition(".") for name in os.listdir(self.path / "steps"))  # noqa: PTH208
        except OSError:
            return []
        return sorted(int(n) for n, _, kind in names if kind == "safetensors" and n.isdecimal())

    def checkpoint(self, step: int) -> Path:
        return self.path / "steps" / f"{step:06d}.safetensors"

    def find_step(self, step: int | None) -> int:
        """`step` if it has a checkpoint. None is the last."""
        steps = self.steps()
        if not steps:
            gone = not (self.path / MANIFEST).exists()
            raise InputError(
                f"{self.path} was moved or deleted." if gone else f"{self.name} has no checkpoint."
            )
        if step is None:
            return steps[-1]
        if step not in steps:
            nearest = min(steps, key=lambda s: abs(s - step))
            raise InputError(
                f"{self.name} has no checkpoint at step {step}. The nearest is {nearest}."
            )
        return step

    def metrics(self) -> Metrics:
        metrics = Metrics(self.path / METRICS)
        metrics.refresh()
        return metrics

    def status(self) -> Status:
        try:
            data = read_bytes(self.path / STATUS, limits.SMALL_FILE_BYTES)
            return msgspec.json.decode(data, type=Status)
        except (InputError, ValueError):
            return Status()

    def state(self) -> State:
        try:
            with (self.path / LOCK).open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return "running"
        except OSError:
            pass
        if self.manifest.imported or self.checkpoint(self.config.steps).exists():
            return "finished"
        return "stopped" if self.status().stopped else "died"

    def ask_to_stop(self) -> None:
        """The trainer saves and stops after its step, on whichever machine it runs."""
        write_atomically(self.path / STOP, b"")

    def derived(self, kind: str) -> Path:
        """The folder for what is fitted on this run: its own, unless that is read-only."""
        if not self.shipped and os.access(self.path, os.W_OK):
            return self.path / kind
        key = sha256(os.fsencode(self.reference)).hexdigest()[:12]
        return places.data_folder() / "derived" / f"{self.name}-{key}" / kind


def open_run(run: str | Path | Run) -> Run:
    """Open a folder, or a shipped or own run by name."""
    if isinstance(run, Run):
        return run
    path = _find(run)
    table = read_toml(path / MANIFEST)
    version = table.get("format")
    if isinstance(version, int) and version > FORMAT:
        raise InputError(
            f"{path} has run format {version}, and this ialg reads up to {FORMAT}. Upgrade ialg."
        )
    try:
        opened = Run(path.resolve(), convert(table, Manifest))
        tokens = len(opened.task.vocabulary)
        if opened.config.model.vocabulary < tokens:
            raise InputError(f"The model's vocabulary is smaller than the task's {tokens} tokens.")
    except InputError as error:
        raise InputError(f"{path / MANIFEST} is damaged. {error}") from error
    return opened


def _find(run: str | Path) -> Path:
    path = Path(os.path.expanduser(run))  # noqa: PTH111 (Path's raises on an unknown user)
    try:
        if (path / MANIFEST).exists():
            return path
        if str(run) in (known := places.known_runs()):
            return known[str(run)]
        if path.exists():
            raise InputError(f"{path} is not a run folder: it has no {MANIFEST}.")
    except OSError as error:
        raise InputError(f"Cannot open {str(path)[:200]}: {error.strerror}.") from error
    if len(path.parts) > 1:
        raise InputError(f"There is no run at {path}: the folder does not exist.")
    raise unknown("run", str(run), known)
