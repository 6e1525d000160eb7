"""Text that any terminal shows as it is."""

import locale

from rich.text import Text

from ialg.exports.cells import inert

Styled = tuple[str, str]  # text, and its style
ASCII = locale.getencoding().lower().replace("-", "") != "utf8"
_STAND_INS = str.maketrans({"±": "+-", "×": "x", "−": "-", "–": "-", "…": "...", "·": "."})


def safe(text: str, ascii_only: bool = ASCII) -> str:
    text = inert(text)
    return text.translate(_STAND_INS).encode("ascii", "replace").decode() if ascii_only else text


def plain(text: str, style: str = "", ascii_only: bool = ASCII) -> Text:
    """Never markup, and never an escape code."""
    return Text(safe(text, ascii_only), style, overflow="fold")
