"""Structures by name: the training groups, the unseen structures, and the user's own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from ialg.algebra import tables
from ialg.algebra.axioms import Axioms, axioms
from ialg.errors import InputError, unknown
from ialg.task import Ints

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

    @property
    def order(self) -> int:
        return len(self.table)

    @cached_property
    def axioms(self) -> Axioms:
        return axioms(self.table)


def structure(name: str) -> Structure:
    if name not in _BUILDER:
        raise unknown("structure", name, [*FAMILIES, *_BUILDER])
    return Structure(name, _BUILDER[name]())


def expand(names: Sequence[str]) -> tuple[str, ...]:
    """These structures, each once, with every family replaced by its members."""
    if not names:
        raise InputError("Name at least one structure.")
    return tuple(dict.fromkeys(one for name in names for one in FAMILIES.get(name, (name,))))
