"""Path patching: change what some heads read from others by one route, and nothing else."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ialg import stats
from ialg.lazy import Tensor, torch
from ialg.probes.composition import ROUTES
from ialg.probes.engine.interventions import Intervention, Part
from ialg.probes.engine.model import Model
from ialg.probes.engine.running import chunks
from ialg.probes.trials import Trials, token_losses
from ialg.task import Ints, Progress, silent


@dataclass(frozen=True)
class Path:
    senders: tuple[Part, ...]  # those that are not before a receiver do not reach it
    route: str  # Q, K or V
    receivers: tuple[Part, ...]


@dataclass(frozen=True)
class PathEffect:
    loss: stats.Estimate  # its rise, in nats, where there is something to copy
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
    return lambda base, source: value


def patch_paths(
    model: Model, trials: Trials, sources: Ints, paths: Sequence[Path], progress: Progress = silent
) -> list[PathEffect]:
    """Each path's effect. `sources` are other sequences, row for row."""
    layers = {head.layer for path in paths for head in path.receivers}
    written = {sender.site for path in paths for sender in path.senders}
    residuals = {f"blocks.{layer}.hook_resid_pre" for layer in layers}
    patterns = {layer: f"blocks.{layer}.attn.hook_pattern" for layer in layers}
    losses, attention = np.empty((2, len(paths), len(sources)))
    for chunk, other in zip(chunks(model, trials.tokens), chunks(model, sources), strict=True):
        targets = torch.as_tensor(trials.pattern(trials.tokens[chunk.rows]))
        counted = targets.any(2) / targets.any(2).sum(1, keepdim=True).clamp(min=1)
        weights = (targets * counted[..., None]).to(model.device)
        base = chunk.read({*written, *residuals, *patterns.values()}, last=False)
        source = other.read(written, last=False)
        before = token_losses(next(chunk.logits([()], last=False)), trials.answers[chunk.rows])
        for i, path in enumerate(paths):
            progress(
                (chunk.rows.start + len(before) * i / len(paths)) / len(sources), "Patching paths"
            )
            sites = {"logits", *(patterns[head.layer] for head in path.receivers)}
            seen = chunk.read(sites, rerouted(model, path, base, source), last=False)
            after = token_losses(seen["logits"], trials.answers[chunk.rows])
            losses[i, chunk.rows] = ((after - before) * counted).sum(1).numpy()
            lost = [
                base[patterns[head.layer]][:, head.head] - seen[patterns[head.layer]][:, head.head]
                for head in path.receivers
            ]
            attention[i, chunk.rows] = (
                (torch.stack(lost).mean(0) * weights).sum((1, 2)).cpu().numpy()
            )
    return [PathEffect(*map(stats.mean, both)) for both in zip(losses, attention, strict=True)]
