"""A guided tour, as the lab holds it. The tours themselves are in `ialg_tui.tours`."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Stop(NamedTuple):
    screen: str | None  # None stays where the user is
    say: Callable[[Any], str]  # both are given the Lab, and may raise Pending
    arrive: Callable[[Any], None] = lambda lab: None
    needs_checkpoints: bool = False  # it is left out on a pretrained model


class Tour(NamedTuple):
    stops: tuple[Stop, ...]
    at: int = 0

    @property
    def stop(self) -> Stop:
        return self.stops[self.at]


WELCOME = Tour(
    (Stop(None, lambda lab: "New here? t takes a tour, : finds anything, and ? explains."),)
)
