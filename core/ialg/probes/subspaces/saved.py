"""Subspaces that are saved with a run. Listing them needs no torch."""

from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ialg.errors import InputError, unknown
from ialg.files import write_atomically, writing
from ialg.runs.folder import Run
from ialg.task import Floats

_FOLDER = "subspaces"
_Whole = Annotated[int, msgspec.Meta(ge=0)]


class Fitted(msgspec.Struct, frozen=True, kw_only=True):
    """All that decides a fit."""

    kind: Literal["closure", "elimination"]
    layers: Annotated[tuple[_Whole, ...], msgspec.Meta(min_length=1)]  # ascending
    rank: _Whole
    n: int
    facts: int
    seed: int
    updates: int
    step: int
    weights: str

    @property
    def name(self) -> str:
        key = sha256(msgspec.json.encode(self)).hexdigest()[:8]
        layers = "all" if self.layer is None else f"L{self.layer}"
        return f"{self.kind}-{layers}-r{self.rank}-step{self.step}-{key}"

    @property
    def layer(self) -> int | None:
        """None where there is a subspace in each of several."""
        return self.layers[0] if len(self.layers) == 1 else None


class Saved(msgspec.Struct, frozen=True):
    fitted: Fitted
    basis: Floats  # [layer, d_model, rank], orthonormal columns
    shuffled: Floats  # the control: the same fit to shuffled targets
    untrained: Floats  # and the same fit on an untrained model


def _files(run: Run) -> dict[str, Path]:
    folders = run.path / _FOLDER, run.derived(_FOLDER)
    return {file.stem: file for folder in folders for file in sorted(folder.glob("*.safetensors"))}


def saved_subspaces(run: Run) -> list[Fitted]:
    """Those that can be read."""
    found = []
    for name, path in _files(run).items():
        with suppress(InputError):
            fitted = _read(run, path).fitted
            found += [fitted] * (fitted.name == name)
    return found


def load_subspace(run: Run, name: str) -> Saved:
    files = _files(run)
    if not files:
        raise InputError(f"{run.name} has no saved subspace. Fit one with `ialg subspace`.")
    if name not in files:
        raise unknown("subspace", name, files)
    return _read(run, files[name])


def save_subspace(run: Run, saved: Saved) -> None:
    folder = run.derived(_FOLDER)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    bases = {
        name: np.ascontiguousarray(getattr(saved, name)) for name in Saved.__struct_fields__[1:]
    }
    data = save(bases, {"ialg": msgspec.json.encode(saved.fitted).decode()})
    write_atomically(folder / f"{saved.fitted.name}.safetensors", data)


def _read(run: Run, path: Path) -> Saved:
    try:
        with safe_open(path, "np") as file:
            fitted = msgspec.json.decode((file.metadata() or {}).get("ialg", ""), type=Fitted)
            bases = [
                file.get_tensor(name).astype(np.float32) for name in Saved.__struct_fields__[1:]
            ]
    except (SafetensorError, OSError, TypeError, msgspec.MsgspecError) as error:
        raise InputError(f"{path} is damaged or unreadable: {error}.") from error
    model = run.config.model
    shaped = all(b.shape == (len(fitted.layers), model.width, fitted.rank) for b in bases)
    if not (shaped and max(fitted.layers) < model.layers and 0 < fitted.rank <= model.width):
        raise InputError(f"{path} does not fit the model of {run.name}.")
    if not all(np.allclose(b.swapaxes(1, 2) @ b, np.eye(fitted.rank), atol=1e-4) for b in bases):
        raise InputError(f"{path} is damaged: its basis is not orthonormal.")
    return Saved(fitted, *bases)
