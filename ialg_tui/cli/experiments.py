"""One command for each Request of the catalog, with an option for each of its fields."""

import re
from collections.abc import Callable
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any

import typer
from msgspec import inspect

import ialg
from ialg.errors import InputError
from ialg.experiments import Request, make_request, measure
from ialg.reproduce import flag
from ialg_tui.cli.options import DEFAULT_RUN, RUN, Json, Model, Save, Step, split
from ialg_tui.cli.output import check_saves, progress, show

_PLAIN = {inspect.BoolType: bool, inspect.IntType: int, inspect.FloatType: float}
_COMMON = {
    "step": (Step, None),
    "model": (Model, None),
    "as_json": (Json, False),
    "save": (Save, None),
}


def experiment_command(kind: type[Request]) -> Callable[..., None]:
    def command(
        run: str | None,
        step: int | None,
        model: str | None,
        as_json: bool,
        save: list[Path] | None,
        **options: Any,
    ) -> None:
        given = {name: value for name, value in options.items() if value is not None}
        lists = {name: split(value) for name, value in given.items() if isinstance(value, list)}
        try:
            request = make_request(kind.name, given | lists, pretrained=model is not None)
        except InputError as error:  # say `--facts`, as the user did
            named = re.sub(r"(?<=^Bad value for )(\w+)(\[\d+\])?", lambda m: flag(m[1]), str(error))
            raise InputError(named) from error
        check_saves(save)
        if model is None:  # refuse a bad run or step before torch loads
            run = DEFAULT_RUN if run is None else run
            ialg.open_run(run).find_step(step)
        with progress("Loading the model") as report:
            result = measure(run, step, request, report, model=model)
        from ialg.results import to_json

        show(result.view(), to_json(result), as_json, save)

    info = inspect.type_info(kind)
    assert isinstance(info, inspect.StructType)
    parameters = {
        "run": (Annotated[str | None, RUN], None),
        **{field.name: _option(field, kind) for field in info.fields},
        **_COMMON,
    }
    command.__doc__ = kind.__doc__
    command.__annotations__ = {name: annotation for name, (annotation, _) in parameters.items()}
    command.__signature__ = Signature(  # type: ignore[attr-defined]
        [
            Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
            for name, (annotation, default) in parameters.items()
        ]
    )
    return command


def _option(field: inspect.Field, kind: type[Request]) -> tuple[Any, Any]:
    """A field's annotation and default. The Request itself checks the value."""
    shape, about = field.type, None
    while isinstance(shape, inspect.Metadata | inspect.UnionType):
        if isinstance(shape, inspect.Metadata):
            about = about or (shape.extra_json_schema or {}).get("description")
            shape = shape.type
        else:
            shape = next(t for t in shape.types if not isinstance(t, inspect.NoneType))

    name = flag(field.name)
    if isinstance(shape, inspect.VarTupleType):
        usual = ",".join(map(str, field.default)) or False
        option = typer.Option(name, metavar="A,B,...", help=about, show_default=usual)
        return Annotated[list[str] | None, option], None
    if (smaller := kind.smaller_defaults().get(field.name, field.default)) != field.default:
        both = f"{field.default}, or {smaller} with --model"
        return Annotated[int | None, typer.Option(name, help=about, show_default=both)], None
    if isinstance(shape, inspect.LiteralType):
        choices = [str(value) for value in shape.values]
        option = typer.Option(
            name, metavar="|".join(choices), help=about, autocompletion=lambda: choices
        )
    elif isinstance(shape, inspect.BoolType) and field.default is not False:
        option = typer.Option(f"{name}/{flag(f'no_{field.name}')}", help=about)
    else:
        option = typer.Option(*dict.fromkeys([name, f"--{name.lstrip('-')}"]), help=about)
    return Annotated[_PLAIN.get(type(shape), str) | None, option], field.default
