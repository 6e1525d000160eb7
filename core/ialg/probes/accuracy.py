"""`eval`: accuracy on drawn sets or on a file, intact and under interventions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ialg.algebra import text
from ialg.algebra.tokens import TOKENS_PER_FACT
from ialg.errors import InputError
from ialg.experiments.accuracy import Eval, Sets
from ialg.experiments.reproduce import flag, options
from ialg.probes.active import active
from ialg.probes.engine import other_rows
from ialg.probes.evaluation import Evaluation, evaluate_each
from ialg.probes.interventions import Intervention
from ialg.probes.progress import each, portion
from ialg.probes.sets import FEW, SPARE, Questions, draw_set, questions, sampler_options
from ialg.probes.subject import Subject
from ialg.results import Result
from ialg.task import Batch, Ints, Progress
from ialg.views import Cell, Table, View


@dataclass(frozen=True)
class Example:
    text: str  # with its answer
    answer: str | None
    prediction: str
    intact_prediction: str
    probability: float  # of the answer
    source: str | None  # the sequence that activations were resampled from
    line: int | None = None  # in the file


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


def set_names(subject: Subject, request: Sets) -> Sequence[str]:
    return subject.task.mechanisms if request.dist is None else [request.dist]


def before_and_after(
    subject: Subject, asked: Questions, under: Sequence[Intervention], progress: Progress
) -> tuple[Evaluation, Evaluation]:
    """Intact, and under the interventions. Without any, the two are one."""
    variants = [(), under] if under else [under]
    found = evaluate_each(
        subject.model, asked.batch, variants, others=asked.others, progress=progress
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


def drawn_about(subject: Subject, request: Sets, sets: Sequence[Questions]) -> str:
    """How these sets were drawn, in one phrase."""
    first = sets[0].batch
    if len(sets) == 1:
        return first.about
    if len(shared := {q.batch.about.replace(f"{q.batch.name} ", "", 1) for q in sets}) == 1:
        return f"in each set, {shared.pop()}"
    length = subject.length(request.facts)
    return f"in each set, {request.n:,} sequences of length {length:,}, seed {request.seed}"


def measure_accuracy(subject: Subject, request: Eval, progress: Progress) -> Accuracies:
    under = active(subject, request)
    if request.show == "broken" and not under:
        raise InputError("Nothing is ablated, so nothing is broken. Add --ablate, or show `wrong`.")
    if request.file is not None:
        return _on_file(subject, request, Path(request.file), under, progress)

    sets = [questions(subject, request, name) for name in set_names(subject, request)]
    results = []
    for asked, part in each(sets, progress):
        intact, after = before_and_after(subject, asked, under, part)
        rows = _listed(request, intact, after)
        sources = _sources(subject, asked, under, rows)
        examples = tuple(
            _example(
                intact, after, row, _text(subject, asked.batch, row), subject.token_text, source
            )
            for row, source in zip(rows, sources, strict=True)
        )
        results.append(replace(summarise(intact, after), examples=examples))
    return Accuracies(
        measured_on=subject.measured_on(request, drawn_about(subject, request, sets), under),
        notes=subject.length_notes(subject.length(request.facts)),
        results=tuple(results),
    )


def _on_file(
    subject: Subject, request: Eval, path: Path, under: Sequence[Intervention], progress: Progress
) -> Accuracies:
    if subject.task_name != "algebra":
        raise InputError(f"--file holds facts, and the task of {subject.name} is not algebra.")
    drawing = {"dist", "facts", "n"} & options(request).keys() | sampler_options(request).keys()
    if drawing:
        raise InputError(f"{flag(min(drawing))} says how to draw sequences, and --file gives them.")
    sequences = text.read(path)
    groups = sequences.batches()
    needs_others = any(i.source != "none" for i in under)
    found, examples, longest, borrowed = [], [], 0, 0
    for (rows, batch), part in each(groups, portion(progress, 0, 1, f"Evaluating {path.name}")):
        longest, others = (batch.tokens.shape[1] + 1) // TOKENS_PER_FACT, None
        if needs_others and len(np.unique(batch.tokens[:4096], axis=0)) < FEW:
            others, borrowed = (
                draw_set(subject, "train", SPARE, longest, request.seed),
                borrowed + len(rows),
            )
        asked = Questions(batch, others)
        intact, after = before_and_after(subject, asked, under, part)
        found.append((intact, after))
        listed = _listed(request, intact, after)
        for i, source in zip(listed, _sources(subject, asked, under, listed), strict=True):
            row = int(rows[i])
            symbols = [*sequences.symbols(row)]
            symbols += map(subject.token_text, range(len(symbols), subject.model.shape.vocabulary))
            example = _example(intact, after, i, sequences.text(row), symbols.__getitem__, source)
            examples.append(replace(example, line=sequences.lines[row]))

    about = f"{len(sequences):,} sequences in {path}"
    intact, after = (_pooled(side, path.name, about) for side in zip(*found, strict=True))
    examples.sort(key=lambda example: example.line or 0)
    notes = list(subject.length_notes(longest))
    if missing := len(sequences) - after.n:
        notes.append(f"{missing:,} of the sequences have no answer, and are not in the accuracy.")
    if borrowed:
        notes.append(
            f"For {borrowed:,} of the sequences the file has too few others of the same length, "
            "so their ablations draw on the training distribution."
        )
    result = replace(summarise(intact, after), examples=tuple(examples[: request.most]))
    return Accuracies(
        measured_on=subject.measured_on(request, about, under),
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


def _listed(request: Eval, intact: Evaluation, after: Evaluation) -> Ints:
    """The rows to list. A query without an answer has only its prediction to show."""
    chosen = {
        "none": ~after.known,
        "wrong": after.known & ~after.correct,
        "broken": intact.correct & ~after.correct,
        "all": np.ones(len(after.batch), bool),
    }
    return np.flatnonzero(chosen[request.show])[: request.most]


def _text(subject: Subject, batch: Batch, row: int) -> str:
    tokens = [*batch.tokens[row].tolist(), int(batch.answers[row])]
    words = ("?" if token < 0 else subject.token_text(token) for token in tokens)
    return ("" if subject.task_name == "algebra" else " ").join(words)


def _sources(
    subject: Subject, asked: Questions, under: Sequence[Intervention], rows: Ints
) -> Sequence[str | None]:
    if not len(rows) or all(i.source != "other" for i in under):
        return [None] * len(rows)
    pool = asked.batch if asked.others is None else asked.others
    return [_text(subject, pool, row) for row in other_rows(asked.batch.tokens, pool.tokens)[rows]]


def _example(
    intact: Evaluation,
    after: Evaluation,
    row: int,
    sequence: str,
    symbol: Callable[[int], str],
    source: str | None,
) -> Example:
    answer = int(after.batch.answers[row])
    return Example(
        sequence,
        symbol(answer) if answer >= 0 else None,
        symbol(int(after.predictions[row])),
        symbol(int(intact.predictions[row])),
        float(after.probabilities[row]),
        source,
    )
