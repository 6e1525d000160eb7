"""Tensors that wait their turn on disk, so that memory holds one batch of them at a time."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import IO

import numpy as np

from ialg.errors import InputError
from ialg.lazy import Tensor, torch

_SMALL = 2**18  # bytes. Such a tensor costs less to keep than to map again


def shelve(parts: Sequence[Tensor], file: IO[bytes]) -> Callable[[], Tensor]:
    """Add them to the file, and give the function that fetches them, joined on the first axis."""
    if sum(part.nbytes for part in parts) <= _SMALL or not parts[0].is_cpu:
        whole = torch.cat(list(parts))
        return lambda: whole
    arrays, offset = [part.contiguous().numpy() for part in parts], file.tell()
    try:
        file.writelines(array.data for array in arrays)
        file.flush()
    except OSError as error:
        raise InputError(f"Cannot write to the temporary folder: {error.strerror}.") from error
    shape = sum(map(len, arrays)), *arrays[0].shape[1:]
    mapped = partial(np.memmap, file, arrays[0].dtype, "c", offset, shape)
    return lambda: torch.from_numpy(mapped())
