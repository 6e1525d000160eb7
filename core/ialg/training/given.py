"""What a new run takes from other runs. It keeps a copy of each, and so opens without them."""

from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from ialg import limits
from ialg.config import RunConfig, TrainingIntervention
from ialg.errors import InputError
from ialg.files import read_bytes
from ialg.runs.folder import METRICS, PARENT_METRICS, TASK_FILES, Run, open_run
from ialg.runs.record import check_record
from ialg.task import Task
from ialg.tasks import make_task, task_class

_CHECKPOINT_BYTES = 5 * limits.PARAMETERS


def given_path(digest: str) -> str:
    """Where in its folder a run keeps another's checkpoint."""
    return f"given/{digest}.safetensors"


def refuse_pretrained(run: Run) -> None:
    if run.config.task_name == "pretrained":
        raise InputError(f"{run.name} is pretrained, and ialg trains only its own models.")


def read_checkpoint(run: Run, step: int) -> bytes:
    refuse_pretrained(run)
    path = run.checkpoint(run.find_step(step))
    check_record(path, run.settings, step)
    return read_bytes(path, _CHECKPOINT_BYTES)


def digest_of(checkpoint: bytes) -> str:
    return sha256(checkpoint).hexdigest()[:16]


def check_digest(checkpoint: bytes, digest: str, source: object) -> bytes:
    if digest_of(checkpoint) != digest:
        raise InputError(f"{source} no longer holds the weights that this run was given.")
    return checkpoint


def pinned(config: RunConfig) -> RunConfig:
    """The config, with the run, step and digest of all weights that its interventions name."""

    def pin(intervention: TrainingIntervention) -> TrainingIntervention:
        if not intervention.weights or intervention.weights_digest:
            return intervention
        donor, asked = open_run(intervention.weights), intervention.weights_step
        step = donor.find_step(None if asked is UNSET else asked)
        digest = digest_of(read_checkpoint(donor, step))
        if replace(donor.config.model, init=config.model.init) != config.model:
            raise InputError(f"{donor.name} has another shape of model, so its weights do not fit.")
        return replace(
            intervention, weights=donor.reference, weights_step=step, weights_digest=digest
        )

    return replace(config, interventions=tuple(map(pin, config.interventions)))


def task_before_run(config: RunConfig) -> Task:
    """The task of a run that has no folder yet. A fork's may read its parent's files."""
    if not config.fork:
        return make_task(config.task)
    parent = open_run(config.fork.parent)
    inherited = getattr(task_class(config.task_name), "inherited", Task.inherited)
    changed = any(change.lstrip().startswith("task") for change in config.fork.changes)
    table, shares_files = inherited(config.task, parent.config.task, changed)
    return make_task(table, parent.path / TASK_FILES if shares_files else None)


def files_to_keep(config: RunConfig) -> dict[str, bytes]:
    """The files that a new run's folder begins with, by their paths in it."""
    files, parent = {}, open_run(config.fork.parent) if config.fork else None
    if parent and config.fork:
        start = check_digest(read_checkpoint(parent, config.start), config.fork.digest, parent.path)
        files = {given_path(config.fork.digest): start, PARENT_METRICS: _lineage(parent)}

    kept = task_before_run(config).kept_files()
    files |= {f"{TASK_FILES}/{name}": data for name, data in kept.items()}

    for intervention in config.interventions:
        if intervention.weights:
            name, step = given_path(intervention.weights_digest), intervention.weights_step
            if parent and _named(parent.config, intervention):
                data = _read(parent.path / name)
            else:
                donor = open_run(intervention.weights)
                data = read_checkpoint(donor, donor.find_step(None if step is UNSET else step))
            files[name] = check_digest(data, intervention.weights_digest, intervention.weights)
    return files


def kept_checkpoints(run: Run) -> dict[str, Path]:
    """A run's copies of other runs' checkpoints, by digest."""
    digests = {one.weights_digest for one in run.config.interventions if one.weights}
    if run.config.fork:
        digests.add(run.config.fork.digest)
    paths = {digest: run.path / given_path(digest) for digest in digests}
    for digest, path in paths.items():
        check_digest(_read(path), digest, path)
    return paths


def _named(config: RunConfig, intervention: TrainingIntervention) -> bool:
    """Whether a run was given the very weights that an intervention names."""

    def source(one: TrainingIntervention) -> tuple[object, ...]:
        return one.weights, one.weights_step, one.weights_digest

    return source(intervention) in map(source, config.interventions)


def _lineage(run: Run) -> bytes:
    """A run's rows of metrics, after those of its ancestors up to where it branched."""
    own = _read(run.path / METRICS) if (run.path / METRICS).exists() else b""
    earlier = run.parent_metrics()
    if earlier is None:
        return own
    rows: dict[float, dict[str, float]] = {}
    for name in earlier.names:
        for step, value in zip(*(axis.tolist() for axis in earlier.curve(name)), strict=True):
            if step < run.config.start:
                rows.setdefault(step, {"step": step})[name] = value
    return b"".join(msgspec.json.encode(rows[step]) + b"\n" for step in sorted(rows)) + own


def _read(path: Path) -> bytes:
    return read_bytes(path, _CHECKPOINT_BYTES)
