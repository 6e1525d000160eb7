"""Draw docs/images/heads.png: the real app in a terminal, with demo's copying heads off.

`python -m scripts.screenshot`. The fonts are matplotlib's, so it looks the same anywhere.
"""

import re
import time
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib
from PIL import Image, ImageDraw, ImageFont

from benchmarks.terminal import IALG, Terminal

OUT = Path(__file__).parents[1] / "docs" / "images" / "heads.png"
WIDTH, HEIGHT, POINTS = 12, 24, 20  # of a cell, in pixels
BRAILLE_DOTS = ((0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3))
BLOCKS = {  # left, top, right and bottom, as shares of a cell. A font's leave gaps
    "▀": (0, 0, 1, 0.5),
    "▌": (0, 0, 0.5, 1),
    "▐": (0.5, 0, 1, 1),
    **{chr(ord("█") - eighths): (0, eighths / 8, 1, 1) for eighths in range(8)},
}
BUSY = re.compile(r"[Mm]easuring|refining|Loading|still being read|keys wait|fitting ")


def launch(arguments: list[str], size: tuple[int, int], home: str) -> Terminal:
    """`home` stands in for the user's data folder, so that their place is kept."""
    return Terminal([*IALG, *arguments], size, {"IALG_HOME": home, "COLORTERM": "truecolor"})


def settle(app: Terminal, keys: str = "", patience: float = 300) -> None:
    """Send the keys, and wait until nothing is being measured or drawn."""
    app.send(keys)
    end = time.monotonic() + patience
    while app.read(1) or BUSY.search(app.text()) or not app.text().strip():
        if time.monotonic() > end:
            raise TimeoutError(f"The app is still busy:\n{app.text()}")


@cache
def _font(bold: bool) -> ImageFont.FreeTypeFont:
    name = "DejaVuSansMono-Bold.ttf" if bold else "DejaVuSansMono.ttf"
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", name), POINTS)


def _colour(name: str, default: str) -> str:
    return f"#{name}" if re.fullmatch("[0-9a-f]{6}", name) else default


@cache
def _cell(glyph: str, ink: str, paper: str, bold: bool, underlined: bool) -> Image.Image:
    cell = Image.new("RGB", (WIDTH, HEIGHT), paper)
    draw = ImageDraw.Draw(cell)
    if "⠀" <= glyph <= "⣿":  # the font has none
        for bit, (x, y) in enumerate(BRAILLE_DOTS):
            if ord(glyph) >> bit & 1:
                draw.circle(((x + 0.5) * WIDTH / 2, (y + 0.5) * HEIGHT / 4), 2, ink)
    elif glyph in BLOCKS:
        left, top, right, bottom = BLOCKS[glyph]
        draw.rectangle((left * WIDTH, top * HEIGHT, right * WIDTH - 1, bottom * HEIGHT - 1), ink)
    else:
        draw.text((0, 0), glyph, ink, _font(bold))
    if underlined:
        draw.line((0, HEIGHT - 2, WIDTH, HEIGHT - 2), ink)
    return cell


def paint(app: Terminal) -> Image.Image:
    rows = app.rows()
    image = Image.new("RGB", (len(rows[0]) * WIDTH, len(rows) * HEIGHT))
    for y, row in enumerate(rows):
        for x, cell in enumerate(row):
            colours = _colour(cell.fg, "#dde1e6"), _colour(cell.bg, "#14171c")
            ink, paper = reversed(colours) if cell.reverse else colours
            image.paste(
                _cell(cell.data, ink, paper, cell.bold, cell.underscore), (x * WIDTH, y * HEIGHT)
            )
    return image


if __name__ == "__main__":
    with TemporaryDirectory() as home, launch(["open", "demo"], (160, 48), home) as app:
        settle(app, "")
        for keys in ("tttt", "\x1b", "a"):  # the tour switches the copying heads off
            settle(app, keys)
        OUT.parent.mkdir(exist_ok=True)
        paint(app).quantize(256).save(OUT, optimize=True)
