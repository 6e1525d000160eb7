"""The catalog of experiments, which the command line, the app and `ialg.measure` all offer."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ialg.errors import unknown
from ialg.opening import open_model
from ialg.probes.loaded import LoadedModel
from ialg.probes.request import EXPERIMENTS, Request
from ialg.results import Result
from ialg.runs.folder import Run
from ialg.settings import convert
from ialg.task import Progress, silent

__all__ = ["EXPERIMENTS", "Request", "make_request", "measure"]


def make_request(name: str, options: Mapping[str, Any], *, pretrained: bool = False) -> Request:
    """The named experiment's request, with every option checked."""
    if name not in EXPERIMENTS:
        raise unknown("experiment", name, EXPERIMENTS)
    plain = {key: str(v) if isinstance(v, Path) else v for key, v in options.items()}
    kind = EXPERIMENTS[name]
    return convert({**(kind.smaller_defaults() if pretrained else {}), **plain}, kind)


def measure(
    run: str | Path | Run | LoadedModel | None,
    step: int | None,
    request: Request,
    progress: Progress = silent,
    *,
    model: str | None = None,
    device: str = "auto",
) -> Result:
    """Run an experiment on a run at a step (None is the last), or on a pretrained `model`."""
    return request.measure(open_model(run, step, model, device), progress)
