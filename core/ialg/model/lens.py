"""Our transformer in the terms of TransformerLens's own native model."""

from typing import Any, cast

import torch
from torch import Tensor
lazy from transformer_lens.model_bridge import TransformerBridge

from ialg.errors import InputError
from ialg.model.attention import Attention
from ialg.model.config import ModelConfig
from ialg.model.transformer import Transformer


def lens_config(config: ModelConfig, context: int | None = None) -> dict[str, Any]:
    """For `TransformerBridge.boot_native`. It needs a longest `context` even under rotary."""
    rotary = config.positions == "rotary" and config.rotary_dims > 0
    norm = "LN" if config.norm == "layer" else "RMS"
    return {
        "n_layers": config.layers,
        "n_heads": config.heads,
        "d_model": config.width,
        "d_head": config.head_width,
        "d_mlp": config.mlp_width or None,
        "d_vocab": config.vocabulary,
        "n_ctx": config.context if config.positions == "learned" else context or config.context,
        "attn_only": not config.mlp_width,
        "act_fn": "gelu_new" if config.activation == "gelu-tanh" else config.activation,
        "normalization_type": norm if config.norm_gains else f"{norm}Pre",
        "eps": config.norm_epsilon,
        "gated_mlp": config.gated_mlp,
        "n_key_value_heads": config.kv_heads or None,
        "parallel_attn_mlp": config.parallel,
        "positional_embedding_type": "rotary" if rotary else "standard",
        "rotary_dim": config.rotary_dims if rotary else None,
        "rotary_base": config.rotary_base,
        "rotary_adjacent_pairs": True,
        "init_weights": False,
    }


def lens_weights(model: Transformer, context: int | None = None) -> dict[str, Tensor]:
    """A bias or a table of positions that we lack is zero there, and tied weights are copied."""
    config, ours = model.config, model.state_dict()
    biased = config.biases == "all"
    beyond = {
        "model.smeared_keys = true": config.smeared_keys,
        "a clamped pattern": model.clamps,
        "model.parallel = true": config.parallel,
        "a gated MLP with biases": config.gated_mlp and config.mlp_width and biased,
        "RMSNorm with a bias": config.norm == "rms" and config.norm_gains and biased,
    }
    if setting := next((name for name, used in beyond.items() if used), None):
        raise InputError(
            f"TransformerLens's own model cannot express {setting}. "
            "In Python, ialg.load gives this model with TransformerLens's hooks."
        )
    weights = {"embed.weight": ours["embed.weight"]}

    def add(name: str, weight: Tensor, bias: Tensor | None) -> None:
        weights[f"{name}.weight"] = weight
        rms, gated = config.norm == "rms" and "ln" in name, config.gated_mlp and ".mlp." in name
        if not (rms or gated):  # theirs have no bias
            weights[f"{name}.bias"] = weight.new_zeros(len(weight)) if bias is None else bias

    described = lens_config(config, context)
    if described["positional_embedding_type"] == "standard":
        nowhere = torch.zeros(described["n_ctx"], config.width)
        weights["pos_embed.weight"] = ours.get("pos_embed.weight", nowhere)
    add("unembed", ours.get("unembed.weight", ours["embed.weight"]), None)
    for key, weight in ours.items():
        name, _, kind = key.rpartition(".")
        if kind != "weight" or name.endswith("embed"):
            continue
        bias = ours.get(f"{name}.bias")
        owner, _, part = name.rpartition(".")
        if part == "qkv":
            for route, one in enumerate("qkv"):
                add(f"{owner}.{one}", *cast(Attention, model.get_submodule(owner)).weights(route))
        else:
            renamed = {"out": "o", "up": "in", "down": "out"}.get(part)
            add(f"{owner}.{renamed}" if renamed else name, weight, bias)
    return {name: weight.detach().clone() for name, weight in weights.items()}


def to_transformer_lens(model: Transformer, context: int | None = None) -> Any:
    """A frozen `TransformerBridge` with equal logits, which shares no code with `model`."""
    weights = lens_weights(model, context)
    with torch.random.fork_rng(devices=[]):
        bridge = TransformerBridge.boot_native(lens_config(model.config, context))
    bridge.load_state_dict(weights)
    return bridge.requires_grad_(False).eval()
