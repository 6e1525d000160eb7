"""What the app keeps between one opening and the next, in the user's data folder."""

from contextlib import suppress

import msgspec

from ialg import limits
from ialg.errors import InputError
from ialg.files import read_bytes, write_atomically, writing
from ialg.runs.places import data_folder
from ialg_tui.lab.state import Interventions, State

_STATE = "app.json"
_SAVED = "interventions.json"

ByRun = dict[str, dict[str, Interventions]]  # by run or model, and then by name


def last_state() -> State | None:
    with suppress(InputError):  # losing one's place is no reason not to open
        return _read(_STATE, State)
    return None


def remember(state: State) -> None:
    with suppress(InputError):
        _write(_STATE, state)


def saved_interventions(subject: str) -> dict[str, Interventions]:
    return (_read(_SAVED, ByRun) or {}).get(subject, {})


def save_interventions(subject: str, name: str, interventions: Interventions | None) -> None:
    """None deletes the name."""
    saved = _read(_SAVED, ByRun) or {}
    if interventions is None:
        saved.get(subject, {}).pop(name, None)
    else:
        saved.setdefault(subject, {})[name] = interventions
    _write(_SAVED, saved)


def _read[T](name: str, kind: type[T]) -> T | None:
    path = data_folder() / name
    if not path.exists():
        return None
    try:
        return msgspec.json.decode(read_bytes(path, limits.FILE_BYTES), type=kind)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}.") from error


def _write(name: str, value: object) -> None:
    path = data_folder() / name
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        write_atomically(path, msgspec.json.encode(value), durable=False)
    except UnicodeEncodeError as error:
        raise InputError(f"Cannot write {path}: a name is not valid text.") from error
