"""`subspace-readout`: probes that read a set out of its subspace, and the heads that write it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import isfinite

import numpy as np
lazy import torch

from ialg import stats
from ialg.algebra.solvers import closure, eliminated
from ialg.algebra.tokens import SYMBOLS, VOCABULARY, to_facts
from ialg.errors import InputError
from ialg.probes.ablations import ablations
from ialg.probes.engine.attribution import head_outputs
from ialg.probes.engine.interventions import Intervention
from ialg.probes.engine.model import Model
from ialg.probes.engine.places import LAST, Part, attention_site
from ialg.probes.engine.running import Chunk, map_chunks
from ialg.probes.engine.stand_ins import stand_ins
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import each, portion
from ialg.probes.sets import FITTING
from ialg.probes.subspaces.alignment import random_bases
from ialg.probes.subspaces.fitting import Fit, fitted_subspace
from ialg.probes.subspaces.saved import Fitted
from ialg.probes.subspaces.sites import USUAL_SITE, read_site
from ialg.results import Result
from ialg.task import Batch, Bools, Floats, Pairs, Progress
from ialg.tensor import Tensor
from ialg.views import Grid, Table, View

_SETS = {"closure": closure} | dict.fromkeys(
    ("elimination", "left-elimination", "right-elimination"), eliminated
)
_RIDGE = 1e-4  # for each sequence, on standardised coordinates
_PATCHED_PAIRS = 256  # on which each head's part is patched alone


class SubspaceReadout(Fit, frozen=True, kw_only=True):
    """Read a subspace's set out with linear probes, and find the heads that write it."""

    name = "subspace-readout"
    title = "Read a subspace out"
    tasks = ("algebra",)

    def run(self, loaded: LoadedModel, progress: Progress) -> Readout:
        return read_out(loaded, self, progress)


@dataclass(frozen=True)
class Decoded:
    """How well the probes name a set, on sequences that they were not fitted on."""

    accuracy: float  # over symbols and sequences
    low: float
    high: float
    whole_set: float  # the share of sequences with every symbol right

    @staticmethod
    def of(right: Bools) -> Decoded:
        mean = stats.mean(right.mean(1))
        return Decoded(mean.value, max(mean.low, 0), min(mean.high, 1), float(right.all(1).mean()))


@dataclass(frozen=True)
class Writer:
    head: str
    share: float  # of the variance of the subspace's coordinates. The heads add up to 1
    accuracy: float  # of probes on this head's part of the coordinates alone
    patched: float  # predictions of the target, when only that part comes from the source


@dataclass(frozen=True, kw_only=True, repr=False)
class Readout(Result):
    name: str
    kind: str
    layer: int | None  # None where every layer has a subspace
    rank: int
    n: int
    patched: float  # predictions of the target, when the whole subspace comes from the source
    probes: Decoded
    controls: dict[str, Decoded]  # `random`: probes on a random subspace. `majority`: no input
    by_symbol: Floats  # [symbol], each probe's accuracy
    unembedding_cosines: Floats  # [symbol], of each probe's direction with that symbol's logit
    writers: tuple[Writer, ...]

    def view(self) -> View:
        readings = {
            "the fitted subspace": self.probes,
            "a random subspace": self.controls["random"],
            "nothing (the commoner answer)": self.controls["majority"],
        }
        where = "every layer" if self.layer is None else f"layer {self.layer}"
        asked = "in the closure" if self.kind == "closure" else "eliminated"
        return self._view(
            f"Reading out the {self.kind} subspace of {where}",
            Table(
                f"Is this symbol {asked}?",
                ("probes on", "accuracy", "low", "high", "whole set right"),
                tuple(
                    (name, r.accuracy, r.low, r.high, r.whole_set) for name, r in readings.items()
                ),
            ),
            Table(
                f"The heads that write it (patched together, {self.patched:.2f})",
                ("head", "share of variance", "probes on it alone", "patched alone"),
                tuple(
                    (w.head, w.share if isfinite(w.share) else None, w.accuracy, w.patched)
                    for w in self.writers
                ),
            ),
            Grid(
                "Each symbol's probe",
                ("accuracy", "cosine with its logit"),
                VOCABULARY[:SYMBOLS],
                (tuple(self.by_symbol.tolist()), tuple(self.unembedding_cosines.tolist())),
                "measure",
                "symbol",
                "accuracy, or cosine",
            ),
        )


def logistic(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Weights [feature, label] and biases [label] of a ridge logistic regression for each label."""
    x, y = x.double(), y.double()
    centre, scale = x.mean(0), x.std(0, correction=0).clamp_min(1e-9)
    x = torch.cat([(x - centre) / scale, torch.ones_like(x[:, :1])], 1)
    ridge = _RIDGE * len(x) * torch.eye(x.shape[1], dtype=x.dtype)
    weights = x.new_zeros(y.shape[1], x.shape[1])
    for w, labels in zip(weights, y.T, strict=True):
        for _ in range(30):  # Newton's method
            p = (x @ w).sigmoid()
            curvature = (x.T * (p * (1 - p))) @ x + ridge
            w -= (step := torch.linalg.solve(curvature, x.T @ (p - labels) + ridge @ w))
            if step.abs().max() < 1e-6:
                break
    slopes = weights[:, :-1] / scale
    return slopes.T.float(), (weights[:, -1] - slopes @ centre).float()


def _coordinates(
    model: Model,
    fitted: Fitted,
    bases: tuple[Tensor, Tensor],
    batch: Batch,
    under: Sequence[Intervention],
    others: Batch | None,
    progress: Progress,
) -> Tensor:
    """[sequence, 2 + head, layer, rank]: in the subspace, a random one, and each head's part."""
    sites = {layer: (attention_site(layer), Part(layer, 0).site) for layer in fitted.layers}
    pool = None if others is None else others.tokens

    def read(chunk: Chunk) -> Tensor:
        seen, layers = chunk.read([site for both in sites.values() for site in both], under), []
        for i, (layer, (out, z)) in enumerate(sites.items()):
            whole = torch.stack([seen[out].cpu() @ basis[i] for basis in bases], 1)
            by_head = head_outputs(model, layer, seen[z]).cpu() @ bases[0][i]
            layers.append(torch.cat([whole, by_head], 1))
        return torch.stack(layers, 2)

    return torch.cat(map_chunks(read, model, batch.tokens, under, others=pool, progress=progress))


def _patched_in_part(
    model: Model,
    layers: Sequence[int],
    pairs: Pairs,
    moves: Tensor,
    under: Sequence[Intervention],
    others: Batch | None,
    progress: Progress,
) -> list[float]:
    """For each of `moves` [pair, move, layer, d_model], how often adding it gives the target."""

    def adding(layer: int, vectors: Tensor) -> Intervention:
        def change(base: Tensor, _: Tensor) -> Tensor:
            return base + vectors[:, None].to(base)

        return Intervention("a head's part", attention_site(layer), change, positions=LAST)

    def predict(chunk: Chunk) -> Tensor:
        variants = [
            [*under, *(adding(layer, v) for layer, v in zip(layers, move, strict=True) if v.any())]
            for move in moves[chunk.rows].permute(1, 2, 0, 3)
        ]
        return torch.stack([logits.argmax(1).cpu() for logits in chunk.logits(variants)], 1)

    pool = None if others is None else others.tokens
    said = map_chunks(predict, model, pairs.base.tokens, under, others=pool, progress=progress)
    return list((torch.cat(said).numpy() == pairs.targets[:, None]).mean(0).tolist())


def read_out(loaded: LoadedModel, request: SubspaceReadout, progress: Progress) -> Readout:
    model, under = loaded.model, ablations(loaded, request)
    refusal = InputError(f"Only these can be read out, in attention's output: {', '.join(_SETS)}.")
    named = {request.pairs, request.kind} - {None}
    if named - _SETS.keys() or loaded.given.pairs or read_site(request.site)[0] != USUAL_SITE:
        raise refusal
    found = fitted_subspace(loaded, request, portion(progress, 0, 0.6))
    fitted, basis = found.saved.fitted, torch.from_numpy(found.saved.basis)
    if fitted.kind not in _SETS or fitted.site != USUAL_SITE:  # a saved one may be any
        raise refusal
    facts = loaded.length(request.facts)
    bases = basis, random_bases(len(fitted.layers), model.shape.width, fitted.rank, fitted.seed + 1)
    sides = []
    for seed, start in ((FITTING + request.seed, 0.6), (request.seed, 0.72)):
        pairs = loaded.task.pairs(fitted.kind, request.n, facts, seed)
        (others,), _ = stand_ins([pairs.base], loaded.task, request.seed)
        part = portion(progress, start, start + 0.12)
        x = _coordinates(model, fitted, bases, pairs.source, under, others, part)
        sides.append((x, torch.from_numpy(_SETS[fitted.kind](to_facts(pairs.source.tokens)))))
    (x_fit, y_fit), (x, y) = sides

    heads = list(product(range(len(fitted.layers)), range(model.shape.heads)))
    few = pairs[:_PATCHED_PAIRS]
    on_base = _coordinates(
        model, fitted, bases, few.base, under, others, portion(progress, 0.84, 0.88)
    )
    change = torch.einsum("shlr,ldr->shld", x[: len(few)] - on_base, basis)
    moves = change.new_zeros(len(few), 1 + len(heads), *change.shape[2:])
    moves[:, 0] = change[:, 0]
    for move, (i, head) in enumerate(heads, 1):
        moves[:, move, i] = change[:, 2 + head, i]
    part = portion(progress, 0.88, 0.94, "Patching each head's part")
    together, *apart = _patched_in_part(model, fitted.layers, few, moves, under, others, part)

    inputs = [
        (0, slice(None)),
        (1, slice(None)),
        *((2 + head, slice(i, i + 1)) for i, head in heads),
    ]
    slopes, right = [], []
    for (which, layers), part in each(inputs, portion(progress, 0.94, 1)):
        part(0, "Fitting probes")
        slope, bias = logistic(x_fit[:, which, layers].flatten(1), y_fit)
        slopes.append(slope)
        right.append(((x[:, which, layers].flatten(1) @ slope + bias > 0) == y).numpy())
    centred = x - x.mean(0)
    shares = (centred[:, 2:] * centred[:, :1]).sum((0, 3)) / centred[:, 0].square().sum()
    writers = [
        Writer(f"{fitted.layers[i]}.{head}", float(shares[head, i]), float(alone.mean()), patched)
        for (i, head), alone, patched in zip(heads, right[2:], apart, strict=True)
    ]
    directions = torch.cat(list(basis), 1) @ slopes[0]
    logits = model.unembedding.matrix[:, :SYMBOLS].cpu()
    logits = logits - logits.mean(0) - logits.mean(1, keepdim=True) + logits.mean()
    return Readout(
        measured_on=loaded.measured_on(request, f"the sources of {found.about}", under),
        notes=found.notes + loaded.length_notes(facts),
        name=fitted.name,
        kind=fitted.kind,
        layer=fitted.layer,
        rank=fitted.rank,
        n=len(y),
        patched=together,
        probes=Decoded.of(right[0]),
        controls={
            "random": Decoded.of(right[1]),
            "majority": Decoded.of(((y_fit.float().mean(0) > 0.5) == y).numpy()),
        },
        by_symbol=right[0].mean(0),
        unembedding_cosines=torch.cosine_similarity(directions, logits, dim=0).numpy(),
        writers=tuple(sorted(writers, key=lambda writer: -np.nan_to_num(writer.share))),
    )
