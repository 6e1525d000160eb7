"""The one error that users see, and the checks that raise it."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """Something that the user can put right. Interfaces show its message and no traceback."""


class Unattainable(InputError):
    """No sequence of the kind asked for exists at this length, under these settings."""


def unknown(kind: str, name: str, valid: Iterable[str]) -> InputError:
    """The error for a name that is not among `valid`, with the nearest one that is."""
    names = list(valid)
    nearest = get_close_matches(name[:80], names, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    choices = f" Choose from: {', '.join(names)}." if 0 < len(names) <= 24 else ""
    return InputError(f"Unknown {kind} {name[:80]!r}.{hint}{choices}")


def within(what: str, value: float, low: float, high: float) -> None:
    """Refuse a number outside `low` to `high`, or NaN."""
    if not low <= value <= high:
        raise InputError(f"{what} must be from {low:,} to {high:,}, not {value:,}.")
