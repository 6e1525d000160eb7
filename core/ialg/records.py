"""A user's table of prompts, as JSON Lines or CSV: each row's cells as text, by column."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from math import isnan
from pathlib import Path
from typing import Any, NamedTuple

from ialg import limits
from ialg.errors import InputError
from ialg.files import read_text

_DELIMITERS = ",;\t|"
_GAP = r"(?:[\s,\[\]]|(?:```|#|//).*)*+"  # between JSON rows: comments and Markdown's fences too
_TITLE_LINES = 20  # the most that may stand above a header


class Record(NamedTuple):
    line: int
    cells: dict[str, str]  # without the empty ones. A cell keeps its spaces, as a token may too


def column_name(written: str) -> str:
    """As it is matched: `Source Answer` is `source_answer`. A span's name, after `@`, stays."""
    written = written.strip()
    return written if written.startswith("@") else re.sub(r"[\s_-]+", "_", written.lower())


def read_records(path: Path, keys: Sequence[str]) -> list[Record] | None:
    """None if it is neither JSON nor a table with one of the columns `keys`."""
    text = read_text(path, limits.FILE_BYTES)
    if re.match(rf'{_GAP}\{{\s*"', text) or path.suffix.lower() in (".jsonl", ".json"):
        return records_from(_json_rows(text, path), str(path))
    lines = io.StringIO(text, newline="")
    for number, line in enumerate(islice(lines, _TITLE_LINES), 1):
        for delimiter in _DELIMITERS:
            header = [column_name(cell.strip().strip('"')) for cell in line.split(delimiter)]
            if set(keys) & set(header):
                return records_from(_csv_rows(lines, header, delimiter, number, path), str(path))
    return None


def records_from(rows: Iterable[tuple[int, Any]], origin: str) -> list[Record]:
    """From each row's line and its mapping."""
    records = []
    for line, row in islice(rows, limits.SEQUENCES + 1):
        if not isinstance(row, Mapping):
            raise InputError(f'Line {line} of {origin} is not an object, like {{"base": ...}}.')
        cells = {column_name(str(key)): _text(value) for key, value in row.items()}
        if len(cells) < len(row):
            raise InputError(f"Line {line} of {origin} has two columns of one name.")
        if any(cell.strip() for cell in cells.values()):
            records.append(Record(line, {key: cell for key, cell in cells.items() if cell}))
    if len(records) > limits.SEQUENCES:
        raise InputError(f"More than the limit of {limits.SEQUENCES:,} rows in {origin}.")
    if not records:
        raise InputError(f"There are no rows in {origin}.")
    return records


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and isnan(value)):  # a data frame's empty cell
        return ""
    if isinstance(value, float) and value.is_integer():  # as it turns whole numbers beside one
        return str(int(value))
    return json.dumps(value) if isinstance(value, bool | list | dict) else str(value)


def _json_rows(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """One object after another, each on a line or over several, bare or in a list."""
    decoder, between, line, at = json.JSONDecoder(), re.compile(_GAP), 1, 0
    while (gap := between.match(text, at)) and gap.end() < len(text):
        line += text.count("\n", at, gap.end())
        try:
            row, at = decoder.raw_decode(text, gap.end())
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "it is nested too deeply, or a number is too long")
            raise InputError(f"Line {line} of {path} is not valid JSON: {cause}.") from error
        yield line, row
        line += text.count("\n", gap.end(), at)


def _csv_rows(
    lines: Iterable[str], header: list[str], delimiter: str, above: int, path: Path
) -> Iterator[tuple[int, dict[str, str]]]:
    named = [name for name in header if name]
    if twice := next((name for name in named if named.count(name) > 1), None):
        raise InputError(f"Line {above} of {path} has the column {twice} twice.")
    reader, line = csv.reader(lines, delimiter=delimiter, strict=True), above + 1
    try:
        for cells in reader:
            if cells == ["```"]:
                break
            if any(cell.strip() for cell in cells[len(header) :]):
                raise InputError(
                    f"Line {line} of {path} has {len(cells)} cells, and the header has "
                    f"{len(header)}. Put a cell that holds {delimiter!r} in double quotes."
                )
            yield line, {name: cell for name, cell in zip(header, cells, strict=False) if name}
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"Line {line} of {path} is not valid CSV: {error}.") from error
