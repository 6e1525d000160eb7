"""A View's numbers as LaTeX and Markdown tables."""

import re

from ialg.exports.cells import cell_text, inert, is_numeric
from ialg.exports.data import abridged
from ialg.views import Cell, Table, View

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": "$<$", ">": "$>$", "|": "$|$", "`": r"\textasciigrave{}", '"': r"\texttt{\char34}"}
    | {"[": "{[}", "*": "{*}"}  # or the \\ that ends the row above would take them
    | {"±": r"$\pm$", "×": r"$\times$", "−": "$-$", "≥": r"$\geq$", "≤": r"$\leq$"}
    | {"→": r"$\rightarrow$", "·": r"$\cdot$", "…": r"\ldots{}"}
)
_LINE = 78  # characters of \small type across a page
_WRAPS = 28  # a longer text makes its column wrap


def _numeric(table: Table) -> list[bool]:
    return [is_numeric(row[index] for row in table.rows) for index in range(len(table.columns))]


def _latex(cell: Cell) -> str:
    text = cell_text(cell)
    if isinstance(cell, str):
        return text.translate(_LATEX).replace("--", "-{}-")
    return "--" if cell is None else re.sub("^-", "$-$", text)


def _latex_columns(table: Table) -> str:
    """Columns of long text share what the others leave of the line."""
    columns = zip(table.columns, *table.rows, strict=True)
    widths = [max(len(cell_text(cell)) for cell in column) for column in columns]
    wide = [width > _WRAPS and sum(widths) > _LINE for width in widths]
    left = _LINE - sum(2 if wraps else w + 2 for w, wraps in zip(widths, wide, strict=True))
    share = max(left / _LINE / max(sum(wide), 1), 0.15)
    return "".join(
        rf"p{{{share:.2f}\linewidth}}" if wraps else "r" if numeric else "l"
        for wraps, numeric in zip(wide, _numeric(table), strict=True)
    )


def view_latex(view: View) -> str:
    """A float for each panel, with booktabs' rules."""
    floats = [r"% Needs \usepackage{booktabs}"]
    for table in filter(lambda table: table.columns, map(abridged, view.panels)):
        said = (table.title or view.title, view.measured_on, *view.notes)
        caption = " ".join(f"{_latex(part.rstrip('.'))}." for part in said if part)
        header, *rows = (" & ".join(map(_latex, r)) + r" \\" for r in (table.columns, *table.rows))
        lines = [
            r"\centering\small",
            rf"\caption{{{caption}}}" if caption else "",
            rf"\begin{{tabular}}{{{_latex_columns(table)}}}",
            *(f"  {line}" for line in (r"\toprule", header, r"\midrule", *rows, r"\bottomrule")),
            r"\end{tabular}",
        ]
        body = "".join(f"  {line}\n" for line in lines if line)
        floats.append(f"\\begin{{table}}\n{body}\\end{{table}}\n")
    return "\n".join(floats)


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", inert(text))


def _markdown_table(table: Table) -> str:
    rows = [
        [_markdown(name) for name in table.columns],
        ["---:" if numeric else ":---" for numeric in _numeric(table)],
        *([_markdown(cell_text(cell)) for cell in row] for row in table.rows),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows) if table.columns else ""


def view_markdown(view: View) -> str:
    blocks = [view.title and f"## {_markdown(view.title)}", _markdown(view.measured_on)]
    for table in map(abridged, view.panels):
        blocks += [table.title and f"### {_markdown(table.title)}", _markdown_table(table)]
    return "\n\n".join(filter(None, [*blocks, *map(_markdown, view.notes)])) + "\n"
