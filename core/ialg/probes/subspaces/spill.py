"""Tensors that wait their turn on disk, so that memory holds one batch of them at a time."""

from collections.abc import Callable
from functools import partial
from typing import IO

import numpy as np

from ialg.errors import InputError
from ialg.lazy import Tensor, torch

_SMALL = 2**18  # bytes. Such a tensor costs less to keep than to map again


def shelve(tensor: Tensor, file: IO[bytes]) -> Callable[[], Tensor]:
    """Add it to the file, and give the function that fetches it."""
    if tensor.nbytes <= _SMALL or not tensor.is_cpu:
        return lambda: tensor
    array, offset = tensor.contiguous().numpy(), file.tell()
    try:
        file.write(array.data)
        file.flush()
    except OSError as error:
        raise InputError(f"Cannot write to the temporary folder: {error.strerror}.") from error
    mapped = partial(np.memmap, file, array.dtype, "c", offset, array.shape)
    return lambda: torch.from_numpy(mapped())
