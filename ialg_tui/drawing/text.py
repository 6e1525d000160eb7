"""Text that any terminal shows as it is."""

import locale
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

from rich.text import Text

from ialg.exports.cells import inert

type Styled = tuple[str, str]  # text, and its style
ASCII = locale.getencoding().lower().replace("-", "") != "utf8"
_GLYPH, _STYLE = itemgetter(0), itemgetter(1)
_STAND_INS = str.maketrans({"±": "+-", "×": "x", "−": "-", "–": "-", "…": "...", "·": "."})


def safe(text: str, ascii_only: bool = ASCII) -> str:
    text = inert(text)
    return text.translate(_STAND_INS).encode("ascii", "replace").decode() if ascii_only else text


def plain(text: str, style: str = "", ascii_only: bool = ASCII) -> Text:
    """Never markup, and never an escape code."""
    return Text(safe(text, ascii_only), style, overflow="fold")


def merged(cells: Sequence[Styled]) -> list[Styled]:
    """Neighbours of one style as one part, which is far less to send."""
    return [("".join(map(_GLYPH, run)), style) for style, run in groupby(cells, _STYLE)]
