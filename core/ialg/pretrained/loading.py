"""Loading a pretrained model. Its own code never runs, and every tensor is accounted for."""

import copy
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import torch
from cachetools import LRUCache
from torch import Tensor
lazy from transformer_lens.model_bridge import TransformerBridge
lazy from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
lazy from transformers.utils import logging

from ialg import limits
from ialg.devices import within_memory
from ialg.errors import InputError
from ialg.pretrained.bridged import Bridged
from ialg.pretrained.converting import Converted, convert
from ialg.pretrained.language import Language
from ialg.pretrained.layouts import PretrainedShape
from ialg.pretrained.store import Source, first_line, stamps
from ialg.pretrained.tokens import Tokenizer
from ialg.probes.progress import announce_download
from ialg.task import Progress, silent

_SAFELY: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
# Older files hold masks and rotary tables, which are made again from the config.
_NOT_WEIGHTS = re.compile(r"(\.(attn|attention)\.(masked_)?bias|inv_freq|position_ids)$")
_KEPT_PARAMETERS, _KEPT_MODELS = 2**28, 4
_TOLERANCE = 3e-3  # of the logits' size. Rounding alone moves Pythia's by 1e-4


@dataclass(frozen=True, eq=False)
class _Loaded:
    model: Converted | Bridged
    parameters: int


def _room(loaded: _Loaded) -> int:
    return min(max(loaded.parameters, _KEPT_PARAMETERS // _KEPT_MODELS), _KEPT_PARAMETERS)


_LOADED: LRUCache[object, _Loaded] = LRUCache(_KEPT_PARAMETERS, _room)


def load(source: Source, device: str = "cpu", progress: Progress = silent) -> Converted | Bridged:
    """The latest few stay in memory, for as long as their files do not change."""
    with reading(source):
        if not source.is_local():  # refuse what is too large before fetching it
            read_config(source)
            announce_download(str(source), source.download_bytes(), progress)
        words, folder = source.tokenizer(), source.weights()
        key = folder, stamps(folder), stamps(words), device
        if key not in _LOADED:
            _LOADED[key] = _load(source, folder, device)
        return _LOADED[key].model


@contextmanager
def reading(source: Source) -> Iterator[None]:
    """transformers is kept quiet, and the errors of each library it uses become a message."""
    bars, verbosity = logging.is_progress_bar_enabled(), logging.get_verbosity()
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    try:
        with torch.random.fork_rng(devices=[]), within_memory():
            yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"Cannot load the model {source}: {first_line(error)}") from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def read_config(source: Source) -> tuple[Any, int]:
    """The config of a causal language model within the limit, and its number of parameters."""
    config = AutoConfig.from_pretrained(source.settings(), **_SAFELY)
    with torch.device("meta"):
        shell = AutoModelForCausalLM.from_config(config, trust_remote_code=False)
    if config.architectures and type(shell).__name__ not in config.architectures:
        raise InputError(f"{source} is a {config.architectures[0]}, not a causal language model.")
    if (size := shell.num_parameters()) > limits.PRETRAINED_PARAMETERS:
        raise InputError(
            f"{source} has {size:,} parameters, past the limit of {limits.PRETRAINED_PARAMETERS:,}."
        )
    return config, size


def any_shape(source: Source) -> PretrainedShape:
    """The sizes of a model of any layout."""
    with reading(source):
        config, parameters = read_config(source)
        text = config.get_text_config()
        return PretrainedShape(
            layers=text.num_hidden_layers,
            heads=text.num_attention_heads,
            width=text.hidden_size,
            mlp_width=getattr(text, "intermediate_size", None) or 4 * text.hidden_size,
            vocabulary=text.vocab_size,
            context=context_of(config),
            counted=parameters,
        )


def context_of(config: Any) -> int:
    return getattr(config.get_text_config(), "max_position_embeddings", None) or limits.CONTEXT


def read_tokenizer(source: Source, size: int) -> Tokenizer:
    folder = source.tokenizer()
    names = ("tokenizer*", "vocab.json", "merges.txt", "*_tokens*.json")
    content = sha256()
    for file in sorted({file for name in names for file in folder.glob(name)}):
        content.update(file.read_bytes())
    return _tokenizer(_ByContent(content.hexdigest(), size, source))


@dataclass(frozen=True)
class _ByContent:
    """The checkpoints of a series each have a copy of one tokenizer."""

    digest: str
    size: int
    source: Source = field(compare=False)


@lru_cache(maxsize=2)
def _tokenizer(files: _ByContent) -> Tokenizer:
    source = files.source
    config = AutoConfig.from_pretrained(source.settings(), **_SAFELY)
    original = AutoTokenizer.from_pretrained(source.tokenizer(), config=config, **_SAFELY)
    if not hasattr(original, "backend_tokenizer"):
        raise InputError(f"The tokenizer of {source} gives no offsets. Save it as tokenizer.json.")
    return Tokenizer(original, files.size, files.digest)


def _load(source: Source, folder: Path, device: str) -> _Loaded:
    config, parameters = read_config(source)
    context, size = context_of(config), config.get_text_config().vocab_size
    tokenizer = read_tokenizer(source, size)
    module = _read_weights(source, folder)
    key = _digest(module, tokenizer)
    sample = torch.randint(size, (2, min(context, 16)), generator=torch.Generator().manual_seed(0))
    logits = module(sample).logits
    if not logits.isfinite().all():
        raise InputError(f"{source} gives logits that are not finite numbers.")

    task = Language(lambda: tokenizer, context)
    if (ours := convert(module)) is not None and _agree(ours(sample), logits):
        return _Loaded(Converted(ours.to(device), key, task), parameters)
    if (apart := _unshared(module)) is not None and _agree(apart(sample).logits, logits):
        module = apart
    bridge = _bridge(folder, module.to(device), tokenizer, device)
    if not _agree(bridge(sample.to(device)).cpu(), logits):
        raise InputError(f"TransformerLens does not give the logits of {source}'s own layout.")
    bridged = Bridged(bridge, key, task)
    bridged.parameters = parameters  # without the copies of shared keys and values
    return _Loaded(bridged, parameters)


def _read_weights(source: Source, folder: Path) -> Any:
    module, report = AutoModelForCausalLM.from_pretrained(
        folder,
        dtype=torch.float32,
        attn_implementation="eager",
        output_loading_info=True,
        ignore_mismatched_sizes=True,  # so that the report names them
        **_SAFELY,
    )
    for name, found, wanted in sorted(report["mismatched_keys"]):
        raise InputError(
            f"In {source}, {name} has shape {list(found)}, and its config asks for {list(wanted)}."
        )
    if report["missing_keys"]:
        raise InputError(f"The weights of {source} lack {min(report['missing_keys'])}.")
    if unused := [key for key in report["unexpected_keys"] if not _NOT_WEIGHTS.search(key)]:
        raise InputError(f"The config of {source} has no place for {min(unused)}.")
    for name, weight in module.requires_grad_(False).named_parameters():
        if not weight.isfinite().all():
            raise InputError(f"In {source}, {name} holds values that are not finite numbers.")
        weight.data = weight.data.clone()  # it is a view of the file, which may be written again
    return module


def _digest(module: Any, tokenizer: Tokenizer) -> str:
    """Names a model by the content of its config, its tokenizer and its weights."""
    config = copy.deepcopy(module.config)
    config.name_or_path = config.transformers_version = ""
    content = sha256(f"{sorted(config.to_dict().items())}{tokenizer.digest}".encode())
    for weight in module.parameters():
        content.update(weight.contiguous().numpy().data)
    return content.hexdigest()[:16]


def _agree(found: Tensor, wanted: Tensor) -> bool:
    """Pythia adds about a thousand to every logit, so they are compared less their mean."""
    found, wanted = (x - x.mean(-1, keepdim=True) for x in (found, wanted))
    return bool((found - wanted).norm() <= _TOLERANCE * wanted.norm())


def _unshared(module: Any) -> Any | None:
    """The same function with a copy of the shared keys and values for each head, if it shares."""
    config = copy.deepcopy(module.config)
    heads, shared = (
        getattr(config, f"num_{kind}_heads", None) for kind in ("attention", "key_value")
    )
    if not heads or not shared or shared == heads:
        return None
    head_width = getattr(config, "head_dim", None) or config.hidden_size // heads
    config.num_key_value_heads = heads
    with torch.device("meta"):
        wanted = type(module)(config).state_dict()
    weights = module.state_dict()
    for name, rows in weights.items():
        if added := len(wanted[name]) - len(rows) if rows.ndim else 0:
            # The shared rows come last where the queries are in the same matrix.
            own, sharing = rows.tensor_split([len(rows) - added * shared // (heads - shared)])
            by_head = sharing.unflatten(0, (-1, head_width))
            copies = by_head.repeat_interleave(heads // shared, 0).flatten(0, 1)
            weights[name] = torch.cat([own, copies])
    return (
        type(module)
        .from_pretrained(
            None,
            config=config,
            state_dict=weights,
            dtype=torch.float32,
            attn_implementation="eager",
        )
        .requires_grad_(False)
    )


def _bridge(folder: Path, module: Any, tokenizer: Tokenizer, device: str) -> Any:
    module.config.pad_token_id = None  # or transformers warns that the start token is padding
    bridge = TransformerBridge.boot_transformers(
        str(folder), hf_model=module, tokenizer=copy.deepcopy(tokenizer.original), device=device
    )
    bridge.cfg.default_prepend_bos = tokenizer.start is not None  # as our experiments do
    return bridge
