"""Training as a path through the principal components of the loss on each token."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from ialg.errors import InputError
from ialg.induction.corpus import Corpus
from ialg.induction.stream import CorpusName, held_out, losses_on
from ialg.induction.topics.passage import kinds_of
from ialg.options import INDUCTIVE, Count, Length, OtherRuns, Seed, Topic
from ialg.probes.history import checkpoints
from ialg.probes.loaded import LoadedModel, load_run
from ialg.probes.progress import each
from ialg.probes.request import Request
from ialg.results import Result
from ialg.task import Floats, Progress
from ialg.views import Chart, Series, Table, View

_COMPONENTS = 2


class LossComponents(Request, frozen=True, kw_only=True):
    """Draw training as a path through two principal components of the loss on each token."""

    name = "loss-components"
    title = "Components of the loss per token"
    topic = Topic.INDUCTION
    tasks = INDUCTIVE
    slow = True
    spans_training = True

    others: OtherRuns = ()
    checkpoints: Annotated[
        int, Meta(ge=2, description="The most checkpoints to measure, evenly spaced in the list.")
    ] = 40
    corpus: CorpusName = None
    n: Count = 40
    facts: Length = None
    seed: Seed = 0

    def run(self, loaded: LoadedModel, progress: Progress) -> Components:
        return find_components(loaded, self, progress)


@dataclass(frozen=True, eq=False)
class Trajectory:
    name: str
    steps: tuple[int, ...]
    points: Floats  # [checkpoint, component]: the root mean square over tokens, in nats


@dataclass(frozen=True, kw_only=True, repr=False)
class Components(Result):
    runs: tuple[Trajectory, ...]
    variance: tuple[float, ...]  # the share of it that each component holds
    copying: tuple[float, ...]  # each one's correlation with the tokens where copying is right

    def view(self) -> View:
        paths = tuple(
            Series(run.name, *(tuple(axis) for axis in run.points.T.tolist())) for run in self.runs
        )
        second = tuple(
            Series(run.name, run.steps, tuple(run.points[:, 1].tolist())) for run in self.runs
        )
        rows = tuple(zip(("first", "second"), self.variance, self.copying, strict=True))
        columns = ("component", "share of variance", "correlation with copying")
        return self._view(
            "Components of the loss per token",
            Chart("Each checkpoint", "first component", "second component", paths, scatter=True),
            Chart("The second component through training", "step", "nats", second),
            Table("The components", columns, rows),
        )


def principal(losses: Floats) -> tuple[Floats, Floats, Floats]:
    """Of [checkpoint, token]: the first components' points, directions and shares of variance."""
    left, sizes, right = np.linalg.svd(losses - losses.mean(0), full_matrices=False)
    variance = sizes**2 / max((sizes**2).sum(), np.finfo(float).tiny)
    points = left * sizes / np.sqrt(losses.shape[1])
    return points[:, :_COMPONENTS], right[:_COMPONENTS], variance[:_COMPONENTS]


def _other(loaded: LoadedModel, name: str) -> LoadedModel:
    other = load_run(name, None, loaded.model.device)
    if tuple(other.task.vocabulary) != tuple(loaded.task.vocabulary):
        raise InputError(f"{other.name} has other tokens than {loaded.name}.")
    return other


def find_components(loaded: LoadedModel, request: LossComponents, progress: Progress) -> Components:
    loaded.its_run()
    corpus = None if request.corpus is None else Corpus.read(request.corpus)
    sequences = held_out(loaded, request.n, request.facts, request.seed, corpus)
    models = [loaded, *(_other(loaded, name) for name in request.others)]
    steps, losses = [list[int]() for _ in models], []
    for i, part in each(range(len(models)), progress):
        for then, inner in checkpoints(models[i], request.checkpoints, part):
            steps[i].append(then.step or 0)
            losses.append(losses_on(then, sequences.tokens, inner).ravel())
    if len(losses) <= _COMPONENTS:
        raise InputError(f"Two components need three checkpoints, and there are {len(losses)}.")

    points, directions, variance = principal(np.array(losses, dtype=np.float64))
    copyable = (kinds_of(sequences.tokens) == 0).ravel()
    with np.errstate(invalid="ignore", divide="ignore"):
        copying = np.corrcoef(-directions, copyable)[-1, :-1]
    signs = np.where([directions[0].sum() > 0, copying[1] < 0], -1, 1)
    paths = np.split(points * signs, np.cumsum([len(own) for own in steps])[:-1])
    return Components(
        measured_on=loaded.measured_on(request, f"{len(losses)} checkpoints; {sequences.what}"),
        notes=(
            "Signs are chosen so that the mean loss falls along the first component, and the "
            "second correlates with a fall on tokens that have followed the one before already.",
            *loaded.length_notes(sequences.tokens.shape[1] - 1),
        ),
        runs=tuple(
            Trajectory(model.name, tuple(own), path)
            for model, own, path in zip(models, steps, paths, strict=True)
        ),
        variance=tuple(variance.tolist()),
        copying=tuple((copying * signs).tolist()),
    )
