"""torch, imported when it is first used.

A topic's options and results live beside its arithmetic. Help and the app read those, and must not
wait the seconds that torch takes to load. Outside a type checker, `Tensor` serves annotations only.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["Tensor", "torch"]

if TYPE_CHECKING:
    import torch
    from torch import Tensor
else:

    class _Torch:
        def __getattr__(self, name):
            return getattr(import_module("torch"), name)

    torch, Tensor = _Torch(), Any
