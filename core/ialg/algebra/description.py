"""What one structure is: its table, and the axioms that it meets."""

from dataclasses import dataclass

import numpy as np

from ialg.algebra.structures import Structure, inline, structure
from ialg.views import Table, View


@dataclass(frozen=True)
class Description:
    name: str
    inline: str  # a name for it that needs no file
    kind: str
    order: int
    axioms: dict[str, bool]
    evidence: dict[str, str]  # by axiom: a counterexample, or the identity
    labels: tuple[str, ...]
    table: tuple[tuple[str, ...], ...]

    def view(self) -> View:
        verdicts = tuple(
            (axiom, "yes" if holds else "no", self.evidence.get(axiom, ""))
            for axiom, holds in self.axioms.items()
        )
        rows = tuple((label, *row) for label, row in zip(self.labels, self.table, strict=True))
        return View(
            f"A {self.kind} of order {self.order}",
            self.name,
            (
                Table("Axioms", ("axiom", "holds", "evidence"), verdicts),
                Table("Row times column", ("*", *self.labels), rows),
            ),
        )


def describe(name: str) -> Description:
    found = structure(name)
    met = found.axioms
    verdicts = {
        "associative": met.associative,
        "commutative": met.commutative,
        "cancellative": met.cancellative,
        "identity": met.identity is not None,
        "inverses": met.inverses,
    }
    table = tuple(tuple(found.labels[product] for product in row) for row in found.table)
    return Description(
        name, inline(name), met.kind, found.order, verdicts, _evidence(found), found.labels, table
    )


def _evidence(found: Structure) -> dict[str, str]:
    table, label, e = found.table, found.labels, found.axioms.identity
    evidence = {}
    for a, b, c in np.argwhere(table[table] != table[:, table])[:1]:
        x, y, z = label[a], label[b], label[c]
        left, right = label[table[table[a, b], c]], label[table[a, table[b, c]]]
        evidence["associative"] = f"({x}*{y})*{z} = {left}, but {x}*({y}*{z}) = {right}"
    for a, b in np.argwhere(table != table.T)[:1]:
        x, y = label[a], label[b]
        evidence["commutative"] = (
            f"{x}*{y} = {label[table[a, b]]}, but {y}*{x} = {label[table[b, a]]}"
        )
    for line, side in (("column", table.T), ("row", table)):
        ordered = np.sort(side)
        for a, i in np.argwhere(ordered[:, 1:] == ordered[:, :-1])[:1]:
            evidence["cancellative"] = f"the {line} of {label[a]} repeats {label[ordered[a, i]]}"
    if e is not None:
        evidence["identity"] = label[e]
        for a in np.flatnonzero(~((table == e) & (e == table.T)).any(1))[:1]:
            evidence["inverses"] = f"{label[a]} has none"
    return evidence
