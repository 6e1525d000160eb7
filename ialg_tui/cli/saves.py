"""`--save` and its options, which work alike in every command."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from ialg import exports
from ialg.errors import InputError
from ialg.files import noting_reads, user_path
from ialg.saving import check_target
from ialg.settings import convert
from ialg.views import View
from ialg_tui.cli.options import split

_STYLE_OPTIONS = {
    "panel": Annotated[
        list[str] | None,
        typer.Option(metavar="N|TITLE", help="Save only this panel, from 1. Repeatable."),
    ],
    "figure_size": Annotated[
        str | None, typer.Option(metavar="W[xH]", help="In inches. By default, 6.5 wide.")
    ],
    "log": Annotated[
        str | None, typer.Option(metavar="x|y|xy|none", help="The log axes of a saved chart.")
    ],
    "title": Annotated[bool | None, typer.Option(help="Save with a title.", show_default=False)],
    "caption": Annotated[
        bool | None, typer.Option(help="Save with what it was measured on.", show_default=False)
    ],
}


@dataclass(frozen=True)
class _Saving:
    style: exports.Style
    inputs: list[Path]  # every file that the command has read so far


_SAVING = ContextVar[_Saving]("saving")


def save(view: View, path: Path, data: object) -> None:
    """As the running command's options say."""
    saving = _SAVING.get()
    exports.save(view, path, data, saving.style, saving.inputs)


def with_signature(function: Callable[..., None], parameters: list[Parameter]) -> None:
    """typer makes a command's options from its function's signature."""
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    function.__signature__ = Signature(parameters)  # type: ignore[attr-defined]


def with_saving(function: Callable[..., None]) -> Callable[..., None]:
    """The command, which first refuses a file that it cannot or must not write.

    One that has `--save` also gets the options that say what is saved.
    """
    own = signature(function).parameters
    added = {k: v for k, v in _STYLE_OPTIONS.items() if "save" in own and k not in own}

    def command(**given: Any) -> None:
        style = _style({name: given.pop(name) for name in added})
        inputs = list(_named_files({k: v for k, v in given.items() if k not in ("save", "out")}))
        saves = [user_path(path) for path in given.get("save") or ()]
        exports.check_style(style, [exports.format_of(path, inputs) for path in saves])
        if (out := given.get("out")) and user_path(out).is_file():
            check_target(user_path(out), inputs)
        with noting_reads() as read:
            _SAVING.set(_Saving(style, read))
            function(**given)

    command.__doc__ = function.__doc__
    options = (
        Parameter(k, Parameter.KEYWORD_ONLY, default=None, annotation=v) for k, v in added.items()
    )
    with_signature(command, [*own.values(), *options])
    return command


def _style(given: Mapping[str, Any]) -> exports.Style:
    table = {name: value for name, value in given.items() if value not in (None, [], ())}
    if "figure_size" in table:
        table["size"] = re.split("[xX×,]", table.pop("figure_size").replace(" ", ""))
    try:
        return convert(table, exports.Style)
    except InputError as error:
        if "size" in str(error):
            raise InputError("--figure-size is inches from 1 to 40, as in 5 or 3.3x2.2.") from error
        raise


def _named_files(given: Mapping[str, Any]) -> Iterator[str]:
    """Every word of the command line that may name a file."""
    for value in given.values():
        words = [str(item) for item in (value if isinstance(value, list | tuple) else [value])]
        yield from (*words, *split(word.rpartition("=")[2] for word in words))
