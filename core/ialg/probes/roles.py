"""How many sequences have the roles that some interventions name."""

from collections.abc import Iterable

from ialg.errors import InputError
from ialg.probes.engine.interventions import Intervention
from ialg.probes.engine.positions import marked
from ialg.probes.loaded import LoadedModel
from ialg.probes.sets import QuestionSet


class RoleCounts:
    """An intervention leaves a sequence without its role alone, which a result has to say."""

    def __init__(self, loaded: LoadedModel, interventions: Iterable[Intervention]) -> None:
        roles = (i.positions for i in interventions if isinstance(i.positions, str))
        self._task, self._counts = (
            loaded.task,
            {role: list[tuple[str, int, int]]() for role in roles},
        )

    def add(self, asked: QuestionSet) -> "RoleCounts":
        batches = [group.batch for group in asked.groups]
        for role, counts in self._counts.items():
            has = (marked(role, b.tokens, b.spans, self._task).any(1).sum() for b in batches)
            counts.append((asked.name, int(sum(has)), len(asked)))
        return self

    def require(self) -> "RoleCounts":
        for role, counts in self._counts.items():
            if not any(has for _, has, _ in counts):
                raise InputError(f"None of these sequences has {role}, so nothing would change.")
        return self

    def notes(self) -> list[str]:
        notes = []
        for role, counts in self._counts.items():
            if lacking := [f"{n - has:,} of {n:,} in {name}" for name, has, n in counts if has < n]:
                notes.append(f"Sequences without {role} are left alone: {', '.join(lacking)}.")
        return notes
