"""Opening whatever a user names: one of our runs, or a pretrained model."""

from pathlib import Path
from typing import TYPE_CHECKING

from ialg.errors import InputError
from ialg.runs.folder import Run, open_run

if TYPE_CHECKING:
    from ialg.probes.loaded import LoadedModel

__all__ = ["open_model", "open_run"]


def open_model(
    run: "str | Path | Run | LoadedModel | None",
    step: int | None = None,
    model: str | None = None,
    device: str = "auto",
) -> "LoadedModel":
    """A run at a step (None is the last), or a pretrained `model`."""
    from ialg.devices import choose_device
    from ialg.pretrained.hub import open_pretrained
    from ialg.probes.loaded import LoadedModel, load_run

    if model is not None:
        if run is not None or step is not None:
            raise InputError("A pretrained model takes the place of a run and a step: give one.")
        return open_pretrained(model, device=device)
    if run is None:
        raise InputError("Name a run, or a pretrained model.")
    if not isinstance(run, LoadedModel):
        return load_run(open_run(run), step, device)
    if device != "auto" and not run.model.device.startswith(choose_device(device)):
        raise InputError(f"This model is on {run.model.device}. Move it to {device} first.")
    return run if step is None else run.at(step)
