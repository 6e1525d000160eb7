"""Commands that are typed in the palette, in the words of the command line."""

from collections.abc import Callable
from functools import partial
from typing import get_args

from msgspec.structs import replace

from ialg.errors import InputError
from ialg.options import Mode
from ialg.runs.folder import open_run
from ialg_tui.lab.lab import Lab
from ialg_tui.lab.state import Interventions

EXAMPLES = "ablate 3.4@same.answer, zero mlp.1, pairs FILE, open RUN, model NAME"


def typed_command(lab: Lab, typed: str) -> tuple[str, Callable[[], None]] | None:
    """What it would do, in words, and the doing. None if it is only a search."""
    verb, _, rest = typed.strip().partition(" ")
    verb, rest, now = verb.lower(), rest.strip(), lab.state.interventions
    if not rest:
        return None
    if verb in ("ablate", "restore", *get_args(Mode)):
        places = [lab.checked_place(place) for place in rest.replace(",", " ").split()]
        if verb != "restore":
            then = _ablated(now, places, now.mode if verb == "ablate" else verb)
        elif still_on := [place for place in places if place not in now.ablate]:
            raise InputError(f"{still_on[0]} is not switched off.")
        else:
            then = replace(now, ablate=tuple(one for one in now.ablate if one not in places))
        return str(then), partial(lab.intervene, then)
    if verb == "pairs":
        return f"use the pairs {rest}", partial(lab.choose_pairs, lab.checked_pairs(rest))
    if verb == "open":
        return f"open the run {rest}", partial(lab.open, open_run(rest))
    if verb == "model" and " " not in rest:
        return f"open the pretrained model {rest}", partial(lab.open_model, rest)
    return None


def _ablated(now: Interventions, places: list[str], mode: str) -> Interventions:
    return replace(now, ablate=tuple(dict.fromkeys((*now.ablate, *places))), mode=mode)
