"""The `ialg` command. Each command imports what it needs when it runs, so that help is quick."""

import gc
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from ialg.errors import InputError
from ialg.experiments import EXPERIMENTS
from ialg_tui.cli.experiments import experiment_command
from ialg_tui.cli.opening import open_app
from ialg_tui.cli.output import say


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            say(f"Error: {error}")
            raise typer.Exit(2) from error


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


app.command("open")(open_app)
for _name, _kind in EXPERIMENTS.items():
    app.command(_name)(experiment_command(_kind))


def main() -> None:
    try:
        app(prog_name="ialg")
    finally:
        gc.freeze()  # or leaving would first search all of torch's objects for garbage
