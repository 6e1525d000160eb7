"""What every benchmark shares: a row of the table, and a fair way to time two things."""

import gc
import os
import platform
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Row:
    """`ours` and `peer` are costs in `unit`, so less is better.

    With a peer, `target` is the least ratio of its cost to ours. Without, it is our highest cost.
    """

    work: str
    ours: float
    peer: float | None = None
    peer_name: str = ""
    target: float | None = None
    unit: str = "s"

    @property
    def ratio(self) -> float | None:
        if self.peer is None:
            return None
        return self.peer / self.ours if self.ours else float("inf")

    @property
    def met(self) -> bool | None:
        if self.target is None:
            return None
        return self.ours <= self.target if self.ratio is None else self.ratio >= self.target


def timed(job: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def best_of(
    *jobs: Callable[[], object], rounds: int = 5, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """Each job's least seconds. They take turns, so a busy moment slows them all alike."""
    best = [float("inf")] * len(jobs)
    for _ in range(rounds):
        for index, job in enumerate(jobs):
            gc.collect()
            start = clock()
            job()
            best[index] = min(best[index], clock() - start)
    return best


def benchmark_run() -> str:
    """The run to measure on: the shipped one, unless `--run` names another."""
    return os.environ.get("IALG_BENCHMARK_RUN", "demo")


def hardware() -> str:
    import psutil

    described = Path("/proc/cpuinfo")
    lines = described.read_text().splitlines() if described.exists() else []
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return (
        f"{next(names, platform.machine())}, {psutil.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, load {os.getloadavg()[0]:.1f}. "
        f"Python {platform.python_version()}, torch {version('torch')}, "
        f"TransformerLens {version('transformer-lens')}"
    )
