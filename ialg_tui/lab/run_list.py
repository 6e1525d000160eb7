"""All the runs that the Runs screen lists, with sweeps as groups and forks under their parents."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ialg.errors import InputError
from ialg.runs import places
from ialg.runs.comparison import Arm, compare
from ialg.runs.folder import MANIFEST, METRICS, Run, open_run
from ialg.runs.marks import planned_marks
from ialg.training.given import digest_of, read_checkpoint
from ialg_tui.lab.describing import describe, describe_group
from ialg_tui.lab.follower import Curves, Follower
from ialg_tui.worker.jobs import Stamp, stamp


class Compared(NamedTuple):
    """One line of the chart: a run, or the runs of a sweep that differ only in their seeds."""

    label: str
    runs: tuple[Run, ...]
    curves: Curves


@dataclass(frozen=True)
class Entry:
    reference: str
    path: Path
    about: str  # what it is, or why it cannot be opened
    state: str = "damaged"
    step: int = 0
    message: str = ""  # the trainer's last
    begun: int = 0  # when, in nanoseconds
    run: Run | None = None
    parent: str | None = None  # a fork's, as a reference
    members: tuple[Entry, ...] = ()  # of a sweep
    lines: tuple[Compared, ...] = ()  # if it is compared
    loading: bool = False

    @property
    def runs(self) -> list[Run]:
        return [entry.run for entry in (self, *self.members) if entry.run]


class RunReader:
    """`poll` reads many folders, so it runs in a thread. Only what is compared has curves."""

    def __init__(self) -> None:
        self._opened: dict[str, tuple[Stamp, Entry]] = {}
        self._followers: dict[str, Follower] = {}
        self._arms: dict[Path, tuple[list[Stamp], tuple[Compared, ...]]] = {}

    def poll(self, listed: Sequence[str], compared: Collection[str]) -> tuple[Entry, ...]:
        known = [*places.known_runs().values(), *places.known_sweeps().values()]
        names = dict.fromkeys((*(str(path.resolve()) for path in known), *listed))
        found = {e.reference: e for name in names if (e := self._entry(name, compared))}
        grouped = {member.reference for entry in found.values() for member in entry.members}
        self._followers = {r: one for r, one in self._followers.items() if r in compared}
        runs = {run.reference: run for entry in found.values() for run in entry.runs}
        return tuple(_with_parent(e, runs) for e in found.values() if e.reference not in grouped)

    def _entry(self, name: str, compared: Collection[str]) -> Entry | None:
        path = Path(name)
        if path.is_absolute() and not stamp(path / MANIFEST):
            if inside := places.runs_in(path):
                return self._group(path, inside, compared)
            if not stamp(path):
                return None
        entry = self._open(name)
        if not (run := entry.run):
            return entry
        status = run.status()
        entry = replace(entry, state=run.state(), step=status.step, message=status.message)
        if run.reference not in compared:
            return entry
        follower = self._followers.get(run.reference)
        if follower is None or follower.run != run:
            follower = self._followers[run.reference] = Follower(run)
        follower.poll()
        line = Compared(run.name, (run,), follower.snapshot.curves)
        return replace(entry, lines=(line,), loading=follower.snapshot.loading)

    def _open(self, name: str) -> Entry:
        manifest = stamp(Path(name, MANIFEST))
        before, entry = self._opened.get(name, (None, None))
        if entry is None or entry.run is None or before != manifest:
            try:
                run = open_run(name)
                begun = manifest[2] if manifest else 0
                entry = Entry(run.reference, run.path, describe(run), begun=begun, run=run)
                entry = replace(entry, parent=run.config.fork.parent if run.config.fork else None)
            except InputError as error:
                entry = Entry(name, Path(name), str(error))
            self._opened[name] = manifest, entry
        return entry

    def _group(self, path: Path, inside: Sequence[Path], compared: Collection[str]) -> Entry:
        members = tuple(filter(None, (self._entry(str(one), compared) for one in inside)))
        states = {member.state for member in members}
        state = next((s for s in ("running", "damaged", "died", "stopped") if s in states), None)
        begun = max((member.begun for member in members), default=0)
        group = Entry(str(path), path, "", state or "finished", begun=begun, members=members)
        group = replace(group, about=describe_group(group.runs))
        if group.reference not in compared or not group.runs:
            return group
        logs = [stamp(run.path / METRICS) for run in group.runs]
        if self._arms.get(path, ([], ()))[0] != logs:
            try:
                self._arms[path] = logs, _arms(path.name, group.runs)
            except InputError as error:
                return replace(group, about=str(error))
        return replace(group, lines=self._arms[path][1])


def _with_parent(entry: Entry, runs: Mapping[str, Run]) -> Entry:
    """A fork records its parent's folder. One that was renamed is known by its weights."""
    fork = entry.run.config.fork if entry.run else None
    if entry.run and fork and fork.parent not in runs:
        for name, run in runs.items():
            had_it_first = not run.config.fork or run.config.start < fork.step
            file = stamp(run.checkpoint(fork.step)) if had_it_first and not run.shipped else None
            if file and _digest(name, fork.step, file) == fork.digest:
                return replace(entry, parent=name, about=describe(entry.run, name))
    return entry


@lru_cache(1024)
def _digest(reference: str, step: int, _file: Stamp) -> str | None:
    try:
        return digest_of(read_checkpoint(open_run(reference), step))
    except InputError:
        return None


def _arms(sweep: str, runs: Sequence[Run]) -> tuple[Compared, ...]:
    comparison = compare(runs)

    def line(arm: Arm) -> Compared:
        own = tuple(
            run
            for run, found in zip(runs, comparison.runs, strict=True)
            if found.arm == arm.name and run.config.seed in arm.seeds
        )
        curves = Curves(
            {name: (np.array(s.x), np.array(s.y)) for name, s in arm.curves.items()},
            tuple(planned_marks(own[0].config)),
            last_step=arm.step,
            bands={n: (np.array(s.low), np.array(s.high)) for n, s in arm.curves.items() if s.low},
        )
        return Compared(arm.name if len(comparison.arms) > 1 else sweep, own, curves)

    return tuple(map(line, comparison.arms))


_STATES = ("running", "died", "damaged", "stopped", "finished")
ORDERS: dict[str, Callable[[Entry], Any]] = {
    "yours first": lambda entry: bool(entry.run and entry.run.shipped),
    "by name": lambda entry: entry.path.name.casefold(),
    "newest first": lambda entry: -entry.begun,
    "by state": lambda entry: _STATES.index(entry.state),
    "largest first": lambda e: -max((run.config.model.parameters for run in e.runs), default=0),
}


def arranged(
    entries: Sequence[Entry], order: str, words: str, unfolded: Collection[str]
) -> list[tuple[int, Entry]]:
    """The rows that hold every one of `words`, each with how deep it is indented."""

    def matches(entry: Entry) -> bool:
        tasks = (run.config.task_name for run in entry.runs)
        text = " ".join([entry.path.name, entry.state, entry.about, *tasks]).casefold()
        return all(word in text for word in words.casefold().split())

    kept = [e for e in sorted(entries, key=ORDERS[order]) if any(map(matches, (e, *e.members)))]
    listed, done = {entry.reference for entry in kept}, set[str]()

    def parent(entry: Entry) -> str | None:
        parents = {one.parent for one in (entry, *entry.members) if one.run}
        return parents.pop() if len(parents) == 1 and parents <= listed else None

    forks: dict[str | None, list[Entry]] = {}
    for entry in kept:
        forks.setdefault(parent(entry), []).append(entry)

    def branch(entry: Entry, depth: int) -> Iterator[tuple[int, Entry]]:
        if entry.reference not in done:
            done.add(entry.reference)
            yield depth, entry
            for member in entry.members:
                if matches(member) if words and not matches(entry) else entry.reference in unfolded:
                    yield depth + 1, member
            for fork in forks.get(entry.reference, ()):
                yield from branch(fork, depth + 1)

    # Renaming can make runs each other's parents, and then none of them is a root.
    return [row for entry in (*forks.get(None, ()), *kept) for row in branch(entry, 0)]
