"""A View as `print` and a notebook show it."""

from base64 import b64encode
from html import escape

from ialg.exports.cells import cell_text, inert, is_numeric
from ialg.exports.data import as_table
from ialg.views import Chart, Panel, Table, View

_POINTS = 8  # of each series, where a chart is shown as text


def _abridged(panel: Panel) -> Table:
    table = as_table(panel)
    if not isinstance(panel, Chart) or all(len(s.x) <= _POINTS for s in panel.series):
        return table
    rows, start = [], 0
    for series in panel.series:
        last = len(series.x) - 1
        picks = {start + round(last * i / (_POINTS - 1)) for i in range(_POINTS) if last >= 0}
        rows += [table.rows[pick] for pick in sorted(picks)]
        start += len(series.x)
    title = f"{table.title} ({len(rows)} of {len(table.rows):,} points)"
    return Table(title, table.columns, tuple(rows))


def table_text(table: Table) -> str:
    columns = []
    for index, name in enumerate(table.columns):
        cells = [row[index] for row in table.rows]
        texts = [inert(name), *map(cell_text, cells)]
        pad, width = str.rjust if is_numeric(cells) else str.ljust, max(map(len, texts))
        columns.append([pad(text, width) for text in texts])
    lines = ("  ".join(row).rstrip() for row in zip(*columns, strict=True))
    return "\n".join(filter(None, [inert(table.title), *lines]))


def view_text(view: View) -> str:
    heading = "\n".join(inert(line) for line in (view.title, view.measured_on) if line)
    panels = (table_text(_abridged(panel)) for panel in view.panels)
    return "\n\n".join(filter(None, [heading, *panels, "\n".join(map(inert, view.notes))]))


def _escaped(text: str) -> str:
    """In ASCII, since a fragment cannot declare its encoding."""
    return escape(inert(text)).encode("ascii", "xmlcharrefreplace").decode()


def _tagged(tag: str, text: str) -> str:
    return f"<{tag}>{_escaped(text)}</{tag}>"


def panel_html(panel: Panel) -> str:
    """A table, or an image that carries its own data."""
    if isinstance(panel, Table):
        head = "".join(_tagged("th", name) for name in panel.columns)
        rows = ("".join(_tagged("td", cell_text(cell)) for cell in row) for row in panel.rows)
        body = "".join(f"<tr>{row}</tr>" for row in (head, *rows))
        return f"<table>{_tagged('caption', panel.title)}{body}</table>"
    from ialg.exports.figures import figure_bytes

    image = b64encode(figure_bytes(panel, "svg")).decode()
    return f'<img alt="{_escaped(panel.title)}" src="data:image/svg+xml;base64,{image}">'


def view_html(view: View) -> str:
    """A fragment with no script, and nothing to fetch."""
    heading = _tagged("h3", view.title) + _tagged("p", view.measured_on)
    notes = "".join(_tagged("p", note) for note in view.notes)
    return f"<div>{heading}{''.join(map(panel_html, view.panels))}{notes}</div>"
