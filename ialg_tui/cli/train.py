"""`ialg train`, `ialg fork` and `ialg sweep`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from ialg.errors import InputError
from ialg_tui.cli.options import DEFAULT_RUN, Json, RunName, Save, Step
from ialg_tui.cli.output import check_saves, say, show
lazy from ialg.runs.comparison import compare
lazy from ialg.runs.folder import open_run
lazy from ialg.runs.places import new_path
lazy from ialg.runs.writer import check_free
lazy from ialg.training.forking import check_outside, fork_config, is_unchanged, origin
lazy from ialg.training.recipes import DEFAULT_PRESET, make_config
lazy from ialg.training.sweep import Job, plan
lazy from ialg_tui.cli import training

Preset = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="quick (the default), asymmetric, demo, induction, text..."),
]
Config = Annotated[Path | None, typer.Option(metavar="FILE", help="TOML laid over the preset.")]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="One setting, as in model.layers=4."),
]
Steps = Annotated[int | None, typer.Option(help="Rescale the schedule to this many steps.")]
Device = Annotated[
    str | None, typer.Option(metavar="NAME", help="auto (the default), cpu, cuda, cuda:N or mps.")
]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="A new or empty folder.")]
Jobs = Annotated[
    int | None,
    typer.Option(min=1, max=256, help="Runs at a time. By default, one for each GPU or core."),
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Show the time and disk that it takes, and stop.")
]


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
    dry_run: DryRun = False,
) -> None:
    """Train a model. Ctrl-C stops it, and --resume goes on exactly where it was."""
    if resume is not None:
        given = (preset, config, seed, steps, device, out)
        if dry_run or settings or any(option is not None for option in given):
            raise InputError(
                "--resume takes every setting from the run, and no other option. "
                "To go on with other settings, use ialg fork."
            )
        training.go_on(open_run(resume))
        return
    made = make_config(preset, config, _with(settings, device=device), seed, steps, training.say)
    stem = config.stem if config else preset or DEFAULT_PRESET
    out = new_path(out, stem)
    check_free(out)
    if dry_run:
        training.announce(made, out, timed=True)
    else:
        origin = " ".join(filter(None, (preset, config.name if config else None)))
        training.start(made, out, origin or stem)


def fork(
    run: RunName = DEFAULT_RUN,
    step: Step = None,
    settings: Set = None,
    steps: Annotated[
        int | None, typer.Option(help="Further steps. By default, those that the parent had left.")
    ] = None,
    device: Device = None,
    out: Out = None,
    twin: Annotated[
        bool,
        typer.Option("--twin", help="Also train the control, with no change, into DIR-twin."),
    ] = False,
    dry_run: DryRun = False,
) -> None:
    """Train a new run from a checkpoint, with other data, settings or interventions.

    A checkpoint has no optimiser state, so compare a fork with its --twin, and not its parent.
    """
    parent = open_run(run)
    made = fork_config(parent, step, _with(settings, device=device), steps)
    out = new_path(out, f"{parent.name}-fork")
    check_outside(parent, out)
    check_free(out)
    jobs = [Job(made, out, origin(made))]
    if twin:
        control = fork_config(parent, made.start, _with(None, device=device), steps)
        if is_unchanged(made, control):
            raise InputError("With no --set that changes a setting, the fork is the twin itself.")
        jobs.insert(0, Job(control, Path(f"{out.resolve()}-twin"), origin(made)))
        check_free(jobs[0].path)

    if dry_run:
        training.announce(made, out, timed=True)
    elif twin:
        training.announce(made, out)
        say(f"Watch them with: ialg open {shlex.join(str(job.path) for job in reversed(jobs))}")
        result = compare(training.side_by_side(jobs, None))
        show(result.view(), result, as_json=False)
    else:
        if settings:
            say("Its optimiser starts anew, which alone moves the curves. --twin adds the control.")
        training.start(made, out, origin(made))


def sweep(
    axes: Annotated[
        list[str] | None,
        typer.Argument(metavar="KEY=A,B...", help="What to vary. By default, seed=0,1,2."),
    ] = None,
    preset: Preset = None,
    config: Config = None,
    parent: Annotated[
        str | None, typer.Option("--fork", metavar="RUN", help="Make each run a fork of this one.")
    ] = None,
    step: Annotated[int | None, typer.Option(help="The checkpoint to fork.")] = None,
    settings: Set = None,
    steps: Steps = None,
    device: Device = None,
    jobs: Jobs = None,
    out: Out = None,
    as_json: Json = False,
    save: Save = None,
) -> None:
    """Train every combination of settings, and compare them over seeds.

    The same command with the same --out goes on with a sweep that was stopped.
    """
    check_saves(save)
    out, fixed = new_path(out, "sweep"), _with(settings, device=device)
    planned = plan(
        axes or (),
        out,
        preset=preset,
        file=config,
        settings=fixed,
        steps=steps,
        parent=parent,
        step=step,
        say=say,
    )

    training.say(f"To go on after a stop, repeat this with --out {shlex.quote(str(out))}")
    result = compare(training.side_by_side(planned, jobs))
    show(result.view(), result, as_json, save)


def _with(settings: list[str] | None, device: str | None) -> list[str]:
    return [*(settings or ()), *([f"machine.device={device}"] if device else ())]
