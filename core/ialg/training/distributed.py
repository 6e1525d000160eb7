"""The processes that train one run together. Outside torchrun there is one."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import cuda, distributed

from ialg.errors import InputError


@dataclass(frozen=True)
class Distributed:
    rank: int = 0
    world_size: int = 1

    @property
    def is_main(self) -> bool:
        """Only the main process measures, and touches the run folder."""
        return self.rank == 0

    def from_main[T](self, work: Callable[[], T]) -> T:
        """The main process does `work`, and every process gets its result or its InputError."""
        if self.world_size == 1:
            return work()
        box: list[Any] = [None]
        if self.is_main:
            try:
                box[0] = work()
            except InputError as error:
                box[0] = error
        distributed.broadcast_object_list(box, device=torch.device("cpu"))
        if isinstance(box[0], InputError):
            raise box[0]
        return cast(T, box[0])

    def all_sum(self, value: float) -> float:
        if self.world_size == 1:
            return value
        summed = torch.tensor(value, dtype=torch.float64)
        distributed.all_reduce(summed)
        return summed.item()


@contextmanager
def joined() -> Iterator[Distributed]:
    """Join torchrun's other processes, unless the caller already has."""
    if distributed.is_initialized():
        yield Distributed(distributed.get_rank(), distributed.get_world_size())
    elif int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Distributed()
    else:
        distributed.init_process_group("cpu:gloo,cuda:nccl" if cuda.is_available() else "gloo")
        try:
            yield Distributed(distributed.get_rank(), distributed.get_world_size())
            distributed.barrier()
        finally:
            # The trainer holds the group. Unless it goes first, gloo's threads live on into the
            # interpreter's exit, where one that frees a tensor aborts the process.
            gc.collect()
            distributed.destroy_process_group()
