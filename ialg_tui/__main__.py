"""Where the `ialg` command begins."""

import gc
import os
import sys
from contextlib import suppress

from ialg.errors import InputError
lazy from ialg_tui import cli
lazy from ialg_tui.app import run_app


def main() -> None:
    """`ialg` and `ialg open RUN...` go round typer, which would take a fifth of the first frame."""
    name, *runs = sys.argv[1:] or ["open"]
    plain = name == "open" and not any(run.startswith("-") for run in runs)
    if plain and os.isatty(0) and os.isatty(1) and "_IALG_COMPLETE" not in os.environ:
        gc.disable()  # until the first frame. Imports leave no garbage
        with suppress(InputError):  # the command then says what is wrong
            return run_app(runs, None, None)
    return cli.main()


if __name__ == "__main__":
    main()
