"""Following `metrics.jsonl` as it grows."""

import io
from bisect import bisect_right
from pathlib import Path

import msgspec
lazy import numpy as np

from ialg import limits
from ialg.errors import InputError
from ialg.task import Floats

type Row = dict[str, float | None]  # a value that is not finite is written as null
_DECODER = msgspec.json.Decoder(Row)
_CHUNK = 2**20


class Metrics:
    """The curves of one run. Each row has a `step`, and any other numbers."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._reset()

    def _reset(self) -> None:
        self.rows = 0
        self.damaged: list[int] = []  # the lines that could not be read, and were left out
        self._lines = 0
        self._offset = 0
        self._tail = b""
        self._parts: dict[str, list[Floats]] = {}  # each [2, point]: steps and values

    def refresh(self, at_most: int | None = None) -> bool:
        """Read what is new, or about `at_most` bytes of it. Say whether anything changed."""
        before = self._offset, self._tail
        try:
            with self.path.open("rb") as file:
                if file.seek(0, io.SEEK_END) > limits.METRICS_BYTES:
                    raise InputError(f"{self.path} is past {limits.METRICS_BYTES >> 30} GiB.")
                file.seek(self._offset - len(self._tail))
                if file.read(len(self._tail)) != self._tail:  # a resumed run cut it back
                    self._reset()
                start = file.seek(self._offset)
                while (at_most is None or self._offset - start < at_most) and self._read(file):
                    pass
        except FileNotFoundError:
            return False
        except OSError as error:
            raise InputError(f"Cannot read {self.path}: {error.strerror}.") from error
        return (self._offset, self._tail) != before

    def _read(self, file: io.BufferedReader) -> bool:
        chunk = file.read(_CHUNK)
        whole = chunk[: chunk.rfind(b"\n") + 1]  # a torn last line waits for its end
        if not whole:
            if len(chunk) == _CHUNK:
                raise InputError(f"{self.path}, line {self._lines + 1}: too long to be metrics.")
            return False
        self._offset = file.seek(self._offset + len(whole))
        self._tail = whole[-256:]
        columns: dict[str, tuple[list[float], list[float | None]]] = {}
        for line in whole[:-1].split(b"\n"):
            self._lines += 1
            try:
                row = _DECODER.decode(line)
            except msgspec.MsgspecError, UnicodeDecodeError:
                row = {}
            step = row.pop("step", None)
            if step is None:
                if line.strip():
                    self.damaged.append(self._lines)
                continue
            self.rows += 1
            for name, value in row.items():
                steps, values = columns.get(name) or columns.setdefault(name, ([], []))
                steps.append(step)
                values.append(value)
        for name, column in columns.items():
            self._parts.setdefault(name, []).append(np.array(column, dtype=float))
        return True

    @property
    def names(self) -> list[str]:
        return list(self._parts)

    def curve(self, name: str) -> tuple[Floats, Floats]:
        """The steps at which `name` was recorded, and its values. Empty if it never was."""
        parts = self._parts.get(name, [np.empty((2, 0))])
        if len(parts) > 1:
            parts[:] = [np.concatenate(parts, axis=1)]
        return parts[0][0], parts[0][1]

    def at(self, name: str, step: float) -> float | None:
        """The last value of `name` that was recorded at or before `step`."""
        steps, values = self.curve(name)
        index = bisect_right(steps, step)
        return float(values[index - 1]) if index else None

    def finite_at(self, name: str, step: float) -> float | None:
        value = self.at(name, step)
        return value if value is not None and np.isfinite(value) else None

    def stage_starts(self) -> list[tuple[int, int]]:
        """(step, stage) for each change of training data. The steps after it use the new stage."""
        steps, stages = self.curve("next_stage")
        return [(int(s), int(n)) for s, n in zip(steps, stages, strict=True) if np.isfinite(n)]
