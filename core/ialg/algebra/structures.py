"""Structures by name: the training groups, the unseen structures, and the user's own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path

lazy import numpy as np

from ialg.algebra import tables
from ialg.algebra.tokens import SYMBOLS, VOCABULARY
from ialg.errors import InputError, unknown
from ialg.task import Ints
lazy from ialg.algebra.axioms import Axioms, axioms
lazy from ialg.algebra.table_file import read_table  # the app's first frame does without it

_INLINE = "table:"
_ORDERS = range(4, 11)
_SEEDS = range(1, 9)
_BUILDERS: dict[str, dict[str, Callable[[], Ints]]] = {
    "cyclic": {f"C{n}": partial(tables.cyclic, n) for n in range(3, 11)},
    "dihedral": {f"D{n}": partial(tables.dihedral, n) for n in range(2, 6)},
    "unseen-groups": {
        "C4xC2": partial(tables.abelian, 4, 2),
        "C2xC2xC2": partial(tables.abelian, 2, 2, 2),
        "Q8": tables.quaternions,
    },
    "semigroups": {
        **{f"residues{n}": partial(tables.residues, n) for n in _ORDERS},
        **{f"monogenic{n}": partial(tables.monogenic, n) for n in _ORDERS},
        **{f"band{r}x{c}": partial(tables.band, r, c) for r, c in ((2, 2), (2, 3), (4, 2), (3, 3))},
    },
    "quasigroups": {
        f"quasigroup{n}-{s}": partial(tables.quasigroup, n, s) for n in _ORDERS for s in _SEEDS
    },
    "magmas": {f"magma{n}-{s}": partial(tables.magma, n, s) for n in _ORDERS for s in _SEEDS},
}
_BUILDER = {name: build for family in _BUILDERS.values() for name, build in family.items()}

FAMILIES = {family: tuple(members) for family, members in _BUILDERS.items()}
TRAINING: tuple[str, ...] = FAMILIES["cyclic"] + FAMILIES["dihedral"]


@dataclass(frozen=True, eq=False)
class Structure:
    name: str
    table: Ints  # [order, order]
    labels: tuple[str, ...]  # each element's name

    @property
    def order(self) -> int:
        return len(self.table)

    @cached_property
    def axioms(self) -> Axioms:
        return axioms(self.table)


def structure(name: str) -> Structure:
    """A structure by its name, its CSV file, or its table inline, such as `table:012/120/201`."""
    if name.lower().endswith(".csv"):
        return Structure(name, *read_table(Path(name)))
    return _named(name)


@lru_cache(maxsize=256)
def _named(name: str) -> Structure:
    if name.startswith(_INLINE):
        table = _from_inline(name)
    elif name in _BUILDER:
        table = _BUILDER[name]()
    elif name in FAMILIES:
        raise InputError(f"{name} is a family. Name one structure, such as {FAMILIES[name][0]}.")
    else:
        raise unknown("structure", name, [*FAMILIES, *_BUILDER])
    table.flags.writeable = False  # every caller shares it
    return Structure(name, table, VOCABULARY[: len(table)])


def inline(name: str) -> str:
    """A name that needs no file: a CSV file's table inline, and any other name as it is."""
    if not name.lower().endswith(".csv"):
        return name
    rows = ("".join(VOCABULARY[element] for element in row) for row in structure(name).table)
    return _INLINE + "/".join(rows)


def expand(names: Sequence[str]) -> tuple[str, ...]:
    """These structures, each once, with families as their members and files inline."""
    if names is TRAINING:
        return TRAINING
    given = [name.strip() for name in ([names] if isinstance(names, str) else names)]
    if not given:
        raise InputError("Name at least one structure.")
    members = (one for name in given for one in FAMILIES.get(name) or (inline(name),))
    return tuple(dict.fromkeys(members))


def listed(names: Sequence[str]) -> str:
    """These structures, in words."""
    if set(expand(names)) == set(TRAINING):
        return "the training groups"
    return names if isinstance(names, str) else ", ".join(names)


def _from_inline(name: str) -> Ints:
    rows = name.removeprefix(_INLINE).split("/")
    digits = set(VOCABULARY[: len(rows)])
    square = all(len(row) == len(rows) and set(row) <= digits for row in rows)
    if not (square and 2 <= len(rows) <= SYMBOLS):
        raise InputError(
            f"Bad table {name[:80]!r}. It needs n rows of n hex digits below n, for n from 2 to "
            f"{SYMBOLS}, such as {_INLINE}012/120/201."
        )
    return np.array([[int(digit, SYMBOLS) for digit in row] for row in rows])
