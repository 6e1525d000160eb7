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

EXAMPLES = "ablate 3.4@-1, patch mlp.1, pairs FILE, model NAME"


def typed_command(lab: Lab, typed: str) -> tuple[str, Callable[[], None]] | None:
    """What it would do, in words, and the doing. None if it is only a search."""
    verb, _, rest = typed.strip().partition(" ")
    verb, rest, now = verb.lower(), rest.strip(), lab.state.interventions
    if not rest:
        return None
    if verb in ("ablate", "patch", "restore", *get_args(Mode)):
        places = [lab.checked_place(place) for place in rest.replace(",", " ").split()]
        if verb == "patch" and lab.pairs is None:
            raise InputError("A patch needs pairs. First type: pairs FILE")
        then = _intervened(now, verb, places)
        return str(then), partial(lab.intervene, then)
    if verb == "pairs":
        return f"use the pairs {rest}", partial(lab.choose_pairs, lab.checked_pairs(rest))
    if verb == "open":
        return f"open the run {rest}", lambda: lab.open(open_run(rest))
    if verb == "model" and " " not in rest:
        return f"open the pretrained model {rest}", partial(lab.open_model, rest)
    return None


def _intervened(now: Interventions, verb: str, places: list[str]) -> Interventions:
    ablate, patched = (tuple(p for p in on if p not in places) for on in (now.ablate, now.patched))
    places = list(dict.fromkeys(places))
    if verb == "patch":
        return replace(now, ablate=ablate, patched=(*patched, *places))
    if verb == "restore":
        if intact := [place for place in places if place not in (*now.ablate, *now.patched)]:
            raise InputError(f"{intact[0]} is neither ablated nor patched.")
        return replace(now, ablate=ablate, patched=patched)
    mode = now.mode if verb == "ablate" else verb
    return replace(now, ablate=(*ablate, *places), patched=patched, mode=mode)
