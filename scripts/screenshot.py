"""Draw docs/images/heads.png: the real app on the shipped run, with its copying heads off.

`python scripts/screenshot.py [RUN]`. The fonts are matplotlib's, so it looks the same anywhere.
"""

import asyncio
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib
from PIL import Image, ImageDraw, ImageFont
from rich.segment import Segment
from textual.pilot import Pilot

from ialg.runs.folder import open_run
from ialg_tui.app import LabApp
from ialg_tui.lab.state import State
from ialg_tui.lab.tour import switch_off_copying

OUT = Path(__file__).parents[1] / "docs" / "images" / "heads.png"
COLUMNS, ROWS = 132, 44
WIDTH, HEIGHT, POINTS = 14, 28, 23  # of a cell, in pixels
BRAILLE_DOTS = ((0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3))


async def settle(app: LabApp, pilot: Pilot[None]) -> None:
    await pilot.pause(2)
    while not app.lab.worker.idle or any(job.group == "painting" for job in app.workers):
        await pilot.pause(2)


async def capture(name: str) -> list[list[Segment]]:
    run = open_run(name)
    app = LabApp(State(run=run.reference, screen="heads", theme="dark"), run)
    async with app.run_test(size=(COLUMNS, ROWS)) as pilot:
        await settle(app, pilot)
        switch_off_copying(app.lab)
        await pilot.press("a")
        await settle(app, pilot)
        return [list(strip) for strip in app.screen._compositor.render_strips()]


def paint(lines: list[list[Segment]]) -> Image.Image:
    folder = Path(matplotlib.get_data_path(), "fonts", "ttf")
    fonts = [ImageFont.truetype(folder / f"DejaVuSansMono{b}.ttf", POINTS) for b in ("", "-Bold")]
    image = Image.new("RGB", (COLUMNS * WIDTH, ROWS * HEIGHT))
    for row, segments in enumerate(lines):
        cells = [(glyph, style) for text, style, _ in segments for glyph in text]
        for column, (glyph, style) in enumerate(cells):
            colours = [tuple(colour.get_truecolor()) for colour in (style.color, style.bgcolor)]
            ink, paper = reversed(colours) if style.reverse else colours
            cell = Image.new("RGB", (WIDTH, HEIGHT), paper)
            draw = ImageDraw.Draw(cell)
            if "⠀" <= glyph <= "⣿":  # the font has none
                for bit, (x, y) in enumerate(BRAILLE_DOTS):
                    if ord(glyph) >> bit & 1:
                        draw.circle(((x + 0.5) * WIDTH / 2, (y + 0.5) * HEIGHT / 4), 2.4, ink)
            elif "▁" <= glyph <= "█":
                draw.rectangle((0, HEIGHT * (ord("█") - ord(glyph)) / 8, WIDTH, HEIGHT), ink)
            else:
                draw.text((0, 0), glyph, ink, fonts[bool(style.bold)])
            image.paste(cell, (column * WIDTH, row * HEIGHT))
    return image


if __name__ == "__main__":
    with TemporaryDirectory() as os.environ["IALG_HOME"]:  # so that the user's place is kept
        screen = asyncio.run(capture(sys.argv[1] if sys.argv[1:] else "demo"))
    OUT.parent.mkdir(exist_ok=True)
    paint(screen).quantize(256).save(OUT, optimize=True)
