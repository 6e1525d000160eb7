"""`probe`: a linear probe for a label, at each layer and position."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import nan
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from ialg import stats
from ialg.errors import InputError, unknown
from ialg.options import Length, Seed, Several, Topic
from ialg.probes import layout
from ialg.probes.activations import Activations, activations
from ialg.probes.active import active
from ialg.probes.engine.places import parse_positions
from ialg.probes.engine.stand_ins import needs_stand_ins
from ialg.probes.history import Checkpoints, History, through_training
from ialg.probes.loaded import LoadedModel
from ialg.probes.pairs import PairsName
from ialg.probes.progress import each, portion
from ialg.probes.prompts import PromptFile
from ialg.probes.request import Intervened
from ialg.probes.roles import RoleCounts
from ialg.probes.sets import File, Mechanism, QuestionSet, question_set
from ialg.probes.untrained import untrained_model
from ialg.records import column_name
from ialg.results import Result, partial
from ialg.stats import Estimate
from ialg.task import Floats, Ints, Progress
from ialg.views import Table, View

_PENALTIES = np.logspace(-4, 2, 13)  # for each row, on standardised activations
_LISTED = 12  # the best probes that a view lists


class Probe(Intervened, frozen=True, kw_only=True):
    """Fit a linear probe for a label at each layer and position, and score it on other rows."""

    name = "probe"
    title = "Linear probes for a label"
    topic = Topic.SUBSPACES
    slow = True
    pretrained_defaults = {"n": 256}  # noqa: RUF012

    file: File = None
    label: Annotated[
        str, Meta(description="The file's column to predict. Any sequences have an answer.")
    ] = "answer"
    pairs: PairsName = None
    dist: Mechanism = None
    over: Annotated[
        Literal["positions", "roles"],
        Meta(description="Probe each position, or the mean over each role or marked span."),
    ] = "positions"
    site: Annotated[
        layout.Stream, Meta(description="The residual stream, or what attention or the MLP adds.")
    ] = "resid"
    at: Annotated[
        str | None, Meta(title="Positions", description="Only here, such as -1 or -5:.")
    ] = None
    layers: layout.Layers = ()
    n: Several = 1024
    facts: Length = None
    seed: Annotated[Seed, Meta(description="The seed that draws and splits the sequences.")] = 0

    def run(self, loaded: LoadedModel, progress: Progress) -> ProbeScores | History:
        return probe_each(loaded, self, progress)


class ProbeHistory(Probe, frozen=True, kw_only=True):
    """Follow each linear probe's accuracy through training."""

    name = "probe-history"
    title = "Linear probes through training"
    spans_training = True

    checkpoints: Checkpoints = 40

    def run(self, loaded: LoadedModel, progress: Progress) -> History:
        def measure(then: LoadedModel, request: Probe, progress: Progress) -> ProbeScores:
            return probe_each(then, request, progress, untrained=False)

        return through_training(loaded, self, measure, progress)


@dataclass(frozen=True)
class ProbeScore:
    part: str
    accuracy: float  # on rows that it was not fitted on
    low: float
    high: float
    shuffled: float  # of the same fit to shuffled labels
    untrained: float | None  # of the same fit on an untrained model
    n: int


@dataclass(frozen=True, kw_only=True, repr=False)
class ProbeScores(Result):
    label: str
    site: str
    classes: tuple[str, ...]
    majority: float  # the accuracy of always giving the fitting rows' commonest label
    layers: tuple[int, ...]
    columns: tuple[str, ...]
    column_label: str
    tokens: tuple[str, ...]  # where the columns are positions: one sequence's token at each
    scores: tuple[ProbeScore, ...]  # by layer, then column

    @property
    def value_label(self) -> str:
        return f"accuracy on {self.label}"

    def curves(self) -> dict[str, Estimate]:
        return {s.part: Estimate(s.accuracy, s.low, s.high, s.n) for s in self.scores}

    def view(self) -> View:
        values = np.array([score.accuracy for score in self.scores])
        columns = layout.with_tokens(self.columns, self.tokens)
        title = (
            f"In {layout.STREAMS[self.site]}. Guessing the commonest label gets {self.majority:.2f}"
        )
        grid = layout.grid(title, self.layers, columns, values, self.column_label, self.value_label)
        headings = "part", "accuracy", "low", "high", "shuffled", "untrained", "n"
        best = (self.scores[i] for i in layout.largest(values, _LISTED))
        rows = tuple(tuple(getattr(score, heading) for heading in headings) for score in best)
        table = Table("The best probes, and their two controls", headings, rows)
        return self._view(f"Linear probes for {self.label}", grid, table)


def ridge_predictions(x: Floats, labels: Ints, unseen: Floats) -> Ints:
    """[fit, row of `unseen`]: a ridge classifier's classes, for each of `labels` [fit, row].

    Each fit's penalty is the best by generalised cross-validation on its own rows.
    """
    centre, scale, n = x.mean(0), x.std(0), len(x)
    scale = np.where(scale > 1e-5 * np.abs(centre) + 1e-9, scale, np.inf)  # else only rounding
    x, unseen = (((one - centre) / scale).astype(np.float64) for one in (x, unseen))
    if n < x.shape[1]:  # the smaller of the two Gram matrices has the same spectrum
        variances, vectors = np.linalg.eigh(x @ x.T)
        directions = x.T @ vectors / np.sqrt(np.maximum(variances, 1e-12))
    else:
        variances, directions = np.linalg.eigh(x.T @ x)
    kept = variances > 1e-9 * n
    variances, x, unseen = variances[kept], x @ directions[:, kept], unseen @ directions[:, kept]
    inverses = 1 / (variances + n * _PENALTIES[:, None])  # [penalty, direction]
    shrinks, predictions = variances * inverses, []
    for one in labels:
        classes, counts = np.unique(one, return_counts=True)
        sums = np.add.reduceat(x[one.argsort()], counts.cumsum() - counts).T  # x.T @ one-hot
        explained = (shrinks * (2 - shrinks)) @ ((sums**2).sum(1) / variances)
        residuals = np.maximum(n - (counts**2).sum() / n - explained, 0)
        best = (residuals / np.maximum(n - 1 - shrinks.sum(1), 1e-9) ** 2).argmin()
        predictions.append(classes[(unseen * inverses[best] @ sums + counts / n).argmax(1)])
    return np.stack(predictions)


def _labels(loaded: LoadedModel, asked: QuestionSet, column: str) -> tuple[tuple[str, ...], Ints]:
    """The classes, and each row's, by its place in the set."""
    if column == "answer":
        order = np.concatenate(asked.rows).argsort()
        answers = np.concatenate([group.batch.answers for group in asked.groups])[order]
        texts = [loaded.token_text(token) if token >= 0 else "" for token in answers.tolist()]
    elif isinstance(asked.file, PromptFile):
        cells = [row.record.cells for row in asked.file.rows]
        if column not in (columns := dict.fromkeys(name for row in cells for name in row)):
            raise unknown("column", column, columns)
        texts = [row.get(column, "").strip() for row in cells]
    else:
        raise InputError(
            f"The label {column} needs a --file in JSON Lines or CSV with that column."
        )
    if "" in texts:
        line = texts.index("") + 1 if asked.file is None else asked.file.lines[texts.index("")]
        raise InputError(f"Line {line} of {asked.name} has no {column}.")
    classes, labels = np.unique(np.array(texts, object), return_inverse=True)
    if not 2 <= len(classes) <= len(texts) / 2:
        raise InputError(
            f"A probe needs two classes or more, with several rows of each, and {column} takes "
            f"{len(classes):,} in {len(texts):,} rows."
        )
    return tuple(classes.tolist()), labels


class _Split(NamedTuple):
    labels: Ints  # by place in the set
    fitting: Ints  # places, in an order that does not depend on the file's
    scoring: Ints
    seed: int


def _scores(held: Activations, split: _Split, progress: Progress) -> Iterator[list[Estimate]]:
    """For each place, the accuracy of its probe and of one that is fitted to shuffled labels."""
    for place, part in each(range(held.places), progress):
        part(0, "Fitting probes")
        x = held.at(place)
        fitting, scoring = (rows[~np.isnan(x[rows, 0])] for rows in (split.fitting, split.scoring))
        if len(fitting) < 2 or not len(scoring):
            yield [Estimate(nan, nan, nan, 0)] * 2
            continue
        true = split.labels[fitting]
        labels = np.stack([true, np.random.default_rng(split.seed).permutation(true)])
        said = ridge_predictions(x[fitting], labels, x[scoring])
        yield [stats.share(one == split.labels[scoring]) for one in said]


def probe_each(
    loaded: LoadedModel, request: Probe, progress: Progress, *, untrained: bool = True
) -> ProbeScores:
    under, asked = active(loaded, request), question_set(loaded, request, request.dist)
    classes, labels = _labels(loaded, asked, label := column_name(request.label))
    fitting, scoring = (np.concatenate(half.rows) for half in asked.halves(request.seed))
    split = _Split(labels, fitting, scoring, request.seed)
    if needs_stand_ins(under):
        asked = asked.for_ablation(loaded, request.seed)
    notes = [*asked.notes, *RoleCounts(loaded, under).add(asked).require().notes()]
    notes += loaded.length_notes(loaded.task.length_of(asked.longest))
    layers = layout.chosen_layers(loaded.model, request.layers, int(request.site == "resid"))
    build = layout.by_position if request.over == "positions" else layout.by_role
    laid_out = build(loaded, asked, layers, request.site, parse_positions(request.at))
    about = f"{asked.about}; fitted on {len(fitting):,}, and scored on the other {len(scoring):,}"

    def result(found: Sequence[list[Estimate]], control: Sequence[float | None]) -> ProbeScores:
        scores = (
            ProbeScore(str(place), e.value, e.low, e.high, shuffled.value, level, e.n)
            for place, (e, shuffled), level in zip(laid_out.places, found, control, strict=True)
        )
        return ProbeScores(
            measured_on=loaded.measured_on(request, about, under),
            notes=tuple(notes),
            label=label,
            site=request.site,
            classes=classes,
            majority=float((labels[scoring] == np.bincount(labels[fitting]).argmax()).mean()),
            layers=layers,
            columns=laid_out.columns,
            column_label=laid_out.column_label,
            tokens=laid_out.tokens,
            scores=tuple(scores),
        )

    with activations(loaded.model, asked, laid_out.places, under, portion(progress, 0, 0.25)) as x:
        found = list(_scores(x, split, portion(progress, 0.25, 0.5)))
    model = untrained_model(loaded.model, request.seed) if untrained else None
    if model is None:
        if untrained:
            notes.append("There is no untrained control, as ialg cannot build this model's layout.")
        return result(found, [None] * len(found))
    partial(progress, result(found, [None] * len(found)))
    part = portion(progress, 0.5, 1, "Probing an untrained model")
    with activations(model, asked, laid_out.places, (), portion(part, 0, 0.5)) as x:
        return result(found, [e.value for e, _ in _scores(x, split, portion(part, 0.5, 1))])
