"""Whether a model has room for symmetric weights, which `symmetry` describes. It needs no torch."""

from ialg.config import RunConfig
from ialg.errors import InputError
from ialg.model.config import ModelConfig
from ialg.task import Task


def registers(config: ModelConfig, symbols: int) -> dict[str, int]:
    """How many there are in the stream, a head and an MLP. InputError if one has no room."""
    if symbols < 2:
        raise InputError("symmetric is true, but this task has no interchangeable tokens.")
    turned = config.rotary_dims if config.positions == "rotary" else 0
    found = {"head": (config.head_width - max(turned, 1)) // symbols}
    for name, size in (("stream", config.width), ("MLP", config.mlp_width)):
        if size:
            found[name] = size * 7 // 8 // symbols
    for name, count in found.items():
        if not count:
            raise InputError(
                f"symmetric is true, but this model's {name} is too narrow to hold "
                f"{symbols} symbols beside its other coordinates."
            )
    return found


def is_symmetric(config: RunConfig, task: Task) -> bool:
    """`auto` is true where there is room, unless the data must treat one symbol apart."""
    if not config.symmetric:
        return False
    try:
        registers(config.model, len(task.interchangeable))
    except InputError:
        if config.symmetric == "auto":
            return False
        raise
    return config.symmetric is True or not task.resolved().get("withhold_zero")
