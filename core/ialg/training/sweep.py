"""A grid of seeds or settings, as the configs of ordinary runs in one folder."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count, product
from math import prod
from pathlib import Path

import msgspec

from ialg.config import MachineConfig, RunConfig
from ialg.errors import InputError, within
from ialg.runs.folder import MANIFEST, Run, open_run
from ialg.runs.places import runs_in
from ialg.runs.writer import check_free
from ialg.training.forking import check_outside, fork_config
from ialg.training.recipes import key_of, listed, make_configs

MOST_RUNS = 1000
_PIECES = re.compile(r""""(?:\\.|[^"\\])*"|'[^']*'|.""", re.DOTALL)  # a quoted string is one


@dataclass(frozen=True)
class Job:
    """A run to train, or to go on with if its folder holds it already."""

    config: RunConfig
    path: Path
    origin: str


def plan(
    axes: Sequence[str],
    out: Path,
    *,
    preset: str | None = None,
    file: Path | None = None,
    settings: Sequence[str] = (),
    steps: int | None = None,
    parent: str | Path | Run | None = None,
    step: int | None = None,
    say: Callable[[str], None] = lambda message: None,
) -> list[Job]:
    """The runs of a sweep: new ones, or forks of `parent`. With no axes, three seeds."""
    axes, settings = listed(axes) or ["seed=0,1,2"], listed(settings)
    if parent is None:
        if step is not None:
            raise InputError("A step names the checkpoint to fork, so it needs a run to fork.")
        fixed = settings if steps is None else [*settings, f"steps={steps}"]
        return grid(axes, out, partial(make_configs, preset, file, say=say), fixed)
    if preset or file:
        raise InputError("Forks take their parent's settings, and no preset or config.")
    forked = open_run(parent)
    check_outside(forked, out)
    make = partial(fork_config, forked, forked.find_step(step), steps=steps)
    return grid(axes, out, lambda each: list(map(make, each)), settings)


def grid(
    axes: Sequence[str],
    out: Path,
    make: Callable[[Sequence[list[str]]], list[RunConfig]],
    settings: Sequence[str] = (),
) -> list[Job]:
    """Every combination of `axes`, each `KEY=A,B,...`. All are checked before any is trained.

    A run that `out` holds is known by its config, so a sweep can be taken up, reordered or widened.
    """
    choices, keys = [], [key_of(setting) for setting in settings]
    for axis in axes:
        key, _, values = (part.strip() for part in axis.partition("="))
        if key in keys:
            raise InputError(f"{key} is given twice. Give all its values once, as {key}=A,B,...")
        keys.append(key)
        choices.append([f"{key}={value}" for value in _values(values)])
        if not choices[-1]:
            raise InputError(f"An axis is KEY=A,B,..., as in seed=0,1,2, not {axis[:80]!r}.")
    within("The number of runs in a sweep", prod(map(len, choices)), 1, MOST_RUNS)
    if (out / MANIFEST).exists():
        raise InputError(f"{out} is a run. A sweep needs a folder of its own.")

    planned: dict[bytes, tuple[str, RunConfig]] = {}
    combinations = list(product(*choices))
    configs = make([[*settings, *varied] for varied in combinations])
    for label, config in zip(map(" ".join, combinations), configs, strict=True):
        if (content := _content(config)) in planned:
            raise InputError(f"{planned[content][0]} and {label} are the same run.")
        planned[content] = label, config

    paths = _started(out, {content: config for content, (_, config) in planned.items()})
    free = (path for n in count(1) if not ((path := out / f"run-{n}") / MANIFEST).exists())
    for content in planned:
        if content not in paths:
            paths[content] = next(free)
            check_free(paths[content])
    return [Job(config, paths[c], f"sweep {label}") for c, (label, config) in planned.items()]


def _values(text: str) -> list[str]:
    """Split at the commas that are outside brackets and quotes."""
    values, depth = [""], 0
    for piece in _PIECES.findall(text):
        if piece == "," and depth == 0:
            values.append("")
            continue
        values[-1] += piece
        if piece in ("[", "{"):
            depth += 1
        elif piece in ("]", "}"):
            depth -= 1
    return [value.strip() for value in values if value.strip()]


def _content(config: RunConfig, chosen: Sequence[str] | None = None) -> bytes:
    """All that decides a run, with only the `chosen` settings of its machine."""
    table = msgspec.to_builtins(config)
    if chosen is not None:
        table["machine"] = {key: table["machine"][key] for key in chosen}
    if config.fork:
        del table["fork"]["changes"]  # the user's words for them, in the user's order
    return msgspec.json.encode(table, order="sorted")


def _chosen(config: RunConfig) -> list[str]:
    """The settings of the machine that are not left to be settled when the run starts."""
    auto = msgspec.structs.asdict(MachineConfig())
    own = msgspec.structs.asdict(config.machine)
    return [key for key, value in own.items() if value != auto[key]]


def _started(out: Path, planned: dict[bytes, RunConfig]) -> dict[bytes, Path]:
    """The folder of each planned run that has begun. Any other run there is refused."""
    patterns = {tuple(_chosen(config)) for config in planned.values()}
    waiting = {_content(config, _chosen(config)): content for content, config in planned.items()}
    found = {}
    for path in runs_in(out):
        config = open_run(path).config
        views = (_content(config, keys) for keys in sorted(patterns, key=len, reverse=True))
        match = next((view for view in views if view in waiting), None)
        if match is None:
            raise InputError(f"{path} holds a run with another config. Choose another folder.")
        found[waiting.pop(match)] = path
    return found
