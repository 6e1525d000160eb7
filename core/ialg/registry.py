"""What studies and plugins add, and how they are loaded.

A study is a package of ialg with a module `study`. The package adds its task, which is all that
opening a run needs, and `study` adds the rest. A plugin is a file that the user names, or a module
of the entry point group `ialg.plugins`. All of them call the functions of `ialg.plugin`.
"""

import os
import sys
from collections.abc import ItemsView, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from pathlib import Path
from traceback import walk_stack, walk_tb
from types import ModuleType
from typing import Any, NamedTuple
lazy from importlib.metadata import entry_points

from ialg import limits
from ialg.errors import InputError
from ialg.files import read_bytes, user_path

ENVIRONMENT = "IALG_PLUGINS"  # the plugin files, which child processes inherit
_FILE_MODULE = "ialg_plugin_"  # then its path in hex, so that any process can unpickle its classes

# The general methods come first, since they lead every list.
STUDIES = sorted(
    (f"ialg.{file.parent.name}" for file in Path(__file__).parent.glob("*/study.py")),
    key=lambda name: (name != "ialg.probes", name),
)


class _Entry[T](NamedTuple):
    value: T
    origin: str  # the module that added it


_REGISTRIES: list[Registry[Any]] = []


@cache  # the app reads a registry hundreds of times for one key
def _load_studies(light: bool) -> None:
    for study in STUDIES:
        import_module(study if light else f"{study}.study")


class Registry[T](Mapping[str, T]):
    """Things by name: ialg's own in the order that they were added, and then the plugins'.

    Reading it loads the plugins and the studies. If it is `light`, only the studies' tasks.
    """

    def __init__(self, kind: str = "entry", *, light: bool = False) -> None:
        self._kind, self._light = kind, light
        self._entries: dict[str, _Entry[T]] = {}
        _REGISTRIES.append(self)

    def add(self, name: str, value: T) -> None:
        """A module or a notebook may replace its own entry, and no other."""
        entry = _Entry(value, _running_module())
        if (first := self._entries.get(name, entry).origin) != entry.origin:
            owners = " and ".join(sorted(map(_shown, (first, entry.origin))))
            raise InputError(f"{owners} both add the {self._kind} {name!r}. Rename it.")
        self._entries[name] = entry

    def built_in(self, name: str) -> T | None:
        """A study's entry, without the time that it takes to look for plugins."""
        _load_studies(self._light)
        entry = self._entries.get(name)
        return entry.value if entry and _is_ours(entry.origin) else None

    def forget(self, module: str) -> None:
        self._entries = {k: entry for k, entry in self._entries.items() if entry.origin != module}

    def origin(self, name: str) -> str:
        return self._entries[name].origin

    def __getitem__(self, name: str) -> T:
        return self._loaded()[name].value

    def __iter__(self) -> Iterator[str]:
        entries = self._loaded().copy()
        return iter(sorted(entries, key=lambda name: not _is_ours(entries[name].origin)))

    def __len__(self) -> int:
        return len(self._loaded())

    def items(self) -> ItemsView[str, T]:
        """Mapping's own would look for plugins again at each entry."""
        return {name: self._entries[name].value for name in self}.items()

    def _loaded(self) -> dict[str, _Entry[T]]:
        _load_studies(self._light)
        for module in (*_installed(), *map(_module_name, plugin_files())):
            _import_plugin(module)
        return self._entries


class TaskRegistry[T](Registry[T]):
    """Things that belong to one task each."""

    def add_to(self, task: str, name: str, value: T) -> None:
        self.add(f"{task}/{name}", value)

    def of(self, task: str) -> dict[str, T]:
        prefix = f"{task}/"
        return {
            key.removeprefix(prefix): one for key, one in self.items() if key.startswith(prefix)
        }

    def origins(self, task: str) -> list[str]:
        return [self.origin(f"{task}/{name}") for name in self.of(task)]


def load_plugin(file: str | Path, *, again: bool = True) -> ModuleType:
    """Run a plugin's file. If it has run before, run it `again` to take in any edits."""
    path = user_path(file).resolve()
    if again:
        unload(_module_name(path))
    module = _import_plugin(_module_name(path))
    os.environ[ENVIRONMENT] = os.pathsep.join(map(str, dict.fromkeys([*plugin_files(), path])))
    return module


def unload(module: str) -> None:
    """Take back all that a plugin's module has added."""
    sys.modules.pop(module, None)
    for registry in _REGISTRIES:
        registry.forget(module)


def plugin_files() -> list[Path]:
    """Those that the user has named."""
    files = os.environ.get(ENVIRONMENT, "").split(os.pathsep)
    return [Path(file).resolve() for file in files if file]


def file_of(module: str) -> Path | None:
    """The plugin file that was loaded as this module, if one was."""
    if not module.startswith(_FILE_MODULE):
        return None
    try:
        return Path(os.fsdecode(bytes.fromhex(module.removeprefix(_FILE_MODULE))))
    except ValueError:  # a package that only starts alike
        return None


def plugin_fault(error: BaseException) -> InputError | None:
    """The error with its file and line, if it came through a plugin's code."""
    packages = {module.partition(".")[0] for module in _installed()}
    for frame, line in reversed(list(walk_tb(error.__traceback__))):
        module = frame.f_globals.get("__name__", "")
        if file_of(module) or module.partition(".")[0] in packages:
            cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            return InputError(f"{frame.f_code.co_filename}, line {line}: {cause}")
    return None


@contextmanager
def blaming_plugins() -> Iterator[None]:
    """An error in a plugin's code becomes an InputError that names its file and line."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if fault := plugin_fault(error):
            raise fault from error
        raise


def _import_plugin(module: str) -> ModuleType:
    try:
        return import_module(module)
    except (Exception, SystemExit) as error:
        unload(module)  # or half of it would stay
        if isinstance(error, SyntaxError):
            raise InputError(f"{error.filename}, line {error.lineno or 1}: {error.msg}.") from error
        raise plugin_fault(error) or InputError(f"Cannot load a plugin. {error}") from error


@cache
def _installed() -> tuple[str, ...]:
    return tuple(point.module for point in entry_points(group="ialg.plugins"))


def _module_name(file: Path) -> str:
    return _FILE_MODULE + os.fsencode(file).hex()


def _running_module() -> str:
    """The module whose top level is being run: a study, a plugin, or a notebook's `__main__`."""
    tops = (frame for frame, _ in walk_stack(sys._getframe()) if frame.f_code.co_name == "<module>")
    return str(next((frame.f_globals.get("__name__") for frame in tops), "__main__"))


def _is_ours(module: str) -> bool:
    return module.startswith("ialg.")


def _shown(module: str) -> str:
    return "ialg" if _is_ours(module) else str(file_of(module) or module)


class _FileImporter:
    """Imports a plugin file by its module's name. It writes no bytecode beside the file."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        file = file_of(name)
        return None if file is None else ModuleSpec(name, self, origin=str(file))  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        module.__file__ = file = str(file_of(module.__name__))
        source = read_bytes(Path(file), limits.SMALL_FILE_BYTES)
        if b"\0" in source:
            raise InputError(f"{file} is not Python in UTF-8.")
        exec(compile(source, file, "exec"), vars(module))


sys.meta_path.append(_FileImporter())
