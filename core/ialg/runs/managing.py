"""Renaming and deleting the user's runs, and folders of them such as a sweep's."""

import os
from contextlib import suppress
from pathlib import Path

from ialg.errors import InputError
from ialg.files import writing
from ialg.runs import places
from ialg.runs.folder import MANIFEST, METRICS, PARENT_METRICS, RESUME, STATUS, STOP, TASK_FILES
from ialg.runs.lock import LEASE, LOCK, is_locked

_FILES = (METRICS, PARENT_METRICS, RESUME, STATUS, STOP, LOCK, f"{LEASE}.*")
_FOLDERS = {
    **dict.fromkeys(("steps", "given", "subspaces"), "*.safetensors*"),
    TASK_FILES: "*",
    "tensorboard": "events.out.*",
}


def own_runs(path: Path) -> list[Path]:
    """The run in this folder, or those directly inside it, if the user may change them now."""
    runs = [path] if (path / MANIFEST).is_file() else places.runs_in(path)
    if not runs:
        raise InputError(f"{path} is not a run of ialg's trainer, so it is left as it is.")
    for run in runs:
        if run.name in places.SHIPPED_NAMES and run.resolve().parent == places.SHIPPED.resolve():
            raise InputError(f"{run.name} is shipped with ialg, and stays as it is.")
        if is_locked(run):
            raise InputError(f"{run.name} is training. Stop it first.")
    return runs


def rename(path: Path, name: str) -> Path:
    own_runs(path)
    if not name.isprintable() or name in ("", ".", "..") or os.sep in name:
        raise InputError(f"{name[:80]!r} cannot be a folder's name.")
    if name in places.SHIPPED_NAMES:
        raise InputError(f"{name} is the name of a shipped run. Choose another.")
    with writing(new := path.with_name(name)):
        if os.path.lexists(new):
            raise InputError(f"{new} already exists.")
        return path.rename(new)


def delete(path: Path) -> bool:
    """Remove what ialg wrote. Say whether the folder has gone: a user's own files keep it there."""
    for run in own_runs(path):
        if run.is_symlink():
            with writing(run):
                run.unlink()
            continue
        folders = [run / name for name in _FOLDERS if not (run / name).is_symlink()]
        files = [file for folder in folders for file in folder.glob(_FOLDERS[folder.name])]
        files += (file for pattern in _FILES for file in run.glob(pattern))
        with writing(run):
            for file in (*files, run / MANIFEST):  # last, so that a failure leaves it in the list
                if not file.is_dir():
                    file.unlink()
        for folder in (*folders, run):
            with suppress(OSError):
                folder.rmdir()
    with suppress(OSError):
        path.rmdir()
    return not path.exists()
