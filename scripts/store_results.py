"""Store the results that a shipped run opens with, by running the real commands.

`python -m scripts.store_results [RUN...] [--only EXPERIMENT...]`. Each goes to
`checkpoints/RUN/results/`, exactly as `--json` printed it, and a fitted subspace to `subspaces/`.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from ialg.runs import places
from ialg.runs.folder import Run, open_run
from ialg_tui.worker.stored import FOLDER

SUBSPACES = {"algebra": ("closure", "elimination")}  # for other tasks, of their first pairs


def commands(run: Run) -> Iterator[tuple[str, list[str]]]:
    """Each file's name, and the options of its command. They are what the app asks for at first."""
    yield "report", []
    if run.task.pair_names:
        yield "circuit", []
        yield "circuit-history", []
        over = "roles" if run.config.task_name == "algebra" else "positions"
        pairs = ["--pairs", run.task.pair_names[0]]
        yield "patch", [*pairs, "--over", over]
        yield "patch.heads", pairs
        yield "probe", [*pairs, "--over", over]
        for kind in SUBSPACES.get(run.config.task_name, run.task.pair_names[:1]):
            yield f"subspace.{kind}", ["--pairs", kind]
            yield f"subspace-history.{kind}", ["--patch", fitted_name(run, kind), "-n", "256"]


def fitted_name(run: Run, kind: str) -> str:
    stored = run.path / FOLDER / f"subspace.{kind}.json"
    return json.loads(stored.read_text("utf-8"))["name"] if stored.exists() else ""


def store(run: Run, only: list[str]) -> None:
    (run.path / FOLDER).mkdir(exist_ok=True)
    if not only or "subspace" in only:  # or the command would find the old fit, and not fit again
        shutil.rmtree(run.path / "subspaces", ignore_errors=True)
    for name, options in commands(run):
        experiment = name.partition(".")[0]
        if only and experiment not in only:
            continue
        print("ialg", experiment, run.name, *options, flush=True)
        command = [sys.executable, "-m", "ialg_tui", experiment, run.name, *options, "--json"]
        with TemporaryDirectory() as home:
            # With no downloaded models in sight, a report is the same on every machine.
            homes = dict.fromkeys(("IALG_HOME", "HF_HOME", "HF_HUB_CACHE"), home)
            environment = {**os.environ, **homes, "IALG_DEVICE": "cpu"}
            printed = subprocess.check_output(command, env=environment)
            if experiment == "subspace":
                for fitted in Path(home).glob("derived/*/subspaces"):
                    shutil.copytree(fitted, run.path / "subspaces", dirs_exist_ok=True)
        compact = json.dumps(json.loads(printed), separators=(",", ":"))
        (run.path / FOLDER / f"{name}.json").write_text(compact + "\n", "utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", help="by default, every shipped run")
    parser.add_argument("--only", nargs="+", default=[], metavar="EXPERIMENT")
    asked = parser.parse_args()
    for name in asked.runs or places.SHIPPED_NAMES:
        store(open_run(places.SHIPPED / name), asked.only)
