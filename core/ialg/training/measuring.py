"""A task's tracked measures, taken on a model."""

import numpy as np
import torch

from ialg.model.transformer import Transformer
from ialg.task import Floats, Ints, Tracker

_PASS_TOKENS = 2048


@torch.inference_mode()
def track(tracker: Tracker, model: Transformer) -> dict[str, float]:
    device = model.embed.weight.device

    def predict(tokens: Ints, *, last: bool = False) -> Floats:
        positions = tokens.shape[1]
        rows = torch.tensor([positions - 1], device=device) if last else None
        passes = torch.as_tensor(tokens.astype(np.int64)).split(max(_PASS_TOKENS // positions, 1))
        logits = torch.cat([model(part.to(device), rows=rows) for part in passes])
        return (logits[:, 0] if last else logits).log_softmax(-1).cpu().numpy()

    return dict(tracker(predict))
