"""`ialg train` as its user waits for it: the seconds from Enter, with the compiler's cache cold.

With IALG_BENCHMARK_RELEASE naming a checkout of 0.1.0, that release is the peer.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import Row
from ialg.runs.metrics import Metrics
from ialg.training.machine import fast_bfloat16

SKILLS = ("copy", "commute", "identity", "cancel")
MOVES, COPIES, ALL_FOUR = "the loss has moved", "copy is at 0.9", "all four skills are at 0.9"
AVX2 = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
}
_PATIENCE = 4  # the peer is stopped at this many times our wait


def rows() -> Iterator[Row]:
    if fast_bfloat16("cpu"):
        yield from _rows("fast bfloat16", {}, "bfloat16")
        yield from _rows("held to AVX2, without bfloat16", AVX2, "float32")
    else:
        yield from _rows("no fast bfloat16", {}, "float32")


def _rows(cpu: str, variables: Mapping[str, str], precision: str) -> Iterator[Row]:
    words = ["--set", "machine.device=cpu", "--set", f"machine.precision={precision}"]
    ours = _waits(Path(__file__).parents[1], words, variables, 3600)
    release, limit = os.environ.get("IALG_BENCHMARK_RELEASE"), _PATIENCE * ours[ALL_FOUR]
    theirs = _waits(Path(release), words, variables, limit) if release else None
    for event, seconds in ours.items():
        work = f"`ialg train`, {cpu}: {event}"
        if event == MOVES:
            yield Row(work, seconds, target=5)
        if theirs is not None:
            peer = "0.1.0" if event in theirs else "0.1.0, stopped before it got there"
            yield Row(work, seconds, theirs.get(event, limit), peer, 2)
        elif event != MOVES:
            yield Row(work, seconds)


def _waits(
    checkout: Path, words: Sequence[str], variables: Mapping[str, str], limit: float
) -> dict[str, float]:
    """When a reader of the run's folder first sees each event."""
    with TemporaryDirectory() as folder:
        environment = {**os.environ, **variables, "TORCHINDUCTOR_CACHE_DIR": f"{folder}/cache"}
        environment["PYTHONPATH"] = os.pathsep.join((str(checkout / "core"), str(checkout)))
        command = [sys.executable, "-m", "ialg_tui", "train", "--out", f"{folder}/run", *words]
        metrics, seen = Metrics(Path(folder, "run", "metrics.jsonl")), dict[str, float]()
        began = time.perf_counter()
        with subprocess.Popen(
            command, cwd=folder, env=environment, stderr=subprocess.DEVNULL
        ) as training:
            running = True
            while running and ALL_FOUR not in seen and time.perf_counter() - began < limit:
                time.sleep(0.05)
                running = training.poll() is None
                metrics.refresh()
                for event in _events(metrics):
                    seen.setdefault(event, time.perf_counter() - began)
            training.kill()
        if not running and ALL_FOUR not in seen:
            raise RuntimeError(f"The training of {checkout} ended without all four skills.")
    return seen


def _events(metrics: Metrics) -> Iterator[str]:
    if len(metrics.curve("loss")[0]) > 1:
        yield MOVES
    passed = np.array([metrics.curve(skill)[1] >= 0.9 for skill in SKILLS])
    if passed[0].any():
        yield COPIES
    if passed.all(0).any():
        yield ALL_FOUR
