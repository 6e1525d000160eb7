"""A run of the In-Context Algebra authors' trainer, as a run of ours.

Their folder holds `metadata.json` and `models/algebra_gpt_STEP.pt`, each a nanoGPT state dict.
"""

import re
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
import torch
from msgspec import Meta
from torch import Tensor

from ialg import limits
from ialg.algebra.structures import TRAINING, structure
from ialg.algebra.tokens import SYMBOLS, TOKENS_PER_FACT, VOCABULARY
from ialg.config import RunConfig
from ialg.errors import InputError, unknown, within
from ialg.files import read_text
from ialg.model.config import ModelConfig
from ialg.model.transformer import Transformer
from ialg.runs.folder import Manifest, Run, open_run
from ialg.runs.lock import LOCK
from ialg.runs.staging import staged
from ialg.runs.weights import model_from, write_checkpoint
from ialg.runs.writer import append_metrics, create_run
from ialg.settings import convert
from ialg.task import Progress, Tracker, silent

_METADATA = "metadata.json"
_NUMBERED = re.compile(r"algebra_gpt_([0-9]{1,8})\.pt")
_FILE_BYTES = 8 * limits.PARAMETERS
_POSITIONS = {"rope": "rotary", "learned": "learned"}
_THEIR_NAMES = {
    "embed": "transformer.wte",
    "pos_embed": "transformer.wpe",
    "blocks": "transformer.h",
    "ln_final": "transformer.ln_f",
    "unembed": "lm_head",
    "ln1": "ln_1",
    "ln2": "ln_2",
    "qkv": "c_attn",
    "out": "c_proj",
    "up": "c_fc",
    "down": "c_proj",
}

Positive = Annotated[int, Meta(ge=1)]


class _Task(msgspec.Struct):
    num_symbols: int = SYMBOLS
    max_order: int = 10
    holdout_zero: bool = False


class _Arguments(msgspec.Struct):
    k_shots: Annotated[int, Meta(ge=2, le=limits.FACTS)]
    batch_size: Positive
    n_steps: Positive
    lr: float
    lr_warmup_steps: int = 0
    seed: int | None = None
    task_name: str = "mixrosette"
    task_config: _Task = msgspec.field(default_factory=_Task)


class _Shape(msgspec.Struct):
    n_embd: Positive
    n_layer: Positive
    n_head: Positive
    block_size: Positive
    vocab_size: Annotated[int, Meta(ge=len(VOCABULARY))]
    positional_encoding: str


class _Metadata(msgspec.Struct):
    args: _Arguments
    model_params: _Shape


def import_run(
    source: Path,
    out: Path,
    track: Callable[[Tracker, Transformer], Mapping[str, float]],
    *,
    step: int | None = None,
    n: int = 64,
    facts: int | None = None,
    progress: Progress = silent,
) -> Run:
    """Import a folder's numbered checkpoints, or one file, whose `step` may be given.

    `track` measures each for the curves, on `n` sequences a set of `facts` facts.
    """
    files, described = _find(source)
    metadata = _read_metadata(described)
    if step is not None:
        if source.is_dir():
            raise InputError("A step can be given only when importing one checkpoint's file.")
        within("The step", step, 0, limits.STEPS)
        files = {step: source}
    origin = f"imported from {source.resolve()}"
    if None in files:
        origin += ", whose step is not known: it is filed under its training's last"
    last = max(metadata.args.n_steps, *(at or 0 for at in files))

    with staged(out) as folder:
        first = _read_weights(next(iter(files.values())))
        config = _config(metadata, described, first, last, n, facts)
        del first
        with create_run(folder, Manifest(origin=origin, imported=True, config=config)) as run:
            tracker = run.task.tracker(n)
            flop = metadata.args.batch_size * config.model.training_flop(
                config.batch_tokens // metadata.args.batch_size
            )
            for done, (at, file) in enumerate(files.items()):
                progress(done / len(files), f"Measuring {file.name}")
                model = _convert(_read_weights(file), config.model, file)
                row: dict[str, float] = {"step": last if at is None else at}
                spent = (None, None) if at is None else (at * config.batch_tokens, float(at * flop))
                write_checkpoint(run, model.state_dict(), int(row["step"]), *spent)
                if spent[0] is not None:
                    row |= {"tokens": spent[0], "flop": spent[1]}
                append_metrics(run, row | dict(track(tracker, model)))
        (folder / LOCK).unlink()
    return open_run(out)


def _find(source: Path) -> tuple[dict[int | None, Path], Path]:
    """The checkpoints by step, in order, and the metadata that describes them."""
    try:
        if source.is_dir():
            found = [*source.glob("models/*.pt"), *source.glob("*.pt")]
            steps = [(int(m[1]), f) for f in found if (m := _NUMBERED.fullmatch(f.name))]
            files: dict[int | None, Path] = dict(sorted(steps))
            if not files:
                hint = f" To import {found[0].name}, name that file." if found else ""
                raise InputError(f"{source} has no models/algebra_gpt_STEP.pt.{hint}")
        else:
            source.stat()
            numbered = _NUMBERED.fullmatch(source.name)
            files = {int(numbered[1]) if numbered else None: source}
        home = next(iter(files.values())).absolute().parent
        for folder in (home, home.parent):
            if (folder / _METADATA).exists():
                return files, folder / _METADATA
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.") from error
    raise InputError(f"There is no {_METADATA} in {home} or above it, to give the model's shape.")


def _read_metadata(path: Path) -> _Metadata:
    try:
        metadata = msgspec.json.decode(read_text(path, limits.SMALL_FILE_BYTES), type=_Metadata)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise InputError(f"{path} is not the metadata of an authors' run: {error}.") from error
    if (symbols := metadata.args.task_config.num_symbols) != SYMBOLS:
        raise InputError(f"{path} has num_symbols {symbols}, and ialg's task has {SYMBOLS}.")
    if (encoding := metadata.model_params.positional_encoding) not in _POSITIONS:
        raise unknown(f"positional_encoding in {path}:", encoding, _POSITIONS)
    return metadata


def _read_weights(path: Path) -> dict[str, Tensor]:
    try:
        if path.stat().st_size > _FILE_BYTES:
            raise InputError(f"{path} is larger than the limit of {_FILE_BYTES // 10**9} GB.")
        with warnings.catch_warnings(action="ignore"):
            state = torch.load(path, map_location="cpu", weights_only=True)
    except InputError:
        raise
    except Exception as error:  # a damaged pickle can raise anything
        reason = getattr(error, "strerror", None) or (
            "it is damaged, or holds objects besides tensors, which would run code to load"
        )
        raise InputError(f"Cannot import {path}: {reason}.") from error
    if not isinstance(state, dict):
        raise InputError(f"{path} is not a state dict: it holds a {type(state).__name__}.")
    for name, value in state.items():
        if not isinstance(value, Tensor) or value.layout != torch.strided or value.is_meta:
            raise InputError(f"{path} is not a state dict: {name!r} is not a dense tensor.")
    weights = {str(name).replace("_orig_mod.", ""): value for name, value in state.items()}
    if len(weights) < len(state):
        raise InputError(f"{path} holds a tensor twice, with and without `_orig_mod.`.")
    return weights


def _config(
    metadata: _Metadata,
    path: Path,
    weights: Mapping[str, Tensor],
    steps: int,
    n: int,
    facts: int | None,
) -> RunConfig:
    args, shape = metadata.args, metadata.model_params
    embed, unembed = weights.get("transformer.wte.weight"), weights.get("lm_head.weight")
    up = weights.get("transformer.h.0.mlp.c_fc.weight")
    warmup = min(max(args.lr_warmup_steps / steps, 0), 1)
    facts = min(max(args.k_shots, 4), 20) if facts is None else facts
    within("The number of facts", facts, 4, limits.FACTS)
    within("The number of sequences", n, 1, 10_000)
    groups = [name for name in TRAINING if structure(name).order <= args.task_config.max_order]
    table: dict[str, Any] = {
        "seed": args.seed or 0,
        "steps": steps,
        "batch_tokens": args.batch_size * args.k_shots * TOKENS_PER_FACT,
        "answer_weight": 1,
        "task": {
            "name": "algebra",
            "structures": groups,
            "withhold_zero": args.task_config.holdout_zero,
            "facts": facts,
        },
        "model": {
            "layers": shape.n_layer,
            "heads": shape.n_head,
            "width": shape.n_embd,
            "mlp_width": len(up) if up is not None and up.ndim else 4 * shape.n_embd,
            "vocabulary": shape.vocab_size,
            "activation": "gelu",
            "positions": _POSITIONS[shape.positional_encoding],
            "rotary_dims": shape.n_embd // shape.n_head * (shape.positional_encoding == "rope"),
            "rotary_base": 10_000,
            "context": shape.block_size,
            "biases": "all",
            "norm_gains": True,
            "tied": embed is None or unembed is None or torch.equal(embed, unembed),
            "init": "gpt2",
        },
        "optimiser": {
            "name": "adamw",
            **dict.fromkeys(("matrix_rate", "embedding_rate", "bias_rate"), args.lr),
            "warmup": warmup,
            "cooldown": 1 - warmup,
            "cooldown_shape": "cosine",
        },
        "stages": [{"name": args.task_name, "lengths": [args.k_shots]}],
        "tracking": {"sequences": n},
    }
    try:
        return convert(table, RunConfig)
    except InputError as error:
        raise InputError(f"{path} describes a run that ialg cannot hold. {error}") from error


def _convert(theirs: dict[str, Tensor], config: ModelConfig, path: Path) -> Transformer:
    """Every tensor becomes one of ours, or is shown to play no part."""
    with torch.device("meta"):
        ours = Transformer(config).state_dict()
    names = {n: ".".join(_THEIR_NAMES.get(part, part) for part in n.split(".")) for n in ours}
    faults = [f"{name} is missing" for name in names.values() if name not in theirs]
    faults += [
        f"{name} has shape {list(theirs[name].shape)}, not {list(ours[own].shape)}"
        for own, name in names.items()
        if name in theirs and theirs[name].shape != ours[own].shape
    ]
    masks = {f"transformer.h.{layer}.attn.bias" for layer in range(config.layers)}
    for name in sorted(theirs.keys() - set(names.values())):
        tensor = theirs[name]
        if name in masks:
            if not _is_causal(tensor, config.context):
                faults.append(f"{name} is not a causal mask of block_size {config.context}")
        elif name == "lm_head.weight":
            if not torch.equal(tensor, theirs.get("transformer.wte.weight", tensor)):
                faults.append(f"{name} is not tied to the embedding, as in the first checkpoint")
        elif name != "transformer.wpe.weight":  # which a rotary model never reads
            faults.append(f"{name} is not part of this model")
    if faults:
        more = f"; and {len(faults) - 3} more" if len(faults) > 3 else ""
        raise InputError(f"{path} does not fit {_METADATA}: {'; '.join(faults[:3])}{more}.")
    return model_from(config, {own: theirs[name].clone() for own, name in names.items()}, path)


def _is_causal(mask: Tensor, size: int) -> bool:
    causal = torch.ones(1, 1, size, size, dtype=torch.bool).tril()
    return mask.shape == causal.shape and torch.equal(mask != 0, causal)
