"""One command for each Request of the catalog, with an option for each of its fields."""

import re
from collections.abc import Callable
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

import typer
from msgspec import NODEFAULT

from ialg.errors import InputError
from ialg.experiments import Request, measure, prepare
from ialg.model.memory import keep_freed_memory
from ialg.option_fields import OptionField, option_fields
from ialg.probes.heads import HEAD_SCORES
from ialg.reproduce import flag
from ialg.results import to_json
from ialg_tui.cli.options import DEFAULT_RUN, RUN, Device, Json, Model, Save, Step, split
from ialg_tui.cli.output import progress, show
from ialg_tui.cli.saves import with_signature

_COMMON = {
    "step": (Step, None),
    "model": (Model, None),
    "device": (Device, "auto"),
    "as_json": (Json, False),
    "save": (Save, None),
}


def experiment_command(kind: type[Request]) -> Callable[..., None]:
    def command(
        run: str | None,
        step: int | None,
        model: str | None,
        device: str,
        as_json: bool,
        save: list[Path] | None,
        **options: Any,
    ) -> None:
        given = {name: value for name, value in options.items() if value is not None}
        lists = {name: split(value) for name, value in given.items() if isinstance(value, list)}
        run = DEFAULT_RUN if run is None and model is None else run
        try:
            found, request = prepare(kind.name, given | lists, run, step, model)
        except InputError as error:  # say `--facts`, as the user did
            named = re.sub(r"(?<=^Bad value for )(\w+)(\[\d+\])?", lambda m: flag(m[1]), str(error))
            raise InputError(named) from error
        with progress("Loading the model") as report:
            keep_freed_memory()
            result = measure(found, step, request, report, device=device)
        show(result.view(), to_json(result), as_json, save)

    fields = option_fields(kind)
    if taken := {field.name for field in fields} & {"run", "json", "plugin", "help", *_COMMON}:
        raise InputError(f"Every experiment has {flag(min(taken))}. Rename it in {kind.name}.")
    parameters = {
        "run": (Annotated[str | None, RUN], None),
        **{field.name: _option(field, kind) for field in fields},
        **_COMMON,
    }
    command.__doc__ = kind.__doc__
    with_signature(
        command,
        [
            Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
            for name, (annotation, default) in parameters.items()
        ],
    )
    return command


def _option(field: OptionField, kind: type[Request]) -> tuple[Any, Any]:
    """A field's annotation and default. The Request itself checks the value."""
    name, about = flag(field.name), field.about
    default = None if field.default is NODEFAULT else field.default
    if field.type is tuple:
        usual = ",".join(map(str, default or ())) or False
        option = typer.Option(name, metavar="A,B,...", help=about, show_default=usual)
        return Annotated[list[str] | None, option], None
    if (smaller := kind.smaller_defaults().get(field.name, default)) != default:
        both = f"{default}, or {smaller} with --model"
        return Annotated[int | None, typer.Option(name, help=about, show_default=both)], None
    if field.choices:
        metavar, choices = "|".join(field.choices), list(field.choices)
        option = typer.Option(name, metavar=metavar, help=about, autocompletion=lambda: choices)
    elif field.name == "score":
        scores = list(HEAD_SCORES)
        about = f"{about} One of: {', '.join(scores)}."
        option = typer.Option(name, metavar="NAME", help=about, autocompletion=lambda: scores)
    elif field.type is bool and default is not False:
        option = typer.Option(f"{name}/{flag(f'no_{field.name}')}", help=about)
    else:
        option = typer.Option(*dict.fromkeys([name, f"--{name.lstrip('-')}"]), help=about)
    return Annotated[field.type | None, option], default
