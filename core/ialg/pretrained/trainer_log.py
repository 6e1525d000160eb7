"""The curves in a Hugging Face Trainer's `trainer_state.json`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ialg import limits
from ialg.errors import InputError
from ialg.pretrained.store import read_json
from ialg.runs.metrics import Metrics

STATE = "trainer_state.json"
_OF_THE_CLOCK = ("_runtime", "_per_second", "_preparation_time")


def read_state(path: Path | None) -> dict[str, Any]:
    return {} if path is None else read_json(path, limits.FILE_BYTES)


class TrainerLog(Metrics):
    """Each checkpoint holds the whole log so far, so a new one is read from its start."""

    def __init__(self, latest: Callable[[], Path | None]) -> None:
        super().__init__(Path(STATE))
        self._latest = latest
        self._read_at: object = None

    def refresh(self, at_most: int | None = None) -> bool:
        try:
            path = self._latest()
            stamp = path and (path, path.stat().st_ctime_ns)
        except OSError:  # the Trainer has just deleted an old checkpoint
            return False
        if path is None or stamp == self._read_at:
            return False
        entries = read_state(path).get("log_history", [])
        if not isinstance(entries, list) or not all(map(_is_entry, entries)):
            raise InputError(f"The log_history of {path} is not a list of entries with a step.")
        self._reset()
        self.path, self._read_at, self.rows = path, stamp, len(entries)
        curves: dict[str, dict[float, float]] = {}
        for entry in entries:
            # The closing entry's `train_loss` is a mean over the run, and no point of a curve.
            closing = "train_runtime" in entry and "loss" not in entry
            for name, value in () if closing else entry.items():
                if name != "step" and _is_number(value) and not name.endswith(_OF_THE_CLOCK):
                    curves.setdefault(name, {})[entry["step"]] = value
        self._parts = {n: [np.array(sorted(c.items()), float).T] for n, c in curves.items()}
        return True


def _is_number(value: object) -> bool:
    return type(value) is float or (type(value) is int and abs(value) < 2**1000)


def _is_entry(entry: object) -> bool:
    return (
        isinstance(entry, dict) and _is_number(step := entry.get("step", "")) and 0 <= step < 2**62
    )
