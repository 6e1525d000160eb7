"""Tensors that wait their turn on disk, so that memory holds one batch of them at a time."""

from collections.abc import Callable
from typing import IO

import numpy as np
lazy import torch

from ialg.errors import InputError
from ialg.tensor import Tensor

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
    dtype, shape = array.dtype, array.shape  # so that the array itself can be freed
    return lambda: torch.from_numpy(np.memmap(file, dtype, "c", offset, shape))
