"""Subspaces that are saved with a run. Listing them needs no torch."""

from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ialg.errors import InputError, unknown
from ialg.files import write_atomically, writing
from ialg.probes.engine.places import Place
from ialg.probes.loaded import LoadedModel
from ialg.probes.subspaces.sites import USUAL_SITE, places_in
from ialg.runs.folder import Run
from ialg.task import Floats

_FOLDER = "subspaces"
_Whole = Annotated[int, msgspec.Meta(ge=0)]


class Fitted(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """All that decides a fit."""

    kind: Annotated[str, msgspec.Meta(pattern=r"^[\w-]{1,40}$")]
    layers: Annotated[tuple[_Whole, ...], msgspec.Meta(min_length=1)]  # ascending
    rank: _Whole
    n: int
    facts: int  # 0 where the pairs were the user's
    seed: int
    updates: int
    step: int
    weights: str
    site: str = USUAL_SITE
    pairs: str = ""  # a digest of those that it was fitted on

    @property
    def name(self) -> str:
        key = sha256(msgspec.json.encode(self)).hexdigest()[:8]
        layers = "all" if self.layer is None else f"L{self.layer}"
        return f"{self.kind}-{layers}-r{self.rank}-step{self.step}-{key}"

    @property
    def places(self) -> list[Place]:
        return places_in(self.site, self.layers)

    @property
    def layer(self) -> int | None:
        """None where there is a subspace in each of several."""
        return self.layers[0] if len(self.layers) == 1 else None


class Saved(msgspec.Struct, frozen=True):
    fitted: Fitted
    basis: Floats  # [layer, width, rank], orthonormal columns
    shuffled: Floats  # the control: the same fit to shuffled targets
    untrained: Floats | None = None  # and on an untrained model, where one can be built


def _files(run: Run) -> dict[str, Path]:
    folders = run.path / _FOLDER, run.derived(_FOLDER)
    return {file.stem: file for folder in folders for file in sorted(folder.glob("*.safetensors"))}


def saved_subspaces(run: Run) -> list[Fitted]:
    """Those that can be read."""
    found = []
    for name, path in _files(run).items():
        with suppress(InputError):
            fitted = _read(path).fitted
            if fitted.name == name:
                found.append(fitted)
    return found


def load_subspace(run: Run, name: str) -> Saved:
    files = _files(run)
    if not files:
        raise InputError(f"{run.name} has no saved subspace. Fit one with `ialg subspace`.")
    if name not in files:
        raise unknown("subspace", name, files)
    return _read(files[name])


def own_subspace(loaded: LoadedModel, name: str) -> Saved:
    """One that was fitted on a checkpoint of this run, though perhaps on another than this."""
    saved = load_subspace(run := loaded.its_run(), name)
    step, weights = saved.fitted.step, saved.fitted.weights
    if weights != loaded.model.key and (
        step not in run.steps() or weights != loaded.at(step).model.key
    ):
        raise InputError(
            f"{name} was fitted on another model than {run.name} at step {step:,}. Fit it again."
        )
    return saved


def save_subspace(run: Run, saved: Saved) -> None:
    folder = run.derived(_FOLDER)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    named = ((name, getattr(saved, name)) for name in Saved.__struct_fields__[1:])
    bases = {name: np.ascontiguousarray(basis) for name, basis in named if basis is not None}
    data = save(bases, {"ialg": msgspec.json.encode(saved.fitted).decode()})
    write_atomically(folder / f"{saved.fitted.name}.safetensors", data)


def _read(path: Path) -> Saved:
    try:
        with safe_open(path, "np") as file:
            fitted = msgspec.json.decode((file.metadata() or {}).get("ialg", ""), type=Fitted)
            names = Saved.__struct_fields__[1 : 1 + max(len(file.keys()), 2)]
            bases = [file.get_tensor(name).astype(np.float32) for name in names]
    except (SafetensorError, OSError, TypeError, msgspec.MsgspecError) as error:
        raise InputError(f"{path} is damaged or unreadable: {error}.") from error
    shape = len(fitted.layers), *bases[0].shape[1:2], fitted.rank
    if not fitted.rank or any(basis.ndim != 3 or basis.shape != shape for basis in bases):
        raise InputError(f"{path} is damaged: its bases have the wrong shape.")
    if not all(np.allclose(b.swapaxes(1, 2) @ b, np.eye(fitted.rank), atol=1e-4) for b in bases):
        raise InputError(f"{path} is damaged: its basis is not orthonormal.")
    return Saved(fitted, *bases)
