"""Where runs live."""

import os
from pathlib import Path

from platformdirs import user_data_path

_PACKAGE = Path(__file__).parents[1]
_CHECKOUT = _PACKAGE.parents[1] if _PACKAGE.parent.name == "core" else None

SHIPPED = _CHECKOUT / "checkpoints" if _CHECKOUT else _PACKAGE / "shipped"
SHIPPED_NAMES = (
    "demo",
    "natural",
    "induction",
    "induction-1l",
    "induction-3l",
    "induction-smeared",
    "induction-1l-smeared",
)


def data_folder() -> Path:
    """For what the user derives from runs that cannot be written, and for the app's state."""
    return Path(os.environ.get("IALG_HOME") or user_data_path("ialg"))


def runs_folder() -> Path:
    """Where a new run goes unless told otherwise."""
    return SHIPPED if _CHECKOUT and not os.environ.get("IALG_HOME") else data_folder() / "runs"


def known_runs() -> dict[str, Path]:
    """The runs that a bare name opens: the user's own, and the shipped ones."""
    own = sorted(file.parent for file in runs_folder().glob("*/run.toml"))
    shipped = [SHIPPED / name for name in SHIPPED_NAMES if (SHIPPED / name / "run.toml").exists()]
    return {path.name: path for path in own + shipped}


def fresh_path(stem: str) -> Path:
    """The first of `stem-1`, `stem-2`... that is free."""
    number = 1
    while (path := runs_folder() / f"{stem}-{number}").exists():
        number += 1
    return path
