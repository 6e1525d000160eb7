"""A diagram in Graphviz's language, for `dot`."""

from itertools import groupby, pairwise

from ialg.errors import InputError
from ialg.exports.cells import inert
from ialg.exports.diagram.text import is_drawn, weight_text
from ialg.views import Diagram, View

POSITIVE, NEGATIVE = "#0072B2", "#D55E00"


def _quoted(*lines: str) -> str:
    escaped = (inert(line).replace("\\", "\\\\").replace('"', '\\"') for line in lines if line)
    return '"' + "\\n".join(escaped) + '"'


def diagram_dot(diagram: Diagram, caption: str = "") -> str:
    lines = [
        f"label={_quoted(diagram.title, caption, diagram.value_label)}",
        'fontname="Helvetica"',
        'node [shape=box, style=rounded, fontname="Helvetica"]',
        'edge [fontname="Helvetica", fontsize=10, arrowsize=0.6]',
    ]
    nodes = sorted(diagram.nodes, key=lambda node: node.row)
    lines += [f"{_quoted(node.name)} [label={_quoted(node.name, node.label)}]" for node in nodes]
    rows = [[_quoted(node.name) for node in row] for _, row in groupby(nodes, lambda n: n.row)]
    lines += ["{rank=same; " + "; ".join(row) + "}" for row in rows]
    lines += [f"{above[0]} -> {below[0]} [style=invis]" for above, below in pairwise(rows)]
    for link in diagram.links:
        text = f"{link.route} {'cut' if link.cut else weight_text(link.weight)}".strip()
        style = "dotted" if not is_drawn(link) else "dashed" if link.weight < 0 else "solid"
        size = min(abs(link.weight), 1) if is_drawn(link) else 0
        lines.append(
            f"{_quoted(link.sender)} -> {_quoted(link.receiver)} [label={_quoted(text)}, "
            f'color="{NEGATIVE if link.weight < 0 else POSITIVE}", style={style}, '
            f"penwidth={0.5 + 4 * size:.2f}]"
        )
    return "digraph circuit {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def view_dot(view: View) -> str:
    diagrams = [panel for panel in view.panels if isinstance(panel, Diagram)]
    if not diagrams:
        raise InputError("A .dot file holds a circuit's diagram, and this result has none.")
    return "".join(diagram_dot(diagram, view.measured_on) for diagram in diagrams)
