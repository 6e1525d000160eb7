"""The arguments and options that several commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from ialg.devices import NAMES, check_device
from ialg.exports import FORMATS
lazy from ialg.runs.places import known_runs


def run_names(incomplete: str) -> list[str]:
    """For the shell to complete RUN: known names, and folders."""
    folder, slash, _ = incomplete.rpartition("/")
    found = (path.name for path in Path(folder + slash).glob("*/"))
    return [*known_runs(), *(f"{folder}{slash}{name}" for name in found)]


def split(values: Iterable[str]) -> list[str]:
    """The items of an option that takes commas, and may be repeated."""
    return [item for value in values for part in value.split(",") if (item := part.strip())]


DEFAULT_RUN = "demo"
RUN = typer.Argument(
    metavar="RUN",
    show_default=False,
    help="A run's folder or name. By default, demo.",
    autocompletion=run_names,
)
RunName = Annotated[str, RUN]
Step = Annotated[int | None, typer.Option(help="The checkpoint. By default, the last.")]
Model = Annotated[
    str | None,
    typer.Option(metavar="HF_NAME", help="A pretrained model, such as gpt2, in place of RUN."),
]
Device = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        help="cpu, cuda, cuda:N or mps. auto takes a GPU if there is one.",
        parser=check_device,
        autocompletion=lambda: list(NAMES),
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object, and nothing else.")]
Save = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help=f"Also write a file: .{', .'.join(FORMATS)}. Repeatable."),
]
