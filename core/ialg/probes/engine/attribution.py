"""Direct logit attribution and the logit lens, at the last position."""

from collections.abc import Mapping
from dataclasses import dataclass

lazy import torch

from ialg.probes.engine.model import Model, Shape
from ialg.probes.engine.places import Part
from ialg.tensor import Tensor


@dataclass(frozen=True, eq=False)
class Attribution:
    """Each part's push on each token's logit. The parts add up to the logits."""

    names: tuple[str, ...]  # `embed`, every head, every MLP, `bias`, and `patch` if asked for
    pushes: Tensor  # [sequence, part, token]
    shape: Shape

    @property
    def heads(self) -> Tensor:
        """[sequence, layer, head, token]"""
        layers, heads = self.shape.layers, self.shape.heads
        return torch.unflatten(self.pushes[:, 1 : 1 + layers * heads], 1, (layers, heads))


def residual_sites(shape: Shape) -> list[str]:
    """What `attribute` and `lens` need to be read at the last position."""
    names = ["attn.hook_z", "hook_attn_out", "hook_resid_post", *["hook_mlp_out"] * shape.has_mlps]
    inside = (f"blocks.{layer}.{name}" for layer in range(shape.layers) for name in names)
    return ["blocks.0.hook_resid_pre", *inside]


def head_outputs(model: Model, layer: int, z: Tensor) -> Tensor:
    """What each head writes, [sequence, head, d_model], from z [sequence, head, d_head]."""
    return torch.einsum("she,hed->shd", z, model.attention_output(layer)[0])


def attribute(
    model: Model, seen: Mapping[str, Tensor], tokens: Tensor | None = None, *, patched: bool = False
) -> Attribution:
    """From the `residual_sites` of a chunk, for every token or for `tokens` [sequence, some].

    Each part goes through the final norm at the whole residual's scale. If `patched`, a last part
    holds what interventions added to the residual stream beside the heads and MLPs.
    """
    shape, unembedding, layers = model.shape, model.unembedding, range(model.shape.layers)
    final = seen[f"blocks.{shape.layers - 1}.hook_resid_post"][:, None]
    mlps = [Part(layer) for layer in layers if shape.has_mlps]
    biases = torch.stack([model.attention_output(layer)[1] for layer in layers]).sum(0)
    parts = torch.cat(
        [
            seen["blocks.0.hook_resid_pre"][:, None],
            *(head_outputs(model, i, seen[f"blocks.{i}.attn.hook_z"]) for i in layers),
            *(seen[mlp.site][:, None] for mlp in mlps),
            biases.expand_as(final),
        ],
        1,
    )
    names = ("embed", *map(str, [*shape.all_heads, *mlps]), "bias")
    constant = len(names) - 1
    if patched:
        parts, names = torch.cat([parts, final - parts.sum(1, keepdim=True)], 1), (*names, "patch")
    pushes = unembedding.share(parts, final, tokens)
    pushes[:, constant] += unembedding.bias if tokens is None else unembedding.bias[tokens]
    return Attribution(names, pushes, shape)


def lens(model: Model, seen: Mapping[str, Tensor]) -> tuple[tuple[str, ...], Tensor]:
    """The stages' names, and the logits [sequence, stage, token] if the model ended at each."""
    stages = {"embed": (residual := seen["blocks.0.hook_resid_pre"])}
    for layer in range(model.shape.layers):
        if model.shape.has_mlps:
            stages[f"attn.{layer}"] = residual + seen[f"blocks.{layer}.hook_attn_out"]
        residual = seen[f"blocks.{layer}.hook_resid_post"]
        stages[f"{'mlp' if model.shape.has_mlps else 'attn'}.{layer}"] = residual
    return tuple(stages), model.unembedding(torch.stack(list(stages.values()), 1))
