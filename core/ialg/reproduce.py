"""The command and the Python lines that give a result again."""

import shlex
from collections.abc import Iterable
from typing import Any

from msgspec.structs import fields

from ialg.errors import InputError
from ialg.options import Options
from ialg.registry import plugin_files


def options(request: Options, model: str | None = None) -> dict[str, Any]:
    """The options that differ from their defaults, for a run or for a pretrained `model`."""
    smaller = {} if model is None else request.smaller_defaults()
    values = ((field, getattr(request, field.name)) for field in fields(request))
    return {
        field.name: value
        for field, value in values
        if value != smaller.get(field.name, field.default)
    }


def flag(option: str) -> str:
    return f"-{option}" if len(option) == 1 else f"--{option.replace('_', '-')}"


def refuse_unused(
    request: Options, unused: Iterable[str], why: str, *, pretrained: bool = False
) -> None:
    """Refuse any of these options that was set. `why` follows its flag in the message."""
    given = options(request).keys() & set(unused)
    if pretrained:  # where it has two defaults
        given &= options(request, "pretrained").keys()
    if given:
        raise InputError(f"{flag(min(given))} {why}.")


def command(request: Options, run: str | None, step: int | None, model: str | None = None) -> str:
    plugins = (word for file in plugin_files() for word in ("--plugin", str(file)))
    words = ["ialg", *plugins, request.name, *([] if run is None else [run])]
    for option, value in (_subject(step, model) | options(request, model)).items():
        text = ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
        if isinstance(value, bool):
            words.append(flag(option if value else f"no_{option}"))
        else:
            words += [flag(option), text]
    return shlex.join(words)


def python(request: Options, run: str | None, step: int | None, model: str | None = None) -> str:
    arguments = [repr(request.name), *([] if run is None else [repr(run)])]
    arguments += [
        f"{k}={v!r}" for k, v in (_subject(step, model) | options(request, model)).items()
    ]
    plugins = "".join(f"ialg.load_plugin({str(file)!r})\n" for file in plugin_files())
    return f"import ialg\n\n{plugins}result = ialg.measure({', '.join(arguments)})"


def _subject(step: int | None, model: str | None) -> dict[str, Any]:
    return {key: value for key, value in (("step", step), ("model", model)) if value is not None}
