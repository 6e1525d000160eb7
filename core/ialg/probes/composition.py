"""What the weights alone say of heads: how they compose, what they match and what they copy."""

from dataclasses import dataclass
from functools import cache

import numpy as np
lazy import torch

from ialg.probes.engine.model import Model
from ialg.probes.engine.places import Part
from ialg.task import Floats, Ints, Progress, silent
from ialg.tensor import Tensor

ROUTES = ("Q", "K", "V")
_DRAWS = 256


@dataclass(frozen=True, eq=False)
class Heads:
    """One layer's matrices [head, ...], with the norm before them folded in and centred."""

    q: Tensor  # [head, d_model, d_head]
    k: Tensor
    v: Tensor
    o: Tensor  # [head, d_head, d_model]

    @staticmethod
    def of(model: Model, layer: int) -> Heads:
        reads, o = model.attention_input(layer), model.attention_output(layer)[0]
        q, k, v = reads.weight - reads.weight.mean(2, keepdim=True) * reads.centres
        return Heads(q, k, v, o - o.mean(2, keepdim=True) * reads.centres)

    def writer(self) -> Tensor:
        """[head, d_head, d_model]: the OV circuit, less a rotation on its input side."""
        return _unit(torch.linalg.qr(self.v, mode="r").R @ self.o)

    def readers(self) -> Tensor:
        """[route, head, d_model, d_head]: QK, its transpose and OV, less one on the output side."""
        sides = ((self.q, self.k), (self.k, self.q), (self.v, self.o.mT))
        return _unit(torch.stack([a @ torch.linalg.qr(b, mode="r").R.mT for a, b in sides]))


def _unit(matrices: Tensor) -> Tensor:
    return matrices / matrices.square().sum((-2, -1), keepdim=True).sqrt().clamp(min=1e-30)


def composition(model: Model, progress: Progress = silent) -> Floats:
    """[route, sender, receiver], over `all_heads`: |AB| / (|A| |B|) in the Frobenius norm, where A
    is the sender's OV circuit and B the circuit that reads it. NaN unless the sender is earlier.
    """
    layers, heads = model.shape.layers, model.shape.heads
    scores = np.full((len(ROUTES), layers, heads, layers, heads), np.nan, np.float32)
    writers: list[Tensor] = []
    for layer in range(layers):
        progress((layer / layers) ** 2, "Composing heads")
        here = Heads.of(model, layer)
        readers = here.readers()
        for earlier, writer in enumerate(writers):
            products = torch.einsum("sed,rhdf->rshef", writer, readers)
            scores[:, earlier, :, layer] = products.square().sum((-2, -1)).sqrt().cpu().numpy()
        writers.append(here.writer())
    return scores.reshape(len(ROUTES), layers * heads, -1)


@dataclass(frozen=True)
class Baseline:
    """The composition of heads whose matrices are Gaussian."""

    mean: float
    deviation: float

    def __str__(self) -> str:
        return f"random heads score {self.mean:.3f} (standard deviation {self.deviation:.3f})"


@cache
def _baseline(width: int, head_width: int) -> Baseline:
    generator, scores = torch.Generator().manual_seed(0), []
    for _ in range(_DRAWS // 16):
        q, k, v, o = torch.randn(4, 16, width, head_width, generator=generator)
        q, k, v, o = (x - x.mean(1, keepdim=True) for x in (q, k, v, o))
        heads = Heads(q, k, v, o.mT)
        scores.append((heads.writer() @ heads.readers()[0]).square().sum((1, 2)).sqrt())
    return Baseline(torch.cat(scores).mean().item(), torch.cat(scores).std().item())


def baseline(model: Model) -> Baseline:
    return _baseline(model.shape.width, model.attention_output(0)[0].shape[1])


def qk_diagonal(model: Model, sender: Part, receiver: Part, tokens: Ints) -> float:
    """Of the virtual QK circuit: the share of `tokens` whose query scores highest the key into
    which the sender has copied that same token. Chance is one over their number.
    """
    early, late = Heads.of(model, sender.layer), Heads.of(model, receiver.layer)
    embedded = _embedded(model, tokens)
    keys = embedded @ early.v[sender.head] @ early.o[sender.head] @ late.k[receiver.head]
    circuit = embedded @ late.q[receiver.head] @ keys.T
    others = circuit.clone().fill_diagonal_(-torch.inf).amax(1)
    return (circuit.diagonal() > others).float().mean().item()


def positive_eigenvalues(model: Model, tokens: Ints) -> Floats:
    """[layer, head]: the share of the OV circuit's eigenvalues over `tokens` that have a positive
    real part, each counted by its size. A head that writes nothing has 0.
    """
    unembedded = model.unembedding.matrix[:, torch.as_tensor(tokens).long()]
    through = (unembedded - unembedded.mean(1, keepdim=True)) @ _embedded(model, tokens)
    shares = []
    for layer in range(model.shape.layers):
        heads = Heads.of(model, layer)
        values = torch.linalg.eigvals((heads.o @ through @ heads.v).cpu())  # those that are not 0
        sizes = values.abs()
        shares.append((sizes * (values.real > 0)).sum(1) / sizes.sum(1).clamp(min=1e-30))
    return torch.stack(shares).numpy()


def _embedded(model: Model, tokens: Ints) -> Tensor:
    return model.embedding[torch.as_tensor(tokens).long()]
