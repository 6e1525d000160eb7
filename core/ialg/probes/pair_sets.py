"""Counterfactual pairs of any mix of lengths: a task's own, or a user's file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path

import numpy as np

from ialg.errors import InputError, unknown
from ialg.files import user_path
from ialg.probes.prompts import (
    PromptFile,
    Row,
    at_line,
    by_length,
    checked,
    span_names,
    spans_of,
    to_batch,
)
from ialg.records import Record, read_records
from ialg.task import Ints, Pairs, Task

_COLUMNS = ("base", "source", "answer", "source_answer")

type Picks = list[tuple[int, Ints]]  # some groups' numbers, each with some of its rows


@dataclass(frozen=True, eq=False)
class PairSet:
    name: str
    about: str  # where they come from, in words
    groups: tuple[Pairs, ...]  # each of one length, shortest first
    rows: tuple[Ints, ...]  # for each group, its pairs' places in the set
    drawn: bool = False  # by a task, which can draw more
    file: PromptFile | None = None  # the bases by place, where a user wrote them
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return sum(map(len, self.groups))

    @staticmethod
    def of(pairs: Pairs, name: str, *, drawn: bool = False) -> PairSet:
        if pairs.base.tokens.shape != pairs.source.tokens.shape or len(pairs.base) != len(pairs):
            raise InputError("Each pair needs a base, a source of the same length, and a target.")
        return PairSet(name, pairs.base.about, (pairs,), (np.arange(len(pairs)),), drawn)

    @property
    def targets(self) -> Ints:
        """Through the groups in turn."""
        return np.concatenate([pairs.targets for pairs in self.groups])

    @property
    def digest(self) -> str:
        """Names their content."""
        content = sha256()
        for pairs in self.groups:
            arrays = pairs.base.tokens, pairs.source.tokens, pairs.targets
            for array in (*arrays, *pairs.base.spans.values()):
                content.update(repr(array.shape).encode() + array.astype(np.int32).tobytes())
        return content.hexdigest()[:16]

    def halves(self, seed: int = 0) -> tuple[PairSet, PairSet]:
        """A split that does not depend on their order. A pair stays with its copies and reverse."""
        sides = [[pairs.base.tokens, pairs.source.tokens] for pairs in self.groups]

        def half(kept: Picks) -> PairSet:
            groups = tuple(self.groups[i][at] for i, at in kept)
            return replace(self, groups=groups, rows=tuple(self.rows[i][at] for i, at in kept))

        first, second = split_by_content(sides, seed, f"pairs or more, and {self.name}")
        return half(first), half(second)


def split_by_content(groups: Sequence[Sequence[Ints]], seed: int, what: str) -> tuple[Picks, Picks]:
    """Each half's rows, shuffled. A group holds its sides' tokens."""

    def key(sides: tuple[Ints, ...]) -> bytes:
        content = sorted(tokens.astype(np.int32).tobytes() for tokens in sides)
        return sha256(b"%d" % seed + b"".join(content)).digest()

    keys = [list(map(key, zip(*sides, strict=True))) for sides in groups]
    different = sorted({one for its in keys for one in its})
    if len(different) < 2:
        raise InputError(f"This needs two different {what} has one.")

    def half(chosen: set[bytes]) -> Picks:
        rows = (sorted((one, i) for i, one in enumerate(its) if one in chosen) for its in keys)
        return [(group, np.array([i for _, i in at])) for group, at in enumerate(rows) if at]

    return half(set(different[::2])), half(set(different[1::2]))


def names_a_file(name: str, task: Task) -> bool:
    """A task's own name wins. Write `./copy` for a file of that name."""
    if name in task.pair_names:
        return False
    if os.path.lexists(user_path(name)) or set(name) & {".", "/"}:
        return True
    if not task.pair_names:
        raise InputError(f"There is no file {name[:80]!r}, and this task has no pairs of its own.")
    raise unknown("kind of pair, or file,", name, task.pair_names)


def read_pairs(path: Path, task: Task) -> PairSet:
    records = read_records(path, _COLUMNS[:2])
    if records is None:
        raise InputError(
            f"{path} is not a file of pairs. Write JSON Lines, or CSV with a header, with the "
            f"columns {', '.join(_COLUMNS)}."
        )
    return pairs_from(records, task, str(path))


def pairs_from(records: Sequence[Record], task: Task, origin: str) -> PairSet:
    bases, sources, targets = [], [], []
    for record in records:
        with at_line(record.line, origin):
            if missing := [column for column in _COLUMNS if column not in record.cells]:
                raise InputError(f"it has no `{missing[0]}`. A pair needs {', '.join(_COLUMNS)}.")
            *texts, answer, source_answer = (record.cells[column] for column in _COLUMNS)
            answers = answer, source_answer, record.cells.get("target", source_answer)
            (base, source), tokens = task.read_prompts(texts, answers)
            if len(checked(base, "base").tokens) != len(checked(source, "source").tokens):
                raise InputError(
                    f"its base has {len(base.tokens):,} tokens and its source "
                    f"{len(source.tokens):,}, so their positions cannot be aligned."
                )
            spans = spans_of(record, base)
            bases.append(Row(record, base, tokens[0], spans))
            sources.append(Row(record, source, tokens[1], spans))
            targets.append(tokens[2])

    name, about = Path(origin).name, described(f"{len(records):,} pairs in {origin}", task)
    places, named = by_length(bases), (task, name, about, span_names(bases))
    groups = tuple(
        Pairs(
            to_batch([bases[i] for i in same], *named),
            to_batch([sources[i] for i in same], *named),
            np.array([targets[i] for i in same]),
        )
        for same in places
    )
    notes = [*task.doubts([side for pairs in groups for side in (pairs.base, pairs.source)])]
    if alike := sum(int((p.base.answers == p.source.answers).sum()) for p in groups):
        notes.append(f"In {alike:,} of the pairs both answers are the same, so logit-diff is 0.")
    if alike := sum(int((p.base.tokens == p.source.tokens).all(1).sum()) for p in groups):
        notes.append(f"In {alike:,} of the pairs the source is the base, so patches do nothing.")
    file = PromptFile(origin, bases, task, sources)
    return PairSet(name, about, groups, tuple(places), file=file, notes=tuple(notes))


def described(prompts: str, task: Task) -> str:
    """With what the task adds to a user's text, such as a start token."""
    return f"{prompts}, {task.prompt_note}" if task.prompt_note else prompts
