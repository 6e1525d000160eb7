"""One algebra prediction in detail. Each pane shows a part of the same `sequence` result."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from textual.strip import Strip

from ialg.algebra.topics.sequence import Examined
from ialg.task import Floats
from ialg_tui.drawing.grid import heat_legend, heat_style
from ialg_tui.lab.lab import unpicked
from ialg_tui.widgets.lines import BLUE, ORANGE, Part, fit, line, tight, wrapped
from ialg_tui.widgets.measured import Measured
from ialg_tui.worker.jobs import Answer

_LABEL = 10
_LIKELY = 0.1  # such a token gets a column, though the sequence does not show it


class OfSequence(Measured[Examined]):
    SHOWS_NOTES = False

    @property
    def experiment(self) -> str:
        return "sequence"

    def fixed(self) -> Mapping[str, Any]:
        prompt, on = self.lab.state.prompt, self.lab.state.interventions
        fixed: dict[str, Any] = {"text": prompt.text, "source": None} | unpicked(prompt.text)
        replaces = on.ablate or on.keep or on.patch
        if on.patched and prompt.source and (on.mode == "resample" or not replaces):
            places = *on.ablate, *on.patched  # to resample from the source is to patch
            return fixed | {"source": prompt.source, "ablate": places, "mode": "resample"}
        if replaces and on.mode != "zero":
            return fixed | {"source": prompt.source}
        return fixed


class BySymbol(OfSequence):
    """A table with a column for each symbol that the sequence shows."""

    HEADINGS = 2
    LEADS = False
    _cell = 0  # a column's width

    def rows(self, result: Examined) -> Sequence[tuple[str, Sequence[Part]]]:
        """Each row's label, and its cell for every token."""
        raise NotImplementedError

    def legend(self, result: Examined) -> Sequence[Part]:
        return heat_legend(1, "probability", signed=False)

    def heat(self, values: Floats, scale: float = 1) -> list[Part]:
        return [
            (tight(value, min(self._cell - 1, 5)), heat_style(value, scale))
            for value in values.tolist()
        ]

    def draw_answer(self, answer: Answer[Examined], width: int, height: int) -> Sequence[Strip]:
        result, symbols = answer.result, answer.result.symbols
        shown = {symbol for fact in result.facts.tolist() for symbol in fact if symbol >= 0}
        most = (
            result.probabilities
            if result.ideal is None
            else np.fmax(result.probabilities, result.ideal)
        )
        likely = np.flatnonzero(most >= _LIKELY).tolist()
        tokens = sorted({*shown, *likely, symbols.index(result.prediction)})
        self._cell = min(max((width - _LABEL) // len(tokens), 3), 7)

        margin = " " if self._cell > 6 else ""

        def row(label: str, cells: Sequence[Part], style: str) -> Strip:
            pairs = ((cell, "") if isinstance(cell := cells[t], str) else cell for t in tokens)
            parts = ((f"{text + margin:>{self._cell}}", style) for text, style in pairs)
            return line((fit(label, _LABEL), style), *parts)

        names = [(s, f"bold reverse {BLUE}" if s == result.answer else "bold") for s in symbols]
        chosen = "{}.{}".format(*self.lab.head)
        return [
            line(*self.legend(result)),
            row("", names, ""),
            *(
                row(n, cells, "bold reverse" if n == chosen else "dim")
                for n, cells in self.rows(result)
            ),
        ]


class Prediction(BySymbol):
    TITLE = "prediction and solvers"
    SHOWS_NOTES = True
    HELP = (
        "The prediction pane has the model's probability for each symbol, the ideal observer's "
        "(the exact posterior, given how such sequences are drawn), and each algorithm's "
        "candidates (●). The closure (o) is the symbols seen with the query's operands. Of those, "
        "x marks the eliminated: answers already used in the query's row or column."
    )

    def rows(self, result: Examined) -> Sequence[tuple[str, Sequence[Part]]]:
        def marks(members: Sequence[str], mark: Part) -> list[Part]:
            return [mark if symbol in members else ("·", "dim") for symbol in result.symbols]

        rows = [("model", self.heat(result.probabilities))]
        if result.intact_probabilities is not None:
            rows.append(("intact", self.heat(result.intact_probabilities)))
        if result.ideal is not None:
            rows.append(("ideal", self.heat(result.ideal)))
        if pinned := self.pinned.current:
            rows.append((f"◆ {pinned.job.step:,}", self.heat(pinned.result.probabilities)))
        solvers = [(name, marks(found, ("●", BLUE))) for name, found in result.candidates.items()]
        closure = zip(result.symbols, marks(result.closure, "o"), strict=True)
        sets = [("x", ORANGE) if symbol in result.eliminated else mark for symbol, mark in closure]
        return [*rows, ("closure", sets), *solvers]

    def draw_answer(self, answer: Answer[Examined], width: int, height: int) -> Sequence[Strip]:
        notes = (strip for note in answer.result.notes for strip in wrapped(note, width, ORANGE))
        return [*super().draw_answer(answer, width, height), *notes]

    def legend(self, result: Examined) -> Sequence[Part]:
        return [
            *((" ", f"reverse {BLUE}"), (" answer  ", "dim"), "o", (" closure  ", "dim")),
            *(("x", ORANGE), (" eliminated  ", "dim"), ("●", BLUE), (" candidate", "dim")),
        ]


class LogitLens(BySymbol):
    TITLE = "logit lens"
    HELP = (
        "The logit lens reads the probabilities out after each stage, as if the model ended there."
    )

    def rows(self, result: Examined) -> Sequence[tuple[str, Sequence[Part]]]:
        lens = result.lens
        return list(zip(lens.names, map(self.heat, lens.probabilities), strict=True))


class LogitAttribution(BySymbol):
    TITLE = "logit attribution, largest first"
    HELP = (
        "Logit attribution is what each head and MLP adds to each symbol's logit. The parts add up "
        "to the logits, and are sorted by their size for the symbol that the model says."
    )

    def _scale(self, result: Examined) -> float:
        return float(np.abs(result.pushes.logits).max(initial=0.1))

    def rows(self, result: Examined) -> Sequence[tuple[str, Sequence[Part]]]:
        names, logits = result.pushes.names, result.pushes.logits
        order = np.argsort(-np.abs(logits[:, result.logits.argmax()]), kind="stable")
        return [(names[part], self.heat(logits[part], self._scale(result))) for part in order]

    def legend(self, result: Examined) -> Sequence[Part]:
        return heat_legend(self._scale(result), "logits")


class CayleyTable(OfSequence):
    TITLE = "Cayley table"
    HELP = (
        "The Cayley table holds what the context reveals: row a, column b is the answer of ab=. "
        "? is the query, and ! a cell where facts contradict each other."
    )
    LEADS = False
    HEADINGS = 1

    def draw_answer(self, answer: Answer[Examined], width: int, height: int) -> Sequence[Strip]:
        result, names = answer.result, answer.result.symbols
        a, b, _ = result.facts[-1].tolist()
        shown = {symbol for fact in result.facts.tolist() for symbol in fact if symbol >= 0}
        order = sorted(shown, key=lambda symbol: (names[symbol] not in result.closure, symbol))

        def cell(row: int, column: int) -> Part:
            answers = result.table[row][column]
            text = "!" if len(answers) > 1 else "".join(answers)
            if (row, column) == (a, b):
                return f" {text or '?'} ", "bold reverse"
            crossing = row == a or column == b
            return (f" {text} ", f"bold {ORANGE}" if crossing else "") if text else (" · ", "dim")

        def label(symbol: int, operand: int) -> Part:
            return f" {names[symbol]} ", f"bold underline {BLUE}" if symbol == operand else BLUE

        self.remark = self.remark or "? the query, ! a clash"
        top = line("   ", *(label(column, b) for column in order))
        return [top, *(line(label(row, a), *(cell(row, c) for c in order)) for row in order)]
