"""A user's Cayley table, from CSV. The cell in row a and column b is the product ab."""

import csv
import re
import unicodedata
from pathlib import Path
from string import ascii_lowercase, ascii_uppercase

import numpy as np

from ialg import limits
from ialg.algebra.axioms import axioms
from ialg.algebra.tokens import SYMBOLS
from ialg.errors import InputError
from ialg.files import read_text
from ialg.task import Ints

_Row = list[str]
_ADD_HEADERS = "Add a header row and a header column, with an empty cell in their corner."


def read_table(path: Path) -> tuple[Ints, tuple[str, ...]]:
    """The table, and its elements' labels."""
    text = read_text(path, limits.SMALL_FILE_BYTES)
    reading = ""
    try:
        lines, grid = _grid(text)
        rows, columns, body = _layout(grid)
        reading = (
            f" Its {len(grid)} rows and {len(grid[0])} columns were read as having "
            f"{'a' if len(body) < len(grid) else 'no'} header row and "
            f"{'a' if len(columns) < len(grid[0]) else 'no'} header column."
        )
        table = _numbered(rows, columns, body, lines[-len(body) :])
    except (InputError, csv.Error) as error:
        raise InputError(f"Cannot read a Cayley table from {path}: {error}{reading}") from None
    return table, tuple(columns)


def _grid(text: str) -> tuple[list[int], list[_Row]]:
    """The table's line numbers and cells, without the margins, titles and notes around them."""
    lines = [re.sub(r"^# +\w.*", "", line) for line in text.splitlines()]
    delimiter = max("\t;,", key=lambda mark: sum(mark in line for line in lines))
    if 2 * sum(delimiter in line for line in lines) < sum(bool(line.strip()) for line in lines):
        delimiter, lines = " ", [" ".join(line.split()) for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    found = ((reader.line_num, [_label(cell) for cell in row]) for row in reader)
    rows = {line: row for line, row in found if any(row)}
    if not rows:
        raise InputError("it is empty.")

    filled = {line: [cell for cell in row if cell] for line, row in rows.items()}
    width = max(map(len, filled.values()))
    labels = {cell for row in filled.values() if len(row) == width for cell in row}
    inside = [line for line, row in filled.items() if not labels.isdisjoint(row)]
    kept = [line for line in rows if inside[0] <= line <= inside[-1]]
    if max(len(kept), width) > SYMBOLS + 1:
        raise InputError(
            f"it has {len(kept):,} rows and {width:,} columns, "
            f"and a structure has at most {SYMBOLS} elements."
        )
    used = sorted({i for line in kept for i, cell in enumerate(rows[line]) if cell})
    grid = [[rows[line][i] if i < len(rows[line]) else "" for i in used] for line in kept]
    *heads, last = grid[0]
    if not last and set(heads) == {row[0] for row in grid[1:]}:
        grid[0] = ["", *heads]  # a header row that leaves out its corner
    return kept, grid


def _label(cell: str) -> str:
    """A spreadsheet may save the number 3 as 3.0 or 3E+00, and -1 with a true minus sign."""
    label = unicodedata.normalize("NFKC", cell).strip().replace("−", "-")
    if re.fullmatch(r"-?\d{1,9}([.,]0+|([.,]\d+)?[eE]\+0\d)", label):
        return f"{float(label.replace(',', '.')):.12g}"
    return label


def _layout(grid: list[_Row]) -> tuple[_Row, _Row, list[_Row]]:
    """The rows' labels, the columns' labels, and the products."""
    top, left = grid[0], [row[0] for row in grid]
    if min(len(top), len(left)) < 2 or abs(len(top) - len(left)) > 1:
        raise InputError(
            f"it is {len(left)} by {len(top)} cells, and must be square, at least 2 by 2."
        )
    if len(left) > len(top):
        return top, top, grid[1:]
    if len(top) > len(left):
        return left, left, [row[1:] for row in grid]

    corner, body = top[0], [row[1:] for row in grid[1:]]
    if not re.search(r"\w", corner):
        return left[1:], top[1:], body
    if set(top[1:]) == set(left[1:]) and corner not in {*top[1:]}.union(*body):
        if any(all(re.fullmatch(kind, cell) for cell in top) for kind in (r"-?\d+", r"[^\W\d]")):
            raise InputError(f"{corner!r} could be an element or a heading. {_ADD_HEADERS}")
        return left[1:], top[1:], body
    labels = _implied_labels(grid)
    return labels, labels, grid


def _implied_labels(grid: list[_Row]) -> _Row:
    """The elements' order in a table without headers: counting, or that of an identity's row."""
    n, top = len(grid), grid[0]
    entries = {cell for row in grid for cell in row if cell}
    numbers = [str(i) for i in range(n + 1)]
    series = numbers[:n], numbers[1:], list(ascii_lowercase[:n]), list(ascii_uppercase[:n])
    readings = [labels for labels in series if entries <= set(labels)]
    if top == [row[0] for row in grid] and len(set(top)) == n:
        readings = [top] if top[0] in "eE" else [top, *(r for r in readings if r != top)]
    if len(readings) == 1:
        return readings[0]
    # Two readings of one table that are both groups are isomorphic (Albert's theorem).
    tables = (_numbered(labels, labels, grid, list(range(1, n + 1))) for labels in readings)
    if readings and all(axioms(table).kind == "group" for table in tables):
        return readings[-1]
    if len(entries) > n:
        raise InputError(f"its {n} rows hold {len(entries)} different labels. {_ADD_HEADERS}")
    raise InputError(f"it does not say which element each row and column is. {_ADD_HEADERS}")


def _numbered(rows: _Row, columns: _Row, body: list[_Row], lines: list[int]) -> Ints:
    n = len(columns)
    if not 2 <= n <= SYMBOLS:
        raise InputError(f"a structure has 2 to {SYMBOLS} elements, not {n}.")
    headers = ", ".join(repr(label[:20]) for label in columns)
    if "" in columns or len(set(columns)) < n:
        raise InputError(f"each element needs a label of its own, and these are {headers}.")
    if missing := [label for label in columns if label not in rows]:
        raise InputError(f"there is a column for {missing[0][:20]!r}, but no row.")
    for line, row in zip(lines, body, strict=True):
        if "" in row:
            raise InputError(f"line {line} lacks a product.")
        if strays := [cell for cell in row if cell not in columns]:
            raise InputError(
                f"line {line} holds {strays[0][:20]!r}, which is not among the elements {headers}."
            )
    return np.array([[columns.index(cell) for cell in body[rows.index(a)]] for a in columns])
