"""Record docs/images/forming.gif: the real app, as `induction`'s circuit forms.

`python -m scripts.recording`.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from ialg.runs.folder import open_run
from scripts.screenshot import launch, paint, settle

OUT = Path(__file__).parents[1] / "docs" / "images" / "forming.gif"
SIZE = (150, 36)
ESCAPE, HOME = "\x1b", "\x1b[H"
FRAME, LAST_FRAME = 450, 3000  # milliseconds


def record() -> list[Image.Image]:
    with TemporaryDirectory() as home, launch(["open", "induction"], SIZE, home) as app:
        for keys in ("", ESCAPE, "9", "---"):  # past the welcome, to a circuit of 17 edges
            settle(app, keys)
        frames = []
        for keys in (HOME, *"]" * (len(open_run("induction").steps()) - 1)):
            settle(app, keys)
            frames.append(paint(app))
    return frames


if __name__ == "__main__":
    frames = record()
    palette = frames[len(frames) // 2].quantize(64, Image.Quantize.FASTOCTREE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    durations = [*[FRAME] * len(rest), LAST_FRAME]
    first.save(OUT, save_all=True, append_images=rest, duration=durations, loop=0, optimize=True)
