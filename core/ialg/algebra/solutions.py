"""What the five algorithms make of a user's sequences."""

from dataclasses import dataclass
from functools import cache
from itertools import compress

import numpy as np

from ialg.algebra.solvers import ALGORITHMS, candidate_masks
from ialg.algebra.text import Sequences
from ialg.views import Cell, Table, View

_MOST_SHOWN = 1000


@dataclass(frozen=True, slots=True)
class Solution:
    """Symbols go by the user's names."""

    line: int
    facts: int
    query: str
    answer: str | None
    solved_by: tuple[str, ...] | None  # None where the answer is missing
    candidates: dict[str, tuple[str, ...]]  # by algorithm


@dataclass(frozen=True)
class Solutions:
    measured_on: str
    results: tuple[Solution, ...]

    def view(self) -> View:
        rows: tuple[tuple[Cell, ...], ...] = tuple(
            (
                one.line,
                one.query + (one.answer or "?"),
                *("".join(found) or "-" for found in one.candidates.values()),
                "?" if one.solved_by is None else ", ".join(one.solved_by) or "none",
            )
            for one in self.results[:_MOST_SHOWN]
        )
        panels = [Table("Candidates", ("line", "query", *ALGORITHMS, "solved by"), rows)]
        if known := [one.solved_by for one in self.results if one.solved_by is not None]:
            counts = {name: sum(name in solvers for solvers in known) for name in ALGORITHMS}
            counts["any"] = sum(map(bool, known))
            shares = tuple((name, count, count / len(known)) for name, count in counts.items())
            title = f"Of {len(known):,} with an answer"
            panels.append(Table(title, ("algorithm", "solved", "share"), shares))
        notes = ["An algorithm solves a sequence when its only candidate is the answer."]
        if len(self.results) > _MOST_SHOWN:
            notes.append(f"The first {_MOST_SHOWN:,} sequences are listed. The JSON has them all.")
        return View("Solutions", self.measured_on, tuple(panels), tuple(notes))


def solve(sequences: Sequences) -> Solutions:
    masks = np.empty((len(sequences), len(ALGORITHMS)), np.uint16)
    for rows, facts in sequences.by_length():
        masks[rows] = candidate_masks(facts)

    @cache
    def named(mask: int, names: str) -> tuple[str, ...]:
        return tuple(name for symbol, name in enumerate(names) if mask >> symbol & 1)

    results = []
    for line, names, ids, row in zip(
        sequences.lines, sequences.names, sequences.ids, masks, strict=True
    ):
        a, b, c = ids[-3:]
        found = [named(mask, names) for mask in row.tolist()]
        answer = names[c] if c < len(names) else None
        solved_by = tuple(compress(ALGORITHMS, (one == (answer,) for one in found)))
        results.append(
            Solution(
                line,
                len(ids) // 3,
                f"{names[a]}{names[b]}=",
                answer,
                None if answer is None else solved_by,
                dict(zip(ALGORITHMS, found, strict=True)),
            )
        )
    count = f"{len(results):,} sequence{'s' * (len(results) > 1)}"
    return Solutions(f"{count} in {sequences.origin}", tuple(results))
