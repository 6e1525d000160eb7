"""A program in a pseudo-terminal, as the app's benchmarks and tests drive it."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import sys
import termios
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Self

import pyte

IALG = (sys.executable, "-m", "ialg_tui")
MARK_FRAMES = "\x1b[?2026;2$y"  # sent to a program, it says that the terminal can buffer a frame
_FRAME_END = b"\x1b[?2026l"
_USUAL = {"TERM": "xterm-256color", "LC_ALL": "C.UTF-8"}
_UNSET = ("COLUMNS", "LINES", "NO_COLOR", "COLORTERM", "COLORFGBG", "PYTHONDONTWRITEBYTECODE")


class Terminal:
    def __init__(
        self,
        command: Sequence[str],
        size: tuple[int, int] = (80, 24),
        environment: Mapping[str, str] = {},
    ) -> None:
        self._near, far = pty.openpty()
        self._screen = pyte.Screen(*size)
        self._stream = pyte.ByteStream(self._screen)
        self._drawn = 0  # how much of the output the screen has had
        self.output = bytearray()
        self.resize(*size)
        inherited = {name: value for name, value in os.environ.items() if name not in _UNSET}
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            command,
            stdin=far,
            stdout=far,
            stderr=far,
            env={**inherited, **_USUAL, **environment},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY),
        )
        os.close(far)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        self.hang_up()

    def hang_up(self) -> None:
        if self._near >= 0:
            os.close(self._near)
        self._near = -1

    def resize(self, width: int, height: int) -> None:
        self._screen.resize(height, width)
        fcntl.ioctl(self._near, termios.TIOCSWINSZ, struct.pack("4H", height, width, 0, 0))

    def send(self, keys: str | bytes) -> None:
        os.write(self._near, keys.encode() if isinstance(keys, str) else keys)

    def read(self, seconds: float) -> int:
        """Read for so long, and say how many bytes came."""
        before, end = len(self.output), time.perf_counter() + seconds
        while (left := end - time.perf_counter()) > 0:
            self._read_some(left)
        return len(self.output) - before

    def _read_some(self, seconds: float) -> None:
        if select.select([self._near], [], [], seconds)[0]:
            with suppress(OSError):  # the program has ended
                self.output += os.read(self._near, 2**16)
                return
            time.sleep(seconds)

    def time_until(self, sign: str, keys: str = "", patience: float = 60) -> float:
        """Seconds from sending the keys until these bytes arrive."""
        start, began = len(self.output), time.perf_counter()
        self.send(keys)
        while self.output.find(sign.encode(), start) < 0:
            if time.perf_counter() - began > patience:
                raise TimeoutError(f"{sign!r} never came:\n{self.text()}")
            self._read_some(0.1)
        return time.perf_counter() - began

    def forget(self) -> None:
        """Drop the output so far, at the cost of the screen's unchanged parts."""
        self.output.clear()
        self._drawn = 0

    def text(self, end: int | None = None) -> str:
        self._stream.feed(bytes(self.output[self._drawn : end]))
        self._drawn = end or len(self.output)
        return "\n".join(self._screen.display)

    def frames(self) -> Iterator[str]:
        """The screen after each frame since it was last looked at. See `MARK_FRAMES`."""
        while (end := self.output.find(_FRAME_END, self._drawn)) >= 0:
            yield self.text(end + len(_FRAME_END))

    def rows(self) -> list[list[pyte.screens.Char]]:
        """The whole screen, with its colours."""
        self.text()
        screen = self._screen
        return [[screen.buffer[y][x] for x in range(screen.columns)] for y in range(screen.lines)]

    def cells(self) -> list[pyte.screens.Char]:
        """Each character that is on the screen, with its colours."""
        return [cell for row in self.rows() for cell in row if cell.data.strip()]

    def wait_for(self, *texts: str, patience: float = 60) -> str:
        """The screen, once it shows all of these."""
        end = time.perf_counter() + patience
        while not all(text in self.text() for text in texts):
            if time.perf_counter() > end:
                raise TimeoutError(f"{texts} never showed:\n{self.text()}")
            self.read(0.05)
        return self.text()
