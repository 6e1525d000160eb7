"""A model with its optimisers: one update at a time, and all that resuming needs of them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.parallel import DistributedDataParallel

from ialg.config import RunConfig, Stage
from ialg.errors import InputError
from ialg.model.blockwise import Toll
from ialg.model.init import initialise
from ialg.model.tricks import Training
from ialg.task import Task, TrainBatch
from ialg.training.distributed import Team
from ialg.training.machine import prepare
from ialg.training.optimisers import make_optimisers
from ialg.training.schedule import Shape, planned_steps, rate_factor, shape


class Trainer:
    def __init__(self, config: RunConfig, task: Task, team: Team) -> None:
        self.config, self.task, self.team = config, task, team
        self.device = prepare(config.machine)
        self.dtype: torch.dtype = getattr(torch, config.machine.precision)
        self.model = initialise(config.model, config.seed).to(self.device)
        self.optimisers = make_optimisers(self.model, config.optimiser, self.dtype)
        self.price, free = (torch.zeros((), device=self.device) for _ in range(2))
        paying = config.model.layers - config.locality.free_layers
        self.tolls: tuple[Toll, ...] = ()
        if config.locality.toll and paying > 0:
            # The free layers get a toll too, so that all blocks share one compiled graph.
            prices = [self.price] * paying + [free] * (config.model.layers - paying)
            self.tolls = tuple(Toll(config.locality.window, price) for price in prices)
        if config.machine.compile:
            torch._dynamo.config.recompile_limit = 8 + 6 * len(planned_steps(config))
            for block in self.model.blocks:
                block.compile(dynamic=False, options={"size_asserts": False})
        self.shared: nn.Module = self.model
        if team.size > 1:
            # Looking for unused parameters also stops DDP from reordering its buckets after the
            # first step, which would make a resumed run sum its gradients in another order.
            self.shared = DistributedDataParallel(self.model, find_unused_parameters=True)

    def learn(self, step: int, stage: Stage) -> tuple[float, Shape]:
        """Make the update that follows `step` earlier ones. Give its loss and its size."""
        config = self.config
        rng = np.random.default_rng([config.seed, step])  # so the step is the sampler's whole state
        size = shape(config, self.task, stage.lengths[step % len(stage.lengths)])
        train_batch = self.task.train_batch(rng, stage.data, size.sequences, size.length)
        self.price.fill_(config.locality.toll * self.team.size / size.tokens)  # DDP averages
        loss = self.team.total(
            self._gradients(train_batch, config.answer_weight * stage.emphasis, rng)
        )
        if config.optimiser.clip:
            nn.utils.clip_grad_norm_(self.model.parameters(), config.optimiser.clip, foreach=True)
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group["rate"] * rate_factor(config, step)
            optimiser.step()
            optimiser.zero_grad()
        return loss, size

    def _gradients(
        self, train_batch: TrainBatch, answer_weight: float, rng: np.random.Generator
    ) -> float:
        """Accumulate this process's share of the gradient, and give its share of the loss."""
        config, team, is_answer = self.config, self.team, train_batch.answer_positions
        others = rng.permutation(np.flatnonzero(~is_answer))
        unscored = others[round(config.others_scored * len(others)) :]
        scored = np.delete(np.arange(len(is_answer)), unscored)
        weights = np.where(is_answer, answer_weight, 1)[scored]
        weights = weights / (weights.sum() * len(train_batch.tokens))

        rows = torch.as_tensor(scored, device=self.device)
        weight = torch.as_tensor(weights, dtype=torch.float32, device=self.device)
        mine = torch.as_tensor(train_batch.tokens[team.rank :: team.size], dtype=torch.long)
        if len(train_batch.tokens) < team.size:
            raise InputError(f"A batch has too few sequences for {team.size} processes.")
        size = max(config.machine.pass_tokens // len(is_answer), 1)
        passes = torch.split(mine.to(self.device), size)
        kept: Sequence[Tensor | None] = [None] * len(passes)
        if config.locality.skip_dropout:
            stays = (
                rng.random((len(train_batch.tokens), len(scored))) >= config.locality.skip_dropout
            )
            kept = torch.split(torch.as_tensor(stays[team.rank :: team.size]).to(weight), size)
        total, some = torch.zeros((), device=self.device), rows if len(unscored) else None
        for tokens, its_kept in zip(passes, kept, strict=True):
            waits = team.size > 1 and tokens is not passes[-1]
            with self.shared.no_sync() if waits else nullcontext():  # type: ignore[operator]
                with torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16):
                    logits = self.shared(
                        tokens[:, :-1], training=Training(some, its_kept, self.tolls)
                    )
                losses = cross_entropy(
                    logits.float().flatten(0, 1), tokens[:, rows + 1].flatten(), reduction="none"
                )
                loss = (losses.view(len(tokens), -1) * weight).sum()
                (loss * team.size).backward()  # type: ignore[no-untyped-call]  # DDP averages
            total += loss.detach()
        return total.item()

    def state(self) -> dict[str, Tensor]:
        tensors = {f"model/{name}": weight for name, weight in self.model.state_dict().items()}
        for number, optimiser in enumerate(self.optimisers):
            for index, slots in optimiser.state_dict()["state"].items():
                tensors |= {f"{number}/{index}/{slot}": value for slot, value in slots.items()}
        return tensors

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        weights = {}
        states: dict[int, dict[int, dict[str, Tensor]]] = defaultdict(lambda: defaultdict(dict))
        for key, tensor in tensors.items():
            if key.startswith("model/"):
                weights[key.removeprefix("model/")] = tensor
            else:
                number, index, slot = key.split("/")
                states[int(number)][int(index)][slot] = tensor
        self.model.load_state_dict(weights)
        for place, optimiser in enumerate(self.optimisers):
            optimiser.load_state_dict({**optimiser.state_dict(), "state": dict(states[place])})
