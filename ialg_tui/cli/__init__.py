"""The `ialg` command. Only the command that is run is imported, so that each starts quickly."""

import gc
import sys
from collections.abc import Callable
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any
lazy from importlib.metadata import version

import typer
from typer.core import TyperGroup

from ialg import registry
from ialg.errors import InputError
from ialg_tui.cli.opening import open_app
from ialg_tui.cli.output import buffer_output, leave_output, say
from ialg_tui.cli.saves import with_saving
lazy from ialg.experiments import EXPERIMENTS
lazy from ialg.probes.request import by_topic
lazy from ialg.runs.folder import MANIFEST, open_run
lazy from ialg.runs.places import known_runs
lazy from ialg_tui.cli.experiments import experiment_command

# By heading. The experiments come from the catalog, which takes a while to load.
_COMMANDS = {
    "Runs and training": {
        "open": "opening:open_app",
        "train": "train:train",
        "fork": "train:fork",
        "sweep": "train:sweep",
        "compare": "runs:compare",
        "runs": "runs:runs",
        "info": "runs:info",
        "metrics": "runs:metrics",
        "import": "runs:import_run",
        "export": "runs:export",
    }
}
if "ialg.algebra" in registry.STUDIES:
    _COMMANDS["Sequences and structures, with no model"] = {
        name: f"algebra:{name}" for name in ("sample", "solve", "coverage", "structure")
    }
_HOMES = {name: home for commands in _COMMANDS.values() for name, home in commands.items()}


def _function(name: str) -> Callable[..., None] | None:
    if name in _HOMES:
        function: Callable[..., None] = resolve_name(f"{__name__}.{_HOMES[name]}")
        return function
    return experiment_command(EXPERIMENTS[name]) if name in EXPERIMENTS else None


def _summaries() -> dict[str, dict[str, str]]:
    """By heading, each command's name and what it does."""

    def first_line(described: object) -> str:
        return (described.__doc__ or "").partition("\n")[0].removesuffix(".")

    listed = {
        heading: {name: first_line(_function(name)) for name in commands}
        for heading, commands in _COMMANDS.items()
    }
    for topic, kinds in by_topic().items():
        if taken := {kind.name for kind in kinds} & _HOMES.keys():
            raise InputError(f"A plugin adds the experiment {min(taken)!r}, which is a command.")
        listed.setdefault(topic, {}).update({k.name: k.title or first_line(k) for k in kinds})
    return listed


def _load_plugins_of_runs(words: list[str]) -> None:
    """Opening one of the user's runs loads the plugins that they have named for it before."""
    for word in words:
        with suppress(InputError, OSError, ValueError):
            if word in known_runs() or Path(word, MANIFEST).is_file():
                open_run(word)


class _Commands(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Plugins come first, wherever they are named: they add to the commands and the help."""
        words, rest = iter(args), []
        for word in words:
            option, equals, file = word.partition("=")
            if word == "--":
                rest += [word, *words]
            elif option != "--plugin":
                rest.append(word)
            elif not (file := file if equals else next(words, "")):
                ctx.fail("Option '--plugin' requires a file.")
            elif not ctx.resilient_parsing:  # completing a word runs no one's code
                registry.load_plugin(file, again=False)
        return super().parse_args(ctx, rest)

    def list_commands(self, ctx: Any) -> list[str]:
        return [name for commands in _summaries().values() for name in commands]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if (function := _function(cmd_name)) is None:
            return None
        one = typer.Typer(add_completion=False, rich_markup_mode=None)
        one.command(cmd_name)(with_saving(function))
        return typer.main.get_command(one)

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, *rest = args
        command = self.get_command(ctx, name)
        if command is None and not ctx.resilient_parsing:
            _load_plugins_of_runs(rest)
            if (command := self.get_command(ctx, name)) is None:
                nearest = get_close_matches(name, self.list_commands(ctx), n=1)
                hint = f"Did you mean {nearest[0]!r}?" if nearest else "Is --plugin FILE missing?"
                ctx.fail(f"No such command {name!r}. {hint}")
        return name if command else None, command, rest

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        listed = _summaries()
        width = max(len(name) for commands in listed.values() for name in commands)
        for heading, commands in listed.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), what) for name, what in commands.items()])

    def main(self, *args: Any, **settings: Any) -> Any:
        try:
            return super().main(*args, **settings)
        except Exception as error:
            say(f"Error: {_explained(error)}")
            raise SystemExit(2) from None


def _explained(error: Exception) -> object:
    """What went wrong, if the user can put it right. A fault of ialg's own is raised again."""
    if isinstance(error, InputError):
        return error
    if isinstance(error, MemoryError):
        return "Out of memory. Ask for fewer or shorter sequences."
    if fault := registry.plugin_fault(error):
        return fault
    if isinstance(error, OSError):
        return f"{error.filename or 'input or output'}: {error.strerror or error}."
    if isinstance(error, UnicodeEncodeError):
        return f"{error.object[:200]!a} cannot be written as {error.encoding}."
    raise error


app = typer.Typer(
    name="ialg",
    cls=_Commands,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"ialg {version('ialg')}")
        raise typer.Exit


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    plugin: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Python that adds a task or an experiment. Repeatable."),
    ] = None,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Watch a transformer learn in-context algebra, and take it apart.

    With no command, open the app. RUN is a run's folder or name, such as demo.
    """
    if context.invoked_subcommand is None:
        open_app()


def main() -> None:
    buffer_output()
    try:
        app(prog_name="ialg")
    finally:
        leave_output()
        if "triton" not in sys.modules:  # it would print each of its frozen objects as a leak
            gc.freeze()  # or leaving would first search all of torch's objects for garbage
