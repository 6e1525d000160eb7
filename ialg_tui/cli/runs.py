"""The commands that describe runs, and move them in and out."""

from pathlib import Path
from typing import Annotated

import typer

import ialg
from ialg.errors import InputError
from ialg.files import exists, user_path
from ialg_tui.cli.options import DEFAULT_RUN, Device, Json, RunName, Save, Step
from ialg_tui.cli.output import check_saves, progress, say, show
lazy from ialg.runs import comparison
lazy from ialg.runs.exporting import metrics_csv
lazy from ialg.runs.folder import MANIFEST
lazy from ialg.runs.places import known_runs, known_sweeps, runs_in
lazy from ialg.runs.summary import list_runs, summarise
lazy from ialg.saving import save_file


def info(run: RunName = DEFAULT_RUN, as_json: Json = False, save: Save = None) -> None:
    """Summarise a run, with its curves."""
    check_saves(save)
    summary = summarise(run)
    data = {name: value for name, value in vars(summary).items() if name != "charts"}
    show(summary.view(), data, as_json, save)


def runs(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="DIR", help="A folder of runs. By default, the shipped and yours."),
    ] = None,
    as_json: Json = False,
    save: Save = None,
) -> None:
    """List runs, as running, finished, stopped or died."""
    check_saves(save)
    if folder is None:
        paths = list(known_runs().values())
        paths += [path for sweep in known_sweeps().values() for path in runs_in(sweep)]
    elif exists(folder) and folder.is_dir():
        paths = [*(file.parent for file in folder.glob(MANIFEST)), *runs_in(folder)]
    else:
        raise InputError(f"{folder} is not a folder.")
    listing = list_runs(paths)
    show(listing.view(), listing, as_json, save)


def compare(
    named: Annotated[
        list[str],
        typer.Argument(
            metavar="RUN...", help="Runs, or a sweep's folder. The first is the control."
        ),
    ],
    as_json: Json = False,
    save: Save = None,
) -> None:
    """Compare runs over their seeds: mean curves, onsets and paired differences."""
    check_saves(save)
    result = comparison.compare(named)
    show(result.view(), result, as_json, save)


def metrics(
    run: RunName = DEFAULT_RUN,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default, standard output.")
    ] = None,
) -> None:
    """Write a run's metrics as CSV, a row for each step."""
    if out and out.suffix.lower() != ".csv":
        raise InputError(f"Cannot save as {out}: end its name in .csv.")
    recorded = ialg.open_run(run).metrics()
    if recorded.damaged:
        say(f"Left out unreadable lines of {recorded.path}. The first is {recorded.damaged[0]}.")
    if out:
        save_file(user_path(out), "".join(metrics_csv(recorded)).encode())
        say(f"Saved {out}")
    else:
        for rows in metrics_csv(recorded):
            typer.echo(rows, nl=False)


def import_run(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="DIR", help="Their folder, with metadata.json, or one .pt file from it."
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="RUN", help="The new folder. By default, imported-N.")
    ] = None,
    step: Annotated[int | None, typer.Option(help="The step of the one file, if known.")] = None,
    n: Annotated[
        int, typer.Option("-n", "--n", help="Sequences in each set, for the curves.")
    ] = 64,
    facts: Annotated[
        int | None,
        typer.Option(help="Facts in those. By default, as in training, up to 20."),
    ] = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Import a run of the In-Context Algebra authors' trainer."""
    with progress("Reading") as report:
        run = ialg.import_run(
            source, out, step=step, n=n, facts=facts, device=device, progress=report
        )
    if as_json:
        info(str(run.path), as_json=True)
    count = len(run.steps())
    say(f"Imported {count} checkpoint{'s' * (count > 1)} into {run.path}")
    for best in source.glob("models/*_best.pt"):
        say(f"{best.name} has no step, and was left out. To import it, name that file.")


def export(
    run: RunName = DEFAULT_RUN,
    step: Step = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The new folder. By default, NAME-STEP.")
    ] = None,
    context: Annotated[
        int | None,
        typer.Option(help="The most tokens that it takes. By default, 1,024 or as in training."),
    ] = None,
) -> None:
    """Write a checkpoint that stock TransformerLens loads."""
    opened = ialg.open_run(run)
    step = opened.find_step(step)
    folder = ialg.export_run(opened, out or Path(f"{opened.name}-{step}"), step, context)
    say(f"Exported step {step:,} to {folder}. To load it:")
    typer.echo(
        "import json\n"
        "from safetensors.torch import load_file\n"
        "from transformer_lens.model_bridge import TransformerBridge\n\n"
        f"with open({str(folder / 'config.json')!a}) as config:\n"
        "    model = TransformerBridge.boot_native(json.load(config)).eval()\n"
        f"model.load_state_dict(load_file({str(folder / 'model.safetensors')!a}))"
    )
