"""One algebra prediction in detail. Each pane shows a part of the same `sequence` result."""

from collections.abc import Mapping, Sequence
from typing import Any

from textual.strip import Strip

from ialg_tui.drawing import heat_style
from ialg_tui.widgets.lines import BLUE, ORANGE, Part, fit, line, tight
from ialg_tui.widgets.measured import Measured
from ialg_tui.worker.jobs import Answer

Data = Mapping[str, Any]
_LABEL = 10
_LIKELY = 0.1  # such a token gets a column, though the sequence does not show it


class OfSequence(Measured):
    @property
    def experiment(self) -> str:
        return "sequence"

    def fixed(self) -> Mapping[str, Any]:
        specimen = self.lab.state.specimen
        return {"text": specimen.text, "source": specimen.source}


class BySymbol(OfSequence):
    """A table with a column for each symbol that the sequence shows."""

    HEADINGS = 1
    LEADS = False
    _cell = 0  # a column's width

    def rows(self, data: Data) -> Sequence[tuple[str, Sequence[Part]]]:
        """Each row's label, and its cell for every token."""
        raise NotImplementedError

    def heat(self, values: Sequence[float], scale: float = 1) -> list[Part]:
        return [
            (tight(value, min(self._cell - 1, 5)), heat_style(value, scale)) for value in values
        ]

    def draw_answer(self, answer: Answer, width: int, height: int) -> Sequence[Strip]:
        data, symbols = answer.data, answer.data["symbols"]
        shown = {symbol for fact in data["facts"] for symbol in fact if symbol >= 0}
        likely = (token for token, p in enumerate(data["probabilities"]) if p >= _LIKELY)
        tokens = sorted({*shown, *likely, symbols.index(data["prediction"])})
        self._cell = min(max((width - _LABEL) // len(tokens), 3), 7)

        def row(label: str, cells: Sequence[Part], style: str) -> Strip:
            pairs = ((cell, "") if isinstance(cell := cells[t], str) else cell for t in tokens)
            parts = (
                (f"{text + ' ' * (self._cell > 6):>{self._cell}}", style) for text, style in pairs
            )
            return line((fit(label, _LABEL), style), *parts)

        names = [(s, f"bold reverse {BLUE}" if s == data["answer"] else "bold") for s in symbols]
        chosen = "{}.{}".format(*self.lab.head)
        return [
            row("", names, ""),
            *(
                row(n, cells, "bold reverse" if n == chosen else "dim")
                for n, cells in self.rows(data)
            ),
        ]


class Prediction(BySymbol):
    TITLE = "prediction and solvers"
    HELP = (
        "The prediction pane has the model's probability for each symbol, and each algorithm's "
        "candidates (●). The closure (o) is the symbols seen with the query's operands. Of those, "
        "x marks the eliminated: answers already used in the query's row or column."
    )

    def rows(self, data: Data) -> Sequence[tuple[str, Sequence[Part]]]:
        def marks(members: Sequence[str], mark: Part) -> list[Part]:
            return [mark if symbol in members else ("·", "dim") for symbol in data["symbols"]]

        rows = [("model", self.heat(data["probabilities"]))]
        if data["intact_probabilities"]:
            rows.append(("intact", self.heat(data["intact_probabilities"])))
        if pinned := self.pinned.current:
            rows.append((f"◆ {pinned.job.step:,}", self.heat(pinned.data["probabilities"])))
        solvers = [(name, marks(found, ("●", BLUE))) for name, found in data["candidates"].items()]
        closure = zip(data["symbols"], marks(data["closure"], "o"), strict=True)
        sets = [("x", ORANGE) if symbol in data["eliminated"] else mark for symbol, mark in closure]
        return [*rows, ("closure", sets), *solvers]


class LogitLens(BySymbol):
    TITLE = "logit lens"
    HELP = (
        "The logit lens reads the probabilities out after each stage, as if the model ended there."
    )

    def rows(self, data: Data) -> Sequence[tuple[str, Sequence[Part]]]:
        lens = data["lens"]
        return list(zip(lens["names"], map(self.heat, lens["probabilities"]), strict=True))


class Pushes(BySymbol):
    TITLE = "each part's push on the logits"
    HELP = "A push is what a head or an MLP adds to a symbol's logit. They add up to the logits."

    def rows(self, data: Data) -> Sequence[tuple[str, Sequence[Part]]]:
        names, logits = data["pushes"]["names"], data["pushes"]["logits"]
        scale = max(0.1, *(abs(value) for row in logits for value in row))
        return [(name, self.heat(row, scale)) for name, row in zip(names, logits, strict=True)]


class CayleyTable(OfSequence):
    TITLE = "Cayley table"
    HELP = (
        "The Cayley table holds what the context reveals: row a, column b is the answer of ab=. "
        "? is the query, and ! a cell where facts contradict each other."
    )
    LEADS = False
    HEADINGS = 1

    def draw_answer(self, answer: Answer, width: int, height: int) -> Sequence[Strip]:
        data, names = answer.data, answer.data["symbols"]
        a, b, _ = data["facts"][-1]
        shown = {symbol for fact in data["facts"] for symbol in fact if symbol >= 0}
        order = sorted(shown, key=lambda symbol: (names[symbol] not in data["closure"], symbol))

        def cell(row: int, column: int) -> Part:
            answers = data["table"][row][column]
            text = "!" if len(answers) > 1 else "".join(answers)
            if (row, column) == (a, b):
                return f" {text or '?'} ", "bold reverse"
            crossing = row == a or column == b
            return (f" {text} ", f"bold {ORANGE}" * crossing) if text else (" · ", "dim")

        def label(symbol: int, operand: int) -> Part:
            return f" {names[symbol]} ", f"bold underline {BLUE}" if symbol == operand else BLUE

        top = line("   ", *(label(column, b) for column in order))
        return [top, *(line(label(row, a), *(cell(row, c) for c in order)) for row in order)]
