"""A run's interventions in training, as they change its model.

Checkpoints store the weights that an ablation sets aside, so that a fork can bring them back.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations, permutations

from ialg.config import TrainingIntervention
from ialg.errors import InputError
from ialg.model.config import ModelConfig
from ialg.model.parts import parse_head, weights_of
from ialg.tensor import Tensor
lazy from ialg.model.transformer import Transformer


def check(intervention: TrainingIntervention, config: ModelConfig) -> None:
    part, head = intervention.part, parse_head(intervention.part)
    weights_of(part, config)
    if intervention.pattern and (head is None or head[2] not in ("", "pattern")):
        raise InputError(f"Only a head has a pattern to clamp, and {part} is not a head.")
    if intervention.action == "ablate" and part.endswith("pattern"):
        raise InputError("A pattern cannot be zero. Ablate the head, or clamp it to uniform.")
    if intervention.action == "ablate" and part.endswith("embed"):
        raise InputError(f"A model cannot learn with {part} ablated. It can be frozen.")


def check_together(interventions: Sequence[TrainingIntervention], config: ModelConfig) -> None:
    """Refuse two that set the same weights at the same step, since only one of them could."""
    setting = [one for one in dict.fromkeys(interventions) if one.action != "freeze"]
    weights = {one: weights_of(_held_part(one), config) for one in setting}
    for one, other in combinations(setting, 2):
        step = max(one.start, other.start)
        if one.action == other.action == "ablate" or not (one.binds(step) and other.binds(step)):
            continue
        for whole, part in permutations((one, other)):
            # An ablation or a pattern inside given weights is a way to give all but those.
            narrows = part.action == "ablate" or (part.pattern and whole.weights)
            if not narrows and all(any(a.covers(b) for a in weights[whole]) for b in weights[part]):
                raise InputError(f"At step {step:,} a model cannot have both {one} and {other}.")


def held(
    interventions: Iterable[TrainingIntervention],
    config: ModelConfig,
    tensors: Mapping[str, Tensor],
) -> list[Tensor]:
    """Views of what the interventions keep from learning, in tensors named as the weights are."""
    return [
        tensor[weights.where]
        for intervention in interventions
        for weights in weights_of(_held_part(intervention), config)
        for name, tensor in tensors.items()
        if name.startswith(weights.prefix)
    ]


def _held_part(intervention: TrainingIntervention) -> str:
    """A head whose pattern is clamped still learns its values and its output."""
    if intervention.pattern:
        return f"{intervention.part.removesuffix('.pattern')}.pattern"
    return intervention.part


def enforce(interventions: Sequence[TrainingIntervention], model: Transformer) -> None:
    """Zero what is ablated, and clamp patterns. A clamped head's queries and keys become zero."""
    zeroed = [one for one in interventions if one.action == "ablate" or one.pattern]
    for view in held(zeroed, model.config, model.state_dict() if zeroed else {}):
        view.zero_()
    clamps = {}
    for intervention in interventions:
        if intervention.pattern and (head := parse_head(intervention.part)):
            clamps[head[:2]] = intervention.pattern
    model.clamp(clamps)
