"""The control that has a model's shape, and has learned nothing."""

from ialg.model.config import ModelConfig
from ialg.probes.engine.model import Model
lazy from ialg.model.init import initialise
lazy from ialg.probes.engine.native import Native


def untrained_model(model: Model, seed: int) -> Model | None:
    """Every matrix is drawn at random, since at step 0 some are zero.

    None for a layout that our own transformer cannot express.
    """
    if (shape := shape_of(model)) is None:
        return None
    module = initialise(shape, seed, all_random=True).requires_grad_(False)
    return Native(module.to(model.device), task=model.task)


def shape_of(model: Model) -> ModelConfig | None:
    """All that decides its untrained twin, but for the seed."""
    return model.module.config if isinstance(model, Native) else None
