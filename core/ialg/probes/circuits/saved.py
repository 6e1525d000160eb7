"""A circuit as a user gives it: edge by edge, or as the JSON that `ialg circuit` saved."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from ialg import limits
from ialg.errors import InputError
from ialg.files import read_text
from ialg.probes.engine.graph import Edge, parse_edge


class _Smallest(msgspec.Struct):
    members: list[str]


class _Saved(msgspec.Struct):
    edges: list[Edge]
    smallest: _Smallest | None = None


def read_circuit(entries: Sequence[str]) -> list[Edge]:
    """A file gives its smallest circuit, or if it has none the edges that it lists."""
    edges: list[Edge] = []
    for entry in entries:
        if entry.strip().lower().endswith(".json"):
            edges += _read(Path(entry.strip()))
        else:
            edges.append(parse_edge(entry))
    return list(dict.fromkeys(edges))


def _read(path: Path) -> list[Edge]:
    try:
        saved = msgspec.json.decode(read_text(path, limits.FILE_BYTES), type=_Saved)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise InputError(f"{path} is not what `ialg circuit` saves as JSON: {error}.") from error
    if not (named := saved.edges if saved.smallest is None else saved.smallest.members):
        raise InputError(f"{path} holds no edges.")
    return [parse_edge(edge) for edge in named]
