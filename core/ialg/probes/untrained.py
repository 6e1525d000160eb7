"""The control that has a model's shape, and has learned nothing."""

from ialg.probes.engine.model import Model


def untrained_model(model: Model, seed: int) -> Model | None:
    """Every matrix is drawn at random, since at step 0 some are zero.

    None for a layout that our own transformer cannot express.
    """
    from ialg.model.init import initialise
    from ialg.probes.engine.native import Native

    if not isinstance(model, Native):
        return None
    module = initialise(model.module.config, seed, all_random=True).requires_grad_(False)
    return Native(module.to(model.device), task=model.task)
