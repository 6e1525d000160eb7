"""A Python caller's own copy of a model, which they may change, and its way back to the engine."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from ialg.errors import InputError
from ialg.model.transformer import Transformer
from ialg.probes.engine.native import Native, torch_hooks
from ialg.probes.loaded import Given, LoadedModel
lazy from ialg.model.hooked import HookedModel
lazy from ialg.pretrained.hooked import HookedLanguageModel


class _Origin:
    """What a copy was made from. Copies of the copy share it."""

    def __init__(self, loaded: LoadedModel) -> None:
        self.loaded = loaded

    def __deepcopy__(self, memo: object) -> _Origin:
        return self


def _module(loaded: LoadedModel) -> nn.Module:
    model: Any = loaded.model
    module: nn.Module = model.module if isinstance(model, Native) else model.bridge
    return module


def own_copy(loaded: LoadedModel) -> Any:
    """A TransformerLens `HookedRootModule`. For a layout that only it knows, its own bridge."""
    copy: Any = deepcopy(_module(loaded))
    if isinstance(copy, Transformer):
        step = "" if loaded.step is None else f" at step {loaded.step:,}"
        kind = HookedLanguageModel if loaded.is_pretrained else HookedModel
        copy = kind(copy, loaded.task, loaded.name + step)
    vars(copy)["_origin"] = _Origin(loaded)
    return copy


def as_loaded(copy: object) -> LoadedModel:
    """The checkpoint that it is a copy of, or the copy itself if its weights have changed."""
    if not isinstance(copy, nn.Module) or not isinstance(vars(copy).get("_origin"), _Origin):
        raise InputError(f"Give a model from ialg.load, and not a {type(copy).__name__}.")
    loaded: LoadedModel = vars(copy)["_origin"].loaded
    original = _module(loaded)
    _refuse_hooks(copy, original)
    ours, theirs = original.state_dict(), copy.state_dict()
    if ours.keys() != theirs.keys():
        name = min(ours.keys() ^ theirs.keys())
        raise InputError(f"The model's layout was changed at {name}, which ialg cannot follow.")
    if odd := {str(x.dtype) for name, x in theirs.items() if x.dtype != ours[name].dtype}:
        raise InputError(f"ialg measures in float32, and the model is {min(odd)}. Call .float().")
    same = all(torch.equal(x, theirs[name].to(x.device)) for name, x in ours.items())
    if same and all(x.device == theirs[name].device for name, x in ours.items()):
        return loaded
    if isinstance(copy, Transformer):
        module = deepcopy(original)
        module.load_state_dict(theirs, assign=True)
        copy = module.requires_grad_(False)
    kind: Any = type(loaded.model)
    model = kind(copy, loaded.model.key if same else "", loaded.task)
    return replace(loaded, model=model, given=Given(changed_model=not same))


def _refuse_hooks(copy: Any, original: nn.Module) -> None:
    """The engine runs parts of the model on parts of a batch, which no hook expects."""
    known = {name: torch_hooks(module) for name, module in original.named_modules()}
    hooked = [name for name, point in copy.hook_dict.items() if point.has_hooks()]
    hooked += [name for name, one in copy.named_modules() if torch_hooks(one) > known.get(name, 0)]
    if hooked:
        raise InputError(
            f"ialg would pass over the hook on {hooked[0] or 'the model'}. "
            "Remove it, and give the change as an intervention."
        )
