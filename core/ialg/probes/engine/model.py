"""What a probe may ask of a model. Any model with TransformerLens's sites can serve."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

lazy import torch

from ialg.errors import InputError
from ialg.model.sites import Hooks, locate
from ialg.probes.engine.graph import Graph
from ialg.probes.engine.interventions import Compound, Intervention
from ialg.probes.engine.places import Part
from ialg.probes.engine.trace import Trace
from ialg.task import Task
from ialg.tensor import Tensor


@dataclass(frozen=True)
class Shape:
    layers: int
    heads: int
    width: int
    vocabulary: int
    has_mlps: bool
    parallel: bool = False  # a layer's MLP reads what its attention reads

    @property
    def all_heads(self) -> list[Part]:
        return [Part(layer, head) for layer in range(self.layers) for head in range(self.heads)]

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.layers, self.heads, self.has_mlps, self.parallel)

    @property
    def gpu_chunk_tokens(self) -> int:
        """As many as leave a pass's activations, and its logits, at about a gigabyte each."""
        return min(2**15, 2**26 // (self.layers * self.width), 2**28 // self.vocabulary)

    def check_layer(self, layer: int) -> None:
        if not 0 <= layer < self.layers:
            raise InputError(f"There is no layer {layer}: the layers are 0 to {self.layers - 1}.")

    def site(self, site: str) -> str:
        """The residual stream that would enter one more layer is what leaves the last."""
        after_all = site == f"blocks.{self.layers}.hook_resid_pre"
        return f"blocks.{self.layers - 1}.hook_resid_post" if after_all else site

    def check(self, intervention: Intervention) -> None:
        if isinstance(intervention, Compound):
            intervention.cuts(self.graph)
        (layer, name), head = locate(self.site(intervention.site)), intervention.head
        if layer is None:
            return
        of_heads = head is not None and "mlp" not in name
        if of_heads and not (layer < self.layers and head in range(self.heads)):
            raise InputError(
                f"There is no head {layer}.{head}: the layers are 0 to {self.layers - 1}, "
                f"and each has heads 0 to {self.heads - 1}."
            )
        if "mlp" in name and not self.has_mlps:
            raise InputError(f"There is no mlp.{layer}: this model is attention-only.")
        self.check_layer(layer)


def centred(x: Tensor) -> Tensor:
    return x - x.mean(-1, keepdim=True)


@dataclass(frozen=True, eq=False)
class Unembedding:
    """The final norm and the unembedding, with the norm's gain and bias folded in."""

    matrix: Tensor  # [d_model, token]
    bias: Tensor  # [token]
    epsilon: float
    centres: bool = True  # LayerNorm does, and RMSNorm does not

    def __call__(self, residual: Tensor) -> Tensor:
        return self.share(residual, residual) + self.bias

    def share(self, part: Tensor, residual: Tensor, tokens: Tensor | None = None) -> Tensor:
        """What a term of the final residual adds to the logits, at that residual's scale.

        With `tokens` [sequence, some], `part` is [sequence, part, d_model].
        """
        if self.centres:
            part, residual = centred(part), centred(residual)
        scale = (residual.square().mean(-1, keepdim=True) + self.epsilon).sqrt()
        return part / scale @ (self.matrix if tokens is None else self.matrix.T[tokens].mT)


@dataclass(frozen=True, eq=False)
class Projections:
    """A layer's queries, keys and values, with the gain and bias of the norm before folded in."""

    weight: Tensor  # [route, head, d_model, d_head]
    bias: Tensor  # [route, head, d_head]
    epsilon: float
    centres: bool = True

    @staticmethod
    def folded(
        weight: Tensor,
        bias: Tensor | None,
        gain: Tensor | None,
        shift: Tensor | None,
        epsilon: float,
        centres: bool = True,
    ) -> Projections:
        bias = torch.zeros_like(weight[:, :, 0]) if bias is None else bias
        bias = bias if shift is None else bias + shift @ weight
        weight = weight if gain is None else gain[:, None] * weight
        return Projections(weight.detach(), bias.detach(), epsilon, centres)

    def at_sites(self) -> Projections:
        """Those that give `hook_q`, `hook_k` and `hook_v`, before any norm of their own."""
        return self

    def __call__(self, residual: Tensor, route: int, head: int) -> Tensor:
        x = centred(residual) if self.centres else residual
        x = x / (x.square().mean(-1, keepdim=True) + self.epsilon).sqrt()
        return x @ self.weight[route, head] + self.bias[route, head]


class Model(ABC):
    shape: Shape
    parameters = 0
    rotary = False
    key: str = ""  # names the weights' content. Nothing is cached for a model without one
    task: Task | None = None  # it says where roles are
    device = "cpu"
    chunk_tokens = 1024  # in one forward pass, which bounds the memory

    @property
    def reentrant(self) -> bool:
        """Whether several threads may run it at once, and gain by it."""
        return False

    @abstractmethod
    def forward(self, tokens: Tensor, hooks: Hooks, last: bool) -> Tensor:
        """Logits [sequence, position, token]. If `last`, only the last position's are read.

        A hook takes its site's activation and returns the one to go on with. None may outlast
        the call, even if it raises.
        """

    @abstractmethod
    def attention_output(self, layer: int) -> tuple[Tensor, Tensor]:
        """W_O [head, d_head, d_model], and b_O [d_model]."""

    @abstractmethod
    def attention_input(self, layer: int) -> Projections: ...

    @property
    @abstractmethod
    def embedding(self) -> Tensor:
        """W_E [token, d_model]."""

    @property
    @abstractmethod
    def unembedding(self) -> Unembedding: ...

    def trace(self, tokens: Tensor) -> Trace:
        return Trace(self.forward, tokens)
