"""Real text: a user's file or folder, or what comes with Python. Its last tenth is held out.

A run records the text's digest. The text is read again only to train or to measure, and it is used
only if it is that very text. So a run cannot make its reader show any other file.
"""

import os
import platform
import re
import sysconfig
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Self
lazy from pydoc_data.topics import topics

import numpy as np

from ialg import limits
from ialg.errors import InputError
from ialg.files import read_bytes, read_text, user_path
from ialg.task import Ints

STDLIB, MANUAL = "stdlib", "manual"
FEWEST_BYTES = 10_000
_MOST_FILES = 100_000
_NOT_STDLIB = {"site-packages", "dist-packages"}
_TESTS = {"test", "tests", "idle_test"}  # many installations lack them
_GENERATED = {"encodings", "pydoc_data"}  # tables of characters, and the manual
# These hold the machine's paths.
_OF_THE_BUILD = re.compile(r"(_sysconfigdata.*|python-config)\.py$")
_SKIPPED_TOKENS = 4  # at each end of a piece of text, where the cut may have split a word

type Encode = Callable[[str], Ints]


@dataclass(frozen=True, eq=False)
class Corpus:
    name: str  # what reads it again: `stdlib`, `manual` or an absolute path
    about: str
    data: bytes  # UTF-8, with \n for line ends

    @classmethod
    def read(cls, name: str) -> Self:
        python = f"Python {platform.python_version()}"
        if name == STDLIB:
            root = Path(sysconfig.get_path("stdlib"))
            found = _files(root, _NOT_STDLIB | _TESTS | _GENERATED)
            files = [f for f in found if f.suffix == ".py" and not _OF_THE_BUILD.search(str(f))]
            about, data = f"the standard library of {python}", _joined(root, files, _source_of)
        elif name == MANUAL:
            about, data = f"the language reference of {python}", "\n".join(topics.values()).encode()
        else:
            path = Path(os.path.abspath(user_path(name)))  # noqa: PTH100
            name, (about, data) = str(path), _read_path(path)
        if len(data) < FEWEST_BYTES:
            raise InputError(
                f"{name} is too short: it needs at least {FEWEST_BYTES:,} bytes of text."
            )
        return cls(name, about, data)

    @classmethod
    def read_again(cls, name: str, digest: str) -> Self:
        """The text that a run was started on, or a message that says nothing of any other."""
        if not digest:
            raise InputError("This run records no digest of its text, so the text is not read.")
        if name in (STDLIB, MANUAL):
            changed = InputError(
                f"This Python's {name} is not the one that this run was started on."
            )
        elif Path(name).exists():
            changed = InputError(f"{name[:200]} is not the text that this run was started on.")
        else:
            raise InputError(
                f"This run's text is not at {name[:200]}. Put it back. "
                "The curves and the head scores do not need it."
            )
        try:
            corpus = cls.read(name)
        except InputError:
            raise changed from None
        if corpus.digest != digest:
            raise changed
        return corpus

    @property
    def notice(self) -> str:
        """The credit and the licence that go with excerpts of Python's own text."""
        if self.name not in (STDLIB, MANUAL):
            return ""
        credit = (
            f"The passages beside this file are unchanged excerpts of {self.about}.\n"
            "Copyright (c) 2001 Python Software Foundation; All Rights Reserved.\n"
            "They are under Python's licence. It, and the notices of the software that Python\n"
            "incorporates, are at https://docs.python.org/3/license.html.\n"
        )
        licence = Path(sysconfig.get_path("stdlib"), "LICENSE.txt")
        return credit + (f"\n{licence.read_text('utf-8')}" if licence.is_file() else "")

    @cached_property
    def digest(self) -> str:
        return sha256(self.data).hexdigest()

    @cached_property
    def training(self) -> bytes:
        return self.data[: len(self.data) * 9 // 10]

    @cached_property
    def held_out(self) -> bytes:
        return self.data[len(self.data) * 9 // 10 :]


def _read_path(path: Path) -> tuple[str, bytes]:
    if path.is_dir():
        files = list(_files(path, set()))
        if sum(file.stat().st_size for file in files) > limits.FILE_BYTES:
            raise InputError(f"{path} holds more than the limit of {limits.FILE_BYTES >> 20} MiB.")
        texts = [file for file in files if not _is_binary(file)]
        about = f"{len(texts):,} of the {len(files):,} files in {path.name}"
        return about, _joined(path, texts, _text_of)
    if not path.is_file():
        raise InputError(f"There is no text at {path}: it is neither a plain file nor a folder.")
    # The kernel's own files have no size, and reading them can block.
    return path.name, _text_of(path) if path.stat().st_size else b""


def _files(root: Path, left_out: set[str]) -> Iterator[Path]:
    """The plain files that hold something, except hidden ones and those of runs."""

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error

    seen = 0
    for folder, folders, names in os.walk(root, onerror=refuse):
        seen += len(folders) + len(names)
        if seen > _MOST_FILES:
            raise InputError(f"{root} holds more than the limit of {_MOST_FILES:,} files.")
        if "run.toml" in names:
            folders.clear()
            continue
        folders[:] = [name for name in folders if name[0] != "." and name not in left_out]
        files = (Path(folder, name) for name in names if name[0] != ".")
        yield from (file for file in files if file.is_file() and file.stat().st_size)


def _is_binary(file: Path) -> bool:
    data = read_bytes(file, limits.FILE_BYTES)
    return b"\0" in data and not data.startswith((BOM_UTF16_LE, BOM_UTF16_BE))


def _joined(root: Path, files: list[Path], read: Callable[[Path], bytes]) -> bytes:
    """Shuffled by their names alone, so that the same files are held out wherever they are."""
    order = sorted(files, key=lambda file: sha256(os.fsencode(file.relative_to(root))).digest())
    return b"\n".join(map(read, order))


def _text_of(file: Path) -> bytes:
    text = read_text(file, limits.FILE_BYTES)
    if "\0" in text:  # UTF-16 without a byte order mark passes for UTF-8
        raise InputError(f"{file} holds zero bytes, so it is not UTF-8 text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n").encode()


def _source_of(file: Path) -> bytes:
    try:
        return _text_of(file)
    except InputError:  # a module may declare another encoding
        return b""


def excerpts(data: bytes, encode: Encode, rng: np.random.Generator, n: int, length: int) -> Ints:
    """[n, length]: the tokens from random places in a text. Only those places are tokenised."""
    rows = np.empty((n, length), np.int32)
    for row, place in zip(rows, rng.integers(0, len(data), n).tolist(), strict=True):
        size = 4 * (length + 2 * _SKIPPED_TOKENS)
        while True:
            start = max(min(place, len(data) - size), 0)
            tokens = encode(data[start : start + size].decode(errors="ignore"))
            if len(tokens) >= length + 2 * _SKIPPED_TOKENS:
                break
            if size >= len(data):
                raise InputError(f"The text is too short for sequences of {length:,} tokens.")
            size *= 2
        row[:] = tokens[_SKIPPED_TOKENS:][:length]
    return rows
