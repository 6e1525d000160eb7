"""Path patching: change what some heads read from others by one route, and nothing else."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
lazy import torch

from ialg import limits, stats
from ialg.errors import within
from ialg.probes.composition import ROUTES
from ialg.probes.engine.attending import pattern_sites
from ialg.probes.engine.interventions import Intervention
from ialg.probes.engine.model import Model
from ialg.probes.engine.places import Part
from ialg.probes.engine.running import Chunk
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import each, portion
from ialg.probes.trials import Trials, chunks_of, mean_of_known, token_losses
from ialg.task import Batch, Bools, Floats, Progress, silent
from ialg.tensor import Tensor


@dataclass(frozen=True)
class Path:
    senders: tuple[Part, ...]  # those that are not before a receiver do not reach it
    route: str  # Q, K or V
    receivers: tuple[Part, ...]


@dataclass(frozen=True)
class PathEffect:
    loss: stats.Estimate  # its rise, in nats
    attention_lost: stats.Estimate  # by the receivers, on average, from the place to copy


def rerouted(
    model: Model, path: Path, base: Mapping[str, Tensor], source: Mapping[str, Tensor]
) -> list[Intervention]:
    """Give each receiver the queries, keys or values that it would have if the senders wrote what
    they write on the source. Its other routes, and every other reader, see the base's.
    """
    patches = []
    for receiver in path.receivers:
        residual = base[f"blocks.{receiver.layer}.hook_resid_pre"]
        for sender in (s for s in path.senders if s.layer < receiver.layer):
            change = source[sender.site][:, :, sender.head] - base[sender.site][:, :, sender.head]
            residual = residual + change @ model.attention_output(sender.layer)[0][sender.head]
        reads = model.attention_input(receiver.layer)
        new = reads(residual, ROUTES.index(path.route), receiver.head or 0)
        site = f"blocks.{receiver.layer}.attn.hook_{path.route.lower()}"
        patches.append(Intervention("a path", site, _constant(new), head=receiver.head))
    return patches


def _constant(value: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
    """The engine may run only the last positions again."""
    return lambda base, source: value[:, -base.shape[1] :]


def patch_paths(
    loaded: LoadedModel, trials: Trials, paths: Sequence[Path], progress: Progress = silent
) -> list[PathEffect]:
    if trials.everywhere:  # every position's attention is read, in one pass
        within("The number of tokens in a sequence", trials.asked.longest, 1, limits.CIRCUIT_TOKENS)
    found = []
    for group, part in each(trials.asked.groups, progress):
        size = len(group.batch)
        for chunk in chunks_of(loaded, group, silent):
            start, stop = chunk.rows.start / size, chunk.rows.stop / size
            here = portion(part, start, stop, "Patching paths")
            found.append(
                _effects(loaded.model, chunk, group.batch[chunk.rows], trials, paths, here)
            )
    return [PathEffect(*map(mean_of_known, both)) for both in np.concatenate(found, axis=-1)]


def _effects(
    model: Model,
    chunk: Chunk,
    batch: Batch,
    trials: Trials,
    paths: Sequence[Path],
    progress: Progress,
) -> Floats:
    """[path, loss or attention lost, sequence]. NaN without an answer, or a place to copy."""
    patterns, last = pattern_sites(model), not trials.everywhere
    queries = slice(-1 if last else 0, None)
    targets = trials.pattern(batch.tokens, queries)
    answers = np.column_stack([batch.tokens[:, 1:], batch.answers])[:, queries]
    has_target = np.asarray(targets.any(2))
    counted = np.ones_like(has_target) if last else has_target
    mask = torch.as_tensor(targets, dtype=torch.float32, device=model.device)

    def measure(heads: Sequence[Part], under: Sequence[Intervention]) -> tuple[Floats, Floats]:
        """The loss [sequence], and each head's attention on the targets [head, sequence]."""
        seen = chunk.read({"logits", *(patterns[h.layer] for h in heads)}, under, last=last)
        losses = token_losses(seen["logits"].reshape(*answers.shape, -1), answers)
        on_targets = torch.stack(
            [(seen[patterns[h.layer]][:, h.head].view_as(mask) * mask).sum(2) for h in heads]
        )
        return _mean(losses, counted), _mean(on_targets.cpu().numpy(), has_target)

    receivers = list(dict.fromkeys(head for path in paths for head in path.receivers))
    written = {sender.site for path in paths for sender in path.senders}
    residuals = {f"blocks.{head.layer}.hook_resid_pre" for head in receivers}
    base = chunk.read(written | residuals, last=False)
    source = chunk.read_paired(written, last=False)
    intact_loss, intact_attention = measure(receivers, ())
    effects = np.empty((len(paths), 2, len(batch)))
    for i, path in enumerate(paths):
        progress(i / len(paths), "")
        loss, attention = measure(path.receivers, rerouted(model, path, base, source))
        before = intact_attention[[receivers.index(head) for head in path.receivers]]
        effects[i] = loss - intact_loss, (before - attention).mean(0)
    return effects


def _mean(values: Floats, counted: Bools) -> Floats:
    """Over each sequence's counted positions."""
    counts = counted.sum(-1)
    return np.asarray((values * counted).sum(-1) / np.where(counts > 0, counts, np.nan))
