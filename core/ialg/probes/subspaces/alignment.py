"""Distributed alignment search: the subspace whose swap makes a frozen model give a target."""

from collections.abc import Callable, Sequence
from functools import partial
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import numpy as np

from ialg.lazy import Tensor, torch
from ialg.probes.engine.interventions import Intervention, Source, attention_site, swap, swapped
from ialg.probes.engine.model import Model
from ialg.probes.engine.running import Chunk, map_chunks
from ialg.probes.engine.trace import Tail
from ialg.probes.subspaces.spill import shelve
from ialg.task import Floats, Ints, Pairs, Progress, silent

_BATCH = 128  # pairs in an update
_PORTION = 2**28  # bytes of prepared pairs. Past it, the fit takes them a portion at a time
_RATE = 0.3  # the first step's length, for each column of the basis
_MOMENTUM = 0.5
_TEMPERATURE = 2.0  # of the loss. Wider margins carry over better to other pairs


class Aim(NamedTuple):
    rank: int
    targets: Ints  # [pair]


class _Prepared(NamedTuple):
    rows: slice
    base: Tensor  # [pair, d_model], in the first of the layers
    source: Tensor  # [pair, layer, d_model]
    tail: Callable[[], Tail]
    size: int  # in bytes


def random_basis(width: int, rank: int, seed: int) -> Tensor:
    return random_bases(1, width, rank, seed)[0]


def random_bases(layers: int, width: int, rank: int, seed: int) -> Tensor:
    generator = torch.Generator().manual_seed(seed)
    return _orthonormal(torch.randn(layers, width, rank, generator=generator))


def swaps(
    layers: Sequence[int],
    bases: Tensor | Floats,
    source: Source = "paired",
    name: str = "a subspace",
) -> list[Intervention]:
    """Swap each of `bases` [layer, d_model, rank] in its layer's attention output."""
    names = [name] if len(layers) == 1 else [f"{name} in layer {layer}" for layer in layers]
    each = zip(layers, torch.as_tensor(bases), names, strict=True)
    return [swap(attention_site(layer), basis, source, its) for layer, basis, its in each]


def _orthonormal(columns: Tensor) -> Tensor:
    """The nearby orthonormal bases of the same spans: no column flips its sign."""
    q, r = torch.linalg.qr(columns)
    bases: Tensor = q * torch.where(r.diagonal(0, -2, -1) < 0, -1, 1)[:, None]
    return bases


def _swap_last(x: Tensor, source: Tensor, basis: Tensor) -> Tensor:
    return torch.cat([x[:, :-1], swapped(x[:, -1], source, basis)[:, None]], 1)


class _Search:
    """Gradient descent with momentum along the manifold of subspaces, in steps of a set length."""

    def __init__(self, layers: Sequence[int], bases: Tensor, targets: Tensor) -> None:
        self.bases, self._velocity = bases, torch.zeros_like(bases)
        self._layers, self._targets = layers, targets

    def update(self, pairs: _Prepared, rate: float) -> None:
        bases = self.bases.detach()
        with torch.enable_grad():
            hooks = {
                attention_site(layer): partial(_swap_last, source=pairs.source[:, i], basis=basis)
                for i, (layer, basis) in enumerate(
                    zip(self._layers, bases.requires_grad_(), strict=True)
                )
            }
            logits = pairs.tail()(hooks)
            loss = torch.nn.functional.cross_entropy(
                logits / _TEMPERATURE, self._targets[pairs.rows]
            )
            (gradient,) = torch.autograd.grad(loss, bases)
        velocity = _MOMENTUM * self._velocity + gradient
        self._velocity = velocity - self.bases @ (self.bases.mT @ velocity)
        speed = torch.linalg.matrix_norm(self._velocity, keepdim=True)
        step = self._velocity * (rate * bases.shape[2] ** 0.5 / speed)
        self.bases = _orthonormal(self.bases - torch.where(speed > 1e-12, step, 0))


def fit(
    model: Model,
    pairs: Pairs,
    layers: Sequence[int],
    aims: Sequence[Aim],
    updates: int,
    seed: int,
    progress: Progress = silent,
) -> list[Tensor]:
    """Bases [layer, d_model, rank] for each aim, in attention outputs at the last position.

    Each sequence goes through the model once. An update runs only what follows the first site.
    """
    searches = [
        _Search(
            layers,
            random_bases(len(layers), model.shape.width, rank, seed).to(model.device),
            torch.tensor(targets, dtype=torch.long, device=model.device),
        )
        for rank, targets in aims
    ]
    updates = max(updates, -(-len(pairs) // _BATCH))  # so that every pair is used
    done = prepared = 0

    def report(what: str, *_: object) -> None:
        progress(0.7 * prepared / len(pairs) + 0.3 * done / updates, what)

    watch = partial(report, "Running the pairs")
    while prepared < len(pairs):
        with TemporaryFile() as file:
            held: list[_Prepared] = []
            while prepared < len(pairs) and sum(batch.size for batch in held) < _PORTION:
                rows = slice(prepared, min(prepared + _BATCH, len(pairs)))
                held.append(_prepare(model, pairs, rows, layers, file, watch))
                prepared = rows.stop
            while done < updates * prepared // len(pairs):
                report("Fitting")
                for search in searches:
                    search.update(held[done % len(held)], _RATE * (1 - done / updates) ** 2)
                done += 1
    return [search.bases.cpu().contiguous() for search in searches]


def _prepare(
    model: Model,
    pairs: Pairs,
    rows: slice,
    layers: Sequence[int],
    file: IO[bytes],
    progress: Progress,
) -> _Prepared:
    """Before the last layer a tail holds every position's keys and values, which go in `file`."""
    sites, batch = [attention_site(layer) for layer in layers], pairs[rows]
    tokens, of_source = _each_once(batch.base.tokens, batch.source.tokens)

    def read(chunk: Chunk) -> tuple[Tensor, Tail]:
        tail, bases = chunk.tail(sites[0]), max(len(batch) - chunk.rows.start, 0)
        outputs = torch.stack(list(chunk.read(sites).values()), 1)
        return outputs, Tail(tail.function, tuple(x[:bases] for x in tail.state))

    parts, tails = zip(*map_chunks(read, model, tokens, progress=progress), strict=True)
    function, columns = tails[0].function, list(zip(*(tail.state for tail in tails), strict=True))
    outputs, state = torch.cat(parts), [shelve(column, file) for column in columns]
    return _Prepared(
        rows,
        outputs[: len(batch), 0],
        outputs[of_source],
        lambda: Tail(function, tuple(fetch() for fetch in state)),
        sum(x.nbytes for column in (parts, *columns) for x in column),
    )


def _each_once(bases: Ints, sources: Ints) -> tuple[Ints, list[int]]:
    """The bases, then the sources that are not among them. And each source's row in that."""
    known = {base.tobytes(): row for row, base in enumerate(bases)}
    new = sources[[source.tobytes() not in known for source in sources]]
    known |= {source.tobytes(): row for row, source in enumerate(new, len(bases))}
    return np.concatenate([bases, new]), [known[source.tobytes()] for source in sources]
