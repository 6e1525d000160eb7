"""Weights that treat interchangeable tokens alike, so that each example teaches all its renamings.

The residual stream, each head and each MLP is split into a few plain coordinates, and registers
that have one coordinate for each symbol. Renaming the symbols permutes every register. Weights that
this takes to each other form an orbit, and they stay equal. The model is still a plain transformer.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ialg.model.transformer import Transformer
from ialg.training.registers import registers

_PLAIN = -1


class _Axis(NamedTuple):
    first: Tensor  # for each coordinate, its register's first. A plain one has its own index
    symbol: Tensor  # or _PLAIN


def _axis(size: int, registers: int, symbols: int, copies: int = 1) -> _Axis:
    """The plain coordinates come first, which in a head is where rotary turns them."""
    index, plain = torch.arange(size * copies), size - registers * symbols
    symbol = torch.where(index % size < plain, _PLAIN, (index % size - plain) % symbols)
    return _Axis(index - symbol.clamp(min=0), symbol)


def _axes(model: Transformer, tokens: Sequence[int]) -> list[tuple[_Axis, _Axis]]:
    """The rows and columns of each parameter. A vector has one column."""
    config, symbols = model.config, len(tokens)
    counts = registers(config, symbols)
    stream = _axis(config.width, counts["stream"], symbols)
    hidden = _axis(config.mlp_width, counts.get("MLP", 0), symbols)
    vocabulary = _axis(config.vocabulary, 0, symbols)
    vocabulary.first[list(tokens)] = tokens[0]
    vocabulary.symbol[list(tokens)] = torch.arange(symbols)

    def heads(size: int) -> _Axis:
        return _axis(config.head_width, counts["head"], symbols, size // config.head_width)

    def of(name: str, weight: Tensor) -> tuple[_Axis, _Axis]:
        layer, single = name.split(".")[-2], _axis(1, 0, symbols)
        rows = {"embed": vocabulary, "unembed": vocabulary, "up": hidden, "gate": hidden}
        if layer == "qkv":
            rows[layer] = heads(len(weight))
        elif layer in ("pos_embed", "attn"):  # attn's own parameter is the smear of each head
            rows[layer] = _axis(len(weight), 0, symbols)
        columns = {"out": heads(config.qkv_widths[0]), "down": hidden, "attn": single}
        return rows.get(layer, stream), single if weight.ndim == 1 else columns.get(layer, stream)

    return [of(name, weight) for name, weight in model.named_parameters()]


class Symmetry:
    """The orbits of a model's weights, laid end to end."""

    def __init__(self, model: Transformer, tokens: Sequence[int]) -> None:
        self.weights, symbols = list(model.parameters()), len(tokens)
        firsts, scales, start = [], [], 0
        for rows, columns in _axes(model, tokens):
            between = (rows.symbol[:, None] != _PLAIN) & (columns.symbol != _PLAIN)
            crossing = between & (rows.symbol[:, None] != columns.symbol)
            first = rows.first[:, None] * len(columns.first) + columns.first + crossing
            firsts.append(start + first.flatten())
            scales.append((torch.where(between, symbols**0.5, 1) * ~crossing).flatten())
            start += first.numel()
        device = self.weights[0].device
        self._first, self._scale = torch.cat(firsts).to(device), torch.cat(scales).to(device)
        # Orbits of one size lie side by side, so that their means need no scattered sums.
        size = self._first.bincount()[self._first]
        keys, self._order = (size * start + self._first).sort()
        self._orbit = torch.empty_like(keys)
        self._orbit[self._order] = torch.unique_consecutive(keys, return_inverse=True)[1]
        self._sizes, self._totals = (x.tolist() for x in torch.unique(size, return_counts=True))

    @torch.no_grad()
    def initialise(self) -> None:
        """Give each orbit its first weight. Symbols start unmixed, at a dense matrix's gain."""
        self._write(_joined(self.weights)[self._first] * self._scale)

    def tie_gradients(self) -> None:
        means = self._means([weight.grad for weight in self.weights if weight.grad is not None])
        for weight, mean in zip(self.weights, self._split(means), strict=True):
            weight.grad = mean

    @torch.no_grad()
    def tie_weights(self) -> None:
        """Tied gradients would keep them tied, but for rounding in Muon."""
        self._write(self._means(self.weights))

    def _means(self, tensors: Sequence[Tensor]) -> Tensor:
        parts = torch.split(_joined(tensors)[self._order], self._totals)
        by_size = zip(self._sizes, parts, strict=True)
        return torch.cat([part.view(-1, size).mean(1) for size, part in by_size])[self._orbit]

    def _split(self, flat: Tensor) -> list[Tensor]:
        parts = torch.split(flat, [weight.numel() for weight in self.weights])
        return [part.view_as(weight) for part, weight in zip(parts, self.weights, strict=True)]

    def _write(self, flat: Tensor) -> None:
        for weight, values in zip(self.weights, self._split(flat), strict=True):
            weight.copy_(values)


def _joined(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors])
