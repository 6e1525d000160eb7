"""What the five algorithms, and the ideal observer, make of a user's sequences."""

from dataclasses import dataclass
from functools import cache
from itertools import compress

import numpy as np

from ialg.algebra.embeddings import OutOfReach
from ialg.algebra.ideal import Prior, posteriors
from ialg.algebra.solvers import ALGORITHMS, candidate_masks
from ialg.algebra.text import Sequences
from ialg.errors import InputError
from ialg.task import Progress, silent
from ialg.views import Cell, Table, View

_MOST_SHOWN = 1000
_LIKELIEST = 4


@dataclass(frozen=True, slots=True)
class Solution:
    """Symbols go by the user's names."""

    line: int
    facts: int
    query: str
    answer: str | None
    solved_by: tuple[str, ...] | None  # None where the answer is missing
    candidates: dict[str, tuple[str, ...]]  # by algorithm
    posterior: dict[str, float] | None = None  # if asked for. Empty if the generator cannot give it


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
        if self.results[0].posterior is not None:
            columns = ("line", "query", "p(answer)", "likeliest")
            rows = tuple(map(_ideal_row, self.results[:_MOST_SHOWN]))
            panels.append(Table("The ideal observer", columns, rows))
        if impossible := [one.line for one in self.results if one.posterior == {}]:
            notes.append(
                f"The generator cannot give {len(impossible):,} of the sequences, from line "
                f"{impossible[0]:,} on: their facts fit no mixture, or repeat a hold-out query."
            )
        if len(self.results) > _MOST_SHOWN:
            notes.append(f"The first {_MOST_SHOWN:,} sequences are listed. The JSON has them all.")
        return View("Solutions", self.measured_on, tuple(panels), tuple(notes))


def _ideal_row(one: Solution) -> tuple[Cell, ...]:
    query = one.query + (one.answer or "?")
    if not one.posterior:
        return one.line, query, None, "impossible"
    likeliest = sorted(one.posterior.items(), key=lambda item: -item[1])[:_LIKELIEST]
    listing = ", ".join(f"{symbol} {chance:.3f}" for symbol, chance in likeliest if chance)
    return one.line, query, one.posterior.get(one.answer or ""), listing


def solve(
    sequences: Sequences, prior: Prior | None = None, progress: Progress = silent
) -> Solutions:
    """With a `prior`, each solution has the ideal observer's posterior too."""
    masks = np.empty((len(sequences), len(ALGORITHMS)), np.uint16)
    for rows, facts in sequences.by_length():
        masks[rows] = candidate_masks(facts)

    @cache
    def named(mask: int, names: str) -> tuple[str, ...]:
        return tuple(name for symbol, name in enumerate(names) if mask >> symbol & 1)

    results = []
    for index, (line, names, ids, row) in enumerate(
        zip(sequences.lines, sequences.names, sequences.ids, masks, strict=True)
    ):
        if prior:
            progress(index / len(sequences), f"line {line:,}")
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
                _posterior(sequences, index, prior) if prior else None,
            )
        )
    count = f"{len(results):,} sequence{'s' * (len(results) > 1)}"
    under = f", as {prior}" if prior else ""
    return Solutions(f"{count} in {sequences.origin}{under}", tuple(results))


def _posterior(sequences: Sequences, row: int, prior: Prior) -> dict[str, float]:
    try:
        chances = posteriors(sequences.facts(row)[None], prior)[0]
    except OutOfReach as error:
        raise InputError(f"Line {sequences.lines[row]} of {sequences.origin}: {error}") from None
    if np.isnan(chances).any():
        return {}
    return dict(zip(sequences.symbols(row), chances.tolist(), strict=False))
