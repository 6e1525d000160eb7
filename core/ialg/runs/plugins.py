"""A run whose task needs a plugin.

Nothing in a run's folder ever causes code to be loaded. A plugin that the user named for a run is
remembered in the user's own data folder. Without its plugin, a run still shows what it recorded.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import Any, NoReturn
lazy from hashlib import sha256

import msgspec

from ialg import limits, tasks
from ialg.config import RunConfig
from ialg.errors import InputError
from ialg.files import read_bytes, write_atomically
from ialg.registry import blaming_plugins, file_of, load_plugin, plugin_files
from ialg.runs import places
from ialg.runs.metrics import Metrics
from ialg.task import Task

_RECALLED: set[Path] = set()  # the plugins that this process loaded without being told to


class MissingTask(tasks.RecordedTask):
    """What a run recorded of its task. All that needs the task's code raises `problem`."""

    def __init__(self, record: tasks.Record, problem: str) -> None:
        self.record, self.problem = record, problem
        self.vocabulary, self.usual_length = record.vocabulary, max(record.usual_length, 1)
        self.mechanisms, self.measures = record.mechanisms or ("test",), record.measures
        self.chance_levels = record.chance_levels
        self.notes, self.pair_names = (problem,), record.pair_names

    def tokens_in(self, length: int) -> int:
        return length * self.record.usual_tokens // self.usual_length

    def tracked_on(self, n: int) -> str:
        return f"up to {n:,} sequences a set"

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(self.problem)

    check = train_batch = test_set = varied_set = tracker = varied_pairs = pairs = role = _refuse


def run_task(
    manifest: Path, config: RunConfig, folder: Path, metrics: Callable[[], Metrics]
) -> Task:
    """The task of the run with this `manifest` file, whose kept files are in `folder`.

    Its `metrics` are read only if it kept no record of its task.
    """
    name, record = config.task_name, _record(folder / tasks.RECORD)
    if record is None and tasks.TASKS.built_in(name):
        return tasks.plain_task(config.task, folder)
    failure = _load_remembered(manifest)
    if name not in tasks.TASKS or (failure and _of_another_run(name, manifest)):
        record = record or _guessed(config, metrics().names)
        return MissingTask(record, _problem(f"task {name[:80]!r}", record, failure))
    with blaming_plugins():
        task = tasks.make_task(config.task, folder)
    if record is not None and tuple(task.vocabulary) != record.vocabulary:
        return MissingTask(
            record,
            f"The task {name} that is loaded has another vocabulary than this run was trained "
            "with. Pass the plugin as it was then.",
        )
    _remember(manifest, name)
    if record is not None and (lacking := [m for m in record.measures if m not in task.measures]):
        return _without_measures(task, record, _problem(f"measure {lacking[0]!r}", record, failure))
    return task


def _without_measures(task: Task, record: tasks.Record, problem: str) -> Task:
    """It shows every curve that the run has, and refuses to go on without some of them."""
    task = copy(task)
    vars(task).update(measures=record.measures, tracker=MissingTask(record, problem).tracker)
    return task


def _record(file: Path) -> tasks.Record | None:
    if not file.is_file():
        return None
    try:
        return msgspec.json.decode(read_bytes(file, limits.FILE_BYTES), type=tasks.Record)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise InputError(f"Cannot read {file}: {error}.") from error


def _guessed(config: RunConfig, curves: Iterable[str]) -> tasks.Record:
    length = max(config.stages[-1].lengths)
    return tasks.Record(
        vocabulary=tuple(f"<{token}>" for token in range(config.model.vocabulary)),
        measures=("loss", "answer_loss", *(name for name in curves if name not in tasks.RESERVED)),
        usual_length=length,
        usual_tokens=length,
    )


def _problem(what: str, record: tasks.Record, failure: str) -> str:
    names = " and ".join(name[:80] for name in record.plugins[:4] if name != "__main__")
    origin = f"the plugin {names}" if names else "a plugin or a notebook"
    return (
        f"This run's {what} comes from {origin}, which is not loaded. {failure}"
        "If you trust that code, pass it: ialg --plugin FILE COMMAND, or ialg.load_plugin(FILE)."
    )


def _memory(manifest: Path) -> Path:
    """It goes by the manifest's inode and content, so it follows a move and not a copy."""
    key = sha256(b"%d\n" % manifest.stat().st_ino + read_bytes(manifest, limits.FILE_BYTES))
    return places.data_folder() / "plugins" / key.hexdigest()[:32]


def _remembered(manifest: Path) -> list[Path]:
    try:
        return [Path(os.fsdecode(file)) for file in _memory(manifest).read_bytes().split(b"\0")]
    except OSError, InputError:
        return []


def _load_remembered(manifest: Path) -> str:
    """Give the reason if one of them no longer loads."""
    failure = ""
    for file in _remembered(manifest):
        try:
            if file not in plugin_files():
                load_plugin(file, again=False)
                _RECALLED.add(file)
        except InputError as error:
            failure = f"{str(error).rstrip('.')}. "
    return failure


def _of_another_run(task: str, manifest: Path) -> bool:
    """Whether the task is loaded only because another run has a plugin that names one alike."""
    return file_of(tasks.TASKS.origin(task)) in _RECALLED.difference(_remembered(manifest))


def _remember(manifest: Path, task: str) -> None:
    """A file inside the run's folder comes and goes with the run, so it must always be named."""
    files = (file_of(module) for module in tasks.plugins_of(task))
    kept = [file for file in files if file and not file.is_relative_to(manifest.parent)]
    if kept and kept != _remembered(manifest):
        with suppress(OSError, InputError):  # the plugin can still be named
            memory = _memory(manifest)
            memory.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(memory, b"\0".join(map(os.fsencode, kept)))
