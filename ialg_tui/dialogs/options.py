"""A form for any Request of the catalog, made from its fields."""

from collections.abc import Collection, Mapping
from typing import Any

from msgspec import inspect

from ialg.errors import InputError
from ialg.experiments import EXPERIMENTS, make_request
from ialg.probes.heads import head_scores
from ialg_tui.dialogs.form import Field, Form
from ialg_tui.lab.lab import Lab
from ialg_tui.lab.state import Interventions

# For the options that many experiments share. Any option may give its own, as `Meta(title=...)`.
_LABELS = {
    "by": "Split by",
    "check": "Check exactly",
    "dist": "Test set",
    "file": "File of sequences",
    "into": "Paths into",
    "joint": "Best heads together",
    "keep": "Keep only these edges",
    "mix": "Chance of another group",
    "most": "Most to list",
    "n": "Sequences",
    "only": "Only these claims",
    "others": "Other runs",
    "out": "Write to",
    "over": "Sweep over",
    "pure": "One algorithm only",
    "show": "List sequences",
    "steer": "Vectors to add",
    "withhold_zero": "No identity at 0",
}


def options_form(
    lab: Lab, experiment: str, without: Collection[str] = (), defaults: Mapping[str, Any] = {}
) -> Form:
    kind = EXPERIMENTS[experiment]
    info = inspect.type_info(kind)
    assert isinstance(info, inspect.StructType)
    if any(option.name == "ablate" for option in info.fields):
        without = (*without, *Interventions.__struct_fields__)
    options = [option for option in info.fields if option.name not in without]
    options.sort(key=lambda option: option.name == "steer")  # it is seldom wanted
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

    usual, own = (
        make_request(experiment, defaults, pretrained=lab.task == "pretrained"),
        lab.options(experiment),
    )
    fields = [_field(lab, o, own.get(o.name), getattr(usual, o.name)) for o in options]
    return Form(f"options: {kind.title or experiment}", fields, accept)


def _field(lab: Lab, option: inspect.Field, value: Any, usual: Any) -> Field:
    shape, schema = _unwrap(option.type)
    about, label = (
        schema.get("description", ""),
        schema.get("title") or _LABELS.get(option.name, ""),
    )
    if option.name == "facts":
        label = f"Length in {lab.run.task.unit if lab.run else 'tokens'}"
    choices = dict.fromkeys(map(str, getattr(shape, "values", ())), "")
    if isinstance(shape, inspect.BoolType):
        choices = {"false": "", "true": ""}
    elif option.name == "score":
        about, choices = "", {name: f"{s.about}." for name, s in head_scores(lab.task).items()}
    elif option.name == "dist":
        choices = dict.fromkeys(lab.mechanisms, "")
    elif option.name == "pairs":
        choices = {}
        about += f" This task's: {', '.join(lab.pair_names) or 'none'}."
    return Field(option.name, _text(value), about, _text(usual), choices, label)


def _text(value: Any) -> str:
    if isinstance(value, tuple | list):
        return ",".join(map(str, value))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _unwrap(shape: inspect.Type) -> tuple[inspect.Type, dict[str, Any]]:
    """An option's type without None and its bounds, and its title and description."""
    schema: dict[str, Any] = {}
    while isinstance(shape, inspect.Metadata | inspect.UnionType):
        if isinstance(shape, inspect.Metadata):
            schema = (shape.extra_json_schema or {}) | schema
            shape = shape.type
        else:
            shape = next(t for t in shape.types if not isinstance(t, inspect.NoneType))
    return shape, schema
