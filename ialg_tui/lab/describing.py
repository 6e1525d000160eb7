"""What a run is, in a line, and how runs differ."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from ialg.config import RunConfig
from ialg.runs.folder import Run
from ialg.runs.record import flattened
from ialg.training.recipes import changes_to_preset, presets
from ialg.views import Table


def describe(run: Run, parent: str | None = None) -> str:
    """`parent` is where a fork's parent is now, if it has moved."""
    config, origin = run.config, run.manifest.origin
    if config.fork:
        settings = [one for one in config.fork.changes if not one.startswith("interventions")]
        changes = ", ".join([*(one.label for one in config.interventions), *settings])
        name = Path(parent or config.fork.parent).name
        return f"{changes or 'Unchanged'}, from step {config.start:,} of {name}."
    if run.manifest.imported:
        return f"{origin[:1].upper()}{origin[1:]}."
    if origin not in (summaries := presets()):
        if origin.startswith("sweep "):
            return origin.removeprefix("sweep ")
        return f"The {config.task_name} task" + (f", from {origin}." if origin else ".")
    if run.shipped:
        return summaries[origin]
    if changes := " ".join(changes_to_preset(origin, config)):
        return f"Preset {origin}, with {changes}."
    return summaries[origin] or f"Preset {origin}."


def describe_group(runs: Sequence[Run]) -> str:
    values: dict[str, dict[str, None]] = {}
    for run in runs:
        for key, value in _settings(run.config).items():
            values.setdefault(key, {})[value] = None
    varied = [f"{key} {', '.join(own)}" for key, own in values.items() if len(own) > 1]
    return f"{len(runs)} runs: {'; '.join(varied) or 'all alike'}."


def differences(labels: Sequence[str], configs: Sequence[RunConfig]) -> Table:
    tables = [_settings(config) for config in configs]
    keys = dict.fromkeys(key for table in tables for key in table)
    rows = ((key, *(table.get(key, "-") for table in tables)) for key in keys)
    return Table("", ("", *labels), tuple(row for row in rows if len({*row[1:]}) > 1))


def _settings(config: RunConfig) -> dict[str, str]:
    """Each under the key that `--set` takes."""
    table = msgspec.to_builtins(config)
    table["interventions"] = ", ".join(map(str, config.interventions)) or "none"
    table["fork"] = f"step {config.start:,}" if config.fork else "no"
    return {
        key: value if isinstance(value, str) else msgspec.json.encode(value).decode()
        for key, value in flattened(table)
    }
