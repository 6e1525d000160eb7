"""All the runs that the Runs screen lists, and how their configs differ."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from ialg.errors import InputError
from ialg.runs.folder import Run, open_run
from ialg.runs.places import known_runs
from ialg.views import Table
from ialg_tui.lab.follower import Follower, Snapshot


@dataclass(frozen=True)
class Entry:
    reference: str
    run: Run | None
    snapshot: Snapshot
    fault: str = ""  # why there is no run


class RunReader:
    """`poll` reads many folders, so it runs in a thread. Only compared runs have curves."""

    def __init__(self) -> None:
        self._followers: dict[str, Follower] = {}

    def poll(self, listed: Sequence[str], compared: Sequence[str]) -> tuple[Entry, ...]:
        known = map(str, known_runs().values())
        entries = (self._entry(path, compared) for path in dict.fromkeys((*known, *listed)))
        return tuple({entry.reference: entry for entry in entries}.values())

    def _entry(self, path: str, compared: Sequence[str]) -> Entry:
        try:
            run = open_run(path)
        except InputError as error:
            return Entry(path, None, Snapshot(), str(error))
        follower = self._followers.pop(run.reference, None)
        if run.reference not in compared:
            return Entry(run.reference, run, Snapshot((), run.state(), run.status()))
        if follower is None or follower.run != run:
            follower = Follower(run)
        self._followers[run.reference] = follower
        follower.poll()
        return Entry(run.reference, run, follower.snapshot)


def labels(runs: Sequence[Run]) -> list[str]:
    """Their names, or their paths where names are shared."""
    names = [run.name for run in runs]
    return [run.name if names.count(run.name) == 1 else run.reference for run in runs]


def differences(runs: Sequence[Run]) -> Table:
    configs = [dict(_leaves(msgspec.to_builtins(run.config))) for run in runs]
    keys = dict.fromkeys(key for config in configs for key in config)
    rows = ((key, *(config.get(key, "-") for config in configs)) for key in keys)
    return Table("", ("", *labels(runs)), tuple(row for row in rows if len({*row[1:]}) > 1))


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each setting under the key that `--set` takes."""
    if key == ".stages":
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves(inner, f"{key}.{name}")
    else:
        text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
        yield key[1:], text.replace(",", ", ")
