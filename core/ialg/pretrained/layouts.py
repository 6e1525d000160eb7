"""The Hugging Face layouts that our own Transformer can hold, read from their configs."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import replace

from ialg.model.config import ModelConfig

type Config = Mapping[str, Any]
_ACTIVATIONS = {
    "relu": "relu",
    "gelu": "gelu",
    "silu": "silu",
    **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh"), "gelu-tanh"),
}


class PretrainedShape(ModelConfig, frozen=True, kw_only=True):
    """It is not held to the limits of a model that is to be trained here."""

    counted: int = 0  # the parameters, where the other fields do not describe the layout

    def __post_init__(self) -> None:
        pass

    @property
    def parameters(self) -> int:
        return self.counted or super().parameters


def _shape(c: Config, activation: str, **fields: Any) -> PretrainedShape | None:
    if activation not in _ACTIVATIONS:
        return None
    fields["activation"] = _ACTIVATIONS[activation]
    return PretrainedShape(vocabulary=c["vocab_size"], norm_gains=True, init="gpt2", **fields)


def _sizes(c: Config) -> dict[str, int]:
    return {
        "layers": c["num_hidden_layers"],
        "heads": c["num_attention_heads"],
        "width": c["hidden_size"],
        "context": c["max_position_embeddings"],
    }


def _rotary(c: Config, shape: PretrainedShape | None) -> PretrainedShape | None:
    older = {  # before transformers 5
        "rope_theta": c.get("rope_theta") or c.get("rotary_emb_base") or 10_000,
        "partial_rotary_factor": c.get("rotary_pct") or 1,
        "rope_type": "scaled" if c.get("rope_scaling") else "default",
    }
    rope = c.get("rope_parameters") or older
    if shape is None or rope.get("rope_type", "default") != "default":
        return None
    dims = int(shape.head_width * rope.get("partial_rotary_factor", 1))
    base = float(rope.get("rope_theta", 10_000))
    return None if dims % 2 else replace(shape, rotary_dims=dims, rotary_base=base)


def _gpt2(c: Config) -> PretrainedShape | None:
    return _shape(
        c,
        c["activation_function"],
        layers=c["n_layer"],
        heads=c["n_head"],
        width=c["n_embd"],
        mlp_width=c.get("n_inner") or 4 * c["n_embd"],
        context=c["n_positions"],
        positions="learned",
        biases="all",
        tied=c.get("tie_word_embeddings", True),
        norm_epsilon=c["layer_norm_epsilon"],
    )


def _opt(c: Config) -> PretrainedShape | None:
    plain = c["do_layer_norm_before"] and c["word_embed_proj_dim"] == c["hidden_size"]
    shape = _shape(
        c,
        c["activation_function"],
        **_sizes(c),
        mlp_width=c["ffn_dim"],
        positions="learned",
        biases="all",
        tied=c.get("tie_word_embeddings", True),
    )
    return shape if plain else None


def _neox(c: Config) -> PretrainedShape | None:
    shape = _shape(
        c,
        c["hidden_act"],
        **_sizes(c),
        mlp_width=c["intermediate_size"],
        biases="all",
        tied=c.get("tie_word_embeddings", False),
        norm_epsilon=c["layer_norm_eps"],
        parallel=c.get("use_parallel_residual", True),
    )
    return _rotary(c, shape) if c.get("attention_bias", True) else None


def _llama(c: Config) -> PretrainedShape | None:
    window = c.get("sliding_window") if c.get("use_sliding_window", True) else None
    if c.get("attention_bias") or c.get("mlp_bias"):
        return None
    if window is not None and window < c["max_position_embeddings"]:
        return None
    shape = _shape(
        c,
        c["hidden_act"],
        **_sizes(c),
        mlp_width=c["intermediate_size"],
        gated_mlp=True,
        biases="qkv" if c["model_type"] == "qwen2" else "none",
        tied=c.get("tie_word_embeddings", False),
        norm="rms",
        norm_epsilon=c["rms_norm_eps"],
        kv_heads=c.get("num_key_value_heads") or 0,
        d_head=c.get("head_dim") or 0,
    )
    return _rotary(c, shape)


_LAYOUTS: dict[str, Callable[[Config], PretrainedShape | None]] = {
    "gpt2": _gpt2,
    "opt": _opt,
    "gpt_neox": _neox,
    **dict.fromkeys(("llama", "mistral", "qwen2"), _llama),
}


def our_shape(config: Config) -> PretrainedShape | None:
    """None for a layout that is not ours, or a config whose sizes are left out or damaged."""
    try:
        shape = _LAYOUTS[config["model_type"]](config)
        return shape if shape and shape.parameters > 0 else None
    except KeyError, TypeError, ValueError, AttributeError, ZeroDivisionError:
        return None
