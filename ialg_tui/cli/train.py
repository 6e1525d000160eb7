"""`ialg train` and `ialg sweep`."""

from pathlib import Path
from typing import Annotated

import typer

from ialg.errors import InputError
from ialg_tui.cli.options import Json, Save
from ialg_tui.cli.output import check_saves, say, show

Preset = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="quick (the default), demo, natural, paper, induction..."),
]
Config = Annotated[Path | None, typer.Option(metavar="FILE", help="TOML laid over the preset.")]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="One setting, as in model.layers=4."),
]
Steps = Annotated[int | None, typer.Option(help="Rescale the schedule to this many steps.")]
Device = Annotated[
    str | None, typer.Option(metavar="NAME", help="auto (the default), cpu, cuda or mps.")
]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="A new or empty folder.")]


def train(
    preset: Preset = None,
    config: Config = None,
    settings: Set = None,
    seed: Annotated[int | None, typer.Option(help="For the weights and the data.")] = None,
    steps: Steps = None,
    device: Device = None,
    out: Out = None,
    resume: Annotated[
        str | None, typer.Option(metavar="RUN", help="Go on with a stopped run.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the time and disk that it takes, and stop.")
    ] = False,
) -> None:
    """Train a model. Ctrl-C stops it, and --resume goes on exactly where it was."""
    from ialg.runs.folder import open_run
    from ialg.runs.places import fresh_path
    from ialg.runs.writer import check_free
    from ialg.training.recipes import DEFAULT_PRESET, make_config
    from ialg_tui.cli import training

    if resume is not None:
        if (
            dry_run
            or any(x is not None for x in (preset, config, seed, steps, device, out))
            or settings
        ):
            raise InputError("--resume takes every setting from the run, and no other option.")
        training.go_on(open_run(resume))
        return
    made = make_config(preset, config, _with(settings, device=device), seed, steps)
    stem = config.stem if config else preset or DEFAULT_PRESET
    out = out.expanduser() if out else fresh_path(stem)
    check_free(out)
    if dry_run:
        training.announce(made, out, timed=True)
    else:
        origin = " ".join(filter(None, (preset, config.name if config else None)))
        training.start(made, out, origin or stem)


def sweep(
    axes: Annotated[
        list[str] | None,
        typer.Argument(metavar="KEY=A,B...", help="What to vary. By default, seed=0,1,2."),
    ] = None,
    preset: Preset = None,
    config: Config = None,
    settings: Set = None,
    steps: Steps = None,
    device: Device = None,
    out: Out = None,
    as_json: Json = False,
    save: Save = None,
) -> None:
    """Train every combination of settings, and table each skill's onset and final level.

    The same command with the same --out goes on with a sweep that was stopped.
    """
    from ialg.runs.folder import open_run
    from ialg.runs.places import fresh_path
    from ialg.training.sweep import grid, tabulate
    from ialg_tui.cli import training

    check_saves(save)
    out = out.expanduser() if out else fresh_path("sweep")
    fixed = _with(settings, device=device) + ([] if steps is None else [f"steps={steps}"])
    points = grid(axes or ["seed=0,1,2"], out, preset, config, fixed)
    runs = []
    for number, point in enumerate(points, 1):
        varied = " ".join(point.settings)
        say(f"Run {number} of {len(points)}: {varied}")
        if point.started():
            runs.append(training.go_on(open_run(point.path)))
        else:
            runs.append(training.start(point.config, point.path, f"sweep {varied}"))
        if runs[-1].state() != "finished":
            raise typer.Exit(1)
    result = tabulate(points, runs)
    show(result.view(), result, as_json, save)


def _with(settings: list[str] | None, device: str | None) -> list[str]:
    return [*(settings or ()), *([f"machine.device={device}"] if device else ())]
