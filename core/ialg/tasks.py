"""The tasks by name, their presets, and what plugins add to a task that is not theirs."""

from collections.abc import Callable, Mapping
from copy import copy
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, cast

import msgspec
lazy import numpy as np

from ialg.errors import InputError, unknown
from ialg.registry import Registry, TaskRegistry, file_of
from ialg.task import Bools, Ints, Observer, Pairs, Task, Tracker

DEFAULT_TASK = "algebra"  # of a config that names none
RECORD = "plugin.json"  # among a run's kept files

type MakeTask = Callable[[Mapping[str, Any]], Task]
type DrawPairs = Callable[[Any, int, int, int], Pairs]  # (task, n, length, seed)
type FindRole = Callable[[Any, Ints], Bools]  # (task, tokens)
type Measure = Callable[[Any, Observer], float]  # (task, model)

TASKS = Registry[MakeTask | str]("task", light=True)
PRESETS = Registry[str]("preset", light=True)  # the plugins', as TOML
PAIRS = TaskRegistry[DrawPairs]("pairs", light=True)
ROLES = TaskRegistry[FindRole]("role", light=True)
MEASURES = TaskRegistry[Measure]("measure", light=True)

# The metrics file's own columns, and the two measures that every task has.
RESERVED = ("step", "tokens", "flop", "train_loss", "rate", "next_stage", "loss", "answer_loss")


def add_task(name: str, kind: MakeTask | str) -> None:
    """`kind` is the task's class, or `module:Class` to import it when it is first needed."""
    TASKS.add(name, kind)


add_task("files", "ialg.file_task:FileTask")


def task_name(table: Mapping[str, Any]) -> str:
    return str(table.get("name", DEFAULT_TASK))


def task_class(name: str) -> MakeTask:
    kind = TASKS.built_in(name) or TASKS.get(name)
    if kind is None:
        hint = " A plugin's task needs --plugin FILE."
        raise InputError(f"{unknown('task', name, TASKS)}{hint}")
    return cast(MakeTask, resolve_name(kind)) if isinstance(kind, str) else kind


def found_beside(name: str, table: Mapping[str, Any], folder: Path) -> Mapping[str, Any]:
    """The `[task]` table of a config file in `folder`, with its files found from there."""
    return getattr(task_class(name), "beside", Task.beside)(table, folder)


def plain_task(table: Mapping[str, Any], folder: Path | None = None) -> Task:
    """The task that a config's `[task]` table describes, without what plugins add to it."""
    task = task_class(task_name(table))({k: v for k, v in table.items() if k != "name"})
    task.folder = folder
    return task


def make_task(table: Mapping[str, Any], folder: Path | None = None) -> Task:
    """The task that a config's `[task]` table describes. A run gives the `folder` of its files."""
    return extended(plain_task(table, folder), task_name(table))


def plugins_of(name: str) -> list[str]:
    """The modules, other than ialg's, that make this task or add to it."""
    own = [TASKS.origin(name)] if name in TASKS and not TASKS.built_in(name) else []
    added = (origin for table in (PAIRS, ROLES, MEASURES) for origin in table.origins(name))
    return list(dict.fromkeys([*own, *added]))


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """What a run keeps of a plugin's task, so that it can be shown without the plugin."""

    plugins: tuple[str, ...] = ()  # only to tell the user what to pass. They are never loaded
    vocabulary: tuple[str, ...]
    mechanisms: tuple[str, ...] = ()
    pair_names: tuple[str, ...] = ()
    measures: tuple[str, ...]
    chance_levels: dict[str, float] = {}
    usual_length: int
    usual_tokens: int


class RecordedTask(Task):
    """Stands in for a task whose code is not loaded. Nothing is added to it."""

    problem: str  # why not, and what to pass


def extended(task: Task, name: str) -> Task:
    """The task with the pairs, roles and measures that plugins have added to it by now."""
    plain = task.plain if isinstance(task, _Extended) else task
    if isinstance(task, RecordedTask) or not plugins_of(name):
        return plain
    result = copy(plain)
    result.__class__ = type(type(plain).__name__, (_Extended, type(plain)), {})
    cast(_Extended, result).extend(plain, name)
    return result


class _Extended(Task):
    """Mixed in before a task's own class, so that it is still an instance of that."""

    def extend(self, plain: Task, name: str) -> None:
        self.plain, self._name = plain, name
        self._pairs, self._roles = PAIRS.of(name), ROLES.of(name)
        self._measures = MEASURES.of(name)
        for attribute, added in (
            ("pair_names", self._pairs),
            ("role_names", self._roles),
            ("measures", self._measures),
        ):
            own = getattr(plain, attribute)
            if taken := added.keys() & set(own):
                raise InputError(f"The task {name} already has {min(taken)!r}. Rename it.")
            vars(self)[attribute] = (*own, *added)

    def __reduce__(self) -> tuple[Any, ...]:
        return extended, (self.plain, self._name)

    def pairs(self, name: str, n: int, length: int, seed: int, *, fitting: bool = False) -> Pairs:
        if name in self._pairs:
            return self._pairs[name](self, n, length, seed)
        return super().pairs(name, n, length, seed, fitting=fitting)

    def varied_pairs(
        self,
        name: str,
        n: int,
        length: int,
        seed: int,
        options: Mapping[str, Any],
        *,
        fitting: bool = False,
    ) -> Pairs:
        draw = Task.varied_pairs if name in self._pairs else type(self.plain).varied_pairs
        return draw(self, name, n, length, seed, options, fitting=fitting)

    def role(self, name: str, tokens: Ints) -> Bools:
        if name not in self._roles:
            return super().role(name, tokens)
        marked = np.asarray(self._roles[name](self, tokens))
        if marked.dtype != bool or marked.shape not in (tokens.shape, tokens.shape[1:]):
            raise InputError(
                f"{defined_at(self._roles[name])}: the role {name} must give booleans of shape "
                f"{tokens.shape}, not {marked.dtype} of shape {marked.shape}."
            )
        return np.broadcast_to(marked, tokens.shape).copy()

    def tracker(self, n: int) -> Tracker:
        own = self.plain.tracker(n)
        return lambda model: {
            **own(model),
            **{name: float(measure(self, model)) for name, measure in self._measures.items()},
        }

    def kept_files(self) -> Mapping[str, bytes]:
        modules = plugins_of(self._name)
        record = Record(
            plugins=tuple(file.name if (file := file_of(m)) else m for m in modules),
            vocabulary=tuple(self.vocabulary),
            mechanisms=tuple(self.mechanisms),
            pair_names=tuple(self.pair_names),
            measures=tuple(self.measures),
            chance_levels={name: float(level) for name, level in self.chance_levels.items()},
            usual_length=int(self.usual_length),
            usual_tokens=int(self.tokens_in(self.usual_length)),
        )
        return {**super().kept_files(), RECORD: msgspec.json.encode(record)}


def defined_at(function: Any) -> str:
    """A function's file and line, for a message about what it returned."""
    code = getattr(function, "__code__", None)
    return repr(function) if code is None else f"{code.co_filename}, line {code.co_firstlineno}"
