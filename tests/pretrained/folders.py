"""Tiny Hugging Face models of many layouts, and plain torch hooks on them."""

import json
from contextlib import contextmanager
from functools import cache

import torch

from tests.induction.models import word_tokenizer

HEADS, WIDTH, NEURONS = 4, 32, 48
_SHARED = {"num_key_value_heads": 2}
_LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 16,
}
OURS = {
    "gpt2": ("gpt2", {"n_inner": NEURONS}),
    "opt": ("opt", {"ffn_dim": NEURONS, "word_embed_proj_dim": WIDTH}),
    "neox": ("gpt_neox", {"rotary_pct": 0.5}),
    "neox-in-turn": ("gpt_neox", {"use_parallel_residual": False}),
    "llama": ("llama", {**_SHARED, "head_dim": 6, "rope_theta": 50.0}),
    "qwen2": ("qwen2", {**_SHARED, "tie_word_embeddings": True}),
}
BRIDGED = {
    "llama3": ("llama", {**_SHARED, "rope_parameters": _LLAMA3}),
    "windowed": ("mistral", {**_SHARED, "sliding_window": 20}),
    "gpt2-by-layer": ("gpt2", {"n_inner": NEURONS, "scale_attn_by_inverse_layer_idx": True}),
    "qwen3": ("qwen3", {**_SHARED, "head_dim": 8}),
    "phi3": ("phi3", _SHARED),
    "cohere": ("cohere", {**_SHARED, "logit_scale": 0.25}),
}
NOT_ADDITIVE = {
    "gemma2": ("gemma2", {**_SHARED, "head_dim": 8}),
    "olmo2": ("olmo2", _SHARED),
    "opt-350m": ("opt", {"do_layer_norm_before": False, "word_embed_proj_dim": 8, "ffn_dim": 48}),
    "gpt1": ("openai-gpt", {}),
}
LAYOUTS = OURS | BRIDGED | NOT_ADDITIVE | {"experts": ("mixtral", _SHARED)}
tokenizer = cache(word_tokenizer)


def write_model(path, layout="gpt2", seed=0, words=None, **changes):
    """A folder with a random model of 3 layers, in which every weight matters."""
    from transformers import AutoConfig, AutoModelForCausalLM

    words = words or tokenizer()
    kind, settings = LAYOUTS[layout]
    sizes = {
        "vocab_size": len(words),
        "num_hidden_layers": 3,
        "num_attention_heads": HEADS,
        "hidden_size": WIDTH,
        "intermediate_size": NEURONS,
        "max_position_embeddings": 64,
        **dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), 0),
    }
    config = AutoConfig.for_model(kind, **sizes | settings | changes)
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(seed)
        module = AutoModelForCausalLM.from_config(config)
        for weight in module.parameters():
            weight += 0.2 * torch.randn(weight.shape)
    module.save_pretrained(path)
    words.save_pretrained(path)
    return str(path)


def write_series(path, steps=(10, 20, 40), layout="gpt2"):
    """As a Trainer writes it: each checkpoint has the log so far."""
    log = []
    for step in steps:
        log += [
            {"step": step - 5, "loss": 100 / (step - 5), "learning_rate": 0.1},
            {"step": step, "loss": 100 / step, "learning_rate": 0.1},
            {"step": step, "eval_loss": 200 / step, "eval_runtime": 3.0},
        ]
        write_model(path / f"checkpoint-{step}", layout, seed=step)
        state = {"global_step": step, "max_steps": steps[-1], "log_history": log}
        (path / f"checkpoint-{step}/trainer_state.json").write_text(json.dumps(state))
    return path


def edit_config(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def original(folder):
    from transformers import AutoModelForCausalLM

    module = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    return module.requires_grad_(False)


def part(module, layer, *names):
    """A layer's submodule, by any of the names that layouts give it."""
    endings = tuple(f".{layer}.{name}" for name in names)
    return next(sub for name, sub in module.named_modules() if name.endswith(endings))


def heads_output(module, layer):
    names = ("attn.c_proj", "attention.dense", "self_attn.o_proj", "self_attn.out_proj")
    return part(module, layer, *names)


def neurons_output(module, layer):
    return part(module, layer, "mlp.c_proj", "mlp.dense_4h_to_h", "mlp.down_proj", "fc2")


@contextmanager
def changing_input(submodule, change):
    hook = submodule.register_forward_pre_hook(lambda _, inputs: change(inputs[0]))
    yield
    hook.remove()
