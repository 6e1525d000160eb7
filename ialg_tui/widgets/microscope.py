"""The regions of the Sequence screen for algebra. All show the same `sequence` result."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from textual import events
from textual.binding import BindingType
from textual.strip import Strip

from ialg.algebra.tokens import TOKENS_PER_FACT
from ialg_tui.drawing import heat_style
from ialg_tui.keys import key
from ialg_tui.widgets.facts import FACT_WIDTH, abreast, plain_rows
from ialg_tui.widgets.lines import BLUE, ORANGE, Part, beside, fit, line, number, tight, wrapped
from ialg_tui.widgets.measured import Measured
from ialg_tui.worker.jobs import Answer

Data = Mapping[str, Any]
_LABEL = 10
_ROLE_LETTERS = {"same": "S", "commuted": "C", "identity": "I", "row": "r", "column": "c"}


class OfSequence(Measured):
    @property
    def experiment(self) -> str:
        return "sequence"

    def fixed(self) -> Mapping[str, Any]:
        specimen = self.lab.state.specimen
        return {"text": specimen.text, "source": specimen.source}


class Facts(OfSequence):
    HELP = (
        "Under each fact is the chosen head's attention to it, from the final =, and its tokens "
        "are shaded by their own share. A letter gives its role for the query ab=: S is the same, "
        "C commuted, I shows an identity, r is in its row (a?=) and c in its column (?b=)."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("left", "move(-1)", "fact", "Choose a fact", "arrows"),
        key("right", "move(1)"),
        key("up", "rise(-1)"),
        key("down", "rise(1)"),
    ]
    place = 0
    _abreast = 1

    def heading(self, answer: Answer) -> str:
        return "attention of head {}.{}".format(*self.lab.head)

    def action_move(self, by: int) -> None:
        self.place = max(self.place + by, 0)
        self.keep_in_view(*self._rows_of_place())
        self.lab.changed()

    def action_rise(self, by: int) -> None:
        self.action_move(by * self._abreast)

    def _rows_of_place(self) -> tuple[int, int]:
        return 2 * (self.place // self._abreast), 2 * (self.place // self._abreast) + 2

    def on_click(self, event: events.Click) -> None:
        if at := event.get_content_offset(self):
            row = max(at.y + self.top - 1, 0) // 2
            self.action_move(row * self._abreast + at.x // FACT_WIDTH - self.place)

    def draw_answer(self, answer: Answer, width: int, height: int) -> Sequence[Strip]:
        data, paired = (
            answer.data,
            bool(answer.data["source"] and answer.data["intact_probabilities"]),
        )
        own = width // 2 - 1 if paired else width
        facts, self._abreast = data["text"].split(",")[1:], abreast(own)
        self.place = min(self.place, len(facts) - 1)
        layer, head = self.lab.head
        attention = [*data["attention"][layer][head], 0]
        lines = [line(("base  " * paired, "dim"), *_verdict(data))]
        for start in range(0, len(facts), self._abreast):
            places = range(start, min(start + self._abreast, len(facts)))
            cells = [self._fact(data, facts[place], place, attention) for place in places]
            lines += [line(*(part for cell in cells for part in cell[row])) for row in (0, 1)]
        if paired:
            source = plain_rows("source", data["source"], own)
            lines = beside(lines, [source[0], *_spaced(source[1:])], own + 2)
        for note in answer.view.notes:
            lines += wrapped(note, width, ORANGE)
        return lines

    def _fact(
        self, data: Data, fact: str, place: int, attention: Sequence[float]
    ) -> tuple[list[Part], list[Part]]:
        shares = attention[place * TOKENS_PER_FACT : (place + 1) * TOKENS_PER_FACT]
        query = place == len(data["roles"])
        own = "bold underline" if place == self.place else "bold" if query else ""
        glyphs = fact[:3] + "?" if query else fact
        above: list[Part] = [
            (glyph, f"{own} {heat_style(share, 1)}")
            for glyph, share in zip(glyphs, shares[1:], strict=True)
        ]
        total = sum(shares)
        role = " " if query else _ROLE_LETTERS.get(data["roles"][place], " ")
        below: list[Part] = [
            (role, ORANGE),
            (tight(total, 3) if total >= 0.005 else "   ", "bold" if total >= 0.1 else "dim"),
        ]
        return [*above, ("◂" if place == self.place else " ", "bold")], [*below, " "]


def _spaced(rows: Sequence[Strip]) -> list[Strip]:
    return [strip for row in rows for strip in (row, line())]


def _verdict(data: Data) -> list[Part]:
    said, answer = data["prediction"], data["answer"]
    parts: list[Part] = ["model: ", (said, "bold"), f" ({number(max(data['probabilities']), 0)})"]
    if answer is None:
        return parts
    right = (" right", BLUE) if said == answer else (" wrong", f"bold {ORANGE}")
    return [*parts, "  answer: ", (answer, "bold"), right]


class BySymbol(OfSequence):
    """A table with a column for each symbol that the sequence shows."""

    HEADINGS = 1
    _cell = 0  # a column's width

    def rows(self, data: Data) -> Sequence[tuple[str, Sequence[Part]]]:
        """Each row's label, and its cell for every token."""
        raise NotImplementedError

    def heat(self, values: Sequence[float], scale: float = 1) -> list[Part]:
        return [(tight(value, self._cell - 1), heat_style(value, scale)) for value in values]

    def draw_answer(self, answer: Answer, width: int, height: int) -> Sequence[Strip]:
        data, symbols = answer.data, answer.data["symbols"]
        shown = {symbol for fact in data["facts"] for symbol in fact if symbol >= 0}
        tokens = sorted({*shown, symbols.index(data["prediction"])})
        self._cell = min(max((width - _LABEL) // len(tokens), 3), 6)

        def row(label: str, cells: Sequence[Part], style: str) -> Strip:
            pairs = ((cell, "") if isinstance(cell := cells[t], str) else cell for t in tokens)
            parts = ((f"{text:>{self._cell}}", style) for text, style in pairs)
            return line((fit(label, _LABEL), style), *parts)

        names = [(s, f"bold underline {BLUE}" if s == data["answer"] else "bold") for s in symbols]
        chosen = "{}.{}".format(*self.lab.head)
        return [
            row("", names, ""),
            *(
                row(n, cells, "bold reverse" if n == chosen else "dim")
                for n, cells in self.rows(data)
            ),
        ]


class Prediction(BySymbol):
    HELP = (
        "The prediction pane has the model's probability for each symbol, and then each "
        "algorithm's candidates. The closure is the symbols seen with the query's operands, and "
        "the eliminated are the answers already used in the query's row or column."
    )

    def heading(self, answer: Answer) -> str:
        return "prediction and solvers"

    def rows(self, data: Data) -> Sequence[tuple[str, Sequence[Part]]]:
        def marks(members: Sequence[str], mark: Part) -> list[Part]:
            return [mark if symbol in members else ("·", "dim") for symbol in data["symbols"]]

        rows = [("model", self.heat(data["probabilities"]))]
        if data["intact_probabilities"]:
            rows.append(("intact", self.heat(data["intact_probabilities"])))
        if pinned := self.pinned.current:
            rows.append((f"◆ {pinned.job.step:,}", self.heat(pinned.data["probabilities"])))
        rows += [(name, marks(found, ("●", BLUE))) for name, found in data["candidates"].items()]
        rows.append(("closure", marks(data["closure"], "o")))
        return [*rows, ("eliminated", marks(data["eliminated"], ("x", ORANGE)))]


class LogitLens(BySymbol):
    HELP = (
        "The logit lens reads the probabilities out after each stage, as if the model ended there."
    )

    def heading(self, answer: Answer) -> str:
        return "logit lens"

    def rows(self, data: Data) -> Sequence[tuple[str, Sequence[Part]]]:
        lens = data["lens"]
        return list(zip(lens["names"], map(self.heat, lens["probabilities"]), strict=True))


class Pushes(BySymbol):
    HELP = "A push is what a head or an MLP adds to a symbol's logit. They add up to the logits."

    def heading(self, answer: Answer) -> str:
        return "each part's push on the logits"

    def rows(self, data: Data) -> Sequence[tuple[str, Sequence[Part]]]:
        names, logits = data["pushes"]["names"], data["pushes"]["logits"]
        scale = max(0.1, *(abs(value) for row in logits for value in row))
        return [(name, self.heat(row, scale)) for name, row in zip(names, logits, strict=True)]


class CayleyTable(OfSequence):
    HELP = (
        "The Cayley table holds what the context reveals: row a, column b is the answer of ab=. "
        "? is the query, and ! a cell where facts contradict each other."
    )
    HEADINGS = 1

    def heading(self, answer: Answer) -> str:
        return "Cayley table"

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
