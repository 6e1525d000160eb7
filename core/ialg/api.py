"""The functions of `import ialg` that join several layers. Each imports what it needs."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ialg.algebra import text
from ialg.errors import InputError
from ialg.runs import places
from ialg.runs.folder import Run, open_run
from ialg.task import Batch, Progress, silent

if TYPE_CHECKING:
    from ialg.model.hooked import HookedModel
    from ialg.model.transformer import Transformer
    from ialg.probes.engine.evaluation import Evaluation
    from ialg.probes.engine.interventions import Intervention
    from ialg.results import Result


def load(run: str | Path | Run, step: int | None = None) -> "HookedModel":
    """A run's checkpoint, by default its last, as a frozen TransformerLens `HookedRootModule`."""
    opened = open_run(run)
    step = opened.find_step(step)

    from ialg.model.hooked import HookedModel
    from ialg.runs.weights import load_model

    name = f"{opened.name} at step {step:,}"
    return HookedModel(load_model(opened, step), opened.task, name)


def parse(sequences: str) -> Batch:
    """Sequences of one length, one a line, such as `ab=c,ba=c`, as questions for a model."""
    batches = text.parse(sequences).batches()
    if len(batches) > 1:
        raise InputError(
            "A batch holds sequences of one length. For a file of several, use "
            "ialg.measure('eval', run, file=...)."
        )
    return batches[0][1]


def evaluate(
    model: "Transformer",
    batch: Batch,
    interventions: "Sequence[Intervention]" = (),
    *,
    source: Batch | None = None,
) -> "Evaluation":
    """The model's answers and accuracy. Patches take their activations from `source`, row for row.

    Subtract two evaluations of one batch for the paired difference, with its interval.
    """
    from ialg.probes.engine import evaluation

    hooked: dict[str, object] = getattr(model, "active_hooks", dict)()
    if hooked:
        raise InputError(
            f"evaluate would pass over the hook on {next(iter(hooked))}. "
            "Remove it, and give the change as an intervention."
        )
    return evaluation.evaluate(model, batch, interventions, paired=source)


def measure(
    experiment: str,
    run: str | Path | Run | None = None,
    step: int | None = None,
    *,
    model: str | None = None,
    device: str = "auto",
    progress: Progress = silent,
    **options: Any,
) -> "Result":
    """What `ialg EXPERIMENT RUN` measures, with the same options."""
    from ialg import experiments

    found, request = experiments.prepare(experiment, options, run, step, model)
    return experiments.measure(found, step, request, progress, device=device)


def train(
    preset: str | None = None,
    out: str | Path | None = None,
    *,
    config: str | Path | None = None,
    settings: Sequence[str] = (),
    seed: int | None = None,
    steps: int | None = None,
) -> Run:
    """Train a new run, as `ialg train` does. Each setting is like `model.layers=4`."""
    from ialg.training import loop, recipes

    file = None if config is None else places.expanded(config)
    made = recipes.make_config(preset, file, settings, seed, steps)
    name = preset or (recipes.DEFAULT_PRESET if file is None else file.stem)
    return loop.train(made, places.new_path(out, name), origin=name)


def fork(
    run: str | Path | Run,
    step: int | None = None,
    out: str | Path | None = None,
    *,
    settings: Sequence[str] = (),
    steps: int | None = None,
) -> Run:
    """Train on from a checkpoint for `steps` more, as `ialg fork` does.

    With no `settings`, it is the unchanged twin, which is the control for any other fork.
    """
    from ialg.training import forking, loop

    parent = open_run(run)
    made = forking.fork_config(parent, step, settings, steps)
    folder = places.new_path(out, f"{parent.name}-fork")
    forking.check_outside(parent, folder)
    return loop.train(made, folder, origin=forking.origin(made))


def import_run(
    source: str | Path,
    out: str | Path | None = None,
    *,
    step: int | None = None,
    n: int = 64,
    facts: int | None = None,
    progress: Progress = silent,
) -> Run:
    """Import a run folder of the In-Context Algebra authors, or one checkpoint's file from it.

    Its curves are measured on `n` sequences a set, of `facts` facts.
    """
    from ialg.algebra import importing
    from ialg.training.measuring import track

    folder = places.new_path(out, "imported")
    return importing.import_run(
        Path(source), folder, track, step=step, n=n, facts=facts, progress=progress
    )
