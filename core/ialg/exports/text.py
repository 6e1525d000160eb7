"""A View as `print` and a notebook show it."""

from base64 import b64encode
from html import escape

from ialg.exports.cells import cell_text, inert, is_numeric
from ialg.exports.data import abridged, as_table
from ialg.exports.diagram.text import diagram_text
from ialg.views import Bars, Diagram, Panel, Table, View
lazy from ialg.exports.figures import figure_bytes


def table_text(table: Table) -> str:
    columns = []
    for index, name in enumerate(table.columns):
        cells = [row[index] for row in table.rows]
        texts = [inert(name), *map(cell_text, cells)]
        pad, width = str.rjust if is_numeric(cells) else str.ljust, max(map(len, texts))
        columns.append([pad(text, width) for text in texts])
    lines = ("  ".join(row).rstrip() for row in zip(*columns, strict=True))
    return "\n".join(filter(None, [inert(table.title), *lines]))


def _panel_text(panel: Panel) -> str:
    if not isinstance(panel, Diagram):
        return table_text(abridged(panel))
    return "\n\n".join([diagram_text(panel), table_text(as_table(panel))])


def view_text(view: View) -> str:
    heading = "\n".join(inert(line) for line in (view.title, view.measured_on) if line)
    panels = map(_panel_text, view.panels)
    return "\n\n".join(filter(None, [heading, *panels, "\n".join(map(inert, view.notes))]))


def _escaped(text: str) -> str:
    """In ASCII, since a fragment cannot declare its encoding."""
    return escape(inert(text)).encode("ascii", "xmlcharrefreplace").decode()


def _tagged(tag: str, text: str) -> str:
    return f"<{tag}>{_escaped(text)}</{tag}>"


def _table_html(table: Table) -> str:
    head = "".join(_tagged("th", name) for name in table.columns)
    rows = ("".join(_tagged("td", cell_text(cell)) for cell in row) for row in table.rows)
    body = "".join(f"<tr>{row}</tr>" for row in (head, *rows))
    return f"<table>{_tagged('caption', table.title)}{body}</table>"


def panel_html(panel: Panel) -> str:
    """A table, or an image that carries its own data. A fuller table goes under it."""
    if isinstance(panel, Table):
        return _table_html(as_table(panel))
    encoded = b64encode(figure_bytes(panel, "svg")).decode()
    image = f'<img alt="{_escaped(panel.title)}" src="data:image/svg+xml;base64,{encoded}">'
    return (
        image + _table_html(as_table(panel))
        if isinstance(panel, Bars | Diagram) and panel.table
        else image
    )


def view_html(view: View) -> str:
    """A fragment with no script, and nothing to fetch."""
    heading = _tagged("h3", view.title) + _tagged("p", view.measured_on)
    notes = "".join(_tagged("p", note) for note in view.notes)
    return f"<div>{heading}{''.join(map(panel_html, view.panels))}{notes}</div>"
