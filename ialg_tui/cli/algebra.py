"""The commands about sequences and structures, which need no model."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ialg.errors import InputError
from ialg.reproduce import flag
from ialg_tui.cli.options import Json, Save, split
from ialg_tui.cli.output import check_saves, print_json, progress, show
lazy from ialg.algebra import solutions, text
lazy from ialg.algebra.coverage import coverage as measure
lazy from ialg.algebra.description import describe
lazy from ialg.algebra.ideal import Prior
lazy from ialg.algebra.sampler import draw
lazy from ialg.algebra.structures import FAMILIES, TRAINING, expand
lazy from ialg.algebra.text import format_facts
lazy from ialg.views import Table, View

Dist = Annotated[
    str,
    typer.Option(
        help="train, holdout, copy, commute, identity, cancel, associate, "
        "decoy-g, decoy-f or decoy-d."
    ),
]
Pure = Annotated[bool, typer.Option("--pure", help="Only those that no other algorithm solves.")]
Mix = Annotated[float, typer.Option(help="The probability of one more structure in a sequence.")]
Structures = Annotated[
    list[str] | None,
    typer.Option(
        metavar="A,B,...",
        help="Structures, families or CSV files to draw from. By default, the training groups.",
    ),
]
WithholdZero = Annotated[
    bool, typer.Option("--withhold-zero", help="Never give symbol 0 to an identity.")
]
Seed = Annotated[int, typer.Option(help="The same seed gives the same sequences.")]

_LINES = 4096  # printed at a time


def sample(
    dist: Dist = "train",
    n: Annotated[int, typer.Option("-n", "--n", help="Sequences.")] = 10,
    facts: Annotated[int, typer.Option(help="Facts in a sequence, counting the query.")] = 20,
    seed: Seed = 0,
    pure: Pure = False,
    mix: Mix = 0.7,
    structures: Structures = None,
    withhold_zero: WithholdZero = False,
    as_json: Json = False,
) -> None:
    """Draw sequences, one a line."""
    among = split(structures) if structures else TRAINING
    drawn = draw(
        dist, n, facts, seed, pure=pure, mix=mix, structures=among, withhold_zero=withhold_zero
    )
    if as_json:
        print_json({"about": drawn.about, "sequences": format_facts(drawn.facts)})
        return
    for start in range(0, n, _LINES):
        typer.echo("\n".join(format_facts(drawn.facts[start : start + _LINES])))


def solve(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Sequences, one a line. - is standard input.")
    ],
    ideal: Annotated[
        bool, typer.Option("--ideal", help="Also give the exact posterior over each answer.")
    ] = False,
    dist: Annotated[
        str | None,
        typer.Option(help="What drew them, for --ideal: train (the default) or holdout."),
    ] = None,
    mix: Annotated[
        float | None, typer.Option(help="The mix that drew them, for --ideal. By default, 0.7.")
    ] = None,
    structures: Structures = None,
    withhold_zero: WithholdZero = False,
    as_json: Json = False,
    save: Save = None,
) -> None:
    """Say which of the five algorithms solve each sequence."""
    check_saves(save)
    options: dict[str, Any] = {
        "dist": dist,
        "mix": mix,
        "structures": expand(split(structures)) if structures else None,
        "withhold_zero": withhold_zero or None,
    }
    given = {name: value for name, value in options.items() if value is not None}
    if given and not ideal:
        raise InputError(f"{flag(min(given))} is for the ideal observer. Add --ideal.")
    sequences = text.read(Path("/dev/stdin") if str(file) == "-" else file)
    with progress("Solving") as report:
        solved = solutions.solve(sequences, Prior(**given) if ideal else None, report)
    show(solved.view(), solved, as_json, save)


def coverage(
    dist: Dist = "train",
    n: Annotated[int, typer.Option("-n", "--n", help="Sequences for each number of facts.")] = 1000,
    facts: Annotated[int, typer.Option(help="The most facts in a sequence.")] = 200,
    seed: Seed = 0,
    pure: Pure = False,
    mix: Mix = 0.5,
    structures: Structures = None,
    withhold_zero: WithholdZero = False,
    as_json: Json = False,
    save: Save = None,
) -> None:
    """Chart the share of queries that each algorithm solves."""
    check_saves(save)
    with progress("Solving") as report:
        covered = measure(
            dist,
            n,
            facts,
            seed,
            pure=pure,
            mix=mix,
            structures=split(structures) if structures else TRAINING,
            withhold_zero=withhold_zero,
            progress=report,
        )
    show(covered.view(), covered, as_json, save)


def structure(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="NAME",
            help="A Cayley table's CSV file, or a name such as D4. Without one, list the names.",
        ),
    ] = None,
    as_json: Json = False,
    save: Save = None,
) -> None:
    """Say which axioms a Cayley table meets."""
    check_saves(save)
    if name is None:
        rows = tuple((family, ", ".join(members)) for family, members in FAMILIES.items())
        view = View("Structures", "", (Table("", ("family", "members"), rows),))
        show(view, {"families": FAMILIES}, as_json, save)
    else:
        described = describe(name)
        show(described.view(), described, as_json, save)
