"""Opening the app."""

import gc
import os
import sys
from typing import Annotated

from ialg.devices import VARIABLE
from ialg.errors import InputError
from ialg_tui.cli.options import RUN, Device, Model, Step
lazy from ialg.opening import find_model
lazy from ialg.runs.folder import Run, open_run
lazy from ialg_tui.app import run_app


def open_app(
    runs: Annotated[list[str] | None, RUN] = None,
    step: Step = None,
    model: Model = None,
    device: Device = "auto",
) -> None:
    """Open runs in the app."""
    if on_terminal := bool(sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        gc.disable()  # until the first frame, which comes a tenth sooner. Imports leave no garbage
    if model is not None and not runs and isinstance(series := find_model(None, step, model), Run):
        runs, model = [series.reference], None
    opened = [open_run(run) for run in runs or ()]
    if opened and step is not None:
        opened[0].find_step(step)
    if not on_terminal:
        raise InputError(
            "The app needs a terminal (over ssh, use ssh -t). "
            "Without one, `ialg info RUN` gives a summary and `ialg --help` lists the commands."
        )
    if device != "auto":
        os.environ[VARIABLE] = device  # the worker inherits it
    run_app(runs or [], step, model)
