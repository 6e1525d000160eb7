"""What an induction run reads: copies of random tokens, or a text byte by byte."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from string import ascii_letters, digits
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from ialg import limits
from ialg.errors import InputError
from ialg.induction.corpus import Corpus
from ialg.induction.score import windows
from ialg.probes.repeats import SHORTEST, Alphabet
from ialg.settings import Settings
from ialg.task import Ints

BYTES = 256
JUMP = 0.1
_COMMON = 0.999  # of a text is written in the bytes that random repeats are drawn from

Length = Annotated[int, Meta(ge=SHORTEST, le=limits.CONTEXT)]


class InductionSettings(Settings, frozen=True, kw_only=True):
    length: Length = 64  # of the random repeats that heads are tested on
    score_length: Length | None = None  # of the sequences that give the losses. None is `length`
    jump: Annotated[float, Meta(ge=0, le=1)] = JUMP  # that a copy goes on from a random place
    text: Annotated[str, Meta(max_length=4096, pattern=r"^[^\x00]*$")] = ""  # see Corpus.read
    vocabulary: Annotated[int, Meta(gt=BYTES, le=65_536)] | None = None  # None reads bytes
    # A run fills these in when it starts on a text.
    text_about: Annotated[str, Meta(max_length=4096)] = ""
    text_digest: str = ""
    text_bytes: tuple[Annotated[int, Meta(ge=0, lt=BYTES)], ...] = ()
    kept_digest: str = ""


class Source(ABC):
    what: str  # its held-out sequences are, in words
    example = "quick brown flags quick brow"
    paired = False  # see HeldOut

    def __init__(self, settings: InductionSettings, folder: Path | None) -> None:
        self.settings, self.folder = settings, folder
        self.score_length = settings.score_length or settings.length

    @property
    @abstractmethod
    def vocabulary(self) -> tuple[str, ...]: ...

    @property
    @abstractmethod
    def alphabet(self) -> Alphabet: ...

    @abstractmethod
    def encode(self, text: str) -> Ints: ...

    @abstractmethod
    def draw(self, rng: np.random.Generator, n: int, length: int, *, held_out: bool) -> Ints:
        """[n, length + 1], from the start token on."""

    def resolved(self) -> dict[str, Any]:
        return {}

    def kept_files(self) -> Mapping[str, bytes]:
        return {}


def copies(alphabet: Alphabet, rng: np.random.Generator, n: int, length: int, jump: float) -> Ints:
    """[n, length + 1]: a passage, then copies that go on from a random place with chance `jump`.

    The passage covers the score's early positions and never its late ones. It may reach anywhere
    between, since a model learns to look back only as far as passages have reached.
    """
    early, late = windows(length)
    passages, period = alphabet.passages(rng, n, length, early.stop, late.start)
    t = np.arange(length)
    jumps = (rng.random((n, length)) < jump) & (t >= period)
    latest = np.maximum.accumulate(jumps * t, axis=1)
    offsets = np.take_along_axis(jumps * rng.integers(0, period, (n, length)), latest, 1)
    return alphabet.started(np.take_along_axis(passages, (t + offsets) % period, 1))


class RandomCopies(Source):
    what = "copies of a random passage"
    vocabulary = (*ascii_letters, *digits, "^")  # the last is the start token
    alphabet = Alphabet(len(vocabulary) - 1, np.arange(len(vocabulary) - 1))

    def encode(self, text: str) -> Ints:
        """Among random letters and digits, spaces mean nothing."""
        *known, start = self.vocabulary
        symbols = "".join(text.split()).removeprefix(start)
        if stray := next((symbol for symbol in symbols if symbol not in known), None):
            raise InputError(f"{stray!r} is not a token of this run. Use a-z, A-Z and 0-9.")
        return np.array([known.index(symbol) for symbol in symbols], dtype=np.int64)

    def draw(self, rng: np.random.Generator, n: int, length: int, *, held_out: bool) -> Ints:
        return copies(self.alphabet, rng, n, length, self.settings.jump)


class Text(Source):
    @cached_property
    def corpus(self) -> Corpus:
        """Once a digest is recorded, only that text will do. A stored run must have one."""
        if self.folder is None and not self.settings.text_digest:
            return Corpus.read(self.settings.text)
        return Corpus.read_again(self.settings.text, self.settings.text_digest)

    def resolved(self) -> dict[str, Any]:
        if self.settings.jump != JUMP:
            raise InputError("task.jump shapes copies of random tokens, and this run reads a text.")
        self.corpus = corpus = Corpus.read(self.settings.text)
        return {"text": corpus.name, "text_about": corpus.about, "text_digest": corpus.digest}


class ByteText(Text):
    what = "held-out text"
    vocabulary = (*(chr(b) if 32 <= b < 127 else f"\\x{b:02x}" for b in range(BYTES)), "<start>")

    @cached_property
    def alphabet(self) -> Alphabet:
        common = self.settings.text_bytes
        return Alphabet(BYTES, np.unique(common) if common else np.arange(BYTES))

    def encode(self, text: str) -> Ints:
        return np.frombuffer(text.encode(errors="replace"), np.uint8)

    def draw(self, rng: np.random.Generator, n: int, length: int, *, held_out: bool) -> Ints:
        self._check(length)
        part = np.frombuffer(self.corpus.held_out if held_out else self.corpus.training, np.uint8)
        places = rng.integers(0, len(part) - length + 1, (n, 1)) + np.arange(length)
        return self.alphabet.started(part[places].astype(np.int32))

    def resolved(self) -> dict[str, Any]:
        settings = super().resolved()
        self._check(self.score_length)
        part = np.frombuffer(self.corpus.training, np.uint8)
        blocks = np.array_split(part, len(part) // 2**20 + 1)  # bincount widens its input
        counts = np.sum([np.bincount(block, minlength=BYTES) for block in blocks], axis=0)
        order = np.argsort(-counts, kind="stable")
        enough = np.searchsorted(counts[order].cumsum(), _COMMON * len(part)) + 1
        return settings | {"text_bytes": sorted(order[: max(enough, 8)].tolist())}

    def _check(self, length: int) -> None:
        if len(self.corpus.held_out) < 2 * length:
            raise InputError(
                f"{self.corpus.name} is too short for sequences of {length:,} bytes: "
                f"it needs at least {20 * length:,}."
            )
