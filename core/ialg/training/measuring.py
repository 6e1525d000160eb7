"""A task's tracked measures, taken on a model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from ialg.model.transformer import Transformer
from ialg.task import Bools, Floats, Ints, Tracker
lazy from ialg.probes.engine.attending import attention_in
lazy from ialg.probes.engine.native import Native
lazy from ialg.probes.engine.running import chunks

_CPU_PASS_TOKENS = 2048  # so that a pass stays in the cache
_PASS_TOKENS = 32_768


@dataclass(frozen=True)
class _Observer:
    model: Transformer

    def __call__(self, tokens: Ints, *, last: bool = False) -> Floats:
        device, positions = self.model.embed.weight.device, tokens.shape[1]
        at_once = _CPU_PASS_TOKENS if device.type == "cpu" else _PASS_TOKENS
        passes = torch.split(torch.as_tensor(tokens.astype(np.int64)), max(at_once // positions, 1))
        logits = torch.cat([self.model(part.to(device), last=last) for part in passes])
        return (logits[:, 0] if last else logits).log_softmax(-1).cpu().numpy()

    def weight(self, name: str) -> Floats:
        return self.model.get_parameter(name).detach().cpu().numpy()

    def attention(self, tokens: Ints, pattern: Callable[[Ints], Bools]) -> Floats:
        model, rows = Native(self.model), [lambda tokens, queries: pattern(tokens)[:, queries]]
        shares = [attention_in(c, model, tokens[c.rows], rows) for c in chunks(model, tokens)]
        return np.asarray(np.nanmean(np.concatenate(shares)[:, 0], 0))


@torch.inference_mode()
def track(tracker: Tracker, model: Transformer) -> dict[str, float]:
    return dict(tracker(_Observer(model)))
