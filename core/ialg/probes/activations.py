"""Each sequence's activation at many places. They wait on disk, and come back a place at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryFile
from threading import Lock
from typing import IO

import numpy as np
lazy import torch

from ialg import limits
from ialg.errors import InputError
from ialg.probes.engine.interventions import Intervention
from ialg.probes.engine.model import Model
from ialg.probes.engine.places import Place
from ialg.probes.engine.running import Chunk, map_chunks
from ialg.probes.layout import mask
from ialg.probes.progress import each
from ialg.probes.sets import Questions, QuestionSet
from ialg.task import Floats, Ints, Progress


@dataclass(frozen=True, eq=False)
class Activations:
    places: int
    width: int
    file: IO[bytes]  # float32 [place, sequence, d_model], the shortest sequences first
    order: Ints  # where in it each of the set's sequences stands

    def at(self, place: int) -> Floats:
        """[sequence, d_model], with NaN for a sequence that lacks the place's positions."""
        size = len(self.order) * self.width * 4
        self.file.seek(place * size)
        return np.frombuffer(self.file.read(size), np.float32).reshape(-1, self.width)[self.order]


@contextmanager
def activations(
    model: Model,
    asked: QuestionSet,
    places: Sequence[Place],
    under: Sequence[Intervention],
    progress: Progress,
) -> Iterator[Activations]:
    """At sites as wide as the residual stream, as the mean over each place's positions."""
    width, lock, by_site = model.shape.width, Lock(), defaultdict(list)
    if len(places) * len(asked) * width * 4 > limits.ACTIVATION_BYTES:
        raise InputError(
            f"The activations at {len(places):,} places are past the limit of "
            f"{limits.ACTIVATION_BYTES // 2**30} GiB. Choose fewer with --at or --layers."
        )
    for i, place in enumerate(places):
        by_site[place.site].append(i)
    wheres = [places[i].where for i in next(iter(by_site.values()))]  # each site has the same

    def keep(file: IO[bytes], group: Questions, first: int, chunk: Chunk) -> None:
        batch = group.batch[chunk.rows]
        marks = np.stack([mask(where, batch, model.task) for where in wheres], 1)
        last = not marks[..., :-1].any()
        weights = torch.tensor(marks[..., -1:] if last else marks, device=model.device).float()
        weights = weights / weights.sum(2, keepdim=True)
        for site, x in chunk.read(by_site, under, last=last).items():
            means = (weights @ x.float().reshape(len(x), -1, width)).transpose(0, 1)
            with lock:
                for i, rows in zip(by_site[site], means.contiguous().cpu().numpy(), strict=True):
                    file.seek((i * len(asked) + first + chunk.rows.start) * width * 4)
                    file.write(rows.data)

    with TemporaryFile() as file:
        first = 0
        for group, part in each(asked.groups, progress):
            try:
                map_chunks(
                    partial(keep, file, group, first),
                    model,
                    group.batch.tokens,
                    under,
                    paired=None if group.paired is None else group.paired.tokens,
                    others=None if group.others is None else group.others.tokens,
                    spans=group.batch.spans,
                    progress=part,
                    absent_roles=True,
                )
                file.flush()
            except OSError as error:
                raise InputError(
                    f"Cannot write to the temporary folder: {error.strerror}."
                ) from error
            first += len(group.batch)
        yield Activations(len(places), width, file, np.concatenate(asked.rows).argsort())
