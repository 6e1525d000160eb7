"""A fake MPS device, whose tensors hold real values, so that results can be compared.

It refuses what a GPU refuses: mixing devices, a CPU's generator and numpy. As MPS does, it also
refuses float64. torch's own fake tensors have no values, so they cannot run a whole experiment.
"""

import weakref
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

DEVICE, CPU = torch.device("mps", 0), torch.device("cpu")
_TAKE_BOTH = {"copy_", "_has_compatible_shallow_copy_type", "view_as", "expand_as", "reshape_as"}
_MEMORY = weakref.WeakSet()  # the storages that are on the device. A view shares its storage


def _tensors(value):
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)


def _is_there(tensor):
    return tensor.untyped_storage() in _MEMORY


def _place(result):
    for tensor in _tensors(result):
        if tensor.dtype in (torch.float64, torch.complex128):
            raise TypeError("MPS has no float64.")
        _MEMORY.add(tensor.untyped_storage())
    return result


def _moved(tensor, there):
    if _is_there(tensor) == there:
        return tensor
    return _place(tensor.clone()) if there else tensor.clone()


def _names_it(value):
    return isinstance(value, str | torch.device) and str(value).startswith("mps")


class PretendGpu(TorchFunctionMode):
    def __enter__(self):
        self.operations = 0  # on the device
        self._found = patch.multiple(torch.mps, is_available=lambda: True, device_count=lambda: 1)
        self._found.start()
        return super().__enter__()

    def __exit__(self, *error):
        self._found.stop()
        return super().__exit__(*error)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        if name in ("__get__", "__set__"):
            return self._attribute(function, args)
        if name in ("to", "cpu", "type_as"):
            return self._to(function, args, kwargs)
        if name in ("_parse_to", "device", *_TAKE_BOTH):
            return function(*args, **kwargs)
        if kwargs.get("device") is not None:
            there = _names_it(kwargs["device"])
            if there and kwargs.get("generator"):
                raise RuntimeError(f"{name} on the device was given the CPU's generator.")
            made = function(*args, **kwargs | ({"device": CPU} if there else {}))
            if made.requires_grad and made.is_leaf and there:
                return _place(made)
            return _moved(made, there)
        inputs = list(_tensors([args, kwargs]))
        if not any(map(_is_there, inputs)):
            return function(*args, **kwargs)
        self._check(name, args, inputs)
        self.operations += 1
        return _place(function(*args, **kwargs))

    def _check(self, name, args, inputs):
        if name in ("numpy", "__array__"):
            raise TypeError("A tensor on the device needs .cpu() before numpy.")
        if name in ("__getitem__", "__setitem__") and _is_there(args[0]):
            return  # an index may be on the CPU, and a value is copied
        if name == "__setitem__" and not any(map(_is_there, _tensors(args[1]))):
            raise RuntimeError("A tensor on the device is assigned into one on the CPU.")
        if any(tensor.ndim and not _is_there(tensor) for tensor in inputs):
            raise RuntimeError(f"{name} was given tensors on two devices.")

    def _attribute(self, function, args):
        name, value = function.__self__.__name__, function(*args)
        if function.__name__ == "__set__" or not _is_there(args[0]):
            return value
        return {"device": DEVICE, "is_cpu": False, "is_mps": True}.get(name, _place(value))

    def _to(self, function, args, kwargs):
        tensor, *rest = args
        named = [x for x in (*rest, *kwargs.values()) if isinstance(x, Tensor | str | torch.device)]
        there = function.__name__ != "cpu" and _is_there(tensor)
        for target in named:
            there = _is_there(target) if isinstance(target, Tensor) else _names_it(target)
        rest = [CPU if _names_it(x) else x for x in rest]
        made = function(tensor, *rest, **{k: CPU if _names_it(x) else x for k, x in kwargs.items()})
        if made is tensor:
            return _moved(made, there)
        return _place(made) if there else made
