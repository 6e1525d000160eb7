"""`eval`: accuracy on drawn sets or on a file, intact and under interventions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from ialg.algebra import text
from ialg.algebra.tokens import TOKENS_PER_FACT
from ialg.errors import InputError
from ialg.probes.active import active
from ialg.probes.engine.evaluation import Evaluation, evaluate_each
from ialg.probes.engine.interventions import Intervention
from ialg.probes.examples import Example, examples
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import each, portion
from ialg.probes.sets import FEW, SPARE, Questions, Sets, draw_set, named_sets, sampler_options
from ialg.reproduce import flag, options
from ialg.results import Result
from ialg.task import Batch, Progress
from ialg.views import Cell, Table, View


class Eval(Sets, frozen=True, kw_only=True):
    """Measure each mechanism's accuracy, intact and with heads ablated."""

    name = "eval"

    file: Annotated[
        str | None, Meta(description="A file of sequences, one a line, in place of drawn ones.")
    ] = None
    show: Annotated[
        Literal["none", "wrong", "broken", "all"],
        Meta(description="List the sequences that were wrong, or that the interventions broke."),
    ] = "none"
    most: Annotated[int, Meta(ge=1, description="The most sequences to list for a set.")] = 20

    def run(self, loaded: LoadedModel, progress: Progress) -> Result:
        return measure_accuracy(loaded, self, progress)


@dataclass(frozen=True, kw_only=True)
class SetAccuracy:
    name: str
    accuracy: float
    low: float
    high: float
    chance: float
    n: int
    intact: float | None = None
    change: float | None = None
    change_low: float | None = None
    change_high: float | None = None
    about: str
    examples: tuple[Example, ...] = ()


@dataclass(frozen=True, kw_only=True, repr=False)
class Accuracies(Result):
    results: tuple[SetAccuracy, ...]

    def view(self) -> View:
        columns: tuple[str, ...] = ("accuracy", "low", "high", "chance", "n")
        if self.measured_on.interventions:
            columns = ("intact", *columns[:3], "change", "change_low", "change_high", *columns[3:])
        rows = tuple((r.name, *(getattr(r, column) for column in columns)) for r in self.results)
        headings = ("set", *(column.replace("change_", "") for column in columns))
        tables = [Table("Accuracy, with 95% intervals", headings, rows)]
        for result in self.results:
            listed: list[tuple[Cell, ...]] = [
                (e.answer, e.prediction, e.intact_prediction, e.probability, e.text)
                for e in result.examples
            ]
            headings = ("answer", "predicted", "intact", "p(answer)", "sequence")
            tables += [Table(f"From {result.name}", headings, tuple(listed))] * bool(listed)
        return self._view("Accuracy", *tables)


def before_and_after(
    loaded: LoadedModel, asked: Questions, under: Sequence[Intervention], progress: Progress
) -> tuple[Evaluation, Evaluation]:
    """Intact, and under the interventions. Without any, the two are one."""
    variants = [(), under] if under else [under]
    found = evaluate_each(
        loaded.model, asked.batch, variants, others=asked.others, progress=progress
    )
    return found[0], found[-1]


def summarise(intact: Evaluation, after: Evaluation) -> SetAccuracy:
    result = SetAccuracy(
        name=after.batch.name,
        accuracy=after.accuracy,
        low=after.low,
        high=after.high,
        chance=after.chance,
        n=after.n,
        about=after.batch.about,
    )
    if not after.interventions:
        return result
    change = after - intact
    return replace(
        result,
        intact=intact.accuracy,
        change=change.value,
        change_low=change.low,
        change_high=change.high,
    )


def drawn_about(loaded: LoadedModel, request: Sets, sets: Sequence[SetAccuracy]) -> str:
    """How these sets were drawn, in one phrase."""
    if len(sets) == 1:
        return sets[0].about
    if len(shared := {one.about.replace(f"{one.name} ", "", 1) for one in sets}) == 1:
        return f"in each set, {shared.pop()}"
    length = loaded.length(request.facts)
    return f"in each set, {request.n:,} sequences of length {length:,}, seed {request.seed}"


def measure_accuracy(loaded: LoadedModel, request: Eval, progress: Progress) -> Accuracies:
    under = active(loaded, request)
    if request.show == "broken" and not under:
        raise InputError("Nothing is ablated, so nothing is broken. Add --ablate, or show `wrong`.")
    if request.file is not None:
        return _on_file(loaded, request, Path(request.file), under, progress)

    results, notes = [], [*loaded.length_notes(loaded.length(request.facts))]
    for asked, part in named_sets(loaded, request, notes, progress):
        intact, after = before_and_after(loaded, asked, under, part)
        listed = examples(loaded, request, asked, intact, after)
        results.append(replace(summarise(intact, after), examples=tuple(listed.values())))
    return Accuracies(
        measured_on=loaded.measured_on(request, drawn_about(loaded, request, results), under),
        notes=tuple(notes),
        results=tuple(results),
    )


def _on_file(
    loaded: LoadedModel,
    request: Eval,
    path: Path,
    under: Sequence[Intervention],
    progress: Progress,
) -> Accuracies:
    if loaded.task_name != "algebra":
        raise InputError(f"--file holds facts, and the task of {loaded.name} is not algebra.")
    drawing = {"dist", "facts", "n"} & options(request).keys() | sampler_options(request).keys()
    if drawing:
        raise InputError(f"{flag(min(drawing))} says how to draw sequences, and --file gives them.")
    sequences = text.read(path)
    groups = sequences.batches()
    needs_others = any(i.source != "none" for i in under)
    found, listed, facts, borrowed = [], list[Example](), 0, 0
    for (rows, batch), part in each(groups, portion(progress, 0, 1, f"Evaluating {path.name}")):
        facts, others = (batch.tokens.shape[1] + 1) // TOKENS_PER_FACT, None
        if needs_others and _too_few(batch):
            others = draw_set(loaded, "train", SPARE, facts, request.seed)
            borrowed += len(rows)
        asked = Questions(batch, others)
        found.append(before_and_after(loaded, asked, under, part))
        for i, example in examples(loaded, request, asked, *found[-1]).items():
            listed.append(_as_written(example, loaded, sequences, int(rows[i])))

    about = f"{len(sequences):,} sequences in {path}"
    intact, after = (_pooled(side, path.name, about) for side in zip(*found, strict=True))
    listed.sort(key=lambda example: example.line or 0)
    notes = list(loaded.length_notes(facts))  # the groups come shortest first
    if missing := len(sequences) - after.n:
        notes.append(f"{missing:,} of the sequences have no answer, and are not in the accuracy.")
    if borrowed:
        notes.append(
            f"For {borrowed:,} of the sequences the file has too few others of the same length, "
            "so their ablations draw on the training distribution."
        )
    result = replace(summarise(intact, after), examples=tuple(listed[: request.most]))
    return Accuracies(
        measured_on=loaded.measured_on(request, about, under),
        notes=tuple(notes),
        results=(result,),
    )


def _pooled(parts: Sequence[Evaluation], name: str, about: str) -> Evaluation:
    """Answers to prompts of several lengths as one set, without the prompts."""
    answers = np.concatenate([part.batch.answers for part in parts])
    chance = np.concatenate([part.batch.chance for part in parts])
    return Evaluation(
        Batch(name, about, np.empty((len(answers), 0), int), answers, chance),
        parts[0].interventions,
        np.concatenate([part.predictions for part in parts]),
        np.concatenate([part.probabilities for part in parts]),
    )


def _too_few(batch: Batch) -> bool:
    different = set()
    for row in batch.tokens:
        different.add(row.tobytes())
        if len(different) == FEW:
            return False
    return True


def _as_written(example: Example, loaded: LoadedModel, file: text.Sequences, row: int) -> Example:
    """With its line, and in the user's own symbols."""
    own = dict(zip(loaded.task.vocabulary, file.symbols(row), strict=True))
    return replace(
        example,
        text=file.text(row),
        answer=None if example.answer is None else own[example.answer],
        prediction=own.get(example.prediction, example.prediction),
        intact_prediction=own.get(example.intact_prediction, example.intact_prediction),
        line=file.lines[row],
    )
