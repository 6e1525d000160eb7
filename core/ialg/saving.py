"""Writing a file that the user names, without destroying one that they need."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ialg.errors import InputError
from ialg.files import exists, user_path, write_atomically, writing

# A folder that holds the first file is a run or a model, and the patterns are its own files.
_OWN_FILES = {
    "run.toml": (
        *("run.toml", "metrics.jsonl", "status.json", "trainer.lock", "stop", "*.safetensors"),
        *("parent.jsonl", "steps/*", "task/*", "given/*", "subspaces/*", "results/*"),
    ),
    "config.json": (
        *("*config.json", "tokenizer.json", "vocab.*", "merges.txt", "*_tokens*.json"),
        *("trainer_state.json", "*.index.json", "*.safetensors", "*.bin"),
    ),
}


def check_target(path: Path, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse a file that cannot be written, one of `inputs`, or one of a run's or a model's own.

    Call it before the work, to refuse early. An input that names no file is passed over.
    """
    with writing(path):
        target = Path(os.path.realpath(path))
        if not exists(target) and not target.parent.is_dir():
            raise InputError(f"Cannot write {path}: its folder does not exist.")
        if path.is_dir():
            raise InputError(f"Cannot write {path}: it is a folder.")
        if not os.access(path if path.exists() else target.parent, os.W_OK):
            raise InputError(f"Cannot write {path}: it is read-only.")
        owner = _owner(target) or _owner(path.absolute())
    if owner:
        raise InputError(f"{path} is one of the files of {owner}. Save under another name.")
    for given in inputs:
        with suppress(OSError, ValueError):
            if path.is_file() and path.samefile(user_path(given)):
                raise InputError(f"Saving to {path} would overwrite an input. Choose another name.")


def save_file(path: Path, data: bytes, inputs: Iterable[str | Path] = ()) -> None:
    """Links and permissions stay as they are. Where it can be, the file is replaced at once."""
    check_target(path, inputs)
    target = Path(os.path.realpath(path))
    with writing(path):
        sole_name = target.is_file() and target.stat().st_nlink == 1
        if path.exists() and not (sole_name and os.access(target.parent, os.W_OK)):
            path.write_bytes(data)
            return
    write_atomically(target, data)


def _owner(file: Path) -> Path | None:
    for folder in file.parents[:2]:
        within = file.relative_to(folder)
        for marker, patterns in _OWN_FILES.items():
            own = any(within.match(p) and p.count("/") == len(within.parts) - 1 for p in patterns)
            if own and (folder / marker).is_file():
                return folder if marker == "run.toml" or _has_weights(folder) else None
    return None


def _has_weights(folder: Path) -> bool:
    return any(folder.glob("*.safetensors")) or any(folder.glob("pytorch_model*.bin"))
