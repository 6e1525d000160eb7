"""A user's text as training data, byte by byte. Its last tenth is held out.

A run records the text's digest. The file is read again only to train or to measure, and what it
holds is used only if it is that very text. So a run cannot make its reader show any other file.
"""

import os
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Self

import numpy as np

from ialg import limits
from ialg.errors import InputError
from ialg.files import read_text
from ialg.task import Ints

START = 256
VOCABULARY = (*(chr(b) if 32 <= b < 127 else f"\\x{b:02x}" for b in range(START)), "<start>")
FEWEST_BYTES = 10_000
_COMMON = 0.999  # of the text is written in the bytes that random repeats are drawn from


@dataclass(frozen=True, eq=False)
class Corpus:
    path: Path
    data: bytes

    @classmethod
    def read(cls, name: str, least: int = FEWEST_BYTES) -> Self:
        path = Path(os.path.abspath(os.path.expanduser(name)))  # noqa: PTH100, PTH111
        if not os.path.isfile(path):  # noqa: PTH113 (Path's raises on a name that is too long)
            raise InputError(f"There is no text at {path}: it is missing, or not a plain file.")
        # The size comes first, since the kernel's own files have none, and reading them can block.
        text = read_text(path, limits.FILE_BYTES) if path.stat().st_size >= least else ""
        if "\0" in text:  # UTF-16 without a byte order mark passes for UTF-8
            raise InputError(f"{path} holds zero bytes, so it is not UTF-8 text. Save it as UTF-8.")
        data = text.replace("\r\n", "\n").replace("\r", "\n").encode()
        if len(data) < least:
            raise InputError(f"{path} is too short: it needs at least {least:,} bytes of text.")
        return cls(path, data)

    @classmethod
    def read_again(cls, name: str, digest: str) -> Self:
        """The text that a run was started on, or a message that says nothing of any other."""
        if not os.path.isfile(name):  # noqa: PTH113
            raise InputError(
                f"This run's text is not at {name[:200]}. Put it back, or correct task.text in "
                "its run.toml. The curves and the head scores do not need it."
            )
        changed = InputError(f"{name[:200]} is not the text that this run was started on.")
        try:
            corpus = cls.read(name)
        except InputError:
            raise changed from None
        if corpus.digest != digest:
            raise changed
        return corpus

    @property
    def digest(self) -> str:
        return sha256(self.data).hexdigest()

    def common_bytes(self) -> list[int]:
        part = self._part(held_out=False)
        blocks = np.array_split(part, len(part) // 2**20 + 1)  # bincount widens its input
        counts = np.sum([np.bincount(block, minlength=START) for block in blocks], axis=0)
        order = np.argsort(-counts, kind="stable")
        enough = np.searchsorted(counts[order].cumsum(), _COMMON * len(part)) + 1
        return sorted(order[: max(enough, 8)].tolist())

    def check(self, length: int) -> None:
        if len(self._part(held_out=True)) < 2 * length:
            raise InputError(
                f"{self.path} is too short for sequences of {length:,} bytes: "
                f"it needs at least {20 * length:,}."
            )

    def excerpts(self, rng: np.random.Generator, n: int, length: int, *, held_out: bool) -> Ints:
        """[n, length + 1]: the start token, then bytes from a random place."""
        self.check(length)
        part = self._part(held_out)
        places = rng.integers(0, len(part) - length + 1, (n, 1)) + np.arange(length)
        return np.pad(part[places].astype(np.int32), ((0, 0), (1, 0)), constant_values=START)

    def _part(self, held_out: bool) -> Ints:
        everything, cut = np.frombuffer(self.data, np.uint8), len(self.data) * 9 // 10
        return everything[cut:] if held_out else everything[:cut]
