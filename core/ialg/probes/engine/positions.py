"""From the positions that an intervention names to those of some sequences."""

from collections.abc import Mapping

import numpy as np

from ialg.errors import InputError, unknown
from ialg.task import Bools, Ints, Task


def spelled_out(
    where: tuple[int, ...] | slice | None, length: int, name: str
) -> range | tuple[int, ...]:
    """Ascending and from 0. `name` is that of the intervention, for messages."""
    if where is None:
        return range(length)
    if isinstance(where, slice):
        ends = (end for end in (where.start, where.stop) if end is not None)
        if not all(-length <= end <= length for end in ends):
            raise InputError(f"A position of {name} is past the {length} tokens.")
        if not (positions := range(length)[where]):
            raise InputError(f"{name} covers none of the {length} tokens.")
        return positions
    if not all(-length <= position < length for position in where):
        raise InputError(f"A position of {name} is past the {length} tokens.")
    listed = tuple(sorted({position % length for position in where}))
    unbroken = range(listed[0], listed[-1] + 1)
    return unbroken if len(unbroken) == len(listed) else listed


def before_the_start(where: object, length: int) -> bool:
    """Whether it is one position, from the end, that only longer sequences have."""
    return isinstance(where, tuple) and len(where) == 1 and where[0] < -length


def marked(
    name: str,
    tokens: Ints,
    spans: Mapping[str, Bools],
    task: Task | None,
    rows: slice = slice(None),
) -> Bools:
    """[sequence, position]: where these rows have a marked span, or one of the task's roles."""
    if name in spans:
        return spans[name][rows]
    roles = () if task is None else task.role_names
    if task is not None and name in roles:
        return task.role(name, tokens[rows])
    if not (spans or roles):
        raise InputError(f"These sequences have no roles or marked spans, so none named {name!r}.")
    raise unknown("role or span", name, [*spans, *roles])


def moved(base: Bools, source: Bools) -> Ints:
    """[sequence, position]: where in the source each position of the base takes its activation.

    A role's first position takes the source's first, and so on, starting over if the source has
    fewer. A source without the role gives the same position.
    """
    counts = source.sum(1, keepdims=True)
    in_order = np.argsort(~source, axis=1, kind="stable")
    theirs = np.take_along_axis(in_order, (base.cumsum(1) - 1) % np.maximum(counts, 1), 1)
    return np.where(base & (counts > 0), theirs, np.arange(base.shape[1]))
