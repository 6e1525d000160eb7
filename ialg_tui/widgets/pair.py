"""A base and its source, with what differs picked out."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from textual.strip import Strip

from ialg_tui.drawing.passage import passage_rows, token_text
from ialg_tui.drawing.text import merged
from ialg_tui.widgets.lines import ORANGE, beside, line

_LABEL = 7
_LONGEST = 2000  # characters


def _marked(text: str, other: str, width: int) -> list[Strip]:
    words, others = (re.findall(r"[^\s,]*[\s,]?", one[-_LONGEST:])[:-1] for one in (text, other))
    if len(words) == len(others):
        same = {at for at, word in enumerate(words) if word == others[at]}
    else:
        blocks = SequenceMatcher(None, words, others, autojunk=False).get_matching_blocks()
        same = {block.a + at for block in blocks for at in range(block.size)}
    if 2 * len(same) < len(words):  # it is another sequence altogether
        same = set(range(len(words)))
    parts = [
        (token_text(word), "" if at in same else f"bold underline {ORANGE}")
        for at, word in enumerate(words)
    ]
    return [line(*merged([parts[at] for at in row])) for row in passage_rows(words, width)]


def pair_lines(base: str, source: str, width: int) -> Sequence[Strip]:
    return [
        *beside([line(("base", "dim"))], _marked(base, source, width - _LABEL), _LABEL),
        *beside([line(("source", "dim"))], _marked(source, base, width - _LABEL), _LABEL),
    ]
