"""A text in byte-pair tokens. The run keeps the tokenizer and a sample of the held-out text, so
that only training needs the text itself.
"""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from cachetools import LRUCache
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from ialg.errors import InputError
from ialg.files import read_bytes
from ialg.induction.corpus import excerpts
from ialg.induction.sources import BYTES, InductionSettings, Text
from ialg.probes.repeats import Alphabet
from ialg.task import Ints

TOKENIZER, SAMPLE, NOTICE = "tokenizer.json", "held-out.json", "NOTICE.txt"
_KEPT_FILE_BYTES = 64 * 2**20
_PIECE_BYTES = 4096
_TOKENIZER_BYTES = 2**20  # of the training text, spread over it. More changes few of the merges
_PASSAGES = 128
_BYTES_A_TOKEN = 16  # that a passage allows for. A token has about 3
_FITTED: LRUCache[tuple[str, int], bytes] = LRUCache(4)


class Sample(msgspec.Struct, frozen=True):
    common: list[int]  # the more frequent half of the tokens, which random repeats are drawn from
    passages: list[str]


def _spread(data: bytes, count: int, size: int) -> list[str]:
    """Up to `count` pieces of about `size` bytes, evenly spaced, or all of a short text."""
    if len(data) < 2 * size:
        return [data.decode(errors="ignore")]
    starts = np.linspace(0, len(data) - size, min(count, len(data) // size)).astype(int)
    return [data[start : start + size].decode(errors="ignore") for start in starts]


def _fit_tokenizer(training: bytes, vocabulary: int) -> bytes:
    """As GPT-2's: every byte is a token, and no merge crosses the start of a word."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=vocabulary - 1,  # the start token comes last, and no text spells it
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    pieces = max(_TOKENIZER_BYTES // _PIECE_BYTES, vocabulary // 4)
    tokenizer.train_from_iterator(_spread(training, pieces, _PIECE_BYTES), trainer)
    return str(tokenizer.to_str()).encode()


@lru_cache(1)
def _byte_of_letter() -> dict[str, int]:
    """The tokenizer spells a printable byte as itself, and the rest as letters from 256 on."""
    letters = sorted(map(ord, pre_tokenizers.ByteLevel.alphabet()))
    printable = [letter for letter in letters if letter < BYTES]
    others = sorted(set(range(BYTES)) - set(printable))
    return dict(zip(map(chr, letters), printable + others, strict=True))


def _digest(files: Mapping[str, bytes]) -> str:
    return sha256(files[TOKENIZER] + files[SAMPLE]).hexdigest()


class BytePairText(Text):
    example = "total = grelvin_mosk + 1\nreturn grelvin_"
    paired = True

    def __init__(self, settings: InductionSettings, folder: Path | None) -> None:
        super().__init__(settings, folder)
        self.what = f"held-out text of {settings.text_about}"

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """A run's own, which a fork keeps whatever text it goes on with."""
        return Tokenizer.from_buffer(self._tokenizer_file)

    @cached_property
    def vocabulary(self) -> tuple[str, ...]:
        ids, byte = self.tokenizer.get_vocab(), _byte_of_letter()
        in_order = sorted(ids, key=ids.__getitem__)
        spelled = (bytes(byte[letter] for letter in token) for token in in_order)
        return (*(token.decode(errors="backslashreplace") for token in spelled), "<start>")

    @cached_property
    def alphabet(self) -> Alphabet:
        return Alphabet(len(self.vocabulary) - 1, np.array(self._sample.common))

    def encode(self, text: str) -> Ints:
        ids = self.tokenizer.encode(text.encode(errors="replace").decode()).ids
        return np.array(ids, dtype=np.int64)

    def draw(self, rng: np.random.Generator, n: int, length: int, *, held_out: bool) -> Ints:
        if not held_out:
            return self.alphabet.started(
                excerpts(self.corpus.training, self.encode, rng, n, length)
            )
        passages = self._sample.passages
        picked = [self.encode(passages[i]) for i in rng.permutation(len(passages))[:n]]
        if (most := min(map(len, picked))) < length:
            raise InputError(
                f"This run's held-out text allows sequences of {most:,} tokens, not {length:,}."
            )
        rows = np.empty((n, length), np.int32)
        for i, row in enumerate(rows):
            tokens = picked[i % len(picked)]
            row[:] = tokens[rng.integers(0, len(tokens) - length + 1) :][:length]
        return self.alphabet.started(rows)

    def resolved(self) -> dict[str, Any]:
        settings = super().resolved()
        size = len(self.vocabulary)  # less than was asked, if a short text runs out of pairs
        if self.folder is not None and size != self.settings.vocabulary:
            raise InputError("task.vocabulary cannot change once a model has learned its tokens.")
        if size != self.settings.vocabulary:
            raise InputError(f"This text has only {size:,} tokens to learn. Lower task.vocabulary.")
        return settings | {"kept_digest": _digest(self.kept_files())}

    def kept_files(self) -> Mapping[str, bytes]:
        size = _BYTES_A_TOKEN * self.score_length
        passages = [
            passage
            for passage in _spread(self.corpus.held_out, _PASSAGES, size)
            if len(self.encode(passage)) >= self.score_length
        ]
        if not passages:
            raise InputError(
                f"{self.corpus.name} is too short: its last tenth is held out, and must have "
                f"{self.score_length:,} tokens in a row."
            )
        seen = [self.encode(piece) for piece in _spread(self.corpus.training, 128, 2048)]
        counts = np.bincount(np.concatenate(seen))
        common = np.argsort(-counts, kind="stable")[: len(self.vocabulary) // 2]
        sample = Sample(sorted(common[counts[common] > 0].tolist()), passages)
        files = {TOKENIZER: self._tokenizer_file, SAMPLE: msgspec.json.encode(sample)}
        return files | ({NOTICE: notice.encode()} if (notice := self.corpus.notice) else {})

    @cached_property
    def _tokenizer_file(self) -> bytes:
        if self.folder is not None:
            return self._stored[TOKENIZER]
        key = self.corpus.digest, self.settings.vocabulary or 0
        if key not in _FITTED:
            _FITTED[key] = _fit_tokenizer(self.corpus.training, key[1])
        return _FITTED[key]

    @cached_property
    def _sample(self) -> Sample:
        files = self.kept_files() if self.folder is None else self._stored
        return msgspec.json.decode(files[SAMPLE], type=Sample)

    @cached_property
    def _stored(self) -> dict[str, bytes]:
        assert self.folder is not None
        files = {n: read_bytes(self.folder / n, _KEPT_FILE_BYTES) for n in (TOKENIZER, SAMPLE)}
        if _digest(files) != self.settings.kept_digest:
            raise InputError(
                f"The files in {self.folder} are not those that this run started with."
            )
        return files
