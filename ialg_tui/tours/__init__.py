"""The guided tours. They name no head and no figure beforehand: they measure them as they go."""

from pkgutil import resolve_name
from typing import NamedTuple

from ialg.errors import InputError
from ialg_tui.lab.lab import Lab
from ialg_tui.lab.tour import WELCOME, Tour


class Offer(NamedTuple):
    title: str
    stops: str  # where they are, as `module:name`
    tasks: tuple[str, ...] | None = None  # those that it suits. None is all


_WITH_PAIRS = ("algebra", "induction", "pretrained")
# t takes the first that suits the open run, and the palette offers all that do.
TOURS = {
    "algebra": Offer("How the model copies a fact", "ialg_tui.tours.algebra:STOPS", ("algebra",)),
    "induction": Offer(
        "The induction heads", "ialg_tui.tours.induction:STOPS", ("induction", "pretrained")
    ),
    "circuit": Offer("A circuit, and how it forms", "ialg_tui.tours.circuit:STOPS", _WITH_PAIRS),
    "basics": Offer("The cursor, the heads and an ablation", "ialg_tui.tours.basics:STOPS"),
}


def tours_for(lab: Lab) -> dict[str, str]:
    """Their titles, by name."""
    suits = {name: one for name, one in TOURS.items() if not one.tasks or lab.task in one.tasks}
    return {name: offer.title for name, offer in suits.items()} if lab.name else {}


def next_stop(lab: Lab, name: str | None = None) -> Tour | None:
    """None after the last."""
    if name is None and lab.tour not in (None, WELCOME):
        assert lab.tour
        stops, at = lab.tour
        return Tour(stops, at + 1) if at + 1 < len(stops) else None
    if not lab.name:
        raise InputError("A tour needs a run. Press n to train one, or 7 to open one.")
    stops = resolve_name(TOURS[name or next(iter(tours_for(lab)))].stops)
    return Tour(tuple(stop for stop in stops if lab.run or not stop.needs_checkpoints))
