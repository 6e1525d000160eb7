"""A transformer's first weights."""

import torch

from ialg.model.config import ModelConfig
from ialg.model.transformer import Transformer


@torch.no_grad()
def initialise(config: ModelConfig, seed: int, *, all_random: bool = False) -> Transformer:
    """With `all_random`, no matrix starts at zero, as a control that must compute something."""
    model = Transformer(config)
    generator = torch.Generator().manual_seed(seed)
    for name, weight in model.named_parameters():
        writes = name.endswith(("out.weight", "down.weight"))  # into the residual stream
        writes |= config.init == "unit" and name == "unembed.weight"
        if name.endswith(("bias", "smear")):
            weight.zero_()
        elif weight.ndim == 1:
            weight.fill_(1)
        elif config.init == "gpt2":
            weight.normal_(
                0, 0.02 / (2 * config.layers) ** 0.5 if writes else 0.02, generator=generator
            )
        elif name in ("embed.weight", "pos_embed.weight"):
            # Tied, a unit embedding would give each token a logit of `width` for itself.
            is_unit = config.init == "unit" and not config.tied
            weight.normal_(0, 1 if is_unit else 0.1, generator=generator)
        elif name.endswith("qkv.weight"):
            weight.normal_(0, config.width**-0.5, generator=generator)
        elif writes and not all_random:
            weight.zero_()
        else:
            bound = weight.shape[1] ** -0.5
            weight.uniform_(-bound, bound, generator=generator)
    return model
