"""Updates replayed as CUDA graphs. A small model's kernels take less time to run than to launch."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

import torch
from torch import Tensor

Inputs = TypeVar("Inputs", bound=tuple[Tensor | None, ...])

_MOST_GRAPHS = 64  # a task may give every batch a shape of its own


class Replayed(Generic[Inputs]):
    """Calls `update` the first time that it sees a shape, and from then on replays its kernels.

    So whatever else changes between updates must be a tensor that is changed in place.
    """

    def __init__(self, update: Callable[[Inputs], Tensor]) -> None:
        self.update = update
        self.stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        self.pool = torch.cuda.graph_pool_handle()
        self.seen: set[Hashable] = set()
        self.graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, Inputs, Tensor]] = {}

    def __call__(self, inputs: Inputs) -> Tensor:
        """The result holds until the next call."""
        shapes = tuple(None if tensor is None else tensor.shape for tensor in inputs)
        if shapes not in self.graphs:
            if shapes not in self.seen or len(self.graphs) == _MOST_GRAPHS:
                self.seen.add(shapes)
                return self._plainly(inputs)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, self.pool, self.stream):
                self.graphs[shapes] = graph, inputs, self.update(inputs)
        graph, places, result = self.graphs[shapes]
        for place, tensor in zip(places, inputs, strict=True):
            if place is not None and tensor is not None:
                place.copy_(tensor)
        graph.replay()
        return result

    def _plainly(self, inputs: Inputs) -> Tensor:
        """On the stream of the captures, which must find its libraries set up."""
        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream):
            result = self.update(inputs)
        torch.cuda.synchronize()
        return result
