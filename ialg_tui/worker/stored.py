"""The results that come with a shipped run: what its commands printed with `--json`."""

from collections.abc import Iterator
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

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


def read_result(path: Path) -> Result:
    """The reverse of `to_json`. The kind of result is the one that has these fields."""
    data = msgspec.json.decode(path.read_bytes())
    request = make_request(data.pop("experiment"), data["measured_on"]["request"])
    del data["reproduce"]
    data["measured_on"]["request"] = {}
    for kind in _kinds(Result):
        if {field.name for field in fields(kind)} == data.keys():
            result = msgspec.convert(data, kind, dec_hook=_array)
            return replace(result, measured_on=replace(result.measured_on, request=request))
    raise ValueError(f"No result has the fields of {path}.")


def stored_answers(run: Run, experiment: str) -> Iterator[AnyAnswer]:
    shape = run.config.model.layers, run.config.model.heads
    for path in (run.path / FOLDER).glob(f"{experiment}.*"):
        try:
            result = read_result(path)
        except (OSError, ValueError, KeyError, InputError):  # it can be measured instead
            continue
        job = job_on(result.measured_on.request, run, result.measured_on.step, None)  # type: ignore[arg-type]
        yield Answer(job, result, result.view(), shape)
