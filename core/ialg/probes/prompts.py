"""A user's prompts as a task's tokens, with their answers, labels and marked spans."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ialg import limits
from ialg.errors import InputError
from ialg.files import read_text
from ialg.probes.engine.places import parse_positions
from ialg.probes.engine.positions import spelled_out
from ialg.records import Record, read_records
from ialg.task import Batch, Bools, Ints, Prompt, SequenceFile, Task

PROMPT_COLUMNS = ("prompt", "base")
_ANSWERS = ("answer", "source_answer")


@dataclass(frozen=True, eq=False)
class Row:
    record: Record
    prompt: Prompt
    answer: int  # -1 where there is none
    spans: dict[str, Bools]  # each [position]


@contextmanager
def at_line(line: int, origin: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Line {line} of {origin}: {error}") from None


def checked(prompt: Prompt, column: str) -> Prompt:
    if not 0 < len(prompt.tokens) <= limits.CONTEXT:
        raise InputError(
            f"its {column} has {len(prompt.tokens):,} tokens, and needs 1 to {limits.CONTEXT:,}."
        )
    return prompt


def spans_of(record: Record, prompt: Prompt) -> dict[str, Bools]:
    """A column `@NAME` marks positions (`4:9`, `-1`), or the tokens of a text that occurs once."""
    spans = {}
    for column, cell in record.cells.items():
        if not column.startswith("@") or not (cell := cell.strip()):
            continue
        if parse_positions(column[1:]) != column[1:]:
            raise InputError(f"the span {column} needs a name that starts with a letter.")
        spans[column[1:]] = marks = np.zeros(len(prompt.tokens), bool)
        if numbers := re.fullmatch(r"([\d:+-]+)(?:\.0+)?", cell):
            where = parse_positions(numbers[1])
            assert not isinstance(where, str)
            marks[list(spelled_out(where, len(marks), column))] = True
            continue
        pieces = ["".join(text.split()) for text in prompt.texts]
        whole, wanted = "".join(pieces), "".join(cell.split())
        if (count := len(re.findall(f"(?={re.escape(wanted)})", whole))) != 1:
            raise InputError(
                f"{cell[:40]!r}, for {column}, is in the prompt {count} times. "
                "Give a text that is there once, or positions such as 4:9."
            )
        ends, start = np.cumsum([len(piece) for piece in pieces]), whole.index(wanted)
        marks[:] = (ends > start) & (np.append(0, ends[:-1]) < start + len(wanted))
    return spans


def by_length(rows: Sequence[Row]) -> list[Ints]:
    """For each length, shortest first: which rows have it."""
    if sum(len(row.prompt.tokens) for row in rows) > limits.TOKENS:
        raise InputError(f"The prompts have more than the limit of {limits.TOKENS:,} tokens.")
    places = defaultdict(list)
    for place, row in enumerate(rows):
        places[len(row.prompt.tokens)].append(place)
    return [np.array(places[length]) for length in sorted(places)]


def span_names(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row.spans))


def to_batch(
    rows: Sequence[Row], task: Task, name: str, about: str, spans: Sequence[str] = ()
) -> Batch:
    """Rows of one length. A blind guess is among the symbols shown, where those can be renamed."""
    tokens = np.stack([row.prompt.tokens for row in rows])
    answers = np.array([row.answer for row in rows])
    chance = np.full(len(rows), 1 / len(task.vocabulary))
    if task.interchangeable:
        shown = np.stack([(tokens == symbol).any(1) for symbol in task.interchangeable]).sum(0)
        chance = ((tokens == answers[:, None]).any(1) | (answers < 0)) / np.maximum(shown, 1)
    unmarked = np.zeros(tokens.shape[1], bool)
    marks = {span: np.stack([row.spans.get(span, unmarked) for row in rows]) for span in spans}
    return Batch(name, about, tokens, answers, chance, spans=marks)


@dataclass(frozen=True, eq=False)
class PromptFile:
    """Prompts that may differ in length, as a SequenceFile."""

    origin: str
    rows: Sequence[Row]
    task: Task
    sources: Sequence[Row] = ()  # each row's, in a file of pairs

    @property
    def lines(self) -> list[int]:
        return [row.record.line for row in self.rows]

    def batches(self) -> list[tuple[Ints, Batch]]:
        named = self.task, self.origin, f"sequences in {self.origin}", span_names(self.rows)
        groups = by_length(self.rows)
        return [(same, to_batch([self.rows[i] for i in same], *named)) for same in groups]

    def text(self, row: int) -> str:
        answer, texts = self.rows[row].answer, self.rows[row].prompt.texts
        return self.task.separator.join([*texts, "?" if answer < 0 else self.symbols(row)[answer]])

    def symbols(self, row: int) -> Sequence[str]:
        if not self.task.interchangeable:
            return self.task.vocabulary
        names: dict[int, str] = {}  # a row may have its own for the tokens that can be renamed
        sides = zip((self.rows[row], *self.sources[row : row + 1]), _ANSWERS, strict=False)
        for side, column in sides:
            names.update(zip(side.prompt.tokens.tolist(), side.prompt.texts, strict=True))
            if side.answer >= 0:
                names[side.answer] = side.record.cells[column].strip()
        return [
            names.get(token, f"<{token}>" if text in names.values() else text)
            for token, text in enumerate(self.task.vocabulary)
        ]


def prompts_from(records: Sequence[Record], task: Task, origin: str) -> PromptFile:
    rows = []
    for record in records:
        with at_line(record.line, origin):
            cells = record.cells
            column = next((column for column in PROMPT_COLUMNS if column in cells), None)
            if column is None:
                raise InputError("it has no `prompt`, and no `base`.")
            answers = [cells["answer"]] if "answer" in cells else []
            (prompt,), tokens = task.read_prompts([cells[column]], answers)
            spans = spans_of(record, checked(prompt, column))
            rows.append(Row(record, prompt, tokens[0] if tokens else -1, spans))
    return PromptFile(origin, rows, task)


def read_sequences(path: Path, task: Task) -> SequenceFile:
    """A table of prompts, or sequences one a line with the answer last."""
    if (records := read_records(path, PROMPT_COLUMNS)) is not None:
        return prompts_from(records, task, str(path))
    if (own := task.read_file(path)) is not None:
        return own
    records = []
    for number, line in enumerate(read_text(path, limits.FILE_BYTES).splitlines(), 1):
        if len(words := line.strip().rsplit(None, 1)) == 2:
            records.append(Record(number, {"prompt": words[0], "answer": f" {words[1]}"}))
        elif words:
            raise InputError(f"Line {number} of {path} needs a prompt, a space and the answer.")
    if not 0 < len(records) <= limits.SEQUENCES:
        raise InputError(f"{path} must have 1 to {limits.SEQUENCES:,} sequences, one a line.")
    return prompts_from(records, task, str(path))
