"""A run's checkpoints as models for the engine. The latest few stay in memory."""

from hashlib import sha256

import msgspec
from cachetools import LRUCache

from ialg.errors import InputError
from ialg.model.config import ModelConfig
from ialg.model.transformer import Transformer
from ialg.probes.engine.native import Native
from ialg.runs.folder import Run
from ialg.runs.weights import load_model

# Stored subspaces name their model by a digest that was made without these.
_LEFT_OUT_IF_USUAL = ModelConfig.__struct_fields__[ModelConfig.__struct_fields__.index("norm") :]
_MODELS: LRUCache[object, Native] = LRUCache(
    2**26, lambda model: max(model.module.config.parameters, 2**23)
)


def digest(module: Transformer) -> str:
    """Names a model by its shape and its weights' content."""
    settings, usual = (msgspec.to_builtins(config) for config in (module.config, ModelConfig()))
    for name in _LEFT_OUT_IF_USUAL:
        if settings[name] == usual[name]:
            del settings[name]
    if module.clamps:
        settings["clamps"] = sorted(module.clamps.items())
    content = sha256(msgspec.json.encode(settings))
    for tensor in module.state_dict().values():
        content.update(tensor.cpu().contiguous().numpy().data)
    return content.hexdigest()[:16]


def load_checkpoint(run: Run, step: int, device: str = "cpu") -> Native:
    path = run.checkpoint(step)
    try:
        stat = path.stat()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    key = path, stat.st_ino, stat.st_ctime_ns, stat.st_size, repr(run.config)
    if (model := _MODELS.get((key, device))) is None:
        module = load_model(run, step)
        content = digest(module)
        model = Native(module.to(device), content, run.task)
        if module.config.parameters <= _MODELS.maxsize:
            _MODELS[key, device] = model
    return model
