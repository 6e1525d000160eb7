"""The shape of a transformer."""

from typing import Annotated, Literal

from msgspec import Meta

from ialg import limits
from ialg.settings import Settings


class ModelConfig(Settings, frozen=True, kw_only=True):
    layers: Annotated[int, Meta(ge=1, le=128)] = 3
    heads: Annotated[int, Meta(ge=1, le=128)] = 4
    width: Annotated[int, Meta(ge=2, le=16_384)] = 128
    mlp_width: Annotated[int, Meta(ge=0, le=65_536)] = 128  # 0 is attention-only
    vocabulary: Annotated[int, Meta(ge=2, le=262_144)] = 19
    activation: Literal["relu", "gelu"] = "relu"
    positions: Literal["rotary", "learned"] = "rotary"
    rotary_dims: Annotated[int, Meta(ge=0, multiple_of=2)] = 8  # of each head, in adjacent pairs
    rotary_base: Annotated[float, Meta(gt=1, le=1e12)] = 1000.0
    context: Annotated[int, Meta(ge=1, le=limits.CONTEXT)] = 1024  # binds learned positions only
    biases: Literal["none", "qkv", "all"] = "qkv"  # `all` leaves out the unembedding, as GPT-2 does
    norm_gains: bool = False  # with a bias, under `biases = "all"`
    tied: bool = False
    smeared_keys: bool = False
    init: Literal["small", "gpt2"] = "small"

    def __post_init__(self) -> None:
        if self.width % self.heads:
            raise ValueError(f"a width of {self.width} does not divide into {self.heads} heads")
        if self.positions == "rotary" and self.rotary_dims > self.head_width:
            raise ValueError(
                f"rotary_dims is {self.rotary_dims}, but a head is only {self.head_width} wide"
            )
        if self.parameters > limits.PARAMETERS:
            raise ValueError(
                f"{self.parameters:,} parameters are past the limit of {limits.PARAMETERS:,}"
            )

    @property
    def head_width(self) -> int:
        return self.width // self.heads

    @property
    def parameters(self) -> int:
        d, m, all_biases = self.width, self.mlp_width, self.biases == "all"
        norm = d * self.norm_gains * (1 + all_biases)
        attention = 4 * d * d + 3 * d * (self.biases != "none") + d * all_biases + norm
        mlp = 2 * d * m + (m + d) * all_biases + norm if m else 0
        block = attention + mlp + self.heads * self.smeared_keys
        positions = self.context * d * (self.positions == "learned")
        return self.layers * block + self.vocabulary * d * (2 - self.tied) + positions + norm

    def training_flop(self, positions: int) -> int:
        """For one sequence: 6 per parameter per token, plus causal attention."""
        attention = 6 * self.layers * self.width * (positions + 1)
        return positions * (6 * self.parameters + attention)
