"""What ties a run's weights to its `run.toml`: each file of weights repeats the settings."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any
lazy from hashlib import sha256

import msgspec

from ialg.errors import InputError

NOTE = "ialg"  # the one key in a file's metadata. With more, their order would vary
_LONGEST = 80  # a longer value is recorded by its digest
_LARGEST_HEADER = 100_000_000  # bytes, as safetensors has it


class _Header(msgspec.Struct):
    metadata: dict[str, str] = msgspec.field(default_factory=dict, name="__metadata__")


class Record(msgspec.Struct, frozen=True):
    """A checkpoint's note. That of the state to resume from holds these fields too."""

    step: int
    tokens: int | None
    flop: float | None
    settings: dict[str, str]


def flattened(
    value: Any, whole: Callable[[str], bool] = lambda key: False, key: str = ""
) -> Iterator[tuple[str, Any]]:
    """Each value of nested tables with its dotted key. A key that is `whole` is not entered."""
    tables = isinstance(value, list | tuple) and value and isinstance(value[0], dict)
    if whole(key) or not (tables or isinstance(value, dict)):
        yield key, value
        return
    for name, inner in enumerate(value) if tables else value.items():
        yield from flattened(inner, whole, f"{key}.{name}" if key else str(name))


def settings_of(config: Mapping[str, Any]) -> dict[str, str]:
    """Of the table as it is written, which later releases' new defaults leave as it is."""
    texts = {key: msgspec.json.encode(value) for key, value in flattened(config)}
    return {
        key: text.decode() if len(text) <= _LONGEST else f"#{sha256(text).hexdigest()[:16]}"
        for key, text in texts.items()
    }


def read_record(path: Path) -> Record | None:
    """None for a file of format 1, and for one that is unreadable, which loading reports."""
    try:
        with path.open("rb") as file:  # safetensors' own reader would import numpy or torch
            size = min(int.from_bytes(file.read(8), "little"), _LARGEST_HEADER)
            text = msgspec.json.decode(file.read(size), type=_Header).metadata.get(NOTE)
        return None if text is None else msgspec.json.decode(text, type=Record)
    except OSError, ValueError, RecursionError:
        return None


def check_record(path: Path, settings: Mapping[str, str], step: int | None = None) -> None:
    """Refuse weights that were trained under other settings, or to another step."""
    record = read_record(path)
    if record is None:
        return
    trained = record.settings
    changes = [
        f"{key} is {settings.get(key, 'missing')} and was {trained.get(key, 'missing')}"
        for key in {**trained, **settings}
        if trained.get(key) != settings.get(key)
    ]
    if changes:
        more = f", and {len(changes) - 3} more" if len(changes) > 3 else ""
        raise InputError(
            f"{path} was not trained as its run.toml now says: {', '.join(changes[:3])}{more}. "
            "Undo the edit, or remove a file that came from another run. "
            "To go on with other settings, use ialg fork."
        )
    if step is not None and record.step != step:
        raise InputError(f"{path} holds the weights of step {record.step:,}. Was it renamed?")
