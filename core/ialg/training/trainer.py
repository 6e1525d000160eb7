"""A model with its optimisers: one update at a time, and all that resuming needs of them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.parallel import DistributedDataParallel

from ialg.config import RunConfig, Stage, TrainingIntervention
from ialg.errors import InputError
from ialg.model.blockwise import Toll
from ialg.model.init import initialise
from ialg.model.tricks import Training
from ialg.runs.interventions import enforce, held
from ialg.task import Bools, Floats, Ints, Task, TrainBatch
from ialg.training.distributed import Distributed
from ialg.training.optimisers import make_optimisers
from ialg.training.schedule import BatchSize, batch_size, is_compiled, rate_factor
from ialg.training.symmetry import Symmetry

type StateDict = Mapping[str, Tensor]
ALONE = Distributed()


class Inputs(NamedTuple):
    """This process's share of a batch, on the device."""

    tokens: Tensor  # [n, position + 1]
    rows: Tensor | None  # the positions that have a loss. None is all
    weights: Tensor  # [n, row], of each loss. Over all processes they sum to 1
    residual_mask: Tensor | None  # [n, row]


class Trainer:
    def __init__(
        self,
        config: RunConfig,
        task: Task,
        distributed: Distributed = ALONE,
        given: Mapping[str, StateDict] | None = None,
    ) -> None:
        """`given` holds the checkpoints of other runs that the config names, by digest."""
        self.config, self.task, self.distributed = config, task, distributed
        self.given = given or {}
        self.device = torch.device(config.machine.device)
        self.dtype: torch.dtype = getattr(torch, config.machine.precision)
        self.model = initialise(config.model, config.seed).to(self.device)
        self.symmetry = Symmetry(self.model, task.interchangeable) if config.symmetric else None
        if self.symmetry:
            self.symmetry.initialise()
        if config.fork:
            self.model.load_state_dict(self.given[config.fork.digest])
        self._take_given(config.in_force(config.start))
        self.optimisers = make_optimisers(self.model, config.optimiser, self.dtype)
        self.price, free = (torch.zeros((), device=self.device) for _ in range(2))
        self.tolls: tuple[Toll, ...] = ()
        paying = config.model.layers - config.locality.free_layers
        if config.locality.toll and paying > 0:
            # The free layers get a toll too, so that all blocks share one compiled graph.
            prices = [self.price] * paying + [free] * config.locality.free_layers
            self.tolls = tuple(Toll(config.locality.window, price) for price in prices)
        self.compiled = False
        self.shared: nn.Module = self.model
        if distributed.world_size > 1:
            # Looking for unused parameters also stops DDP from reordering its buckets after the
            # first step, which would make a resumed run sum its gradients in another order.
            self.shared = DistributedDataParallel(self.model, find_unused_parameters=True)

    def learn(self, step: int, stage: Stage) -> tuple[float, BatchSize]:
        """Make the update that follows `step` earlier ones. Give its loss and its size."""
        config = self.config
        if is_compiled(config, step) and not self.compiled:
            self.compiled = True
            for block in self.model.blocks:
                block.compile(dynamic=False, options={"size_asserts": False})
        rng = np.random.default_rng([config.seed, step])  # so the step is the sampler's whole state
        size = batch_size(config, self.task, stage.lengths[step % len(stage.lengths)])
        batch = self.task.train_batch(rng, stage.data, size.sequences, size.length)
        inputs = self._inputs(batch, config.answer_weight * stage.emphasis, rng)
        # DDP averages the processes' gradients.
        self.price.fill_(config.locality.toll * self.distributed.world_size / size.tokens)
        for optimiser in self.optimisers:
            optimiser.scale_rates(rate_factor(config, step))
        interventions = config.in_force(step + 1)
        with self._intervening(interventions):
            loss = self.update(inputs, interventions)
        return self.distributed.all_sum(loss.item()), size

    def update(self, inputs: Inputs, interventions: Sequence[TrainingIntervention] = ()) -> Tensor:
        """One step of the optimisers, all on the device. Give this process's share of the loss."""
        config, world_size = self.config, self.distributed.world_size
        tokens, rows, weights, residual_mask = inputs
        total = torch.zeros((), device=self.device)
        at_once = max(config.machine.pass_tokens // (tokens.shape[1] - 1), 1)
        for first in range(0, len(tokens), at_once):
            part = slice(first, first + at_once)
            mask = None if residual_mask is None else residual_mask[part]
            targets = tokens[part, 1:] if rows is None else tokens[part, 1:].index_select(1, rows)
            waits = world_size > 1 and part.stop < len(tokens)
            with self.shared.no_sync() if waits else nullcontext():  # type: ignore[operator]
                # Its cache of cast weights lasts until the outermost autocast ends, and goes stale.
                lower = self.dtype == torch.bfloat16
                with torch.autocast(self.device.type, torch.bfloat16, lower, cache_enabled=False):
                    logits = self.shared(
                        tokens[part, :-1], training=Training(rows, mask, self.tolls)
                    )
                losses = cross_entropy(
                    logits.float().flatten(0, 1), targets.flatten(), reduction="none"
                )
                loss = (losses.view_as(targets) * weights[part]).sum()
                (loss * world_size).backward()  # type: ignore[no-untyped-call]  # DDP averages
            total += loss.detach()

        if self.symmetry:
            self.symmetry.tie_gradients()
        if interventions:  # so that what is held counts in neither the clipping nor Muon's mixing
            named = self.model.named_parameters()
            gradients = {name: weight.grad for name, weight in named if weight.grad is not None}
            for view in held(interventions, config.model, gradients):
                view.zero_()
        if config.optimiser.clip:
            nn.utils.clip_grad_norm_(self.model.parameters(), config.optimiser.clip)
        for optimiser in self.optimisers:
            optimiser.step()
            optimiser.zero_grad()
        # Averaging would spread an ablated neuron's zeros over the neurons of the other symbols.
        if self.symmetry and not any(one.breaks_symmetry for one in config.interventions):
            self.symmetry.tie_weights()
        return total

    def _inputs(self, batch: TrainBatch, answer_weight: float, rng: np.random.Generator) -> Inputs:
        config, distributed = self.config, self.distributed
        if len(batch.tokens) < distributed.world_size:
            raise InputError(
                f"A batch has too few sequences for {distributed.world_size} processes."
            )
        rows, weights = _loss_weights(batch, config, answer_weight, rng)
        mine = slice(distributed.rank, None, distributed.world_size)

        def on_device(array: Floats | Ints, dtype: torch.dtype) -> Tensor:
            return torch.as_tensor(array, dtype=dtype).to(self.device)

        mask = None
        if config.locality.skip_dropout:
            stays = rng.random(weights.shape) >= config.locality.skip_dropout
            mask = on_device(stays[mine].astype(np.float32), torch.float32)
        return Inputs(
            on_device(batch.tokens[mine], torch.long),
            None if len(rows) == batch.tokens.shape[1] - 1 else on_device(rows, torch.long),
            on_device(weights[mine], torch.float32),
            mask,
        )

    @contextmanager
    def _intervening(self, interventions: Sequence[TrainingIntervention]) -> Iterator[None]:
        """Put them in force for one update, and then undo what decay and momentum did to them."""
        if not interventions:
            yield
            return
        self._take_given(interventions)
        views = held(interventions, self.config.model, self.model.state_dict())
        before = [view.clone() for view in views]
        enforce(interventions, self.model)
        yield
        enforce((), self.model)
        for view, values in zip(views, before, strict=True):
            view.copy_(values)

    def _take_given(self, interventions: Sequence[TrainingIntervention]) -> None:
        for one in interventions:
            if one.weights:
                own, theirs = self.model.state_dict(), self.given[one.weights_digest]
                views = (held([one], self.config.model, weights) for weights in (own, theirs))
                for view, values in zip(*views, strict=True):
                    view.copy_(values)

    def state(self) -> dict[str, Tensor]:
        tensors = {f"model/{name}": weight for name, weight in self.model.state_dict().items()}
        for number, optimiser in enumerate(self.optimisers):
            for index, slots in enumerate(optimiser.state.values()):
                tensors |= {f"{number}/{index}/{slot}": value for slot, value in slots.items()}
        return tensors

    def restore(self, tensors: StateDict) -> None:
        """ValueError if they are not this trainer's."""
        own = self.state()
        if all(name.startswith("model/") for name in tensors):  # format 1, before its first step
            own = {name: tensor for name, tensor in own.items() if name.startswith("model/")}
        if {n: t.shape for n, t in own.items()} != {n: t.shape for n, t in tensors.items()}:
            raise ValueError("other tensors")
        for name, tensor in own.items():
            tensor.copy_(tensors[name])


def _loss_weights(
    batch: TrainBatch, config: RunConfig, answer_weight: float, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """The positions that have a loss, and its weight [n, row] at each."""
    is_answer: Bools = np.broadcast_to(batch.answer_positions, batch.tokens[:, 1:].shape)
    others = rng.permutation(np.flatnonzero(~is_answer.all(0)))
    drawn = np.ones(is_answer.shape[1], np.bool_)
    drawn[others[round(config.others_scored * len(others)) :]] = False
    weights = np.where(is_answer, answer_weight, drawn)
    if batch.scored is not None:
        weights = weights * batch.scored
    if batch.weights is not None:
        weights = weights * batch.weights
    if not weights.any():
        raise InputError("No position of a batch has a loss. Raise others_scored.")
    needed = drawn | is_answer.any(0)
    if config.machine.compile and batch.answer_positions.ndim == 2:
        needed[:] = True  # their number would vary, and each would be compiled anew
    rows = np.flatnonzero(needed)
    return rows, weights[:, rows] / weights.sum()
