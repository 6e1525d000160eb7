"""A Hugging Face model's weights in our own Transformer, with all its sites and fast paths."""

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ialg.model.config import ModelConfig
from ialg.model.transformer import Transformer
from ialg.pretrained.language import Language
from ialg.pretrained.layouts import our_shape
from ialg.probes.engine.native import Native
from ialg.probes.engine.trace import Trace

_NAMES = {  # ours, and what each layout calls it
    "embed": "wte embed_in embed_tokens",
    "pos_embed": "wpe embed_positions",
    "ln_final": "ln_f final_layer_norm norm",
    "unembed": "lm_head embed_out",
}
_BLOCK_NAMES = {
    "ln1": "ln_1 input_layernorm self_attn_layer_norm",
    "ln2": "ln_2 post_attention_layernorm final_layer_norm",
    "attn.qkv": "attn.c_attn attention.query_key_value",
    "attn.q": "self_attn.q_proj",
    "attn.k": "self_attn.k_proj",
    "attn.v": "self_attn.v_proj",
    "attn.out": "attn.c_proj attention.dense self_attn.o_proj self_attn.out_proj",
    "mlp.gate": "mlp.gate_proj",
    "mlp.up": "mlp.c_fc mlp.dense_h_to_4h mlp.up_proj fc1",
    "mlp.down": "mlp.c_proj mlp.dense_4h_to_h mlp.down_proj fc2",
}
_OURS, _OURS_IN_BLOCK = (
    {theirs: ours for ours, names in table.items() for theirs in names.split()}
    for table in (_NAMES, _BLOCK_NAMES)
)


class Converted(Native):
    task: Language

    def trace(self, tokens: Tensor) -> Trace:
        self.task.check_length(tokens.shape[1])  # rotary positions would go on past it in silence
        return super().trace(tokens)


def convert(module: Any) -> Transformer | None:
    """None unless each tensor has a place in ours, and fills it. The caller checks the logits."""
    config = our_shape(module.config.to_dict())
    if config is None:
        return None
    layout = module.config.model_type
    weights = {_our_name(name): tensor.detach() for name, tensor in module.named_parameters()}
    if layout == "gpt2":  # its Conv1D holds the transpose
        weights |= {n: w.T for n, w in weights.items() if n.startswith("blocks.") and w.ndim == 2}
    if layout == "opt":  # its positions count from 2
        weights["pos_embed.weight"] = weights["pos_embed.weight"][2:]
    for layer in range(config.layers):
        for kind in ("weight", "bias"):
            name = f"blocks.{layer}.attn.{{}}.{kind}"
            if qkv := _take_qkv(weights, name, layout, config):
                weights[name.format("qkv")] = _joined(qkv, config)

    with torch.device("meta"):
        model = Transformer(config)
    if _shapes(weights) != _shapes(model.state_dict()):
        return None
    model.load_state_dict({name: w.contiguous() for name, w in weights.items()}, assign=True)
    return model.requires_grad_(False).eval()


def _our_name(name: str) -> str:
    module, _, kind = name.rpartition(".")
    if block := re.search(r"\.(\d+)\.(.+)", module):
        return f"blocks.{block[1]}.{_OURS_IN_BLOCK.get(block[2], block[2])}.{kind}"
    return f"{_OURS.get(module.rpartition('.')[2], module)}.{kind}"


def _take_qkv(
    weights: dict[str, Tensor], name: str, layout: str, config: ModelConfig
) -> list[Tensor]:
    """Remove and give the rows of the queries, keys and values, if there are any."""
    if name.format("qkv") not in weights:
        return [weights.pop(name.format(route)) for route in "qkv" if name.format(route) in weights]
    fused = weights.pop(name.format("qkv"))
    if layout == "gpt_neox":  # each head has its query, key and value together
        by_head = torch.unflatten(fused, 0, (config.heads, 3, -1))
        return [rows.flatten(0, 1) for rows in by_head.unbind(1)]
    return list(fused.chunk(3))


def _joined(qkv: list[Tensor], config: ModelConfig) -> Tensor:
    if config.positions != "rotary":
        return torch.cat(qkv)
    # Hugging Face rotates coordinate i with i + dims / 2, and ours rotates neighbours.
    order = torch.arange(config.head_width)
    order[: config.rotary_dims] = torch.arange(config.rotary_dims).view(2, -1).T.flatten()
    q, k = (torch.unflatten(x, 0, (-1, config.head_width))[:, order].flatten(0, 1) for x in qkv[:2])
    return torch.cat([q, k, qkv[2]])


def _shapes(tensors: Mapping[str, Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in tensors.items()}
