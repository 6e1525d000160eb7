"""Distributed alignment search: the subspace whose swap makes a frozen model give a target."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import numpy as np
lazy import torch

from ialg.model.sites import Hook
from ialg.probes.engine.interventions import swapped
from ialg.probes.engine.model import Model
from ialg.probes.engine.places import Place
from ialg.probes.engine.positions import moved
from ialg.probes.engine.running import Chunk, map_chunks
from ialg.probes.engine.trace import Tail
from ialg.probes.layout import mask
from ialg.probes.subspaces.sites import width_at
from ialg.probes.subspaces.spill import shelve
from ialg.task import Ints, Pairs, Progress, silent
from ialg.tensor import Tensor

_BATCH = 128  # pairs in an update
_PORTION = 2**28  # bytes of prepared pairs. Past it, the fit takes them a portion at a time
_PASS_TOKENS = 8  # chunks' worth of tokens in one pass with gradients, which bounds the memory
_PASS_BYTES = 2**24  # of the keys and values that such a pass maps in from the file
_RATE = 0.3  # the first step's length, for each column of the basis
_MOMENTUM = 0.5
_TEMPERATURE = 2.0  # of the loss. Wider margins carry over better to other pairs


class Aim(NamedTuple):
    rank: int
    targets: Ints  # [pair], through the groups in turn


class _Prepared(NamedTuple):
    """Pairs of one length, from the first position that is patched on."""

    rows: Tensor  # in an aim's targets
    marks: Tensor  # [pair, position], where the patch applies
    sources: Callable[[], Tensor]  # [pair, place, position, width], lined up with the base
    tail: Callable[[], Tail]
    size: int  # in bytes


def random_basis(width: int, rank: int, seed: int) -> Tensor:
    return random_bases(1, width, rank, seed)[0]


def random_bases(layers: int, width: int, rank: int, seed: int) -> Tensor:
    generator = torch.Generator().manual_seed(seed)
    return _orthonormal(torch.randn(layers, width, rank, generator=generator))


def _orthonormal(columns: Tensor) -> Tensor:
    """The nearby orthonormal bases of the same spans: no column flips its sign."""
    q, r = torch.linalg.qr(columns)
    bases: Tensor = q * torch.where(r.diagonal(0, -2, -1) < 0, -1, 1)[:, None]
    return bases


def _swapping(head: int | None, marks: Tensor, source: Tensor, basis: Tensor) -> Hook:
    def hook(x: Tensor) -> Tensor:
        last = slice(-min(x.shape[1], marks.shape[1]), None)
        here = (slice(None), last) if head is None else (slice(None), last, head)
        base, changed = x[here], x.clone()
        changed[here] = swapped(base, source[:, last], basis).where(marks[:, last, None], base)
        return changed

    return hook


class _Search:
    """Gradient descent with momentum along the manifold of subspaces, in steps of a set length."""

    def __init__(self, places: Sequence[Place], bases: Tensor, targets: Tensor) -> None:
        self.bases, self._velocity = bases, torch.zeros_like(bases)
        self._places, self._targets = places, targets

    def update(self, batch: Sequence[_Prepared], rate: float) -> None:
        gradient = torch.stack(list(map(self._gradient, batch))).sum(0)
        velocity = _MOMENTUM * self._velocity + gradient / sum(len(part.rows) for part in batch)
        self._velocity = velocity - self.bases @ (self.bases.mT @ velocity)
        speed = torch.linalg.matrix_norm(self._velocity, keepdim=True)
        step = self._velocity * (rate * self.bases.shape[2] ** 0.5 / speed)
        self.bases = _orthonormal(self.bases - torch.where(speed > 1e-12, step, 0))

    def _gradient(self, pairs: _Prepared) -> Tensor:
        bases, sources = self.bases.detach().to(pairs.marks.device), pairs.sources()
        with torch.enable_grad():
            each = zip(self._places, sources.unbind(1), bases.requires_grad_(), strict=True)
            hooks = {p.site: _swapping(p.index, pairs.marks, x, basis) for p, x, basis in each}
            logits = pairs.tail()(hooks).float() / _TEMPERATURE
            targets = self._targets[pairs.rows]
            loss = torch.nn.functional.cross_entropy(logits, targets, reduction="sum")
            return torch.autograd.grad(loss, bases)[0].cpu()  # where the search's small steps are


def fit(
    model: Model,
    groups: Sequence[Pairs],
    places: Sequence[Place],
    aims: Sequence[Aim],
    updates: int,
    seed: int,
    progress: Progress = silent,
) -> list[Tensor]:
    """Bases [place, width, rank] for each aim. The places differ only in their layer, which rises.

    Each sequence goes through the model once. An update runs only what follows the first place.
    """
    searches = [
        _Search(
            places,
            random_bases(len(places), width_at(model, places[0]), rank, seed),
            torch.tensor(targets, dtype=torch.long, device=model.device),
        )
        for rank, targets in aims
    ]
    batches = list(_batches(groups))
    updates, n = max(updates, len(batches)), sum(map(len, groups))  # so that every pair is used
    done = prepared = 0

    def report(what: str, *_: object) -> None:
        progress(0.7 * prepared / n + 0.3 * done / updates, what)

    watch = partial(report, "Running the pairs")
    while batches:
        with TemporaryFile() as file:
            held: list[list[_Prepared]] = []
            while batches and sum(part.size for batch in held for part in batch) < _PORTION:
                parts = (_prepare(model, *part, places, file, watch) for part in batches.pop(0))
                held.append([piece for part in parts for piece in part])
                prepared = min(prepared + _BATCH, n)
            while done < updates * prepared // n:
                report("Fitting")
                for search in searches if held[done % len(held)] else ():
                    search.update(held[done % len(held)], _RATE * (1 - done / updates) ** 2)
                done += 1
    return [search.bases.contiguous() for search in searches]


def _batches(groups: Sequence[Pairs]) -> Iterator[list[tuple[Pairs, Ints]]]:
    """Each update's pairs by length, with their rows in the whole. All get a share of each."""
    starts = np.cumsum([0, *map(len, groups)])
    order = np.concatenate([(np.arange(len(g)) + 0.5) / len(g) for g in groups]).argsort(
        stable=True
    )
    for first in range(0, len(order), _BATCH):
        rows = np.sort(order[first : first + _BATCH])
        shares = zip(groups, starts, np.split(rows, rows.searchsorted(starts[1:-1])), strict=False)
        yield [(group[its - start], its) for group, start, its in shares if len(its)]


def _prepare(
    model: Model,
    pairs: Pairs,
    rows: Ints,
    places: Sequence[Place],
    file: IO[bytes],
    progress: Progress,
) -> Iterator[_Prepared]:
    """Before the last layer a tail holds every position's keys and values, which go in `file`."""
    marks, theirs = (mask(places[0].where, side, model.task) for side in (pairs.base, pairs.source))
    if not marks.any():
        return
    length, start = marks.shape[1], int(marks.any(0).argmax())
    origins = moved(marks, theirs)[:, start:]
    first, sites, head = int(origins.min()), [place.site for place in places], places[0].index
    tokens, of_source = _each_once(pairs.base.tokens, pairs.source.tokens)

    def read(chunk: Chunk) -> tuple[Tensor, Tail]:
        tail, bases = chunk.tail(sites[0], start), max(len(pairs) - chunk.rows.start, 0)
        seen = chunk.read(sites, last=first == length - 1).values()
        kept = (x[:, None] if first == length - 1 else x[:, first:] for x in seen)
        outputs = torch.stack([x if head is None else x[:, :, head] for x in kept], 2)
        return outputs, Tail(tail.function, tuple(x[:bases] for x in tail.state))

    parts, tails = zip(*map_chunks(read, model, tokens, progress=progress), strict=True)
    function, columns = tails[0].function, zip(*(tail.state for tail in tails), strict=True)
    index = partial(torch.tensor, device=model.device)
    sources = torch.cat(parts)[index(of_source)[:, None], index(origins - first)].transpose(1, 2)
    step = max(_PASS_TOKENS * model.chunk_tokens // (length - start), 1)
    held = sum(x.nbytes for tail in tails for x in tail.state)
    step = min(step, max(len(pairs) * _PASS_BYTES // max(held, 1), 1))
    passes = [slice(i, i + step) for i in range(0, len(pairs), step)]
    whole = chain([sources], map(torch.cat, columns))  # one at a time
    kept = [[(shelve(x[these], file), x[these].nbytes) for these in passes] for x in whole]
    for these, its in zip(passes, zip(*kept, strict=True), strict=True):
        (fetch_sources, *state), sizes = zip(*its, strict=True)
        tail = partial(_tail, function, state)
        yield _Prepared(
            index(rows[these]), index(marks[these, start:]), fetch_sources, tail, sum(sizes)
        )


def _tail(function: Callable[..., Tensor], state: Sequence[Callable[[], Tensor]]) -> Tail:
    return Tail(function, tuple(fetch() for fetch in state))


def _each_once(bases: Ints, sources: Ints) -> tuple[Ints, list[int]]:
    """The bases, then the sources that are not among them. And each source's row in that."""
    known = {base.tobytes(): row for row, base in enumerate(bases)}
    new = sources[[source.tobytes() not in known for source in sources]]
    known |= {source.tobytes(): row for row, source in enumerate(new, len(bases))}
    return np.concatenate([bases, new]), [known[source.tobytes()] for source in sources]
