"""Muon for the blocks' matrices, and Adam for the rest."""

from collections import defaultdict
from functools import partial
from typing import Any

import torch
from msgspec import UNSET
from torch import Tensor
from torch.optim import AdamW, Optimizer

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


class Muon(Optimizer):
    """torch's Muon, but with all matrices of a shape in one product, at the run's precision.

    A group's `parts` says how many matrices each weight stacks: Q, K and V are three.
    """

    def __init__(self, groups: list[dict[str, Any]], momentum: float, dtype: torch.dtype) -> None:
        super().__init__(groups, {})
        self.momentum, self.dtype = momentum, dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        by_shape = defaultdict(list)
        for group in self.param_groups:
            for weight in group["params"]:
                state = self.state[weight]
                if not state:
                    state["velocity"] = torch.zeros_like(weight)
                state["velocity"].lerp_(weight.grad, 1 - self.momentum)
                ahead = weight.grad.lerp(state["velocity"], self.momentum).to(self.dtype)
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                parts = zip(weight.chunk(group["parts"]), ahead.chunk(group["parts"]), strict=True)
                for matrix, direction in parts:
                    by_shape[matrix.shape].append((matrix, direction, group["lr"]))
        for (rows, columns), members in by_shape.items():
            updates = orthogonalise(torch.stack([direction for _, direction, _ in members]))
            for (matrix, _, rate), update in zip(members, updates.float(), strict=True):
                matrix.sub_(update * rate, alpha=max(1, rows / columns) ** 0.5)


def make_optimisers(
    model: Transformer, config: OptimiserConfig, dtype: torch.dtype
) -> list[Optimizer]:
    """Each group keeps its full rate as `rate`, for the schedule to scale.

    The last layer's attention output grows `last_gain` times as large as it otherwise would.
    """
    last, gain = f"blocks.{model.config.layers - 1}.attn.out.weight", config.last_gain
    weights = defaultdict(list)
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

    def group(kind: str, rate: float, decay: float, **more: int) -> dict[str, Any]:
        return {"params": weights[kind], "lr": rate, "rate": rate, "weight_decay": decay, **more}

    routes = 3 if len(set(model.config.qkv_widths)) == 1 else 1  # shared keys are fewer rows
    matrices = [
        group("qkv", config.matrix_rate, config.matrix_decay, parts=routes),
        group("matrix", config.matrix_rate, config.matrix_decay, parts=1),
    ]
    if weights["last"]:
        matrices += [group("last", config.matrix_rate * gain, config.matrix_decay / gain, parts=1)]
    others = [
        group("embedding", config.embedding_rate, config.other_decay),
        group("vector", config.bias_rate, config.other_decay),
    ]
    if config.unembedding_rate is not UNSET:
        others.append(group("unembedding", config.unembedding_rate, config.other_decay))
    adam = partial(AdamW, betas=config.betas, fused=True, capturable=model.embed.weight.is_cuda)
    if config.name == "adamw":
        return [adam(matrices + others)]
    return [Muon(matrices, config.momentum, dtype), adam(others)]


def set_rates(optimisers: list[Optimizer], factor: float, device: torch.device) -> None:
    """Scale each group's full rate. A CUDA graph sees a change only if it is made in a tensor."""
    for group in (group for optimiser in optimisers for group in optimiser.param_groups):
        rate = group["rate"] * factor
        if isinstance(group["lr"], Tensor):
            group["lr"].fill_(rate)
        else:
            group["lr"] = torch.tensor(rate, device=device) if device.type == "cuda" else rate
