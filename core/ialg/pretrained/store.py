"""Where a pretrained model's files are: in a folder, or at a revision on the Hugging Face Hub.

What is on this machine is used without the network.
"""

import fnmatch
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

lazy from huggingface_hub import (
    HfApi,
    errors,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
lazy from huggingface_hub.errors import HFValidationError
lazy from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

from ialg import limits
from ialg.errors import InputError
from ialg.files import read_bytes, user_path, write_atomically
from ialg.runs.places import data_folder

CONFIG = "config.json"
TOKENIZERS = ("tokenizer.json", "tokenizer.model", "merges.txt")  # any one makes a tokenizer
# Fetched in this order, so that an interrupted download does not pass for a tokenizer.
_TOKENIZER_FILES = ("tokenizer_config.json", "*_tokens*.json", "vocab.json", *TOKENIZERS)
_WEIGHTS = {  # in order of preference: one file, and the shards and index that stand in for it
    "model.safetensors": ("model.safetensors*", "model-*.safetensors"),
    "pytorch_model.bin": ("pytorch_model.bin*", "pytorch_model-*.bin"),
}


class Absent(InputError):
    """The model's files are not all on this machine, and were not to be downloaded."""


class NoSeries(InputError):
    """What was named as a run can be opened only as a single pretrained model."""


def read_json(path: Path, limit: int = 16 * limits.SMALL_FILE_BYTES) -> dict[str, Any]:
    try:
        table = json.loads(read_bytes(path, limit))  # unlike msgspec, it reads a logged NaN
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error
    if not isinstance(table, dict):
        raise InputError(f"{path} does not hold a JSON object.")
    return table


def has_weights(folder: Path) -> bool:
    """Whether a folder holds a config and every file of the weights."""

    def whole(name: str) -> bool:
        if not (index := folder / f"{name}.index.json").is_file():
            return (folder / name).is_file()
        try:
            shards = set(read_json(index)["weight_map"].values())
            return all((folder / shard).is_file() for shard in shards)
        except InputError, KeyError, AttributeError, TypeError:  # it may be half written
            return False

    return (folder / CONFIG).is_file() and any(map(whole, _WEIGHTS))


def has_tokenizer(folder: Path) -> bool:
    return any((folder / name).is_file() for name in TOKENIZERS)


def stamps(folder: Path) -> tuple[object, ...]:
    """Changes whenever a file in the folder does, even one that keeps its modification time."""
    files = ((file.name, file.stat()) for file in sorted(folder.iterdir()) if file.is_file())
    return tuple((name, stat.st_ino, stat.st_ctime_ns, stat.st_size) for name, stat in files)


@dataclass(frozen=True)
class Folder:
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def settings(self) -> Path:
        """The folder with the config."""
        if not (self.path / CONFIG).is_file():
            raise InputError(f"{self} is not a Hugging Face model's folder: it has no {CONFIG}.")
        return self.path

    def tokenizer(self) -> Path:
        """A Trainer's checkpoint may leave the tokenizer to the folder above it."""
        in_series = self.path.name[-1:].isdecimal()
        for folder in (self.path, self.path.parent) if in_series else (self.path,):
            if has_tokenizer(folder):
                return folder
        raise InputError(f"{self} has no tokenizer. Save one there, with `save_pretrained`.")

    def weights(self) -> Path:
        return self.path

    def file(self, name: str) -> Path | None:
        return self.path / name if (self.path / name).is_file() else None

    def is_local(self) -> bool:
        return True

    def download_bytes(self) -> int:
        return 0


@dataclass(frozen=True)
class Revision:
    """Its small files are fetched before its weights, so a model can be refused in between."""

    name: str
    revision: str = "main"

    def __str__(self) -> str:
        return self.name if self.revision == "main" else f"{self.name}@{self.revision}"

    def settings(self) -> Path:
        if folder := self._cached():
            return folder
        _size(self, CONFIG)  # with no network this fails at once, and a download tries for 25 s
        return self._fetch([CONFIG])

    def tokenizer(self) -> Path:
        """Main's, if it has none. It is fetched before the weights, so then that is known."""
        folder = self.settings()
        if not has_tokenizer(folder) and (self.revision == "main" or not has_weights(folder)):
            folder = self._fetch(_matching(self, _TOKENIZER_FILES))
        if has_tokenizer(folder):
            return folder
        if self.revision == "main":
            raise InputError(f"{self} has no tokenizer.")
        return Revision(self.name).tokenizer()

    def file(self, name: str) -> Path | None:
        """One that it may lack, or that may be out of reach."""
        if not (path := self.settings() / name).is_file():
            with suppress(InputError):
                path = self._fetch(_matching(self, (name,))) / name
        return path if path.is_file() else None

    def weights(self) -> Path:
        if has_weights(folder := self.settings()):
            return folder
        return self._fetch(self._weight_files())

    def is_local(self) -> bool:
        folder = self._cached()
        return folder is not None and has_weights(folder) and has_tokenizer(folder)

    def download_bytes(self) -> int:
        """The size of the weights, unless they are here. Then the Hub is not asked."""
        folder = self._cached()
        if folder and has_weights(folder):
            return 0
        return sum(_size(self, file) for file in self._weight_files())

    def _cached(self) -> Path | None:
        config = try_to_load_from_cache(self.name, CONFIG, revision=self.revision)
        return Path(config).parent if isinstance(config, str) else None

    def _weight_files(self) -> list[str]:
        for patterns in _WEIGHTS.values():
            if files := _matching(self, patterns):
                return files
        raise InputError(f"{self} has neither {' nor '.join(_WEIGHTS)}.")

    def _fetch(self, files: list[str]) -> Path:
        """The config comes too, so that the files are all of one commit."""
        with asking_hub(str(self)):
            paths = [
                hf_hub_download(self.name, f, revision=self.revision) for f in (*files, CONFIG)
            ]
        return Path(paths[-1]).parent


Source = Folder | Revision


def _matching(revision: Revision, patterns: tuple[str, ...]) -> list[str]:
    return [file for pattern in patterns for file in fnmatch.filter(_listing(revision), pattern)]


@cache
def _listing(revision: Revision) -> list[str]:
    with asking_hub(str(revision)):
        info = HfApi().model_info(revision.name, revision=revision.revision)
    return [file.rfilename for file in info.siblings or () if "/" not in file.rfilename]


@cache
def _size(revision: Revision, file: str) -> int:
    with asking_hub(str(revision)):
        url = hf_hub_url(revision.name, file, revision=revision.revision)
        return get_hf_file_metadata(url).size or 0


@cache
def revisions(name: str) -> tuple[str, ...]:
    """A model's branches and tags. Where the Hub cannot say, those that it gave last time."""
    kept = data_folder() / "hub" / name / "revisions.json"
    try:
        with asking_hub(name):
            refs = HfApi().list_repo_refs(name)
    except InputError:
        if kept.is_file():
            return tuple(read_json(kept))
        Revision(name).settings()  # which says why, if the model itself is out of reach
        raise NoSeries(
            f"The Hugging Face Hub did not list the revisions of {name}. "
            f"Open one with --model {name}@REVISION."
        ) from None
    commits = {ref.name: ref.target_commit for ref in (*refs.branches, *refs.tags)}
    with suppress(InputError, OSError):
        kept.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(kept, json.dumps(commits).encode())
    return tuple(commits)


def as_folder(name: str) -> Path | None:
    path = user_path(name)
    return path.resolve() if name and path.is_dir() else None


def is_hub_name(name: str) -> bool:
    try:
        validate_repo_id(name)
    except HFValidationError:
        return False
    return True


def names_a_model(name: str) -> bool:
    """Whether it is a model's folder, or has the form OWNER/MODEL or MODEL@REVISION and no path."""
    if folder := as_folder(name):
        return (folder / CONFIG).is_file()
    model, at, _ = name.partition("@")
    owner, slash, _ = model.partition("/")
    return bool(at or slash) and as_folder(owner) is None and is_hub_name(model)


def locate(name: str) -> Source:
    """A folder, a name on the Hub, or NAME@REVISION."""
    if folder := as_folder(name):
        return Folder(folder)
    model, at, revision = name.partition("@")
    if not is_hub_name(model) or (at and not revision):
        raise InputError(f"There is no model at {name[:200]!r}: it is not a folder.")
    return Revision(model, revision or "main")


@contextmanager
def asking_hub(name: str) -> Iterator[None]:
    """Turns what goes wrong on the Hub into a message."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the Hub's client passes on those of its HTTP library
        raise InputError(f"Cannot load the model {name[:200]}: {_cause(error)}") from error


def _cause(error: BaseException) -> str:
    causes = {  # a GatedRepoError is also a RepositoryNotFoundError, so it goes first
        errors.GatedRepoError: "it is gated. Accept its terms on its page on the Hugging Face Hub, "
        "then log in with `hf auth login` or set HF_TOKEN.",
        errors.RevisionNotFoundError: "the Hugging Face Hub has no such revision of it.",
        errors.RepositoryNotFoundError: "there is no such folder, and the Hugging Face Hub shows "
        "you no such model.",
        errors.RemoteEntryNotFoundError: f"it lacks {CONFIG}, or a file of its weights.",
    }
    for link in (error, error.__cause__):
        for kind, cause in causes.items():
            if isinstance(link, kind):
                return cause
    return (
        "its files are not all on this machine, and the Hugging Face Hub did not serve them. "
        f"Check the name and the network, or give a folder that holds them. ({first_line(error)})"
    )


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300]
