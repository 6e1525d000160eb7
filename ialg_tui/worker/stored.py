"""The results that come with a shipped run: what its commands printed with `--json`."""

import math
from collections.abc import Iterator
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import inspect

from ialg.errors import InputError
from ialg.experiments import make_request
from ialg.results import Result
from ialg.runs.folder import Run
from ialg_tui.worker.jobs import Answer, AnyAnswer, job_on

FOLDER = "results"  # of files named EXPERIMENT.json, or EXPERIMENT.VARIANT.json


def _kinds(kind: Any) -> Iterator[type[Result]]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _kinds(subclass)


def _array(_: object, values: Any) -> object:
    array = np.array(values)
    return array.astype(float) if array.dtype == object else array  # null was NaN


def _with_nans(value: Any, shape: inspect.Type) -> Any:
    """JSON has null where a float was not finite."""
    match shape:
        case inspect.FloatType() if value is None:
            return math.nan
        case inspect.UnionType(types) if (
            value is not None and len(types) == 2 and shape.includes_none
        ):
            return _with_nans(value, next(t for t in types if not isinstance(t, inspect.NoneType)))
        case inspect.DataclassType() | inspect.StructType():
            types_of = {field.name: field.type for field in shape.fields}
            return {name: _with_nans(inner, types_of[name]) for name, inner in value.items()}
        case inspect.DictType():
            return {name: _with_nans(inner, shape.value_type) for name, inner in value.items()}
        case inspect.VarTupleType() | inspect.ListType():
            return [_with_nans(inner, shape.item_type) for inner in value]
        case inspect.TupleType():
            return list(map(_with_nans, value, shape.item_types, strict=True))
    return value


def read_result(path: Path) -> Result:
    """The reverse of `to_json`. The kind of result is the one that has these fields."""
    data = msgspec.json.decode(path.read_bytes())
    request = make_request(data.pop("experiment"), data["measured_on"]["request"])
    del data["reproduce"]
    data["measured_on"]["request"] = {}
    for kind in _kinds(Result):
        if {field.name for field in fields(kind)} == data.keys():
            result = msgspec.convert(
                _with_nans(data, inspect.type_info(kind)), kind, dec_hook=_array
            )
            return replace(result, measured_on=replace(result.measured_on, request=request))
    raise ValueError(f"No result has the fields of {path}.")


def stored_answers(run: Run, experiment: str) -> Iterator[AnyAnswer]:
    shape = run.config.model.layers, run.config.model.heads
    for path in (run.path / FOLDER).glob(f"{experiment}.*"):
        try:
            result = read_result(path)
        except OSError, ValueError, KeyError, InputError:  # it can be measured instead
            continue
        job = job_on(result.measured_on.request, run, result.measured_on.step, None)  # type: ignore[arg-type]
        yield Answer(job, result, result.view(), shape)
