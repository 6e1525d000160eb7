"""`ialg.pairs`, `ialg.evaluate` and `ialg.measure`: a question in a Python caller's own objects."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

lazy from torch import nn

from ialg import experiments
from ialg.errors import InputError
from ialg.opening import Found, open_model
from ialg.probes.accuracy import evaluate_set
from ialg.probes.engine.evaluation import Evaluation
from ialg.probes.engine.interventions import Intervention, listed
from ialg.probes.engine.metrics import metric as find_metric
from ialg.probes.engine.stand_ins import needs_stand_ins
from ialg.probes.loaded import LoadedModel
from ialg.probes.pair_sets import PairSet, pairs_from
from ialg.probes.pairs import Paired, load_pairs
from ialg.probes.request import Intervened
from ialg.probes.roles import RoleCounts
from ialg.probes.sets import Questions, QuestionSet
from ialg.records import Record, records_from
from ialg.results import Result
from ialg.settings import convert
from ialg.task import Batch, Pairs, Progress, silent
lazy from ialg.copies import as_loaded

Interventions = Intervention | Iterable[Intervention] | None
_MOST_LOGITS = 2**28  # that an evaluation keeps


@dataclass(frozen=True)
class PairsSource:
    """Pairs that are read or drawn once the model, and so its tokens, are known."""

    options: Mapping[str, Any] = field(default_factory=dict)  # as a command would have them
    records: tuple[Record, ...] = field(default=(), repr=False)


def pairs(
    source: str | Path | Iterable[Mapping[str, Any]],
    *,
    n: int | None = None,
    facts: int | None = None,
    seed: int | None = None,
) -> PairsSource:
    """A task's own pairs by name, a file of pairs, or its rows as dictionaries or a data frame."""
    drawing = {k: v for k, v in {"n": n, "facts": facts, "seed": seed}.items() if v is not None}
    if isinstance(source, str | os.PathLike):
        return PairsSource({"pairs": os.fspath(source), **drawing})
    if drawing:
        raise InputError(f"{min(drawing)} says how to draw pairs, and these rows give them.")
    if hasattr(source, "to_dict"):  # a data frame, which would give its columns' names
        source = source.to_dict("records")
    if not isinstance(source, Iterable):
        raise InputError(f"Pairs come from a name, a file or rows, and not {str(source)[:40]!r}.")
    return PairsSource(records=tuple(records_from(enumerate(source, 1), "the rows")))


def _loaded(model: object) -> LoadedModel:
    return model if isinstance(model, LoadedModel) else as_loaded(model)


def _checked(batch: object, loaded: LoadedModel) -> Batch:
    if not isinstance(batch, Batch):
        raise InputError(
            f"Give a batch from ialg.sample or ialg.parse, or pairs from ialg.pairs, "
            f"and not a {type(batch).__name__}."
        )
    if batch.vocabulary and batch.vocabulary != tuple(loaded.task.vocabulary):
        raise InputError(f"This batch is in another task's tokens than those of {loaded.name}.")
    if not len(batch):
        raise InputError("The batch is empty.")
    return batch


def _pair_set(given: object, loaded: LoadedModel) -> PairSet:
    if isinstance(given, Pairs):
        base, source = _checked(given.base, loaded), _checked(given.source, loaded)
        return PairSet.of(Pairs(base, source, given.targets), base.name)
    spec = given if isinstance(given, PairsSource) else pairs(given)  # type: ignore[arg-type]
    if spec.records:
        return pairs_from(spec.records, loaded.task, "the rows")
    return load_pairs(loaded, convert(spec.options, Paired))


def evaluate(
    model: nn.Module,
    batch: Batch | PairsSource | Pairs,
    interventions: Interventions = (),
    *,
    source: Batch | None = None,
    metric: str | Callable[..., Any] = "accuracy",
) -> Evaluation:
    """The model's answers to a batch or to some pairs' bases, with its accuracy and a `metric`.

    Patches take their activations from each pair's source, or from `source`, row for row.
    Subtract two evaluations of one batch for the paired difference, with its interval.
    """
    loaded, under = _loaded(model), listed(interventions)
    if not isinstance(batch, PairsSource | Pairs):
        paired = None if source is None else _checked(source, loaded)
        asked = QuestionSet.of([Questions(_checked(batch, loaded), paired=paired)])
    elif source is None:
        asked = QuestionSet.of_pairs(_pair_set(batch, loaded))
    else:
        raise InputError("Pairs have their own sources, so they take no `source`.")
    if needs_stand_ins(under):
        asked = asked.for_ablation(loaded, 0)
    RoleCounts(loaded, under).add(asked).require()
    keep = len(asked) * loaded.model.shape.vocabulary <= _MOST_LOGITS
    return evaluate_set(loaded, asked, [under], silent, find_metric(metric), keep_logits=keep)[0]


def measure(
    experiment: str,
    run: str | Path | Found | nn.Module | None = None,
    step: int | None = None,
    *,
    model: str | Path | None = None,
    device: str = "auto",
    batch: Batch | None = None,
    interventions: Interventions = (),
    progress: Progress = silent,
    **options: Any,
) -> Result:
    """What `ialg EXPERIMENT RUN` measures, with the same options.

    RUN may be a model from `ialg.load`, `pairs` come from `ialg.pairs` and `metric` a function.
    A `batch` takes the place of a file, and with a `source`, of pairs.
    """
    if not isinstance(run, str | Path | Found | None):
        run = _loaded(run)
        if step is not None and run.given.changed_model:
            raise InputError("This model was changed after loading, so it has no other step.")
    own_pairs, own_metric = _take_objects(options)
    # Any other `source` is an experiment's own option.
    source = options.pop("source") if isinstance(options.get("source"), Batch) else None
    found, request = experiments.prepare(experiment, options, run, step, model)
    loaded = open_model(found, step, None, device, progress)
    if source is not None:
        if batch is None or own_pairs is not None or options.get("pairs") is not None:
            raise InputError("A `source` makes pairs with a `batch`. Give those two, or `pairs`.")
        own_pairs, batch = Pairs(batch, source, _checked(source, loaded).answers), None
    given = replace(
        loaded.given,
        batch=None if batch is None else _checked(batch, loaded),
        pairs=None if own_pairs is None else _pair_set(own_pairs, loaded),
        interventions=listed(interventions),
        metric=None if own_metric is None else find_metric(own_metric),
    )
    taken = {
        "batch": given.batch is None or hasattr(request, "file"),
        "pairs": given.pairs is None or hasattr(request, "pairs"),
        "metric": given.metric is None or hasattr(request, "metric"),
        "interventions": not given.interventions or isinstance(request, Intervened),
    }
    if refused := [name for name, is_taken in taken.items() if not is_taken]:
        raise InputError(f"{experiment} takes no {refused[0]}.")
    return request.measure(replace(loaded, given=given), progress)


def _take_objects(options: dict[str, Any]) -> tuple[object, Any]:
    """Remove the pairs and the metric that no command could name. Other pairs become options."""
    own_metric = options.pop("metric") if callable(options.get("metric")) else None
    if isinstance(options.get("pairs"), str | os.PathLike | None):
        return None, own_metric
    own = options.pop("pairs")
    if not isinstance(own, PairsSource) or own.records:
        return own, own_metric
    if twice := options.keys() & own.options.keys():
        raise InputError(f"{min(twice)} is given both to ialg.pairs and here.")
    options.update(own.options)
    return None, own_metric
