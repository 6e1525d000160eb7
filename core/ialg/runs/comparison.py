"""Several runs as one result. Runs that differ only in their seed make an arm."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import isnan
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ialg.errors import InputError
from ialg.files import user_path
from ialg.runs import places
from ialg.runs.folder import MANIFEST, Run, open_run
from ialg.runs.marks import planned_marks
from ialg.runs.metrics import Metrics
from ialg.runs.onsets import Onset, inherited_note, onset_step, onsets
from ialg.runs.record import flattened
from ialg.stats import Estimate, student
from ialg.task import Floats
from ialg.views import Cell, Chart, Series, Table, View

# These set arms apart only where two runs would otherwise have the same arm and seed.
_INCIDENTAL = ("machine.device", "machine.threads", "machine.compile", "machine.processes")
_INCIDENTAL_OF_FORKS = ("fork.parent", "fork.digest")
_MOST_KEYS_IN_A_NAME = 3
_MOST_POINTS = 500


@dataclass(frozen=True)
class Compared:
    run: str
    settings: tuple[str, ...]  # its seed, and those that differ among the runs
    arm: str
    sequences: int
    length: int
    skills: tuple[Onset, ...]


@dataclass(frozen=True)
class Outcome:
    """Means over seeds. In a difference, over the seeds that both arms have."""

    measure: str
    final: Estimate
    onset: Estimate | None  # over the seeds that have one. None if the measure is not a skill


@dataclass(frozen=True)
class Arm:
    name: str
    seeds: tuple[int, ...]
    step: int  # the last at which all its runs were measured
    outcomes: tuple[Outcome, ...]
    curves: dict[str, Series] = field(repr=False)


@dataclass(frozen=True)
class Difference:
    arm: str
    against: str
    outcomes: tuple[Outcome, ...]


@dataclass(frozen=True)
class Comparison:
    runs: tuple[Compared, ...]
    arms: tuple[Arm, ...]
    differences: tuple[Difference, ...]  # of each arm from the first, seed by seed
    charted: tuple[str, ...]
    marks: tuple[tuple[float, str], ...]
    notes: tuple[str, ...]

    def view(self) -> View:
        charts = (
            Chart(name, "step", name, self._curves(name), self.marks) for name in self.charted
        )
        tables = [_table(f"Means over seeds: {arm.name}", arm.outcomes) for arm in self.arms]
        tables += [
            _table(f"Paired differences from {one.against}: {one.arm}", one.outcomes)
            for one in self.differences
        ]
        listed = tuple((Path(r.run).name, " ".join(r.settings)) for r in self.runs)
        tables.append(Table("Runs", ("run", "settings"), listed))
        sets = sorted({f"{r.sequences} sequences of length {r.length}" for r in self.runs})
        steps = " or ".join(f"{step:,}" for step in sorted({arm.step for arm in self.arms}))
        measured_on = f"each run's tracked sets, of {' or '.join(sets)}, up to step {steps}"
        return View("Runs compared", measured_on, (*charts, *tables), self.notes)

    def _curves(self, measure: str) -> tuple[Series, ...]:
        return tuple(arm.curves[measure] for arm in self.arms if measure in arm.curves)


def _table(title: str, outcomes: Sequence[Outcome]) -> Table:
    columns = ("measure", "final", "final low", "final high", "seeds")
    onset = ("onset step", "onset low", "onset high", "seeds with onset")
    return Table(title, columns + onset, tuple(map(_cells, outcomes)))


def _cells(outcome: Outcome) -> tuple[Cell, ...]:
    def figures(estimate: Estimate | None, digits: int | None) -> tuple[Cell, ...]:
        if estimate is None:
            return (None,) * 4
        values = estimate.value, estimate.low, estimate.high
        return *(None if isnan(value) else round(value, digits) for value in values), estimate.n

    return outcome.measure, *figures(outcome.final, 6), *figures(outcome.onset, None)


@dataclass(frozen=True)
class _Curves:
    """One measure in one arm."""

    seeds: Sequence[int]
    steps: Floats
    values: Floats  # [run, step]
    chance: float | None  # None if the measure is not a skill

    def finals(self) -> dict[int, float]:
        return dict(zip(self.seeds, self.values[:, -1].tolist(), strict=True))

    def onsets(self) -> dict[int, float]:
        if self.chance is None:
            return {}
        found = (onset_step(self.steps, values, self.chance) for values in self.values)
        return {s: step for s, step in zip(self.seeds, found, strict=True) if step is not None}

    def outcome(self, measure: str, control: _Curves | None = None) -> Outcome:
        def over_seeds(own: Mapping[int, float], other: Mapping[int, float] | None) -> Estimate:
            if other is not None:
                own = {seed: value - other[seed] for seed, value in own.items() if seed in other}
            return student(np.array(list(own.values())))

        final = over_seeds(self.finals(), control.finals() if control else None)
        onset = over_seeds(self.onsets(), control.onsets() if control else None)
        return Outcome(measure, final, None if self.chance is None else onset)

    def band(self, name: str) -> Series:
        """The mean, in a band from the lowest seed to the highest."""
        kept = np.unique(np.linspace(0, len(self.steps) - 1, _MOST_POINTS).round().astype(int))
        values = self.values[:, kept]
        lines = [self.steps[kept], values.mean(0)]
        if len(values) > 1:
            lines += [values.min(0), values.max(0)]
        x, y, *band = (tuple(line.tolist()) for line in lines)
        return Series(name, x, y, *band)


def compare(named: str | Path | Run | Iterable[str | Path | Run]) -> Comparison:
    """Runs, and folders of runs such as a sweep's. The first run's arm is the control."""
    runs = _opened([named] if isinstance(named, str | Path | Run) else named)
    settings, arm_names = _varied(runs)
    metrics = [run.metrics() for run in runs]
    notes = [
        "A band goes from the lowest seed to the highest. An interval is Student's 95% over seeds.",
        "An onset is where a curve passes halfway from chance to its final level, and stays there. "
        "Its mean leaves out the seeds that end at chance.",
    ]
    members: dict[str, dict[int, int]] = {}  # by arm and seed, the run's index
    for index, (run, arm) in enumerate(zip(runs, arm_names, strict=True)):
        if not len(metrics[index].curve("loss")[0]):
            notes.append(f"{run.name} has no measurement yet, and is left out.")
        elif (first := members.setdefault(arm, {}).setdefault(run.config.seed, index)) != index:
            notes.append(f"{run.name} repeats {runs[first].name}, and is left out.")
        elif (state := run.state()) != "finished":
            notes.append(f"{run.name} is not finished ({state}), so its arm ends where it does.")
    curves = {
        arm: _arm_curves([runs[i] for i in own.values()], [metrics[i] for i in own.values()])
        for arm, own in members.items()
    }
    compared = tuple(
        Compared(
            run.reference,
            own,
            arm,
            run.config.tracking.sequences,
            run.task.usual_length,
            tuple(onsets(run, its_metrics)),
        )
        for run, own, arm, its_metrics in zip(runs, settings, arm_names, metrics, strict=True)
    )
    if doubtful := sorted({s.measure for run in compared for s in run.skills if s.on_boundary}):
        notes.append(f"In some runs the data changed just before these: {', '.join(doubtful)}.")
    notes += inherited_note((run, one.skills) for run, one in zip(runs, compared, strict=True))
    control = next(iter(members), "")
    notes += (
        f"{arm} shares no seed with {control}, so it has no paired difference."
        for arm, own in members.items()
        if not own.keys() & members[control].keys()
    )
    if len({(repr(run.config.task), run.config.tracking.sequences) for run in runs}) > 1:
        notes.append("These runs differ in their task or tracking, and so in what is measured.")
    if len({own["loss"].steps[-1] for own in curves.values() if "loss" in own}) > 1:
        notes.append("The arms end at different steps, so their final values are not alike.")
    charted = dict.fromkeys(name for run in runs for name in ("loss", *run.task.mechanisms))
    marks = {(float(m.step), m.label) for run in runs for m in planned_marks(run.config) if m.step}
    return Comparison(
        compared,
        tuple(_arm(name, own) for name, own in curves.items()),
        _differences(curves),
        tuple(name for name in charted if any(name in own for own in curves.values())),
        tuple(sorted(marks)),
        tuple(notes),
    )


def _opened(named: Iterable[str | Path | Run]) -> list[Run]:
    sweeps, runs = places.known_sweeps(), list[Run]()
    for name in named:
        inside = []
        if not isinstance(name, Run) and not ((path := user_path(name)) / MANIFEST).exists():
            inside = places.runs_in(path if path.exists() else sweeps.get(str(name), path))
        runs += map(open_run, inside) if inside else [open_run(name)]
    if not runs:
        raise InputError("Name the runs to compare, or a folder of them.")
    return runs


def _varied(runs: Sequence[Run]) -> tuple[list[tuple[str, ...]], list[str]]:
    """What sets each run apart, and the name of its arm. Both come from the runs' own configs."""
    tables = [_described(run) for run in runs]
    keys = dict.fromkeys(key for table in tables for key in table if key != "seed")
    differing = [key for key in keys if len({table.get(key) for table in tables}) > 1]
    chosen = [key for key in differing if key not in _INCIDENTAL + _INCIDENTAL_OF_FORKS]
    if len({tuple(map(table.get, ["seed", *chosen])) for table in tables}) < len(runs):
        chosen = differing
    arms = [tuple(f"{key}={table.get(key, 'none')}" for key in chosen) for table in tables]
    if len(chosen) > _MOST_KEYS_IN_A_NAME:
        firsts = [runs[arms.index(arm)] for arm in arms]
        unique = len({run.name for run in firsts}) == len(set(arms))
        names = [run.name if unique else run.reference for run in firsts]
    else:
        names = [" ".join(arm) or "all" for arm in arms]
    return [(f"seed={run.config.seed}", *arm) for run, arm in zip(runs, arms, strict=True)], names


def _described(run: Run) -> dict[str, str]:
    config = run.config
    table: dict[str, Any] = msgspec.to_builtins(config)
    table["interventions"] = ", ".join(map(str, config.interventions)) or "none"
    if config.fork:  # its other fields follow from these
        table["fork"] = {key: table["fork"][key] for key in ("step", "parent", "digest")}
    return {
        key: value if isinstance(value, str) else msgspec.json.encode(value).decode()
        for key, value in flattened(table)
    }


def _arm_curves(runs: Sequence[Run], metrics: Sequence[Metrics]) -> dict[str, _Curves]:
    task, seeds, found = runs[0].task, [run.config.seed for run in runs], {}
    for name in task.measures:
        own = [one.curve(name) for one in metrics]
        steps = own[0][0]
        for others, _ in own:
            steps = np.intersect1d(steps, others)
        if len(steps):
            values = np.stack([y[np.searchsorted(x, steps)] for x, y in own])
            found[name] = _Curves(seeds, steps, values, task.chance_levels.get(name))
    return found


def _arm(name: str, curves: Mapping[str, _Curves]) -> Arm:
    if "loss" not in curves:
        raise InputError(f"The runs of {name} were never measured at the same step.")
    return Arm(
        name,
        tuple(curves["loss"].seeds),
        int(curves["loss"].steps[-1]),
        tuple(own.outcome(measure) for measure, own in curves.items()),
        {measure: own.band(name) for measure, own in curves.items()},
    )


def _differences(curves: Mapping[str, Mapping[str, _Curves]]) -> tuple[Difference, ...]:
    differences, first = [], next(iter(curves), "")
    for name, own in list(curves.items())[1:]:
        shared = (measure for measure in own if measure in curves[first])
        outcomes = tuple(own[m].outcome(m, curves[first][m]) for m in shared)
        differences.append(Difference(name, first, outcomes))
    return tuple(differences)
