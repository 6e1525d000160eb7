"""The places that a sweep goes over: a row for each layer, and the same columns in each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from ialg.errors import InputError
from ialg.probes.engine.model import Model
from ialg.probes.engine.places import Place, Positions, parse_place, positions_text
from ialg.probes.engine.positions import before_the_start, marked, spelled_out
from ialg.probes.engine.running import chunks
from ialg.probes.loaded import LoadedModel
from ialg.probes.sets import QuestionSet
from ialg.task import Batch, Bools, Floats, Task
from ialg.views import Grid

Stream = Literal["resid", "attn", "mlp"]  # the residual stream, and the two that add to it
STREAMS = {
    "resid": "the residual stream entering a layer",
    "attn": "a layer's attention output",
    "mlp": "a layer's MLP output",
}
Layers = Annotated[
    tuple[Annotated[int, Meta(ge=0)], ...],
    Meta(max_length=1024, description="The layers to go over. By default, all."),
]


@dataclass(frozen=True)
class Layout:
    layers: tuple[int, ...]
    columns: tuple[str, ...]
    column_label: str  # what the columns are
    places: tuple[Place, ...]  # by layer, then column
    tokens: tuple[str, ...] = ()  # where the columns are positions: the first sequence's, at each


def chosen_layers(model: Model, asked: Sequence[int], extra: int = 0) -> tuple[int, ...]:
    """With `extra`, so many more than the model has."""
    layers = tuple(sorted(set(asked or range(model.shape.layers + extra))))
    model.shape.check_layer(layers[-1] - extra if layers[-1] else 0)
    return layers


def by_part(
    model: Model, layers: tuple[int, ...], kinds: Sequence[str], inside: str, where: Positions
) -> Layout:
    """`kinds` are among heads, mlps and neurons. `inside` is a head's z, q, k, v or pattern."""
    parts, suffix = list[tuple[str, str]](), "" if inside == "z" else f".{inside}"
    if "heads" in kinds:
        parts += [(str(head), f"{{}}.{head}{suffix}") for head in range(model.shape.heads)]
    if {"mlps", "neurons"} & set(kinds) and not model.shape.has_mlps:
        raise InputError("This model is attention-only, so it has no MLPs or neurons.")
    if "mlps" in kinds:
        parts.append(("mlp", "mlp.{}"))
    places = []
    neurons = range(_neurons(model) if "neurons" in kinds else 0)
    for layer in layers:
        named = (parse_place(part.format(layer)) for _, part in parts)
        places += [Place(one.part, one.site, one.index, where) for one in named]
        site = parse_place(f"mlp.{layer}.0").site
        places += [Place(f"mlp.{layer}.{neuron}", site, neuron, where) for neuron in neurons]
    prefix = "mlp." if parts else ""
    columns = (*(name for name, _ in parts), *(f"{prefix}{neuron}" for neuron in neurons))
    label = kinds[0].removesuffix("s") if len(kinds) == 1 else "part"
    return Layout(layers, columns, label, tuple(places))


def _neurons(model: Model) -> int:
    site = parse_place("mlp.0.0").site
    return int(next(chunks(model, np.zeros((1, 1), int))).read([site])[site].shape[-1])


def by_position(
    loaded: LoadedModel,
    asked: QuestionSet,
    layers: tuple[int, ...],
    stream: Stream,
    where: Positions,
) -> Layout:
    """Positions count from 0, or from the end where the lengths differ. `where` picks some."""
    if isinstance(where, str):
        raise InputError(f"{where} is a role, which differs by sequence. Use --over roles.")
    length, longest = asked.longest, asked.groups[-1].batch
    picked, shift = spelled_out(where, length, "--at"), length if len(asked.groups) > 1 else 0
    if shift and where is not None and max(_ends(where), default=-1) >= 0:
        raise InputError("The sequences differ in length, so count --at from the end, as in -5:.")
    names = None if asked.file is None else asked.file.symbols(int(asked.rows[-1][0]))
    tokens = tuple(loaded.token_text(int(longest.tokens[0, i]), names) for i in picked)
    return _in_stream(layers, stream, [(i - shift,) for i in picked], "position", tokens)


def _ends(where: tuple[int, ...] | slice) -> list[int]:
    ends = (where.start, where.stop) if isinstance(where, slice) else where
    return [end for end in ends if end is not None]


def by_role(
    loaded: LoadedModel,
    asked: QuestionSet,
    layers: tuple[int, ...],
    stream: Stream,
    where: Positions,
) -> Layout:
    """The marked spans, or else the task's smallest roles. `where` picks a role and its parts."""
    batches, roles = [group.batch for group in asked.groups], loaded.task.role_names
    names = list(batches[0].spans)
    if not names or where is not None:
        names += [role for role in roles if not any(r.startswith(f"{role}.") for r in roles)]
        names += [role for role in roles if role not in names and _is_apart(role, batches, loaded)]
    if where is not None:
        if not isinstance(where, str):
            raise InputError("With --over roles, --at names a role. For indices, use positions.")
        marked(where, batches[0].tokens[:1], batches[0].spans, loaded.task)  # refuse an unknown one
        names = [name for name in names if f"{name}.".startswith(f"{where}.")] or [where]
    names = [name for name in names if any(mask(name, b, loaded.task).any() for b in batches)]
    if not names:
        raise InputError(
            "These sequences have no such roles. Mark spans in columns named @NAME, or use "
            "--over positions."
        )
    names.sort(key=lambda name: roles.index(name) if name in roles else -1)
    return _in_stream(layers, stream, names, "role")


def _is_apart(role: str, batches: Sequence[Batch], loaded: LoadedModel) -> bool:
    """Whether it has positions that none of the roles named after it has."""
    task, batch = loaded.task, batches[0][:64]
    inner = [mask(one, batch, task) for one in task.role_names if one.startswith(f"{role}.")]
    return bool((mask(role, batch, task) & ~np.any(inner, axis=0)).any())


def _in_stream(
    layers: tuple[int, ...],
    stream: Stream,
    wheres: Sequence[tuple[int, ...] | str],
    label: str,
    tokens: tuple[str, ...] = (),
) -> Layout:
    rows = [parse_place(f"{stream}.{layer}") for layer in layers]
    places = tuple(Place(row.part, row.site, None, where) for row in rows for where in wheres)
    return Layout(layers, tuple(map(positions_text, wheres)), label, places, tokens)


def mask(where: Positions, batch: Batch, task: Task | None) -> Bools:
    """[sequence, position]. A single position that is before a sequence's start marks nothing."""
    if isinstance(where, str):
        return marked(where, batch.tokens, batch.spans, task)
    length = batch.tokens.shape[1]
    found = np.zeros(length, bool)
    if not before_the_start(where, length):
        found[list(spelled_out(where, length, "--at"))] = True
    return np.broadcast_to(found, batch.tokens.shape)


def grid(
    title: str,
    layers: Sequence[int],
    columns: Sequence[str],
    values: Floats,
    column_label: str,
    value_label: str,
) -> Grid:
    """From a value for each place of a layout."""
    rows = values.reshape(len(layers), len(columns)).tolist()
    cells = tuple(tuple(x if np.isfinite(x) else None for x in row) for row in rows)
    names = tuple(f"L{layer}" for layer in layers)
    return Grid(title, names, tuple(columns), cells, "layer", column_label, value_label)


def with_tokens(columns: Sequence[str], tokens: Sequence[str]) -> Sequence[str]:
    return [f"{c}: {token.strip()}" for c, token in zip(columns, tokens, strict=False)] or columns


def largest(values: Floats, most: int) -> list[int]:
    """Where the values are largest in size, the largest first."""
    return list(np.argsort(-np.abs(np.nan_to_num(values)), kind="stable")[:most].tolist())
