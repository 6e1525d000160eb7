"""The logs of the processes that the app starts."""

import os
from contextlib import suppress
from pathlib import Path
from typing import IO

from ialg.runs.places import data_folder


def log_path(name: str) -> Path:
    return data_folder() / "logs" / f"{name}.log"


def open_log(name: str) -> IO[bytes]:
    """An empty log. A process is worth starting even where none can be kept."""
    with suppress(OSError):
        log_path(name).parent.mkdir(parents=True, exist_ok=True)
        return log_path(name).open("wb")
    return Path(os.devnull).open("wb")
