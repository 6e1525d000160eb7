"""Every edge's effect at once, estimated from gradients (Syed et al. 2023, Hanna et al. 2024).

An edge's score is its sender's output on the source less that on the base, times the metric's
gradient at its receiver's input.
"""

from dataclasses import dataclass
from functools import partial

lazy import torch

from ialg.errors import InputError
from ialg.probes.circuits.contrast import Contrast
from ialg.probes.engine.edges import EMBEDDING
from ialg.probes.engine.graph import ROUTES
from ialg.probes.engine.metrics import Metric
from ialg.probes.engine.model import Projections
from ialg.probes.progress import each
from ialg.task import Progress
from ialg.tensor import Tensor


@dataclass(frozen=True, eq=False)
class _Pass:
    """By site: the activations of one pass, and the metric's gradients at the receivers."""

    values: dict[str, Tensor]
    gradients: dict[str, Tensor]


def _head_sites(layer: int) -> list[str]:
    return [f"blocks.{layer}.attn.hook_{route.lower()}" for route in ROUTES]


def _backward(contrast: Contrast, metric: Metric, share: float) -> _Pass:
    """With the embeddings this share of the way from the source's to the base's."""
    graph, values = contrast.graph, {}
    receivers = [site for layer in range(graph.layers) for site in _head_sites(layer)]
    receivers += contrast.whole_inputs.values()

    def record(site: str, activation: Tensor) -> Tensor:
        if site == EMBEDDING:
            activation = contrast.source[site].lerp(contrast.base[site], share).requires_grad_()
        # A node of its own, or the gradient would include other readers of the same tensor.
        values[site] = activation.view_as(activation)
        return values[site]

    residuals = [f"blocks.{layer}.hook_resid_pre" for layer in range(graph.layers)]
    with torch.enable_grad():
        hooks = {site: partial(record, site) for site in (*residuals, *receivers)}
        total = contrast.run(hooks, metric).sum()
        if not total.requires_grad:
            raise InputError(f"The metric {metric.name} has no gradient. Use the method exact.")
        gradients = torch.autograd.grad(total, [values[site] for site in receivers])
    return _Pass(
        {site: value.detach() for site, value in values.items()},
        dict(zip(receivers, gradients, strict=True)),
    )


def padded(x: Tensor, positions: int) -> Tensor:
    """Zeros for the first positions, where `x` [sequence, position, ...] holds only the last."""
    if x.shape[1] == positions:
        return x
    return torch.cat([x.new_zeros(len(x), positions - x.shape[1], *x.shape[2:]), x], 1)


class _HeadInputs:
    """The gradient at each head's own copy of the residual stream, summed over passes.

    Autograd would need a copy and a norm for each head and route, in each pass. But for y = n W,
    with n = x / scale, it is (W dy - n (y . dy) / width) / scale, whose factors are narrow.
    """

    def __init__(self, layer: int, projections: Projections) -> None:
        self.layer, self.projections = layer, projections
        self.scaled: Tensor | float = 0.0  # dy / scale [sequence, position, receiver, d_head]
        self.normalised: list[Tensor] = []  # n, of each pass
        self.overlaps: list[Tensor] = []  # (y . dy) / width / scale, of each pass

    def add(self, seen: _Pass) -> None:
        x = seen.values[f"blocks.{self.layer}.hook_resid_pre"]
        if self.projections.centres:
            x = x - x.mean(-1, keepdim=True)
        scale = (x.square().mean(-1, keepdim=True) + self.projections.epsilon).sqrt()
        y, dy = (
            torch.cat([padded(table[site], x.shape[1]) for site in _head_sites(self.layer)], 2)
            for table in (seen.values, seen.gradients)
        )
        dy = dy / scale[..., None]
        self.scaled = self.scaled + dy
        self.normalised.append(x / scale)
        self.overlaps.append(((y - self.projections.bias.flatten(0, 1)) * dy).sum(-1) / x.shape[-1])

    def times(self, differences: Tensor) -> Tensor:
        """[sequence, position, receiver, sender], from [sequence, position, sender, d_model]."""
        weight = self.projections.weight.flatten(0, 1)
        through = torch.einsum("spre,rde->sprd", self.scaled, weight)
        scores = through @ differences.mT
        if self.projections.centres:
            scores -= through.sum(-1)[..., None] * differences.mean(-1)[..., None, :]
        along = torch.stack(self.normalised, 2) @ differences.mT
        return scores - torch.stack(self.overlaps, 3) @ along


def estimated_effects(
    contrast: Contrast, metric: Metric, steps: int | None, progress: Progress
) -> Tensor:
    """[pair, position, receiver, sender], for the contrast's last positions.

    The gradient is the mean over `steps` passes, or without them the base's alone.
    """
    graph = contrast.graph
    shares = [1.0] if steps is None else [step / steps for step in range(steps)]
    heads = [_HeadInputs(*layer) for layer in enumerate(contrast.comparison.projections)]
    whole: dict[int, list[Tensor]] = {receiver: [] for receiver in contrast.whole_inputs}
    for share, part in each(shares, progress):
        part(0, "Taking gradients")
        seen = _backward(contrast, metric, share)
        for inputs in heads:
            inputs.add(seen)
        for receiver, site in contrast.whole_inputs.items():
            whole[receiver].append(seen.gradients[site])

    differences = contrast.differences()
    scores = differences.new_zeros(*differences.shape[:2], *graph.every.shape)
    for layer, inputs in enumerate(heads):
        first, before = graph.receiver(f"{layer}.0", ROUTES[0]), graph.sender(f"{layer}.0")
        found = inputs.times(differences[:, :, :before])
        scores[:, :, first : first + found.shape[2], :before] = found
    for receiver, gradients in whole.items():
        gradient, before = torch.stack(gradients).sum(0), int(graph.every[receiver].sum())
        last = slice(-gradient.shape[1], None)
        found = differences[:, last, :before] @ gradient[..., None]
        scores[:, last, receiver, :before] = found[..., 0]
    return scores / len(shares)
