"""Where runs live."""

import os
from pathlib import Path

from platformdirs import user_data_path

from ialg.files import user_path

_PACKAGE = Path(__file__).parents[1]
_CHECKOUT = _PACKAGE.parents[1] if _PACKAGE.parent.name == "core" else None

SHIPPED = _CHECKOUT / "checkpoints" if _CHECKOUT else _PACKAGE / "shipped"
SHIPPED_NAMES = (
    "demo",
    "natural",
    "ordinary",
    "induction",
    "induction-1l",
    "induction-3l",
    "induction-smeared",
    "induction-1l-smeared",
    "text",
    "text-1l",
    "text-smeared",
    "text-1l-smeared",
    "text-3l",
)


def data_folder() -> Path:
    """For what the user derives from runs that cannot be written, and for the app's state."""
    return Path(os.environ.get("IALG_HOME") or user_data_path("ialg"))


def runs_folder() -> Path:
    """Where a new run goes unless told otherwise."""
    return SHIPPED if _CHECKOUT and not os.environ.get("IALG_HOME") else data_folder() / "runs"


def runs_in(folder: Path) -> list[Path]:
    """The runs directly inside a folder, with `run-2` before `run-10`."""

    def order(path: Path) -> tuple[str, int, str]:
        stem = path.name.rstrip("0123456789")
        return stem, len(path.name), path.name

    return sorted((file.parent for file in folder.glob("*/run.toml")), key=order)


def known_runs() -> dict[str, Path]:
    """The user's runs and the shipped ones, by what opens each.

    That is its name, or its path if a user's run has the name of a shipped one.
    """
    shipped = {n: SHIPPED / n for n in SHIPPED_NAMES if (SHIPPED / n / "run.toml").exists()}
    own = (path for path in runs_in(runs_folder()) if path not in shipped.values())
    return {str(path) if path.name in shipped else path.name: path for path in own} | shipped


def known_sweeps() -> dict[str, Path]:
    """The user's folders of runs, by name."""
    folders = sorted({file.parents[1] for file in runs_folder().glob("*/*/run.toml")})
    return {folder.name: folder for folder in folders}


def new_path(out: str | Path | None, stem: str) -> Path:
    """Where a new run goes: the folder that the user named, or a fresh one."""
    return user_path(out) if out else fresh_path(stem)


def fresh_path(stem: str) -> Path:
    """The first of `stem-1`, `stem-2`... that is free."""
    number = 1
    while (path := runs_folder() / f"{stem}-{number}").exists():
        number += 1
    return path
