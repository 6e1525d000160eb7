"""Distributed alignment search: the subspace whose swap makes a frozen model give a target."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ialg.algebra.pairs import Pairs
from ialg.probes.engine.interventions import swapped
from ialg.probes.engine.model import Model
from ialg.probes.engine.running import chunks
from ialg.probes.engine.trace import Tail
from ialg.task import Ints, Progress, silent

_BATCH = 128  # pairs in an update
_MEMORY = 2**28  # bytes of prepared pairs. Past it, the fit takes them a portion at a time
_RATE = 0.3  # the first step's length, for each column of the basis
_MOMENTUM = 0.8


class Aim(NamedTuple):
    rank: int
    targets: Ints  # [pair]


class _Prepared(NamedTuple):
    rows: slice
    base: Tensor  # [pair, d_model]
    source: Tensor
    tail: Tail


def random_basis(width: int, rank: int, seed: int) -> Tensor:
    return _orthonormal(torch.randn(width, rank, generator=torch.Generator().manual_seed(seed)))


def _orthonormal(columns: Tensor) -> Tensor:
    """The nearby orthonormal basis of the same span: no column flips its sign."""
    q, r = torch.linalg.qr(columns)
    basis: Tensor = q * torch.where(r.diagonal() < 0, -1, 1)
    return basis


class _Search:
    """Gradient descent with momentum along the manifold of subspaces, in steps of a set length."""

    def __init__(self, basis: Tensor, targets: Tensor) -> None:
        self.basis, self._targets, self._velocity = basis, targets, torch.zeros_like(basis)

    def update(self, pairs: _Prepared, rate: float) -> None:
        basis = self.basis.detach()
        with torch.enable_grad():
            logits = pairs.tail(swapped(pairs.base, pairs.source, basis.requires_grad_()))
            (gradient,) = torch.autograd.grad(
                cross_entropy(logits, self._targets[pairs.rows]), basis
            )
        velocity = _MOMENTUM * self._velocity + gradient
        self._velocity = velocity - self.basis @ (self.basis.T @ velocity)
        if (speed := self._velocity.norm()) > 1e-12:
            step = self._velocity * (rate * basis.shape[1] ** 0.5 / speed)
            self.basis = _orthonormal(self.basis - step)


def fit(
    model: Model,
    pairs: Pairs,
    layer: int,
    aims: Sequence[Aim],
    updates: int,
    seed: int,
    progress: Progress = silent,
) -> list[Tensor]:
    """A basis [d_model, rank] for each aim, in this layer's attention output at the last position.

    The pairs go through the model once. An update runs only what follows the site.
    """
    searches = [
        _Search(
            random_basis(model.shape.width, rank, seed).to(model.device),
            torch.tensor(targets, dtype=torch.long, device=model.device),
        )
        for rank, targets in aims
    ]
    done = prepared = 0

    def report(what: str) -> None:
        progress(0.7 * prepared / len(pairs) + 0.3 * done / updates, what)

    held: list[_Prepared] = []
    for batch in _prepare(model, pairs, layer, lambda *_: report("Running the pairs")):
        held.append(batch)
        prepared = batch.rows.stop
        size = sum(x.nbytes for x in (batch.base, batch.source, *batch.tail.state))
        if prepared == len(pairs) or len(held) * size >= _MEMORY:
            while done < updates * prepared // len(pairs):
                report("Fitting")
                for search in searches:
                    search.update(held[done % len(held)], _RATE * (1 - done / updates) ** 2)
                done += 1
            held.clear()
    return [search.basis.cpu().contiguous() for search in searches]


def _prepare(model: Model, pairs: Pairs, layer: int, progress: Progress) -> Iterator[_Prepared]:
    site = f"blocks.{layer}.hook_attn_out"
    for start in range(0, len(pairs), _BATCH):
        rows = slice(start, min(start + _BATCH, len(pairs)))
        base, source = pairs.base.tokens[rows], pairs.source.tokens[rows]
        parts = [
            (chunk.tail(layer), chunk.read([site])[site], chunk.read_paired([site])[site])
            for chunk in chunks(model, base, paired=source, progress=progress)
        ]
        tails, bases, sources = zip(*parts, strict=True)
        yield _Prepared(rows, torch.cat(bases), torch.cat(sources), Tail.concatenate(tails))
