"""Checkpoints. They are safetensors, so opening one never runs its maker's code."""

import os
from collections.abc import Mapping
from pathlib import Path

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ialg.errors import InputError
from ialg.files import write_atomically
from ialg.model.config import ModelConfig
from ialg.model.transformer import Transformer
from ialg.runs.folder import Run
from ialg.runs.interventions import enforce
from ialg.runs.record import NOTE, Record, check_record


def write_tensors(path: Path, tensors: Mapping[str, Tensor], note: str = "") -> None:
    on_cpu = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_atomically(path, save(on_cpu, {NOTE: note} if note else None))


def write_checkpoint(
    run: Run, weights: Mapping[str, Tensor], step: int, tokens: int | None, flop: float | None
) -> None:
    record = Record(step, tokens, flop, run.settings)
    write_tensors(run.checkpoint(step), weights, msgspec.json.encode(record).decode())


def read_tensors(path: Path) -> tuple[dict[str, Tensor], str]:
    """The tensors in a file, and the note that was written with them."""
    if os.fsencode(path).decode(errors="replace") != str(path):
        raise InputError(f"safetensors cannot open {path}, as its path is not UTF-8. Rename it.")
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            return tensors, (file.metadata() or {}).get(NOTE, "")
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path} is damaged or unreadable: {error}.") from error


def model_from(config: ModelConfig, weights: Mapping[str, Tensor], source: Path) -> Transformer:
    """A frozen float32 model, provided that every tensor is accounted for."""
    with torch.device("meta"):  # so that a config cannot ask for more memory than its weights fill
        model = Transformer(config)
    shapes = {name: tensor.shape for name, tensor in model.state_dict().items()}
    faults = [f"{name} is missing" for name in shapes if name not in weights]
    for name, tensor in weights.items():
        if name not in shapes:
            faults.append(f"{name} is not part of this model")
        elif tensor.shape != shapes[name]:
            faults.append(f"{name} has shape {list(tensor.shape)}, not {list(shapes[name])}")
        elif not tensor.is_floating_point() or not tensor.float().isfinite().all():
            faults.append(f"{name} holds values that are not finite numbers")
    if faults:
        more = f"; and {len(faults) - 3} more" if len(faults) > 3 else ""
        raise InputError(f"{source} does not fit its model: {'; '.join(faults[:3])}{more}.")
    model.load_state_dict({name: tensor.float() for name, tensor in weights.items()}, assign=True)
    return model.requires_grad_(False).eval()


def load_model(run: Run, step: int | None = None) -> Transformer:
    """A checkpoint, under the interventions that it was being trained with."""
    step = run.find_step(step)
    path = run.checkpoint(step)
    check_record(path, run.settings, step)
    model = model_from(run.config.model, read_tensors(path)[0], path)
    enforce(run.config.in_force(step), model)
    return model
