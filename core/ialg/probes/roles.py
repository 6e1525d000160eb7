"""How many sequences have the roles, or the positions from the end, that interventions name."""

from collections.abc import Iterable

from ialg.errors import InputError
from ialg.probes.engine.interventions import Intervention
from ialg.probes.engine.places import Positions
from ialg.probes.engine.positions import before_the_start
from ialg.probes.layout import mask
from ialg.probes.loaded import LoadedModel
from ialg.probes.sets import QuestionSet


class RoleCounts:
    """An intervention leaves a sequence without its role alone, which a result has to say."""

    def __init__(self, loaded: LoadedModel, interventions: Iterable[Intervention]) -> None:
        named = (i.positions for i in interventions)
        roles = (where for where in named if isinstance(where, str) or before_the_start(where, 1))
        self._task = loaded.task
        self._counts: dict[Positions, list[tuple[str, int, int]]] = {role: [] for role in roles}

    def add(self, asked: QuestionSet) -> RoleCounts:
        for role, counts in self._counts.items():
            has = (mask(role, group.batch, self._task).any(1).sum() for group in asked.groups)
            counts.append((asked.name, int(sum(has)), len(asked)))
        return self

    def require(self) -> RoleCounts:
        for role, counts in self._counts.items():
            if not any(has for _, has, _ in counts):
                raise InputError(
                    f"None of these sequences has {_named(role)}, so nothing would change."
                )
        return self

    def notes(self) -> list[str]:
        notes = []
        for role, counts in self._counts.items():
            if lacking := [f"{n - has:,} of {n:,} in {name}" for name, has, n in counts if has < n]:
                notes.append(
                    f"Sequences without {_named(role)} are left alone: {', '.join(lacking)}."
                )
        return notes


def _named(where: Positions) -> str:
    return f"position {where[0]}" if isinstance(where, tuple) else str(where)
