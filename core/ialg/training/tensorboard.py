"""A copy of the metrics for TensorBoard."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

lazy from torch.utils import tensorboard

from ialg.runs.folder import Run

type Mirror = Callable[[Mapping[str, float]], None]


@contextmanager
def tensorboard_mirror(run: Run, step: int) -> Iterator[Mirror]:
    """Events after `step`, which a killed trainer may have left, are superseded."""
    writer: Any = tensorboard.SummaryWriter

    def mirror(row: Mapping[str, float]) -> None:
        for name in row.keys() - {"step"}:
            events.add_scalar(name, row[name], row["step"])

    with writer(run.path / "tensorboard", purge_step=step + 1, flush_secs=5) as events:
        yield mirror
