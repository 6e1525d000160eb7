"""The catalog of experiments, which the command line, the app and `ialg.measure` all offer."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ialg.errors import unknown
from ialg.opening import Found, find_model, is_pretrained, open_model
from ialg.probes.request import EXPERIMENTS, Request
from ialg.results import Result
from ialg.settings import convert
from ialg.task import Progress, silent

__all__ = ["EXPERIMENTS", "Request", "make_request", "measure", "prepare"]


def make_request(name: str, options: Mapping[str, Any], *, pretrained: bool = False) -> Request:
    """The named experiment's request, with every option checked."""
    if name not in EXPERIMENTS:
        raise unknown("experiment", name, EXPERIMENTS)
    plain = {key: str(v) if isinstance(v, Path) else v for key, v in options.items()}
    kind = EXPERIMENTS[name]
    return convert({**(kind.smaller_defaults() if pretrained else {}), **plain}, kind)


def prepare(
    name: str,
    options: Mapping[str, Any],
    run: str | Path | Found | None,
    step: int | None = None,
    model: str | Path | None = None,
) -> tuple[Found, Request]:
    """What to measure on, and the request with its defaults for that. torch is not loaded yet."""
    spans_training = name in EXPERIMENTS and EXPERIMENTS[name].spans_training
    found = find_model(run, step, model, through_training=spans_training)
    return found, make_request(name, options, pretrained=is_pretrained(found))


def measure(
    run: str | Path | Found | None,
    step: int | None,
    request: Request,
    progress: Progress = silent,
    *,
    model: str | None = None,
    device: str = "auto",
) -> Result:
    """Run an experiment on a run at a step (None is the last), or on a pretrained `model`."""
    found = find_model(run, step, model, through_training=request.spans_training)
    return request.measure(open_model(found, step, None, device, progress), progress)
