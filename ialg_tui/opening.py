"""Where the app opens."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from ialg.errors import InputError
from ialg.runs.folder import Run, open_run
from ialg_tui.lab.state import State
from ialg_tui.screens import SCREENS


def opening(
    names: Sequence[str], step: int | None, model: str | None, last: State | None
) -> tuple[State, Run | None]:
    """On what was asked for, or else where it was left, or else on the demo, or else on nothing."""
    if last is None or last.screen not in SCREENS:
        last = State()
    if model is not None and (names or step is not None):
        raise InputError("A pretrained model takes the place of a run and a step: give one.")
    if model := model or (None if names or step is not None else last.model):
        fresh = replace(last.elsewhere(None, model), screen="heads")
        return last if last.model == model else fresh, None

    runs = [open_run(name) for name in names]
    run = runs[0] if runs else _usual_run(last)
    if run is None:
        if step is not None:
            raise InputError("There is no run to open at that step. Name one.")
        return last.elsewhere(None), None
    state = last if last.run == run.reference else last.elsewhere(run.reference)
    if step is not None:
        state = replace(state, step=run.find_step(step))
    if len(runs) > 1:
        state = replace(state, compared=tuple(run.reference for run in runs))
    return state, run


def _usual_run(last: State) -> Run | None:
    for name in filter(None, (last.run, "demo")):
        with suppress(InputError):
            return open_run(name)
    return None
