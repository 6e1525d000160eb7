"""Attention on one text: as a matrix, on the text itself, and for every head at once."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
from rich.cells import cell_len
from textual import events
from textual.binding import BindingType
from textual.strip import Strip

from ialg.probes.attention import Reading
from ialg.task import Ints
from ialg_tui.drawing.grid import heat_legend, heat_style
from ialg_tui.drawing.matrix import (
    RAMPS,
    Ramp,
    half_blocks,
    levels,
    pixel_of,
    pixel_starts,
    ramp_legend,
)
from ialg_tui.drawing.passage import passage_rows, token_text
from ialg_tui.drawing.text import merged
from ialg_tui.keys import key
from ialg_tui.lab.lab import unpicked
from ialg_tui.widgets.lines import ORANGE, Part, bar, fit, line, number
from ialg_tui.widgets.measured import Measured
from ialg_tui.worker.jobs import Answer

_NAMED = 3  # keys, for each query
_THUMBNAIL = 32  # pixels on a side, at most
_CHOSEN = f"bold reverse {ORANGE}"


class OfText(Measured[Reading]):
    """`text` gives the sequence, where another pane decides it."""

    ONE_HEAD: ClassVar[bool] = True  # else the result is the same whichever head is chosen

    def __init__(self, text: Callable[[], str] | None = None) -> None:
        super().__init__()
        self._text = text

    @property
    def experiment(self) -> str:
        return "attention"

    @property
    def ramp(self) -> Ramp:
        return RAMPS[self.app.theme]

    def fixed(self) -> Mapping[str, Any]:
        lab = self.lab
        text = self._text() if self._text else lab.state.prompt.text
        fixed = {"text": text, "thumbnails": 0, **unpicked(text)}
        if not self.ONE_HEAD:
            return fixed | {"head": None, "thumbnails": _THUMBNAIL}
        head = lab.head if lab.knows_shape else lab.state.head
        return fixed | {"head": "{}.{}".format(*head)}

    def cursor(self, result: Reading) -> tuple[int, int]:
        """The query, and the key."""
        state, last = self.lab.state, len(result.tokens) - 1
        asking = max(last - 1, 0) if state.prompt.answered and not self._text else last
        query = asking if state.query is None else min(state.query, last)
        strongest = int(result.attention[query].argmax())
        return query, strongest if state.key is None else min(state.key, query)

    def action_move(self, queries: int, keys: int) -> None:
        answer = self.now.answer or self.require()
        query, to = self.cursor(answer.result)
        if queries:
            self.lab.change(query=max(query + queries, 0), key=None)
        else:
            self.lab.change(key=max(to + keys, 0))

    def passage(
        self, tokens: Sequence[str], styles: Sequence[str], width: int, *, follow: int | None = None
    ) -> list[Strip]:
        """The text, scrolled to the token to `follow` whenever that changes."""
        gap = self.lab.run.task.separator if self.lab.run else ""
        rows = passage_rows(tokens, width, gap)
        if follow is not None and self._followed != (now := (follow, len(rows), self.size)):
            self._followed = now
            row = next(row for row, places in enumerate(rows) if follow in places)
            self.keep_in_view(row, row)
        parts = ([((token_text(tokens[at]), styles[at]), gap) for at in row] for row in rows)
        return [line(*(part for pair in row for part in pair)) for row in parts]

    _followed: object = None


def _quoted(result: Reading, place: int) -> str:
    return f"'{token_text(result.tokens[place])}' at {place}"


class Passage(OfText):
    TITLE = "attention"
    HELP = (
        "In the text, brackets mark the chosen token, and shading is the head's attention from "
        "it to each earlier one. The line above names those that it attends to most."
    )
    HEADINGS = 1
    BINDINGS: ClassVar[list[BindingType]] = [
        key("left", "move(-1, 0)", "token", "Choose the token that attends", "← →"),
        key("right", "move(1, 0)"),
    ]
    _rows = 3

    def heading(self, answer: Answer[Reading]) -> str:
        return f"attention of head {answer.result.head}"

    def follow(self) -> None:
        super().follow()
        self.styles.height = self._rows + 2

    def draw_answer(self, answer: Answer[Reading], width: int, height: int) -> Sequence[Strip]:
        result = answer.result
        query, _ = self.cursor(result)
        shares = result.attention[query].tolist()
        most = sorted(range(query + 1), key=lambda place: -shares[place])[:_NAMED]
        named = (f"  {number(shares[place], 0)} to {_quoted(result, place)}" for place in most)
        tokens = [*result.tokens[:query], f"[{result.tokens[query]}]", *result.tokens[query + 1 :]]
        styles = [heat_style(share, 1) if at <= query else "dim" for at, share in enumerate(shares)]
        styles[query] += " bold"
        said = f"   there it predicts '{token_text(result.predictions[query])}'"
        lines = [
            line((f"From {_quoted(result, query)}:", "bold"), *named),
            *self.passage(tokens, styles, width, follow=query),
            line(*heat_legend(1, "attention from [ ]", signed=False), said),
        ]
        self._rows = len(lines)
        return lines


class LossPassage(OfText):
    TITLE = "loss by token"
    HELP = "In the text of losses, each token is shaded by how much it surprised the model."
    ONE_HEAD = LEADS = False
    HEADINGS = 1
    rows = 2  # that it takes to show all

    def draw_answer(self, answer: Answer[Reading], width: int, height: int) -> Sequence[Strip]:
        result = answer.result
        losses, label = -np.log(result.probabilities.clip(1e-30)), "nats"
        scale, changed = 8.0, result.intact_probabilities is not None
        if result.intact_probabilities is not None:
            losses += np.log(result.intact_probabilities.clip(1e-30))
            scale, label = 4.0, "nats more than intact"
        styles = ["dim", *(heat_style(loss, scale) for loss in losses.tolist())]
        mean = f"{label}, mean {number(float(losses.mean()), 0)}" if len(losses) else label
        legend = heat_legend(scale, mean, signed=changed)
        lines = [line(*legend), *self.passage(result.tokens, styles, width)]
        self.rows = len(lines)
        return lines


class Guesses(OfText):
    TITLE = "the next token"
    ONE_HEAD = LEADS = False

    def draw_answer(self, answer: Answer[Reading], width: int, height: int) -> Sequence[Strip]:
        changed = answer.result.intact_probabilities is not None
        top = " intact ablated" if changed else "      p"
        room = min(width - 16 - len(top), 60)
        lines = [line(" " * (16 + room), (top, "dim"))]
        for guess in answer.result.guesses:
            lines.append(
                line(
                    fit(f"'{token_text(guess.token)}'", 16),
                    *bar(guess.probability, room, guess.intact),
                    number(guess.intact, 7),
                    (number(guess.probability, 8), "bold") if changed else "",
                )
            )
        return [*lines, *self.provenance(answer, width)]


class Matrix(OfText):
    TITLE = "attention matrix"
    HELP = (
        "The matrix has a row for each token that attends, and a column for each token attended "
        "to. Where tokens share a pixel, it shows the strongest: z gives it more room. "
        "A previous-token head is a line under the diagonal, and an induction head a stripe."
    )
    LEADS = False
    BINDINGS: ClassVar[list[BindingType]] = [
        key("up", "move(-1, 0)", "", "Move the matrix's cursor", "arrows"),
        key("down", "move(1, 0)"),
        key("left", "move(0, -1)"),
        key("right", "move(0, 1)"),
    ]
    _drawn: _Picture | None = None

    def heading(self, answer: Answer[Reading]) -> str:
        return f"matrix of head {answer.result.head}"

    def on_click(self, event: events.Click) -> None:
        if (picture := self._drawn) and (at := event.get_content_offset(self)):
            row, column = 2 * (at.y - 1), at.x - picture.gutter
            if 0 <= row < len(picture.rows) and 0 <= column < len(picture.columns):
                self.lab.change(query=int(picture.rows[row]), key=int(picture.columns[column]))

    def draw_answer(self, answer: Answer[Reading], width: int, height: int) -> Sequence[Strip]:
        result, (query, to) = answer.result, self.cursor(answer.result)
        picture = self._drawn = _picture(answer, width, height - 1, self.ramp)
        share = number(float(result.attention[query, to]), 0)
        said: list[Part] = [
            (share, "bold"),
            f" from {_quoted(result, query)} to {_quoted(result, to)}  ",
        ]
        top = line(*said)
        legend = line(*ramp_legend(self.ramp))
        lines = picture.with_cursor(query, to)
        if top.cell_length + legend.cell_length <= width:
            return [top + legend, *lines]
        self.remark = self.remark or "shades from .04 .1 .2 .4 .7"
        return [top, *lines]


class _Picture:
    """A matrix with the tokens on its axes. Only the cursor's lines are made afresh for a key."""

    def __init__(self, result: Reading, width: int, height: int, ramp: Ramp) -> None:
        names = [token_text(token).strip() or "·" for token in result.tokens]
        longest = max(map(len, names))
        self.gutter = min(2 * longest + 1, max(width // 8, 3)) + 1
        depth = min(longest, 3 if height > 24 else 1)  # lines for the keys' names
        self.columns = pixel_starts(
            len(names), min(width - self.gutter, max(2 * height, 4 * len(names))), 8
        )
        zoom = max(len(self.columns) // len(names), 1)
        self.rows = pixel_starts(len(names), 2 * max(height - (1 if zoom >= 3 else depth), 1), zoom)
        self._cells = half_blocks(levels(result.attention, self.rows, self.columns), ramp)
        labels = [self._label(names, row) for row in range(len(self._cells))]
        self._names = names
        self._lines = [
            line((label, "dim"), *merged(cells))
            for label, cells in zip(labels, self._cells, strict=True)
        ]
        first = np.diff(self.columns, prepend=-1) > 0
        heads = [names[at] if new else "" for at, new in zip(self.columns, first, strict=True)]
        if zoom >= 3:  # the names fit across
            across = "".join(fit(name[: zoom - 1], zoom) for name in names)
            self._axis = [
                [glyph if cell_len(glyph) == 1 else "?" for glyph in across.ljust(len(heads))]
            ]
        else:
            self._axis = [[fit(name[at : at + 1], 1) for name in heads] for at in range(depth)]

    def _label(self, names: Sequence[str], row: int) -> str:
        starts = self.rows[2 * row : 2 * row + 2].tolist()
        earlier = self.rows[2 * row - 1] if row else -1
        label = " ".join(names[at] for at in dict.fromkeys(starts) if at != earlier)
        return fit(label, self.gutter - 1) + " "

    def with_cursor(self, query: int, to: int) -> list[Strip]:
        row, column = pixel_of(self.rows, query) // 2, pixel_of(self.columns, to)
        lines = list(self._lines)
        cells = [*self._cells[row][:column], ("+", _CHOSEN), *self._cells[row][column + 1 :]]
        label = fit(self._names[query], self.gutter - 1) + " "
        lines[row] = line((label, f"bold {ORANGE}"), *merged(cells))
        for glyphs in self._axis:
            left, right = "".join(glyphs[:column]), "".join(glyphs[column + 1 :])
            lines.append(
                line(" " * self.gutter, (left, "dim"), (glyphs[column], _CHOSEN), (right, "dim"))
            )
        return lines


@lru_cache(maxsize=2)
def _picture(answer: Answer[Reading], width: int, height: int, ramp: Ramp) -> _Picture:
    return _Picture(answer.result, width, height, ramp)


class Thumbnails(OfText):
    TITLE = "every head"
    HELP = "The thumbnails are every head's matrix, with a row for each layer."
    ONE_HEAD = LEADS = False
    HEADINGS = 1
    BINDINGS: ClassVar[list[BindingType]] = [
        key("up", "choose(-1, 0)", "", "Choose a head among the thumbnails", "arrows"),
        key("down", "choose(1, 0)"),
        key("left", "choose(0, -1)"),
        key("right", "choose(0, 1)"),
    ]
    _cell = (1, 1)  # a thumbnail's columns and lines, with its gap
    _seen: object = None

    def action_choose(self, down: int, right: int) -> None:
        if not self.lab.knows_shape:
            self.require()
        layer, head = self.lab.head
        self.lab.change(head=(max(layer + down, 0), max(head + right, 0)))
        self.lab.change(head=self.lab.head)  # which is within the model

    def on_click(self, event: events.Click) -> None:
        if self.now.answer and (at := event.get_content_offset(self)) and at.y and at.x >= 3:
            across, down = self._cell
            self.lab.change(head=((at.y - 1 + self.top) // down, (at.x - 3) // across))
            self.action_choose(0, 0)

    def draw_answer(self, answer: Answer[Reading], width: int, height: int) -> Sequence[Strip]:
        (layers, heads), (layer, head) = answer.shape, self.lab.head
        side = min(max((width - 2) // heads - 1, 2), _THUMBNAIL)
        tall = min(max((height - 1) // layers, 2), side)  # up to twice as tall as wide
        pictures = _thumbnails(answer, side, tall, self.ramp)
        self._cell = side + 1, tall
        if self._seen != (layer, tall, height):
            self._seen = layer, tall, height
            self.keep_in_view(layer * tall, (layer + 1) * tall - 1)
        names = (
            (f"{at}".center(side + 1), _CHOSEN if at == head else "dim") for at in range(heads)
        )
        lines = [line("   ", *names)]
        for row, strips in enumerate(pictures):
            name = f"L{row // tall}" if row % tall == 0 else ""
            if row // tall != layer:
                lines.append(line((f"{name:3}", "dim")) + strips)
                continue
            left = head * (side + 1)
            framed = [strips.crop(0, max(left - 1, 0)), line(("▐", ORANGE)) if head else line()]
            framed += [
                strips.crop(left, left + side),
                line(("▌", ORANGE)),
                strips.crop(left + side + 1),
            ]
            lines.append(Strip.join([line((f"{name:3}", _CHOSEN if name else "")), *framed]))
        return lines


def _stretched(size: int, pixels: int) -> Ints:
    return np.arange(pixels) * size // pixels


@lru_cache(maxsize=2)
def _thumbnails(answer: Answer[Reading], side: int, tall: int, ramp: Ramp) -> list[Strip]:
    patterns = answer.result.thumbnails
    assert patterns is not None
    rows, columns = (_stretched(patterns.shape[-1], pixels) for pixels in (2 * tall, side))
    pictures = np.insert(levels(patterns, rows, columns), side, -1, axis=-1)  # with a gap each
    pixels = np.vstack([np.hstack(layer) for layer in pictures])
    return [line(*merged(row)) for row in half_blocks(pixels, ramp)]
