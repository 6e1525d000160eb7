"""The tour of a circuit, on any model that has pairs."""

from msgspec.structs import replace

from ialg.probes.circuits.found import EdgeEffect, FoundCircuit
from ialg_tui.lab.lab import Lab
from ialg_tui.lab.state import CircuitView, Interventions
from ialg_tui.lab.tour import Stop
from ialg_tui.tours.basics import LAST_STOP, begin, damage, restore

_SHOWN = 12


def _begin(lab: Lab) -> None:
    begin(lab)
    lab.change(circuit=CircuitView(edges=_SHOWN))


def _found(lab: Lab) -> FoundCircuit:
    return lab.result("circuit", FoundCircuit)


def _telling_edge(lab: Lab) -> EdgeEffect:
    """The largest that helps from one head into another, or else into any head."""
    found = _found(lab)
    edges = [edge for edge in found.edges[:_SHOWN] if found.share(edge.effect) > 0]
    ranked = sorted(edges, key=lambda edge: (edge.route is None, not edge.sender[0].isdigit()))
    return (ranked or found.edges)[0]


def _go_to_edge(lab: Lab) -> None:
    lab.change(step=None)
    lab.change(circuit=replace(lab.state.circuit, cursor=str(_telling_edge(lab).edge)))


def _about_edge(lab: Lab) -> str:
    if lab.state.step is not None:
        return "Press end to go back to the last checkpoint, or t to go on."
    found, edge = _found(lab), _telling_edge(lab)
    sender, receiver = (
        f"{name} ({label})" if (label := found.labels.get(name)) else name
        for name in (edge.sender, edge.receiver)
    )
    return (
        f"The cursor is on an edge: {sender} feeds {receiver}. Taken alone from the source, it "
        f"costs {found.share(edge.effect):.0%} of the gap. The arrows walk, and + and - resize."
    )


def _cut(lab: Lab) -> None:
    _go_to_edge(lab)
    lab.intervene(Interventions((str(_telling_edge(lab).edge),)))


def _rewind(lab: Lab) -> None:
    restore(lab)
    lab.change(step=0)


STOPS = (
    Stop(
        "circuit",
        lambda lab: (
            "A circuit is the few edges that carry a behaviour, from the embedding down to the "
            "logits. They are found on pairs of prompts whose answers differ: a base and a source."
        ),
        _begin,
    ),
    Stop("circuit", _about_edge, _go_to_edge),
    Stop("circuit", damage, _cut),
    Stop(
        "circuit",
        lambda lab: (
            "The same edges at step 0, where none does anything. Hold ] or press p, and watch "
            "them appear. a charts them all, and C keeps only the circuit."
        ),
        _rewind,
        needs_checkpoints=True,
    ),
    LAST_STOP,
)
