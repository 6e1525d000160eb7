"""Rotary positions, in adjacent pairs of a head's coordinates."""

import torch
from torch import Tensor

from ialg.model.config import ModelConfig


def rotary_table(config: ModelConfig, positions: Tensor) -> Tensor | None:
    """[2, position, 1, d_head]: what multiplies each coordinate, and its partner in the pair."""
    if config.positions != "rotary":
        return None
    coordinates = torch.arange(config.head_width, device=positions.device)
    pairs = coordinates // 2
    rates = config.rotary_base ** (-2 * pairs / max(config.rotary_dims, 1))
    angles = positions[:, None] * torch.where(2 * pairs < config.rotary_dims, rates, 0)
    signs = coordinates % 2 * 2 - 1
    return torch.stack([angles.cos(), angles.sin() * signs])[:, :, None]


def rotate(x: Tensor, rotary: Tensor) -> Tensor:
    """Turn the pairs of x [batch, position, head, d_head] by their position's angles."""
    wide = x.to(torch.promote_types(x.dtype, torch.float32))  # there is no complex bfloat16
    pairs = torch.view_as_complex(torch.unflatten(wide, -1, (-1, 2)))
    turned = pairs * torch.complex(rotary[0, ..., 1::2], rotary[1, ..., 1::2])
    return torch.view_as_real(turned).flatten(-2).to(x.dtype)
