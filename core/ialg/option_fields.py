"""An experiment's options one by one, for a command's flags and for a form."""

from dataclasses import dataclass
from typing import Any

from msgspec import inspect

from ialg.options import Options

_TYPES = {
    inspect.BoolType: bool,
    inspect.IntType: int,
    inspect.FloatType: float,
    inspect.VarTupleType: tuple,
}
# An option with another meaning, or any other option, labels itself with `Meta(title=...)`.
_LABELS = {
    "n": "Sequences",
    "dist": "Test set",
    "facts": "Length",
    "mode": "Replace with",
    "most": "Most to list",
    "mix": "Chance of one more structure",
    "pure": "Only pure sequences",
    "patch": "Subspace to patch",
    "runs": "Other runs",
}


@dataclass(frozen=True)
class OptionField:
    name: str
    label: str  # for people
    about: str
    type: type  # bool, int, float, str, or tuple for a list of items
    default: Any
    choices: tuple[str, ...]  # empty unless its values are a fixed few


def option_fields(kind: type[Options]) -> list[OptionField]:
    info = inspect.type_info(kind)
    assert isinstance(info, inspect.StructType)
    return [_described(field) for field in info.fields]


def _described(field: inspect.Field) -> OptionField:
    shape, notes = field.type, dict[str, str]()
    while isinstance(shape, inspect.Metadata | inspect.UnionType):
        if isinstance(shape, inspect.Metadata):
            notes = (shape.extra_json_schema or {}) | notes
            shape = shape.type
        else:
            shape = next(t for t in shape.types if not isinstance(t, inspect.NoneType))
    usual_label = _LABELS.get(field.name, field.name.replace("_", " ").capitalize())
    return OptionField(
        name=field.name,
        label=notes.get("title", usual_label),
        about=notes.get("description", ""),
        type=_TYPES.get(type(shape), str),
        default=field.default,
        choices=tuple(map(str, getattr(shape, "values", ()))),
    )
