"""Muon for the blocks' matrices, and Adam for the rest."""

from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass

import torch
from msgspec import UNSET
from torch import Tensor
from torch.optim.adamw import adamw

from ialg.config import OptimiserConfig
from ialg.model.transformer import Transformer

_QUINTIC = (3.4445, -4.7750, 2.0315)  # Keller Jordan's Newton-Schulz coefficients


def orthogonalise(x: Tensor) -> Tensor:
    """Move each singular value of the matrices [n, rows, columns] close to 1."""
    if x.shape[1] > x.shape[2]:
        return orthogonalise(x.mT).mT
    a, b, c = _QUINTIC
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


@dataclass
class Group:
    weights: list[Tensor]
    full_rate: float  # before the schedule scales it
    decay: float
    parts: int = 1  # how many matrices each weight stacks: Q, K and V are three
    rate: float = 0.0


class Optimiser(ABC):
    """Not one of torch's, which import its compiler, and so hold up the first step by a second."""

    def __init__(self, groups: list[Group]) -> None:
        self.groups = groups
        self.state = {weight: self._slots(weight) for group in groups for weight in group.weights}

    @abstractmethod
    def _slots(self, weight: Tensor) -> dict[str, Tensor]:
        """What is remembered of a weight from step to step, as it starts."""

    @abstractmethod
    def step(self) -> None:
        """Update the weights by their gradients."""

    def zero_grad(self) -> None:
        for weight in self.state:
            weight.grad = None

    def scale_rates(self, factor: float) -> None:
        for group in self.groups:
            group.rate = group.full_rate * factor


class Adam(Optimiser):
    """torch's fused AdamW."""

    def __init__(self, groups: list[Group], betas: tuple[float, float]) -> None:
        super().__init__(groups)
        self.betas = betas

    def _slots(self, weight: Tensor) -> dict[str, Tensor]:
        moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
        return {"step": weight.new_zeros(()), **moments}

    @torch.no_grad()
    def step(self) -> None:
        for group in self.groups:
            slots = [self.state[weight] for weight in group.weights]
            adamw(
                group.weights,
                [_gradient(weight) for weight in group.weights],
                [slot["exp_avg"] for slot in slots],
                [slot["exp_avg_sq"] for slot in slots],
                [],
                [slot["step"] for slot in slots],
                fused=True,
                capturable=False,
                amsgrad=False,
                beta1=self.betas[0],
                beta2=self.betas[1],
                lr=group.rate,
                weight_decay=group.decay,
                eps=1e-8,
                maximize=False,
            )


class Muon(Optimiser):
    """torch's Muon, but with all matrices of a shape in one product, at the run's precision."""

    def __init__(self, groups: list[Group], momentum: float, dtype: torch.dtype) -> None:
        super().__init__(groups)
        self.momentum, self.dtype = momentum, dtype

    def _slots(self, weight: Tensor) -> dict[str, Tensor]:
        return {"velocity": torch.zeros_like(weight)}

    @torch.no_grad()
    def step(self) -> None:
        by_shape = defaultdict(list)
        for group in self.groups:
            for weight in group.weights:
                gradient, velocity = _gradient(weight), self.state[weight]["velocity"]
                velocity.lerp_(gradient, 1 - self.momentum)
                ahead = gradient.lerp(velocity, self.momentum).to(self.dtype)
                weight.mul_(1 - group.rate * group.decay)
                parts = zip(weight.chunk(group.parts), ahead.chunk(group.parts), strict=True)
                for matrix, direction in parts:
                    by_shape[matrix.shape].append((matrix, direction, group.rate))
        for (rows, columns), members in by_shape.items():
            updates = orthogonalise(torch.stack([direction for _, direction, _ in members]))
            for (matrix, _, rate), update in zip(members, updates.float(), strict=True):
                matrix.sub_(update * rate, alpha=max(1, rows / columns) ** 0.5)


def _gradient(weight: Tensor) -> Tensor:
    assert weight.grad is not None
    return weight.grad


def make_optimisers(
    model: Transformer, config: OptimiserConfig, dtype: torch.dtype
) -> list[Optimiser]:
    """The last layer's attention output grows `last_gain` times as large as it otherwise would."""
    last, gain = f"blocks.{model.config.layers - 1}.attn.out.weight", config.last_gain
    weights = defaultdict[str, list[Tensor]](list)
    for name, weight in model.named_parameters():
        if weight.ndim == 1 or name.endswith("smear"):
            weights["vector"].append(weight)
        elif name == last and config.last_gain != 1:
            weights["last"].append(weight)
        elif name.startswith("blocks."):
            weights["qkv" if "qkv" in name else "matrix"].append(weight)
        elif name == "unembed.weight" and config.unembedding_rate is not UNSET:
            weights["unembedding"].append(weight)
        else:
            weights["embedding"].append(weight)

    routes = 3 if len(set(model.config.qkv_widths)) == 1 else 1  # shared keys are fewer rows
    matrices = [
        Group(weights["qkv"], config.matrix_rate, config.matrix_decay, routes),
        Group(weights["matrix"], config.matrix_rate, config.matrix_decay),
        Group(weights["last"], config.matrix_rate * gain, config.matrix_decay / gain),
    ]
    others = [
        Group(weights["embedding"], config.embedding_rate, config.other_decay),
        Group(weights["vector"], config.bias_rate, config.other_decay),
    ]
    if config.unembedding_rate is not UNSET:
        others.append(Group(weights["unembedding"], config.unembedding_rate, config.other_decay))
    if config.name == "adamw":
        return [Adam(matrices + others, config.betas)]
    return [Muon(matrices, config.momentum, dtype), Adam(others, config.betas)]
