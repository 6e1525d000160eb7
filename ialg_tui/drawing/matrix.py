"""An attention pattern in half-blocks: each character is two pixels, one above the other."""

from typing import NamedTuple

import numpy as np

from ialg.task import Floats, Ints
from ialg_tui.drawing.text import Styled

LEVELS = (0.04, 0.1, 0.2, 0.4, 0.7)  # attention from which each colour starts


class Ramp(NamedTuple):
    floor: str  # behind what a query may attend to
    inks: tuple[str, ...]  # one for each of LEVELS


RAMPS = {
    "dark": Ramp("#20262f", ("#1d4468", "#1f66a3", "#2490e0", "#5fc8ff", "#d7ffff")),
    "light": Ramp("#ececE6", ("#b5d6f5", "#7db6ee", "#3d8ee0", "#1259b8", "#00206b")),
    "terminal": Ramp("default", ("blue", "blue", "bright_blue", "cyan", "bright_cyan")),
}


def pixel_starts(tokens: int, pixels: int, most_zoom: int = 1) -> Ints:
    """The first token under each of at most `pixels` pixels. All stand for equally many."""
    if tokens > pixels:
        return np.arange(0, tokens, -(-tokens // max(pixels, 1)))
    return np.repeat(np.arange(tokens), min(pixels // tokens, most_zoom))


def pixel_of(starts: Ints, token: int) -> int:
    """The first pixel that shows a token."""
    return int(np.searchsorted(starts, starts[np.searchsorted(starts, token, "right") - 1]))


def levels(pattern: Floats, rows: Ints, columns: Ints) -> Ints:
    """By pixel, in the last two axes: the level of the strongest attention in it.

    It is -1 where all keys come later.
    """
    strongest = np.maximum.reduceat(np.maximum.reduceat(pattern, rows, -2), columns, -1)
    found = np.searchsorted(LEVELS, np.nan_to_num(strongest), "right")
    last_query = np.append(np.maximum(rows[1:] - 1, rows[:-1]), pattern.shape[-2] - 1)
    found[..., columns[None, :] > last_query[:, None]] = -1
    return found


def half_blocks(pixels: Ints, ramp: Ramp) -> list[list[Styled]]:
    """Each line's cells. The glyphs alone show where attention is, without any colour."""
    if len(pixels) % 2:
        pixels = np.vstack([pixels, np.full_like(pixels[:1], -1)])
    kinds = range(-1, len(LEVELS) + 1)
    cells = {(top, bottom): _cell(top, bottom, ramp) for top in kinds for bottom in kinds}
    lines = zip(pixels[::2].tolist(), pixels[1::2].tolist(), strict=True)
    return [[cells[pair] for pair in zip(*line, strict=True)] for line in lines]


def _cell(top: int, bottom: int, ramp: Ramp) -> Styled:
    floor = f"on {ramp.floor}" if 0 in (top, bottom) and ramp.floor != "default" else ""
    if top > 0 and bottom > 0:
        upper, lower = ramp.inks[top - 1], ramp.inks[bottom - 1]
        return ("█", upper) if upper == lower else ("▀", f"{upper} on {lower}")
    if top > 0 or bottom > 0:
        return "▀" if top > 0 else "▄", f"{ramp.inks[max(top, bottom) - 1]} {floor}"
    return " ", floor


def ramp_legend(ramp: Ramp) -> list[Styled]:
    parts: list[Styled] = []
    for level, ink in zip(LEVELS, ramp.inks, strict=True):
        parts += [("█", ink), (f"{level:g} ".lstrip("0"), "dim")]
    return parts
