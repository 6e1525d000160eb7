"""Opening whatever a user names: a run, a series of checkpoints, or a pretrained model."""

from difflib import get_close_matches
from pathlib import Path

from ialg.devices import choose_device, within_memory
from ialg.errors import InputError
from ialg.pretrained.hub import open_pretrained, open_step
from ialg.pretrained.series import Series, open_series
from ialg.pretrained.store import (
    CONFIG,
    Folder,
    NoSeries,
    Revision,
    Source,
    as_folder,
    is_hub_name,
    locate,
)
from ialg.probes.loaded import LoadedModel, load_run
from ialg.runs.folder import Run, open_run
from ialg.runs.places import known_runs
from ialg.task import Progress, silent

Found = Run | Source | LoadedModel


def find_model(
    run: str | Path | Found | None,
    step: int | None = None,
    model: str | Path | None = None,
    *,
    through_training: bool = False,
) -> Found:
    """What RUN or `model` names, without loading torch or weights. A bad step is refused.

    A `model` that has checkpoints by step is their series only if those are asked for.
    """
    if run is not None and model is not None:
        raise InputError("A pretrained model takes the place of a run: give one.")
    if model is not None:
        found: Found = locate(str(model))
        only_series = isinstance(found, Folder) and not (found.path / CONFIG).exists()
        if step is not None or through_training or only_series:
            found = open_series(str(model)) or found
    elif run is None:
        raise InputError("Name a run, or a pretrained model.")
    elif isinstance(run, Found):
        found = run
    else:
        try:
            found = open_run(run)
        except NoSeries:
            found = locate(str(run))
    if isinstance(found, Run):
        found.find_step(step)
    elif isinstance(found, Source) and (step is not None or through_training):
        raise InputError(f"{found} is one pretrained model, with no checkpoints by step.")
    return found


def run_or_model(name: str | Path | Run, step: int | None) -> Found:
    """A bare word such as `gpt2` is asked of the Hub too, unless it is nearly a run's name."""
    try:
        return find_model(name, step)
    except InputError as error:
        bare = isinstance(name, str) and "/" not in name and is_hub_name(name)
        if not bare or as_folder(str(name)) or get_close_matches(str(name), known_runs()):
            raise
        try:
            Revision(str(name)).settings()
        except InputError as refusal:
            raise InputError(f"{error} {refusal}") from refusal
    return find_model(None, step, str(name))


def is_pretrained(found: Found) -> bool:
    if isinstance(found, LoadedModel):
        return found.is_pretrained
    return isinstance(found, Series | Source)


@within_memory()
def open_model(
    run: str | Path | Found | None,
    step: int | None = None,
    model: str | Path | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> LoadedModel:
    """A run at a step (None is the last), or a pretrained `model`."""
    found = find_model(run, step, model)
    if isinstance(found, Series):
        return open_step(found, step, device, progress)
    if isinstance(found, Run):
        return load_run(found, step, device)
    if isinstance(found, Source):
        return open_pretrained(found, device=device, progress=progress)
    if device != "auto" and not found.model.device.startswith(choose_device(device)):
        raise InputError(f"This model is on {found.model.device}. Move it to {device} first.")
    return found if step is None else found.at(step)
