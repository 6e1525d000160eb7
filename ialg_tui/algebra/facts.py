"""A sequence's facts, with a head's attention on them."""

from collections.abc import Sequence
from typing import ClassVar

from textual import events
from textual.binding import BindingType
from textual.strip import Strip

from ialg.algebra.tokens import TOKENS_PER_FACT
from ialg.algebra.topics.sequence import Examined
from ialg_tui.algebra.microscope import OfSequence
from ialg_tui.algebra.rows import FACT_WIDTH, abreast, plain_rows
from ialg_tui.drawing.grid import heat_style
from ialg_tui.keys import key
from ialg_tui.lab.lab import Pending
from ialg_tui.widgets.lines import BLUE, ORANGE, Part, beside, line, number, tight
from ialg_tui.worker.jobs import Answer

_ROLE_LETTERS = {"same": "S", "commuted": "C", "identity": "I", "row": "r", "column": "c"}
_LEGEND = "under a fact: attention; S same, C commuted, I identity, r row, c column"


class Facts(OfSequence):
    TITLE = "facts"
    HELP = (
        "Under each fact is the chosen head's attention to it, from the final =, and its tokens "
        "are shaded by their own share. A letter gives its role for the query ab=: S is the same, "
        "C commuted, I shows an identity, r is in its row (a?=) and c in its column (?b=)."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("left", "move(-1)", "", "Choose a fact", "arrows"),
        key("right", "move(1)"),
        key("up", "rise(-1)"),
        key("down", "rise(1)"),
    ]
    HEADINGS = 1
    ROW_LINES = 2  # facts, and under them their attention
    back = 0  # the chosen fact, counted from the query
    _abreast, _count, _rows = 1, 2, 3
    _height = 0
    _seen: object = None  # what decided the scrolling last

    @property
    def place(self) -> int:
        return max(self._count - 1 - self.back, 0)

    def heading(self, answer: Answer[Examined]) -> str:
        return "attention of head {}.{}".format(*self.lab.head)

    def text(self) -> str:
        """The sequence, whether typed or drawn, without its answer."""
        self.measure()
        if not self.now.answer:
            raise Pending(self.now.job)
        return (self.lab.state.prompt.text or self.now.answer.result.text)[:-1]

    def follow(self) -> None:
        super().follow()
        self.styles.height = 2 + (3 if self.now.error else self._rows)

    def action_move(self, by: int) -> None:
        self.back = max(self.back - by, 0)
        self.lab.changed()

    def action_rise(self, by: int) -> None:
        self.action_move(by * self._abreast)

    def on_click(self, event: events.Click) -> None:
        if (at := event.get_content_offset(self)) and at.y:
            row, column = (at.y - 1 + self.top) // 2, min(at.x // FACT_WIDTH, self._abreast - 1)
            self.action_move(row * self._abreast + column - self.place)

    def draw_answer(self, answer: Answer[Examined], width: int, height: int) -> Sequence[Strip]:
        result, (layer, head) = answer.result, self.lab.head
        own = width // 2 - 1 if result.source else width
        facts = result.text.split(",")[1:]
        self._count, self._abreast = len(facts), abreast(own)
        self.back = min(self.back, len(facts) - 1)
        if self._seen != (seen := (row := self.place // self._abreast, height, len(facts))):
            self._seen = seen
            if height != self._height:  # what had to scroll away may fit now
                self._height, self.top = height, 0
            self.keep_in_view(2 * row, 2 * row + 1)
        self.remark = "  ".join(filter(None, (self.remark, _LEGEND)))

        attention = [*result.attention[layer, head].tolist(), 0]
        lines = [
            line(("base  " if result.source else "", "dim"), *_verdict(result, self._target()))
        ]
        for start in range(0, len(facts), self._abreast):
            places = range(start, min(start + self._abreast, len(facts)))
            cells = [self._fact(result, facts[place], place, attention) for place in places]
            lines += [line(*(part for cell in cells for part in cell[row])) for row in (0, 1)]
        if result.source:
            title, *source = plain_rows("source", result.source, own)
            spaced = (strip for row in source for strip in (row, line()))
            gap = " " * max(own + 2 - lines[0].cell_length, 2)
            lines = [lines[0] + line(gap) + title, *beside(lines[1:], list(spaced), own + 2)]
        self._rows = len(lines)
        return lines

    def _target(self) -> str | None:
        state = self.lab.state
        return state.prompt.target if state.interventions.patch else None

    def _fact(
        self, result: Examined, fact: str, place: int, attention: Sequence[float]
    ) -> tuple[list[Part], list[Part]]:
        shares = attention[place * TOKENS_PER_FACT : (place + 1) * TOKENS_PER_FACT]
        query = place == len(result.roles)
        own = "bold underline" if place == self.place else "bold" if query else ""
        glyphs = fact[:3] + "?" if query else fact
        above: list[Part] = [
            (glyph, f"{own} {heat_style(share, 1)}")
            for glyph, share in zip(glyphs, shares[1:], strict=True)
        ]
        total = sum(shares)
        role = " " if query else _ROLE_LETTERS.get(result.roles[place], " ")
        below: list[Part] = [
            (role, ORANGE),
            (tight(total, 3) if total >= 0.005 else "   ", "bold" if total >= 0.1 else "dim"),
        ]
        return [*above, ("◂" if place == self.place else " ", "bold")], [*below, " "]


def _verdict(result: Examined, target: str | None) -> list[Part]:
    said, answer = result.prediction, result.answer
    parts: list[Part] = [
        "model: ",
        (said, "bold"),
        f" ({number(float(result.probabilities.max()), 0)})",
    ]
    if answer is None:
        return parts
    if said == target:
        return [*parts, (", the patch's target", BLUE)]
    if said != answer and result.source and result.source.endswith(f"={said}"):
        return [*parts, (", the source's answer", ORANGE), f", not {answer}"]
    right = (" right", BLUE) if said == answer else (" wrong", f"bold {ORANGE}")
    return [*parts, "  answer: ", (answer, "bold"), right]
