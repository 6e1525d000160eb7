"""Opening a pretrained model: a local folder, or a name on the Hugging Face Hub."""

import json
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import (
    HFValidationError,
    LocalEntryNotFoundError,
    RepositoryNotFoundError,
)
from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

from ialg import limits
from ialg.errors import InputError
from ialg.pretrained.language import Language
from ialg.pretrained.model import Pretrained
from ialg.probes.loaded import LoadedModel


class Absent(InputError):
    """The model's files are not all on this machine, and were not to be downloaded."""


def open_pretrained(name: str, *, download: bool = True) -> LoadedModel:
    """What is on this machine is used without the network. A model's own code never runs."""
    folder = os.path.expanduser(name)  # noqa: PTH111 (Path's raises on an unknown user)
    if os.path.isdir(folder):  # noqa: PTH112
        with os.scandir(folder) as files:
            version = max(
                (file.stat(follow_symlinks=False).st_mtime_ns for file in files), default=0
            )
        return _open(os.path.abspath(folder), version)  # noqa: PTH100
    try:
        validate_repo_id(name)
    except HFValidationError:
        raise InputError(f"There is no model at {name[:200]!r}: it is not a folder.") from None
    if not download and not _downloaded(name):
        raise Absent(f"{name} is not on this machine.")
    return _open(name, 0)


def _downloaded(name: str) -> bool:
    """Whether the cache holds the config, the tokenizer and every file of the weights."""

    def cached(file: str) -> str | None:
        path = try_to_load_from_cache(name, file)
        return path if isinstance(path, str) else None

    def whole(weights: str) -> bool:
        if index := cached(f"{weights}.index.json"):
            return all(
                map(cached, set(json.loads(Path(index).read_bytes())["weight_map"].values()))
            )
        return cached(weights) is not None

    return (
        cached("config.json") is not None
        and any(map(whole, ("model.safetensors", "pytorch_model.bin")))
        and any(map(cached, ("tokenizer.json", "tokenizer.model", "merges.txt")))
    )


@lru_cache(maxsize=1)
def _open(name: str, version: int) -> LoadedModel:
    from transformer_lens.model_bridge import TransformerBridge
    from transformers.utils import logging

    logging.disable_progress_bar()
    try:
        module, tokenizer = _load(name, local=os.path.isdir(name) or _downloaded(name))  # noqa: PTH112
        bridge = TransformerBridge.boot_transformers(
            name, hf_model=module, tokenizer=tokenizer, device="cpu"
        )
        model = Pretrained(bridge)
    except InputError:
        raise
    except Exception as error:  # each of these libraries has errors of its own for a bad file
        raise InputError(f"Cannot load the model {name[:200]}: {_cause(name, error)}") from error
    task = Language(tokenizer, model.shape.vocabulary, model.context)
    return LoadedModel(name=name, model=model, task=task, task_name="pretrained")


def _load(name: str, *, local: bool) -> tuple[Any, Any]:
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    how: dict[str, Any] = {"local_files_only": local, "trust_remote_code": False}
    if os.path.isdir(name) and not os.path.isfile(f"{name}/config.json"):  # noqa: PTH112, PTH113
        raise InputError(f"{name} is not a Hugging Face model's folder: it has no config.json.")
    config = AutoConfig.from_pretrained(name, **how)
    with torch.device("meta"):
        shell = AutoModelForCausalLM.from_config(config, trust_remote_code=False)
    if type(shell).__name__ not in (config.architectures or [type(shell).__name__]):
        raise InputError(f"{name} is a {config.architectures[0]}, not a causal language model.")
    if (size := shell.num_parameters()) > limits.PRETRAINED_PARAMETERS:
        raise InputError(
            f"{name} has {size:,} parameters, past the limit of {limits.PRETRAINED_PARAMETERS:,}."
        )
    module, report = AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.float32, attn_implementation="eager", output_loading_info=True, **how
    )
    if report["missing_keys"]:
        raise InputError(f"The weights of {name} lack {min(report['missing_keys'])}.")
    if unused := [key for key in report["unexpected_keys"] if key.endswith("weight")]:  # no masks
        raise InputError(f"The config of {name} has no place for {min(unused)}.")
    tokenizer = AutoTokenizer.from_pretrained(name, **how)
    if len(tokenizer) < 16:  # without its files, transformers makes an empty one
        raise InputError(f"{name} has no tokenizer. Save one beside the model.")
    return module, tokenizer


def _cause(name: str, error: BaseException) -> str:
    link: BaseException | None = error
    while link is not None:
        if isinstance(link, LocalEntryNotFoundError):
            return (
                "its files (config.json, the weights and the tokenizer) are not all on this "
                "machine, and the Hugging Face Hub did not serve them. Check the name and the "
                "network, or give --model a folder that holds them."
            )
        if isinstance(link, RepositoryNotFoundError):
            return "there is no such folder, and the Hugging Face Hub shows you no such model."
        link = link.__cause__
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300]
