"""A diagram read back from its characters, and its exports."""

import re
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ialg import InputError, exports
from ialg.exports.diagram.layout import lay_out
from ialg.exports.diagram.text import diagram_text, glyphs, port_text
from ialg.probes.circuits.diagram import circuit_diagram
from ialg.probes.engine.graph import Graph, parse_edge
from ialg.views import View
from ialg_tui.drawing.walking import along, follow_wires, spots

GRAPH = Graph(3, 4, True)
EDGES = GRAPH.edges(np.flatnonzero(GRAPH.every))
SHARES = {"embed->0.1.v": 0.5, "0.1->1.2.k": 0.1, "embed->1.2.q": -0.3, "1.2->logits": 1.0}
SMALL = circuit_diagram(
    "small", {parse_edge(k): v for k, v in SHARES.items()}, {"0.1": 'a "<b>" \\'}, "share"
)
diagrams = st.dictionaries(st.sampled_from(EDGES), st.floats(0.01, 2), min_size=1, max_size=25).map(
    lambda shares: circuit_diagram("", shares, {"1.1": "previous token"}, "")
)


def cells(wire):
    for (x0, y0), (x1, y1) in pairwise(wire):
        assert x0 == x1 or y0 == y1
        for x in range(min(x0, x1), max(x0, x1) + 1):
            yield from (((x, y), x0 == x1) for y in range(y0, y1 + 1))


@given(diagrams, st.sampled_from([78, 120]))
def test_each_wire_joins_its_own_ends_and_shares_no_stretch_with_another_sender(diagram, width):
    layout = lay_out(diagram, width)
    drawn, owners = glyphs(diagram, layout), {}
    assert layout.width <= width
    for index, (link, wire) in enumerate(zip(diagram.links, layout.wires, strict=False)):
        (x0, y0), (x1, y1) = wire[0], wire[-1]
        assert drawn[y0][x0].node == link.sender and drawn[y1][x1][1:] == (index, link.receiver)
        text = "".join(glyph.character for glyph in drawn[y1][x1:])
        assert text.startswith(port_text(link, layout.style.numbers))
        for (x, y), upright in cells(wire):
            assert owners.setdefault((x, y, upright), link.sender) == link.sender
            assert drawn[y][x].node in (None, link.sender, link.receiver)


@given(diagrams)
def test_the_arrows_reach_everything_and_follow_the_wires(diagram):
    layout = lay_out(diagram, 120)
    every = spots(layout)
    assert {along(layout, spot, 1) for spot in every} == set(every) >= set(range(len(layout.wires)))
    link = diagram.links[0]
    assert follow_wires(diagram, layout, link.sender, down=True) == 0
    assert follow_wires(diagram, layout, 0, down=True) == link.receiver
    assert follow_wires(diagram, layout, link.receiver, down=False) == 0


def test_weight_sign_and_route_read_without_colour_and_in_ascii():
    text = diagram_text(SMALL)
    assert all(port in text for port in ("V+.50", "K+.10", "Q-.30", "+1.0"))
    assert "┃" in text and re.search("[╏╍]", text)
    plain = glyphs(SMALL, lay_out(SMALL, 78), ascii_only=True)
    assert all(glyph.character.isascii() for line in plain for glyph in line)


def test_it_saves_as_graphviz_svg_and_pdf_with_a_label_kept_as_text(tmp_path):
    for extension in ("dot", "svg", "pdf"):
        exports.save(View("Circuit", "a run", (SMALL,)), tmp_path / f"c.{extension}")
    dot = (tmp_path / "c.dot").read_text()
    assert re.search(r'"embed" -> "1.2" \[label="Q -.30".*style=dashed', dot)
    assert r'label="0.1\na \"<b>\" \\"' in dot
    texts = set(ElementTree.parse(tmp_path / "c.svg").getroot().itertext())
    assert {'0.1 a "<b>" \\', "K+.10", "Q−.30"} <= texts
    assert (tmp_path / "c.pdf").read_bytes().startswith(b"%PDF")
    with pytest.raises(InputError, match="has none"):
        exports.save(View("Other", "", ()), tmp_path / "other.dot")
