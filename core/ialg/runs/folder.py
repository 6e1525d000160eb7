"""A run folder, as any number of readers see it while one trainer writes."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Literal
lazy from hashlib import sha256

import msgspec

from ialg import limits
from ialg.config import RunConfig
from ialg.errors import InputError, unknown
from ialg.files import exists, read_bytes, user_path, write_atomically
from ialg.registry import Registry
from ialg.runs import places
from ialg.runs.lock import is_locked
from ialg.runs.metrics import Metrics
from ialg.runs.plugins import run_task
from ialg.runs.record import check_record, read_record, settings_of
from ialg.settings import Settings, convert, read_toml
from ialg.task import Task

FORMAT = 2
MANIFEST = "run.toml"
METRICS = "metrics.jsonl"
RESUME = "resume.safetensors"
STATUS = "status.json"
STOP = "stop"
TASK_FILES = "task"  # the folder of Task.kept_files
PARENT_METRICS = "parent.jsonl"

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
    since: float = 0.0  # when what the message tells of began, in seconds since the epoch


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
        return run_task(self.path / MANIFEST, self.config, self.path / TASK_FILES, self.metrics)

    @cached_property
    def settings(self) -> dict[str, str]:
        """The config as it is written, in the form that each file of weights repeats."""
        return settings_of(read_toml(self.path / MANIFEST).get("config", {}))

    @cached_property
    def shipped(self) -> bool:
        return self.name in places.SHIPPED_NAMES and self.path.parent == places.SHIPPED.resolve()

    @cached_property
    def reference(self) -> str:
        """What to type for RUN to open this run."""
        hidden = (Path(self.name) / MANIFEST).exists()  # a folder here comes before any name
        return self.name if self.shipped and not hidden else str(self.path)

    def steps(self) -> list[int]:
        """The checkpoints that there are now."""
        try:
            names = (name.partition(".") for name in os.listdir(self.path / "steps"))  # noqa: PTH208
        except OSError:
            return []
        numbers = (n for n, _, kind in names if kind == "safetensors" and n.isdecimal())
        return sorted(int(n) for n in numbers if n == f"{int(n):06d}")

    def checkpoint(self, step: int) -> Path:
        return self.path / "steps" / f"{step:06d}.safetensors"

    def find_step(self, step: int | None) -> int:
        """`step` if it has a checkpoint. None is the last."""
        steps = self.steps()
        if not steps:
            gone = not self.is_there()
            raise InputError(
                f"{self.path} was moved or deleted." if gone else f"{self.name} has no checkpoint."
            )
        if step is None:
            return steps[-1]
        if step not in steps:
            if not isinstance(step, Real):
                raise InputError(f"A step is a number, and not {repr(step)[:40]}.")
            nearest = min(steps, key=lambda s: abs(s - step))
            raise InputError(
                f"{self.name} has no checkpoint at step {step}. The nearest is {nearest}."
            )
        return step

    def is_there(self) -> bool:
        """Whether its folder has been neither moved nor deleted."""
        return (self.path / MANIFEST).exists()

    @property
    def tracked_on(self) -> str:
        """What its curves were measured on."""
        tokens = self.task.tokens_in(self.task.usual_length)
        sequences = self.config.tracking.sequences
        return f"Tracked on {sequences:,} sequences a set, of {tokens:,} tokens each"

    def download_bytes(self, step: int) -> int:
        """How much must be fetched before this checkpoint can be loaded."""
        return 0

    def log(self) -> Metrics:
        """The metrics, with nothing read yet."""
        return Metrics(self.path / METRICS)

    def metrics(self) -> Metrics:
        metrics = self.log()
        metrics.refresh()
        return metrics

    def parent_metrics(self) -> Metrics | None:
        """A fork's copy of its parent's curves, as far as they went when it was made."""
        if not self.config.fork:
            return None
        metrics = Metrics(self.path / PARENT_METRICS)
        metrics.refresh()
        return metrics

    def spent(self, step: int, metrics: Metrics) -> tuple[int | None, float | None]:
        """The tokens and FLOP of the training that gave a checkpoint, where they are known."""
        if record := read_record(self.checkpoint(step)):
            return record.tokens, record.flop
        tokens, flop = (metrics.finite_at(name, step) for name in ("tokens", "flop"))
        return None if tokens is None else int(tokens), flop

    def status(self) -> Status:
        try:
            data = read_bytes(self.path / STATUS, limits.SMALL_FILE_BYTES)
            return msgspec.json.decode(data, type=Status)
        except InputError, ValueError:
            return Status()

    def state(self) -> State:
        if is_locked(self.path):
            return "running"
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


OTHER_RUNS = Registry[Callable[[str], Run | None]]()
"""Each opens what is not a run folder and can stand for one, or gives None."""


def open_run(run: str | Path | Run) -> Run:
    """Open a folder, or a shipped or own run by name."""
    if isinstance(run, Run):
        return run
    try:
        path = _find(run)
    except InputError:
        for opener in OTHER_RUNS.values():
            if other := opener(str(run)):
                return other
        raise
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
    for first in opened.steps()[:1]:
        check_record(opened.checkpoint(first), opened.settings)
    return opened


def _find(run: str | Path) -> Path:
    path = user_path(run)
    try:
        if exists(path / MANIFEST):
            return path
        if str(run) in (known := places.known_runs()):
            return known[str(run)]
        if path.exists() and places.runs_in(path):
            raise InputError(f"{path} is a folder of runs. Name one, or give it to ialg compare.")
        if path.exists():
            raise InputError(f"{path} is not a run folder: it has no {MANIFEST}.")
    except OSError as error:
        raise InputError(f"Cannot open {str(path)[:200]}: {error.strerror}.") from error
    if len(path.parts) > 1:
        raise InputError(f"There is no run at {path}: the folder does not exist.")
    raise unknown("run", str(run), known)
