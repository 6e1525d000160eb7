"""The processes that train one run together. Outside torchrun, a team of one."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import torch
from torch import cuda, distributed

from ialg.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader measures, and touches the run folder."""
        return self.rank == 0

    def from_leader(self, work: Callable[[], T]) -> T:
        """The leader does `work`, and every process gets its result or its InputError."""
        if self.size == 1:
            return work()
        box: list[Any] = [None]
        if self.leads:
            try:
                box[0] = work()
            except InputError as error:
                box[0] = error
        distributed.broadcast_object_list(box, device=torch.device("cpu"))
        if isinstance(box[0], InputError):
            raise box[0]
        return cast(T, box[0])

    def total(self, value: float) -> float:
        if self.size == 1:
            return value
        summed = torch.tensor(value, dtype=torch.float64)
        distributed.all_reduce(summed)
        return summed.item()


@contextmanager
def joined() -> Iterator[Team]:
    """Join torchrun's other processes, unless the caller already has."""
    if distributed.is_initialized():
        yield Team(distributed.get_rank(), distributed.get_world_size())
    elif int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Team()
    else:
        distributed.init_process_group("cpu:gloo,cuda:nccl" if cuda.is_available() else "gloo")
        try:
            yield Team(distributed.get_rank(), distributed.get_world_size())
        finally:
            distributed.destroy_process_group()
