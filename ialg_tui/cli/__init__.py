"""The `ialg` command. Each command imports what it needs when it runs, so that help is quick."""

import gc
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from ialg.errors import InputError
from ialg.experiments import EXPERIMENTS
from ialg_tui.cli import algebra, runs, train
from ialg_tui.cli.experiments import experiment_command
from ialg_tui.cli.opening import open_app
from ialg_tui.cli.output import say

_COMMANDS: dict[str, Callable[..., None]] = {
    "open": open_app,
    "train": train.train,
    "sweep": train.sweep,
    "runs": runs.runs,
    "info": runs.info,
    "metrics": runs.metrics,
    "import": runs.import_run,
    "export": runs.export,
    "sample": algebra.sample,
    "solve": algebra.solve,
    "coverage": algebra.coverage,
    "structure": algebra.structure,
}


class _Commands(TyperGroup):
    """Lists every command, and builds the options of only the one that is run."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        for name, described in {**_COMMANDS, **EXPERIMENTS}.items():
            summary = (described.__doc__ or "").partition("\n")[0]
            self.add_command(TyperCommand(name, short_help=summary))

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        if name is None:
            return None, None, rest
        one = typer.Typer(add_completion=False, rich_markup_mode=None)
        one.command(name)(_COMMANDS.get(name) or experiment_command(EXPERIMENTS[name]))
        return name, typer.main.get_command(one), rest

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            say(f"Error: {error}")
        except BrokenPipeError:
            raise  # typer leaves quietly
        except OSError as error:
            say(f"Error: {error.filename or 'input or output'}: {error.strerror or error}.")
        except UnicodeEncodeError as error:
            say(f"Error: {error.object[:200]!a} cannot be written as {error.encoding}.")
        except MemoryError:
            say("Error: Out of memory. Ask for fewer or shorter sequences.")
        raise typer.Exit(2)


app = typer.Typer(
    name="ialg",
    cls=_Commands,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"ialg {version('ialg')}")
        raise typer.Exit


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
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
    try:
        app(prog_name="ialg")
    finally:
        gc.freeze()  # or leaving would first search all of torch's objects for garbage
