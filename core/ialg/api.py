"""The functions of `import ialg` that join several layers."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

from ialg.devices import choose_device
from ialg.files import user_path
from ialg.runs import places
from ialg.runs.folder import Run, open_run
from ialg.task import Progress, silent
lazy from ialg.algebra import importing
lazy from ialg.copies import own_copy
lazy from ialg.model.hooked import HookedModel
lazy from ialg.opening import open_model, run_or_model
lazy from ialg.training import forking, loop, recipes
lazy from ialg.training.measuring import track


def load(run: str | Path | Run, step: int | None = None, *, device: str = "cpu") -> HookedModel:
    """A checkpoint, by default the last, as a frozen TransformerLens `HookedRootModule`.

    `run` may also be a pretrained model's name on the Hugging Face Hub, or its folder.
    """
    loaded = open_model(run_or_model(run, step), step, device=device)

    return cast("HookedModel", own_copy(loaded))


def train(
    preset: str | None = None,
    out: str | Path | None = None,
    *,
    config: str | Path | None = None,
    settings: Sequence[str] = (),
    seed: int | None = None,
    steps: int | None = None,
) -> Run:
    """Train a new run, as `ialg train` does. Each setting is like `model.layers=4`."""
    file = None if config is None else user_path(config)
    made = recipes.make_config(preset, file, settings, seed, steps)
    name = preset or (recipes.DEFAULT_PRESET if file is None else file.stem)
    return loop.train(made, places.new_path(out, name), origin=name)


def fork(
    run: str | Path | Run,
    step: int | None = None,
    out: str | Path | None = None,
    *,
    settings: Sequence[str] = (),
    steps: int | None = None,
) -> Run:
    """Train on from a checkpoint for `steps` more, as `ialg fork` does.

    With no `settings`, it is the unchanged twin, which is the control for any other fork.
    """
    parent = open_run(run)
    made = forking.fork_config(parent, step, settings, steps)
    folder = places.new_path(out, f"{parent.name}-fork")
    forking.check_outside(parent, folder)
    return loop.train(made, folder, origin=forking.origin(made))


def import_run(
    source: str | Path,
    out: str | Path | None = None,
    *,
    step: int | None = None,
    n: int = 64,
    facts: int | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> Run:
    """Import a run folder of the In-Context Algebra authors, or one checkpoint's file from it.

    Its curves are measured on `n` sequences a set, of `facts` facts.
    """
    folder, there = places.new_path(out, "imported"), choose_device(device)
    return importing.import_run(
        Path(source),
        folder,
        lambda tracker, model: track(tracker, model.to(there)),
        step=step,
        n=n,
        facts=facts,
        progress=progress,
    )
