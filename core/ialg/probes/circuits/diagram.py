"""Edges as a diagram, with a row for each layer's heads and one for its MLP."""

from collections.abc import Collection, Mapping

from ialg.probes.engine.graph import Edge, depth
from ialg.views import Diagram, Link, Node, Table


def circuit_diagram(
    title: str,
    shares: Mapping[Edge, float],
    labels: Mapping[str, str],
    value_label: str,
    table: Table | None = None,
    cut: Collection[Edge] = (),
) -> Diagram:
    names = {name for edge in shares for name in (edge.sender, edge.receiver)}
    depths = sorted(set(map(depth, names)))
    in_order = sorted(names, key=lambda name: (depth(name), len(name), name))
    nodes = (Node(name, depths.index(depth(name)), labels.get(name, "")) for name in in_order)
    links = (
        Link(edge.sender, edge.receiver, edge.route or "", share, edge in cut)
        for edge, share in shares.items()
    )
    return Diagram(title, tuple(nodes), tuple(links), value_label, table)
