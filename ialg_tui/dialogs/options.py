"""A form for any Request of the catalog, made from its fields."""

from collections.abc import Collection
from typing import Any

from msgspec import inspect

from ialg.errors import InputError
from ialg.experiments import EXPERIMENTS, make_request
from ialg.probes.heads import head_scores
from ialg_tui.dialogs.form import Field, Form
from ialg_tui.lab.lab import Lab
from ialg_tui.lab.state import Interventions


def options_form(lab: Lab, experiment: str, without: Collection[str] = ()) -> Form:
    info = inspect.type_info(EXPERIMENTS[experiment])
    assert isinstance(info, inspect.StructType)
    if any(option.name == "ablate" for option in info.fields):
        without = (*without, *Interventions.__struct_fields__)
    options = [option for option in info.fields if option.name not in without]
    if not options:
        raise InputError(f"{experiment} has no options.")
    lists = {o.name for o in options if isinstance(_unwrap(o.type)[0], inspect.VarTupleType)}

    def accept(typed: dict[str, str]) -> None:
        given = {
            name: text.replace(",", " ").split() if name in lists else text.strip()
            for name, text in typed.items()
            if text.strip()
        }
        request = make_request(experiment, given)
        lab.set_options(experiment, {name: getattr(request, name) for name in given})

    usual, own = make_request(experiment, {}, pretrained=not lab.run), lab.options(experiment)
    fields = [_field(lab, o, own.get(o.name), getattr(usual, o.name)) for o in options]
    return Form(f"options of {experiment}", fields, accept)


def _field(lab: Lab, option: inspect.Field, value: Any, usual: Any) -> Field:
    shape, about = _unwrap(option.type)
    choices = dict.fromkeys(map(str, getattr(shape, "values", ())), "")
    if isinstance(shape, inspect.BoolType):
        choices = {"false": "", "true": ""}
    elif option.name == "score":
        about, choices = "", {name: f"{s.about}." for name, s in head_scores(lab.task).items()}
    elif option.name == "dist" and lab.run:
        choices = dict.fromkeys(lab.run.task.mechanisms, "")
    return Field(option.name, _text(value), about, _text(usual), choices)


def _text(value: Any) -> str:
    if isinstance(value, tuple | list):
        return ",".join(map(str, value))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _unwrap(shape: inspect.Type) -> tuple[inspect.Type, str]:
    """An option's type without None and its bounds, and its description."""
    about = ""
    while isinstance(shape, inspect.Metadata | inspect.UnionType):
        if isinstance(shape, inspect.Metadata):
            about = about or (shape.extra_json_schema or {}).get("description", "")
            shape = shape.type
        else:
            shape = next(t for t in shape.types if not isinstance(t, inspect.NoneType))
    return shape, about
