"""Typed settings from TOML or the command line, with errors that name the key."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import tomli

from ialg import limits
from ialg.errors import InputError, unknown
from ialg.files import read_text


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of settings. Fields state their bounds with `msgspec.Meta`."""


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomli.loads(read_text(path, limits.SMALL_FILE_BYTES))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error


def convert[T](table: Mapping[str, Any], kind: type[T], where: str = "") -> T:
    """Check `table` and give it as a `kind`. Messages put `where` before each key."""
    try:
        return msgspec.convert(_plain(table), kind, strict=False)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$")
        path = place.rstrip("`")
        prefix = f"{where}{path}".lstrip(".")
        types = list(_types_at(msgspec.inspect.type_info(kind), re.findall(r"\.(\w+)", path)))
        if stray := re.fullmatch(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
            dot = f"{prefix}." if prefix else ""
            keys = [dot + field.encode_name for t in types for field in getattr(t, "fields", ())]
            raise unknown("key", dot + stray[1], keys) from error
        if stray := re.fullmatch(r"Invalid enum value '(.*)'", cause, re.DOTALL):
            values = [str(value) for t in types for value in getattr(t, "values", ())]
            raise unknown(prefix, stray[1], values) from error
        cause = cause[0].lower() + cause[1:].replace("`", "")
        raise InputError(f"Bad value for {prefix or 'the settings'}: {cause}.") from error


def holds_text(kind: type, key: str) -> bool:
    """Whether the setting at this dotted key is a string, and nothing else."""
    names = [name for name in key.split(".") if not name.isdecimal()]
    types = list(_types_at(msgspec.inspect.type_info(kind), names))
    return bool(types) and all(isinstance(one, msgspec.inspect.StrType) for one in types)


def _plain(value: Any) -> Any:
    """With Python's own types in place of paths, ranges, and numpy's or torch's numbers."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _types_at(info: msgspec.inspect.Type, keys: list[str]) -> Iterator[msgspec.inspect.Type]:
    """The types that a value may have under this path of keys."""
    if isinstance(info, msgspec.inspect.UnionType):
        for member in info.types:
            yield from _types_at(member, keys)
    elif inner := getattr(info, "item_type", None) or getattr(info, "type", None):
        yield from _types_at(inner, keys)
    elif not keys:
        yield info
    else:
        for field in getattr(info, "fields", ()):
            if field.encode_name == keys[0]:
                yield from _types_at(field.type, keys[1:])
