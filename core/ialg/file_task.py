"""The `files` task: sequences that the user brings, one a line, with the answer last."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import safetensors.numpy
from msgspec import Meta

from ialg import limits
from ialg.errors import InputError, Unattainable, unknown
from ialg.files import read_bytes, read_text, user_path
from ialg.sampled_task import SampledTask
from ialg.settings import Settings, convert
from ialg.task import Batch, Ints, TrainBatch
from ialg.tasks import RESERVED

_SUMMARY, _TRAIN, _TESTS = "files.json", "train.safetensors", "tests.safetensors"
_MOST_TOKENS = 262_144  # in a vocabulary
_SPARE = 512
_FileName = Annotated[str, Meta(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f]")


class FileSettings(Settings, frozen=True, kw_only=True):
    train: _FileName
    tests: Annotated[dict[str, _FileName], Meta(min_length=1, max_length=32)]
    digest: str = ""  # of the files' sequences. A run fills it in


class TestFile(msgspec.Struct, frozen=True):
    lines: int
    in_training: int  # lines that the training file has too
    new_tokens: int  # lines with a token that the training file lacks
    usual_length: int  # of most of its prompts


class Summary(msgspec.Struct, frozen=True):
    """All that opening a run needs."""

    vocabulary: tuple[str, ...]
    longest: int  # training prompt
    answers: int  # different ones
    commonest_answer: int  # in training
    tests: dict[str, TestFile]
    digests: dict[str, str]  # of the other kept files


@dataclass(frozen=True, eq=False)
class Lines:
    """Sequences of several lengths, end to end."""

    tokens: Ints
    sizes: Ints  # [line], counting the answer

    @cached_property
    def ends(self) -> Ints:
        return np.cumsum(self.sizes, dtype=np.int64)

    def padded(self, rows: Ints, size: int) -> Ints:
        """[row, size]. After its end, a line repeats its answer."""
        ends = self.ends[rows, None]
        places = np.minimum(ends - self.sizes[rows, None] + np.arange(size), ends - 1)
        return np.asarray(self.tokens[places], np.int64)


class FileTask(SampledTask):
    """A run keeps its own copy of the sequences, and never reads the user's files again."""

    Options = FileSettings
    options: FileSettings

    def __init__(self, table: Mapping[str, Any]) -> None:
        super().__init__(table)
        self.mechanisms = tuple(self.options.tests)
        for name in self.mechanisms:
            if name in RESERVED or not re.fullmatch(r"\w[\w -]{0,39}", name):
                raise InputError(
                    f"A test cannot be called {name[:80]!r}. Use up to 40 letters, digits, "
                    f"- and _, and none of: {', '.join(RESERVED)}."
                )

    @classmethod
    def beside(cls, table: Mapping[str, Any], folder: Path) -> dict[str, Any]:
        def found(file: Any) -> Any:
            there = isinstance(file, str) and file and (folder / file).exists()
            return str(folder / file) if there else file

        moved = {key: found(file) if key == "train" else file for key, file in table.items()}
        if isinstance(tests := table.get("tests"), dict):
            moved["tests"] = {name: found(file) for name, file in tests.items()}
        return moved

    @classmethod
    def inherited(
        cls, table: Mapping[str, Any], parents: Mapping[str, Any], changed: bool
    ) -> tuple[Mapping[str, Any], bool]:
        """A fork that names any file reads them all anew."""
        if not changed:
            return table, True
        stale = table.get("digest") == parents.get("digest")
        return {**table, "digest": ""} if stale else table, False

    @cached_property
    def vocabulary(self) -> tuple[str, ...]:  # type: ignore[override]
        return self._summary.vocabulary

    @cached_property
    def usual_length(self) -> int:  # type: ignore[override]
        return self._summary.tests[self.mechanisms[0]].usual_length

    @property
    def training_length(self) -> int:
        return max(self._summary.longest, 2)

    @cached_property
    def chance(self) -> float:
        return 1 / self._summary.answers

    @cached_property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        notes = []
        for name, test in self._summary.tests.items():
            lines = f"of the {test.lines:,} lines of {name}"
            notes.append(f"{test.in_training:,} {lines} also occur in the training file.")
            if test.new_tokens:
                notes.append(f"{test.new_tokens:,} {lines} have a token that training never shows.")
        return tuple(notes)

    def resolved(self) -> dict[str, Any]:
        return {
            "train": str(_path(self.options.train)),
            "tests": {name: str(_path(file)) for name, file in self.options.tests.items()},
            "digest": _digest(self._kept(_SUMMARY)),
        }

    def kept_files(self) -> dict[str, bytes]:
        return {name: self._kept(name) for name in (_SUMMARY, _TRAIN, _TESTS)}

    def check(self, data: Mapping[str, Any], length: int) -> None:
        convert(data, Settings, "data")
        if length < self._summary.longest:
            raise InputError(
                f"A training line has {self._summary.longest:,} tokens before its answer, and "
                f"lengths is {length:,}. Leave the stages out, or make it that long."
            )

    def sample(self, rng: np.random.Generator, n: int, length: int) -> Ints:
        return self.train_batch(rng, {}, n, length).tokens

    def train_batch(
        self, rng: np.random.Generator, data: Mapping[str, Any], n: int, length: int
    ) -> TrainBatch:
        rows = rng.integers(len(self._train.sizes), size=n)
        positions, answer = np.arange(length), self._train.sizes[rows, None] - 2
        tokens = self._train.padded(rows, length + 1)
        return TrainBatch(tokens, positions == answer, scored=positions <= answer)

    def test_groups(self, name: str, n: int, length: int | None, seed: int) -> list[Batch]:
        """The file's lines of that length, or of every length. If there are over `n`, a sample."""
        if name not in self._tests:
            raise unknown("test set", name, self.mechanisms)
        lines, test = self._tests[name], self._summary.tests[name]
        rows = np.random.default_rng(seed).permutation(test.lines)
        if length is not None:
            rows = rows[lines.sizes[rows] == length + 1]
        if not len(rows):
            raise Unattainable(
                f"No line of {name} has {length:,} tokens before its answer. "
                f"Most have {test.usual_length:,}."
            )
        rows = rows[:n]
        about = f"all {test.lines:,} lines of {name}"
        if len(rows) < test.lines:
            chosen = "" if length is None else f" with {length:,} tokens before the answer"
            about = f"{len(rows):,} of the {test.lines:,} lines of {name}{chosen}, seed {seed}"
        if test.in_training:
            about += f" ({test.in_training:,} of its lines also occur in training)"
        return self._groups(name, about, lines, rows)

    def spare_groups(self, length: int) -> list[Batch]:
        """Of that length, if those have every answer that training has."""
        lines = self._train
        answers, rows = lines.tokens[lines.ends - 1], np.flatnonzero(lines.sizes == length + 1)
        if len(np.unique(answers[rows])) < len(np.unique(answers)):
            rows = np.arange(len(answers))
        rows = np.random.default_rng(0).choice(rows, min(len(rows), _SPARE), replace=False)
        return self._groups("train", "lines of the training file", lines, rows)

    def _groups(self, name: str, about: str, lines: Lines, rows: Ints) -> list[Batch]:
        """Not as independent draws, since all of a file's lines may have one answer."""
        sizes = lines.sizes[rows]
        return [
            replace(self.batch(name, about, lines.padded(rows[sizes == size], size)), drawn=False)
            for size in np.unique(sizes).tolist()
        ]

    def test_set(self, name: str, n: int, length: int, seed: int) -> Batch:
        """Of one length. Where that is the task's usual one, each file takes its own."""
        test = self._summary.tests.get(name)
        if test and length == self.usual_length and length + 1 not in self._tests[name].sizes:
            length = test.usual_length
        return self.test_groups(name, n, length, seed)[0]

    def baseline(self, batch: Batch) -> float:
        """Always giving the commonest answer of the training file."""
        return float((batch.answers == self._summary.commonest_answer).mean())

    def split(self, text: str) -> list[str]:
        return unicodedata.normalize("NFC", text).split()

    @cached_property
    def _summary(self) -> Summary:
        content = self._kept(_SUMMARY)
        if self.options.digest not in ("", _digest(content)):
            raise InputError(
                "The sequences have changed since this config was written. "
                "Remove task.digest to train on them as they are now."
                if self.folder is None
                else f"{self.folder / _SUMMARY} is not the file that this run was trained with."
            )
        try:
            summary = msgspec.json.decode(content, type=Summary)
        except msgspec.DecodeError as error:
            raise InputError(f"Cannot read {_SUMMARY}: {error}.") from error
        if summary.tests.keys() != self.options.tests.keys():
            raise InputError(f"This run's tests are {', '.join(summary.tests)}.")
        return summary

    @cached_property
    def _train(self) -> Lines:
        return self._lines(_TRAIN)["train"]

    @cached_property
    def _tests(self) -> dict[str, Lines]:
        return self._lines(_TESTS)

    def _lines(self, file: str) -> dict[str, Lines]:
        content = self._kept(file)
        if _digest(content) != self._summary.digests.get(file):
            raise InputError(f"{Path(self.folder or '', file)} is damaged.")
        arrays = safetensors.numpy.load(content)
        names = (key.removeprefix("sizes/") for key in arrays if key.startswith("sizes/"))
        return {name: Lines(arrays[f"tokens/{name}"], arrays[f"sizes/{name}"]) for name in names}

    def _kept(self, file: str) -> bytes:
        if self.folder is None:
            return self._read[file]
        return read_bytes(self.folder / file, 32 * limits.FILE_BYTES)

    @cached_property
    def _read(self) -> dict[str, bytes]:
        train = _Text.of(self.options.train)
        return _encoded(train, tuple((n, _Text.of(f)) for n, f in self.options.tests.items()))


def _path(file: str) -> Path:
    return user_path(file).absolute()


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()


@dataclass(frozen=True)
class _Text:
    path: Path
    content: str

    @staticmethod
    def of(file: str) -> _Text:
        return _Text(_path(file), read_text(_path(file), limits.FILE_BYTES))

    def lines(self) -> list[str]:
        """With single spaces, and sorted, so that nothing depends on the file's order."""
        text = self.content.replace("\r\n", "\n").replace("\r", "\n")
        if control := _CONTROL.search(text):
            number = text.count("\n", 0, control.start()) + 1
            raise InputError(
                f"{self.path}, line {number}: {control[0]!r} is not text. Save it as UTF-8."
            )
        text = unicodedata.normalize("NFC", text.replace("\ufeff", ""))  # joined files have BOMs
        lines = []
        for number, tokens in enumerate(map(str.split, text.split("\n")), 1):
            if len(tokens) == 1:
                raise InputError(
                    f"{self.path}, line {number}: {tokens[0][:80]!r} is a single token. "
                    "A line holds tokens parted by spaces, with the answer last."
                )
            if len(tokens) > limits.CONTEXT:
                raise InputError(
                    f"{self.path}, line {number}: {len(tokens):,} tokens are past the limit of "
                    f"{limits.CONTEXT:,}."
                )
            if tokens:
                lines.append(" ".join(tokens))
        if not lines:
            raise InputError(f"{self.path} holds no sequences.")
        return sorted(lines)


@lru_cache(maxsize=1)  # starting a run makes its task several times
def _encoded(train: _Text, tests: tuple[tuple[str, _Text], ...]) -> dict[str, bytes]:
    """The files that a run keeps."""
    training, testing = train.lines(), {name: text.lines() for name, text in tests}
    trained = _tokens_of(training)
    found = trained.union(*map(_tokens_of, testing.values()))
    if not 2 <= len(found) <= _MOST_TOKENS:
        raise InputError(
            f"A vocabulary has 2 to {_MOST_TOKENS:,} tokens, and these files have {len(found):,}."
        )
    vocabulary = tuple(sorted(found, key=lambda token: (len(token), token)))  # so 9 precedes 10
    ids = {token: index for index, token in enumerate(vocabulary)}
    train_lines = _as_ids(training, ids)
    test_lines = {name: _as_ids(lines, ids) for name, lines in testing.items()}
    kept = {_TRAIN: _packed({"train": train_lines}), _TESTS: _packed(test_lines)}

    answers = [lines.tokens[lines.ends - 1] for lines in (train_lines, *test_lines.values())]
    seen = set(chain(*testing.values())).intersection(training)
    summary = Summary(
        vocabulary=vocabulary,
        longest=int(train_lines.sizes.max()) - 1,
        answers=len(np.unique(np.concatenate(answers))),
        commonest_answer=int(np.bincount(answers[0]).argmax()),
        tests={
            name: TestFile(
                lines=len(lines),
                in_training=sum(line in seen for line in lines),
                new_tokens=sum(not trained.issuperset(line.split()) for line in lines),
                usual_length=int(np.bincount(test_lines[name].sizes).argmax()) - 1,
            )
            for name, lines in testing.items()
        },
        digests={file: _digest(content) for file, content in kept.items()},
    )
    return {_SUMMARY: msgspec.json.encode(summary), **kept}


def _tokens_of(lines: list[str]) -> set[str]:
    return set(chain.from_iterable(map(str.split, lines)))


def _as_ids(lines: list[str], ids: Mapping[str, int]) -> Lines:
    tokens = map(ids.__getitem__, chain.from_iterable(map(str.split, lines)))
    sizes = np.fromiter((line.count(" ") + 1 for line in lines), np.int32, len(lines))
    return Lines(np.fromiter(tokens, np.min_scalar_type(len(ids))), sizes)


def _packed(named: Mapping[str, Lines]) -> bytes:
    arrays = {f"tokens/{name}": lines.tokens for name, lines in named.items()}
    return safetensors.numpy.save(arrays | {f"sizes/{n}": ls.sizes for n, ls in named.items()})
