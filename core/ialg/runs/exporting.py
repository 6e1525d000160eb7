"""A checkpoint for TransformerLens, and the metrics for a spreadsheet."""

import json
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from ialg import limits
from ialg.errors import InputError, within
from ialg.exports.data import csv_text
from ialg.runs.folder import Run, open_run
from ialg.runs.metrics import Metrics
from ialg.runs.staging import staged
lazy from ialg.model.lens import lens_config, lens_weights
lazy from ialg.runs.weights import load_model, write_tensors

_ROWS = 10_000  # of CSV at a time


def export_run(
    run: str | Path | Run, out: str | Path, step: int | None = None, context: int | None = None
) -> Path:
    """Write `config.json` and `model.safetensors`, for `TransformerBridge.boot_native`.

    `context` is the most tokens that the exported model takes, unless its positions are learned.
    """
    opened = open_run(run)
    step = opened.find_step(step)
    config = opened.config
    if config.task_name == "pretrained":
        raise InputError(f"TransformerLens loads the checkpoints of {opened.name} as they are.")
    trained = opened.task.tokens_in(max(max(stage.lengths) for stage in config.stages))
    context = max(config.model.context, trained) if context is None else context
    within("The context", context, 1, limits.CONTEXT)
    with staged(Path(out)) as folder:
        weights = lens_weights(load_model(opened, step), context)
        write_tensors(folder / "model.safetensors", weights, f"{opened.name} at step {step}")
        described = lens_config(config.model, context) | {"model_name": f"{opened.name}-{step}"}
        (folder / "config.json").write_text(json.dumps(described, indent=2) + "\n")
    return Path(out)


def metrics_csv(metrics: Metrics) -> Iterator[str]:
    """The header, and then a row for each step, some thousands at a time."""
    curves = [metrics.curve(name) for name in metrics.names]
    steps = np.unique(np.concatenate([[], *(at for at, _ in curves)]))
    table = np.full((len(steps), 1 + len(curves)), np.nan)
    table[:, 0] = steps
    for column, (at, values) in enumerate(curves, 1):
        table[np.searchsorted(steps, at), column] = values
    yield csv_text([["step", *metrics.names]])
    for start in range(0, len(table), _ROWS):
        # JSON's rows of numbers are CSV but for their brackets, and far quicker to write.
        rows = msgspec.json.encode(table[start : start + _ROWS].tolist()).decode()[2:-2] + "\n"
        rows = rows.replace("],[", "\n").replace("null", "")
        yield rows.replace(".0,", ",").replace(".0\n", "\n")
