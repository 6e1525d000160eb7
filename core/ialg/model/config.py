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
    activation: Literal["relu", "gelu", "gelu-tanh", "silu"] = "relu"
    positions: Literal["rotary", "learned"] = "rotary"
    rotary_dims: Annotated[int, Meta(ge=0, multiple_of=2)] = 8  # of each head, in adjacent pairs
    rotary_base: Annotated[float, Meta(gt=1, le=1e12)] = 1000.0
    context: Annotated[int, Meta(ge=1, le=limits.CONTEXT)] = 1024  # binds learned positions only
    biases: Literal["none", "qkv", "all"] = "qkv"  # `all` leaves out the unembedding, as GPT-2 does
    norm_gains: bool = False  # with a bias, under `biases = "all"`
    tied: bool = False
    smeared_keys: bool = False
    init: Literal["small", "gpt2", "unit"] = "small"  # `unit` embeddings, and a zero unembedding
    norm: Literal["layer", "rms"] = "layer"
    norm_epsilon: Annotated[float, Meta(gt=0, le=1)] = 1e-5
    gated_mlp: bool = False
    parallel: bool = False  # the MLP reads the block's input, beside attention
    kv_heads: Annotated[int, Meta(ge=0, le=128)] = 0  # heads share keys and values. 0 is `heads`
    d_head: Annotated[int, Meta(ge=0, le=16_384)] = 0  # 0 is the width divided among the heads

    def __post_init__(self) -> None:
        if self.heads % self.key_heads:
            raise ValueError(f"{self.heads} heads do not divide among {self.kv_heads} kv_heads")
        if not self.d_head and self.width % self.heads:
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
    def in_words(self) -> str:
        layers = "1 layer" if self.layers == 1 else f"{self.layers} layers"
        return f"{layers} of {'1 head' if self.heads == 1 else f'{self.heads} heads'}"

    @property
    def head_width(self) -> int:
        return self.d_head or self.width // self.heads

    @property
    def key_heads(self) -> int:
        return self.kv_heads or self.heads

    @property
    def qkv_widths(self) -> tuple[int, int, int]:
        shared = self.key_heads * self.head_width
        return self.heads * self.head_width, shared, shared

    @property
    def parameters(self) -> int:
        def linear(inputs: int, outputs: int, bias: bool = self.biases == "all") -> int:
            return outputs * (inputs + 1 if bias else inputs)

        width, hidden = self.width, self.mlp_width
        norm = linear(1, width) if self.norm_gains else 0
        block = norm + linear(width, sum(self.qkv_widths), self.biases != "none")
        block += linear(self.qkv_widths[0], width)
        if self.smeared_keys:
            block += self.heads
        if hidden:
            block += norm + linear(width, hidden) + linear(hidden, width)
            block += linear(width, hidden) if self.gated_mlp else 0
        rows = self.vocabulary if self.tied else 2 * self.vocabulary
        rows += self.context if self.positions == "learned" else 0
        return self.layers * block + rows * width + norm

    def training_flop(self, positions: int) -> int:
        """For one sequence: 6 per parameter per token, plus causal attention."""
        attention = 6 * self.layers * self.qkv_widths[0] * (positions + 1)
        return positions * (6 * self.parameters + attention)
