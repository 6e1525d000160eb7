"""What studies add: tables of tasks, experiments, head scores and claims.

A study is a package with a module `study`, which adds to the tables when it is imported.
"""

from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
_PACKAGE = Path(__file__).parent


class Registry(Mapping[str, T]):
    """Things by name, in the order that they were added. Reading it loads the studies."""

    def __init__(self) -> None:
        self._entries: dict[str, T] = {}

    def add(self, name: str, entry: T) -> None:
        self._entries[name] = entry

    def __getitem__(self, name: str) -> T:
        return self._loaded()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._loaded())

    def __len__(self) -> int:
        return len(self._loaded())

    def _loaded(self) -> dict[str, T]:
        for study in _STUDIES:
            import_module(study)
        return self._entries


# The general methods come first, since they lead the help.
_STUDIES = sorted(
    (f"ialg.{file.parent.name}.study" for file in _PACKAGE.glob("*/study.py")),
    key=lambda name: (name != "ialg.probes.study", name),
)
