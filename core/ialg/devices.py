"""Choosing the device that a model runs on."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

lazy import torch

from ialg.errors import InputError

VARIABLE = "IALG_DEVICE"  # what `auto` means, where it is set
NAMES = ("auto", "cpu", "cuda", "mps")


def check_device(name: object) -> str:
    """The name, if it is well formed. torch is not loaded."""
    if not re.fullmatch(r"auto|cpu|mps(:0)?|cuda(:\d{1,3})?", str(name)):
        raise InputError(
            f"There is no device {str(name)[:40]!r}. Use {', '.join(NAMES)} or cuda:N."
        )
    return str(name)


def choose_device(name: object = "auto") -> str:
    """A device that is here. `auto` is the first of cuda, mps and cpu."""
    asked = check_device(name)
    if asked == "auto":
        asked = check_device(os.environ.get(VARIABLE) or asked)
    if asked == "auto":
        return next(kind for kind in ("cuda", "mps", "cpu") if _count(kind))
    kind, _, index = asked.partition(":")
    if int(index or 0) >= (count := _count(kind)):
        found = f"{count}, counted from 0" if count else "none"
        raise InputError(f"The device {asked} was asked for, and torch finds {found} here.")
    return f"{kind}:{int(index)}" if index else kind


@contextmanager
def within_memory() -> Iterator[None]:
    """Turns a full GPU into a message. Only CUDA has an error of its own for that."""
    try:
        yield
    except RuntimeError as error:
        if "out of memory" not in str(error):
            raise
        raise InputError(
            "The GPU is out of memory. Ask for shorter sequences, or use --device cpu."
        ) from error


def _count(kind: str) -> int:
    backend = getattr(torch, kind)
    return int(backend.device_count()) if backend.is_available() else 0
