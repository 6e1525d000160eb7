"""A grid of seeds or settings, trained as ordinary runs and tabled side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path

from msgspec.structs import replace

from ialg.config import RunConfig
from ialg.errors import InputError, within
from ialg.runs.folder import MANIFEST, Run, open_run
from ialg.runs.onsets import Onset, onsets
from ialg.runs.writer import check_free
from ialg.training.recipes import make_config
from ialg.views import Table, View

MOST_RUNS = 1000


@dataclass(frozen=True)
class Point:
    settings: tuple[str, ...]  # those that vary
    config: RunConfig
    path: Path

    def started(self) -> bool:
        """Whether its run exists, so that an interrupted sweep can go on. Refuse any other run."""
        if not (self.path / MANIFEST).exists():
            check_free(self.path)
            return False
        if replace(open_run(self.path).config, machine=self.config.machine) != self.config:
            raise InputError(f"{self.path} holds a run with another config. Choose another folder.")
        return True


def grid(
    axes: Sequence[str],
    out: Path,
    preset: str | None = None,
    file: Path | None = None,
    settings: Sequence[str] = (),
) -> list[Point]:
    """Every combination of `axes`, each `KEY=A,B,...`. All are checked before any is trained."""
    choices = []
    for axis in axes:
        key, _, values = axis.partition("=")
        choices.append([f"{key}={value.strip()}" for value in values.split(",") if value.strip()])
        if not choices[-1]:
            raise InputError(f"An axis is KEY=A,B,..., as in seed=0,1,2, not {axis[:80]!r}.")
    within("The number of runs in a sweep", prod(map(len, choices)), 1, MOST_RUNS)
    points = [
        Point(varied, make_config(preset, file, [*settings, *varied]), out / f"run-{number}")
        for number, varied in enumerate(product(*choices), 1)
    ]
    for point in points:
        point.started()
    return points


@dataclass(frozen=True)
class Swept:
    run: str
    settings: tuple[str, ...]
    sequences: int
    length: int
    skills: tuple[Onset, ...]


@dataclass(frozen=True)
class Sweep:
    runs: tuple[Swept, ...]

    def view(self) -> View:
        names = tuple(dict.fromkeys(skill.measure for run in self.runs for skill in run.skills))
        finals, steps = [], []
        for run in self.runs:
            label = (Path(run.run).name, " ".join(run.settings))
            skills = [next((s for s in run.skills if s.measure == n), None) for n in names]
            finals.append((*label, *(s.final if s else None for s in skills)))
            steps.append((*label, *(_onset_text(s) if s else None for s in skills)))
        columns = ("run", "settings", *names)
        sets = sorted({f"{r.sequences} sequences of length {r.length}" for r in self.runs})
        return View(
            "Sweep",
            f"each run's tracked sets, of {' or '.join(sets)}",
            (Table("Final level", columns, tuple(finals)), Table("Onset", columns, tuple(steps))),
            ("* marks an onset that falls on a change of training data.",),
        )


def _onset_text(onset: Onset) -> str | None:
    return None if onset.step is None else f"{onset.step:,}{'*' * onset.on_boundary}"


def tabulate(points: Sequence[Point], runs: Sequence[Run]) -> Sweep:
    return Sweep(
        tuple(
            Swept(
                run.reference,
                point.settings,
                run.config.tracking.sequences,
                run.task.usual_length,
                tuple(onsets(run)),
            )
            for point, run in zip(points, runs, strict=True)
        )
    )
