"""A head's whole matrix of attention on one sequence, and what ablations do to each prediction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta
lazy import torch

from ialg import limits
from ialg.errors import InputError, within
from ialg.options import Length, Seed, Topic
from ialg.probes import patterns
from ialg.probes.active import active
from ialg.probes.engine.attending import attention_in, pattern_sites
from ialg.probes.engine.interventions import Intervention
from ialg.probes.engine.model import Model
from ialg.probes.engine.places import Part
from ialg.probes.engine.running import Chunk
from ialg.probes.engine.stand_ins import FEW, needs_stand_ins
from ialg.probes.head_scores import named_heads
from ialg.probes.heads import head_grid
from ialg.probes.loaded import LoadedModel
from ialg.probes.pair_sets import described
from ialg.probes.pairs import PairsName
from ialg.probes.prompts import PromptFile, Row
from ialg.probes.repeats import SHORTEST, Repeating
from ialg.probes.request import Intervened
from ialg.probes.sets import File, Mechanism, Questions, QuestionSet, question_set
from ialg.probes.trials import chunks_of, copied_from, names_sequences, ready_for
from ialg.records import Record
from ialg.reproduce import refuse_unused
from ialg.results import Result
from ialg.task import Floats, Progress
from ialg.views import Cell, Grid, Panel, Table, View

PATTERNS = {
    "prefix-matching": patterns.prefix_matching,
    "previous-token": patterns.previous_token,
    "duplicate-token": patterns.duplicate_token,
}
_GUESSES = 5
_MOST_IN_A_GRID = 256


class Attention(Intervened, frozen=True, kw_only=True):
    """Show a head's whole attention on one sequence, and what ablations do to each prediction."""

    name = "attention"
    title = "A head's attention, as a matrix"
    topic = Topic.HEADS

    text: Annotated[
        Annotated[str, Meta(max_length=20_000)] | None,
        Meta(description="The prompt to read. By default, an example of the task."),
    ] = None
    head: Annotated[
        str | None,
        Meta(
            description="LAYER.HEAD. By default, the one that attends most to what it could copy."
        ),
    ] = None
    dist: Mechanism = None
    file: File = None
    pairs: PairsName = None
    row: Annotated[
        int, Meta(ge=0, lt=limits.SEQUENCES, description="Which of the sequences, from 0.")
    ] = 0
    side: Annotated[Literal["base", "source"], Meta(description="Which of a pair to read.")] = (
        "base"
    )
    thumbnails: Annotated[
        int, Meta(ge=0, le=128, description="Also give every head's matrix, shrunk to this side.")
    ] = 0
    facts: Length = None
    seed: Seed = 0

    @property
    def n(self) -> int:
        """The sequences to draw."""
        return max(self.row + 1, FEW)

    def run(self, loaded: LoadedModel, progress: Progress) -> Result:
        return read_attention(loaded, self, progress)


@dataclass(frozen=True)
class Guess:
    token: str
    probability: float
    intact: float


@dataclass(frozen=True, kw_only=True, repr=False)
class Reading(Result):
    text: str
    tokens: tuple[str, ...]  # with the start token, where there is one
    head: str
    attention: Floats  # [query, key]
    thumbnails: Floats | None  # [layer, head, query, key]: the most in each square of tokens
    scores: dict[str, Floats]  # [layer, head], for each pattern that this text has
    predictions: tuple[str, ...]  # after each token
    probabilities: Floats  # of each token that follows one, under the interventions
    intact_probabilities: Floats | None
    guesses: tuple[Guess, ...]  # at the token after the text

    def view(self) -> View:
        shown = [repr(token)[1:-1].replace("\\\\x", "\\x") for token in self.tokens]
        before = self.intact_probabilities
        both = ("intact", "ablated") if before is not None else ("p",)
        guesses: tuple[tuple[Cell, ...], ...] = tuple(
            (repr(g.token), *(g.intact, g.probability)[-len(both) :]) for g in self.guesses
        )
        chances = [self.probabilities] if before is None else [before, self.probabilities]
        rows: list[tuple[Cell, ...]] = []
        for query, key in enumerate(self.attention.argmax(1).tolist()):
            next_token = [float(p[query]) if query < len(p) else None for p in chances]
            seen = f"{key} {shown[key]}", float(self.attention[query, key])
            rows.append((query, shown[query], *seen, repr(self.predictions[query]), *next_token))
        columns = (
            "at",
            "token",
            f"{self.head} looks at",
            "attention",
            "now predicts" if before is not None else "predicts",
            *both,
        )
        panels: list[Panel] = [
            Table("What comes next", ("token", *both), guesses),
            Table("Each token, with the probability of the one after it", columns, tuple(rows)),
            self._matrix(shown),
            *(
                head_grid(f"{name}, on this text", x, "attention")
                for name, x in self.scores.items()
            ),
        ]
        return self._view("Attention", *panels)

    def _matrix(self, shown: Sequence[str]) -> Grid:
        step = -(-len(shown) // _MOST_IN_A_GRID)
        starts = np.arange(0, len(shown), step)
        most = np.maximum.reduceat(np.maximum.reduceat(self.attention, starts, 0), starts, 1)
        cells = tuple(
            (*row[: query + 1], *[None] * (len(row) - query - 1))
            for query, row in enumerate(most.tolist())
        )
        names = tuple(f"{i} {shown[i]}" for i in starts.tolist())
        pooled = f", the most in each square of {step} tokens" if step > 1 else ""
        title = f"Attention of {self.head}{pooled}"
        return Grid(title, names, names, cells, "query", "key", "attention")


@dataclass(frozen=True, eq=False)
class _Chosen:
    asked: QuestionSet  # of the one sequence
    text: str
    tokens: Sequence[str]
    symbols: Sequence[str]  # each token's text, by id, as this sequence names it


def _typed(loaded: LoadedModel, request: Attention, text: str, ablating: bool) -> _Chosen:
    task = loaded.task
    if names_sequences(loaded, request):
        raise InputError("--text gives the sequence, so it takes no --dist, --file or --pairs.")
    refuse_unused(request, ("row", "side", "facts"), "is for a set of sequences, and not a text")
    if not ablating:
        refuse_unused(request, ["seed"], "draws what stands in for a part, and none is ablated")
    (prompt,), _ = task.read_prompts([text], [])
    length = len(prompt.tokens)
    count = length - isinstance(task, Repeating)  # less the start token
    if count < 1:
        raise InputError("The text has 0 tokens.")
    file = PromptFile("the text", [Row(Record(1, {}), prompt, -1, {})], task)
    ((_, batch),) = file.batches()
    others, notes = None, tuple[str, ...]()
    if isinstance(task, Repeating) and ablating:
        drawn = task.alphabet.test_set("repeat", FEW, max(length, SHORTEST), request.seed)
        others = replace(drawn, tokens=drawn.tokens[:, :length])
        notes = ("Ablated heads take their output from repeated random tokens.",)
    about = described(f"a text of {count:,} tokens", task)
    asked = replace(QuestionSet.of([Questions(batch, others)]), about=about, notes=notes)
    return _Chosen(asked, text, prompt.texts, file.symbols(0))


def _picked(loaded: LoadedModel, request: Attention, ablating: bool) -> _Chosen:
    every = question_set(loaded, request, request.dist)
    of_source = request.side == "source"
    within("--row", request.row, 0, len(every) - 1)
    every = every.for_ablation(loaded, request.seed) if ablating else every
    group, rows = next(x for x in zip(every.groups, every.rows, strict=True) if request.row in x[1])
    if of_source and group.paired is None:
        raise InputError("--side source reads a pair's. Name some in --pairs.")
    read = group.paired if of_source and group.paired is not None else group.batch
    batch, others = read[rows == request.row], group.others
    if others is None:  # a drawn set, whose other rows stand in
        others = group.batch[rows != request.row] if ablating else None
    elif len(others) == len(read) and request.mode != "mean":
        others = others[rows == request.row]
    symbols = loaded.task.vocabulary if every.file is None else every.file.symbols(request.row)
    tokens = [symbols[token] for token in batch.tokens[0]]
    which = f"{'the source of ' * of_source}row {request.row:,} of {every.about}"
    asked = replace(QuestionSet.of([Questions(batch, others)]), about=which, notes=every.notes)
    return _Chosen(asked, loaded.task.separator.join(tokens), tokens, symbols)


def _matrices(
    chunk: Chunk, model: Model, head: Part, side: int, under: Sequence[Intervention]
) -> tuple[Floats, Floats | None]:
    """One head's pattern, and all heads' shrunk to at most `side` tokens a side."""
    sites, length = pattern_sites(model), chunk.tokens.shape[1]
    matrix, step = np.zeros((length, length), np.float32), -(-length // max(side, 1))
    squares = -(-length // step)
    shrunk = np.zeros((len(sites), model.shape.heads, squares, squares), np.float32)
    for window, seen in chunk.windows(sites if side else [sites[head.layer]], under):
        matrix[window, : window.stop] = seen[sites[head.layer]][0, head.head].cpu().numpy()
        if side:
            every = torch.stack([seen[site][0] for site in sites]).cpu().numpy()
            by_key = np.maximum.reduceat(every, np.arange(0, window.stop, step), 3)
            for query in range(window.start, window.stop):
                row = shrunk[:, :, query // step, : by_key.shape[3]]
                np.maximum(row, by_key[:, :, query - window.start], out=row)
    return matrix, shrunk if side else None


def read_attention(loaded: LoadedModel, request: Attention, progress: Progress) -> Reading:
    model, task, under = loaded.model, loaded.task, active(loaded, request)
    named = named_heads(loaded, (request.head,) if request.head else ())
    text, ablating = request.text, needs_stand_ins(under)
    if text is None and isinstance(task, Repeating) and not names_sequences(loaded, request):
        text = task.example
    if text is None:
        chosen = _picked(loaded, request, ablating)
    else:
        chosen = _typed(loaded, request, text, ablating)
    length = len(chosen.tokens)
    within("The number of tokens in the sequence", length, 1, limits.TYPED_TOKENS)
    asked = ready_for(loaded, chosen.asked, under, request.seed)
    (group,) = asked.groups
    tokens, chunk = group.batch.tokens, next(chunks_of(loaded, group, progress))

    own = task.copied_from and not isinstance(task, Repeating)
    wanted = ({task.copied_from: copied_from(task)} if own else {}) | PATTERNS
    variants = [(), under] if under else [under]
    shares = [attention_in(chunk, model, tokens, wanted.values(), v)[0] for v in variants]
    present = np.flatnonzero(~np.isnan(shares[0][:, 0, 0]))
    # Chosen on the intact model, so that an ablation shows what becomes of the same head.
    best = shares[0][present[0]].argmax() if len(present) else 0
    head = named[0] if named else model.shape.all_heads[best]
    attention, thumbnails = _matrices(chunk, model, head, request.thumbnails, under)
    passes = [logits[0].softmax(-1).cpu().numpy() for logits in chunk.logits(variants, last=False)]
    intact, after = passes[0], passes[-1]

    def spelled(token: int) -> str:
        return chosen.symbols[token] if token < len(chosen.symbols) else loaded.token_text(token)

    likely = np.argsort(-np.maximum(intact[-1], after[-1]), kind="stable")[:_GUESSES]
    following = np.arange(length - 1), tokens[0, 1:]
    progress(1, "Reading the heads")
    return Reading(
        measured_on=loaded.measured_on(request, asked.about, under),
        notes=asked.notes + loaded.length_notes(task.length_of(length)),
        text=chosen.text,
        tokens=tuple(chosen.tokens),
        head=str(head),
        attention=attention,
        thumbnails=thumbnails,
        scores={list(wanted)[i]: shares[-1][i] for i in present},
        predictions=tuple(map(spelled, after.argmax(1).tolist())),
        probabilities=after[following],
        intact_probabilities=intact[following] if under else None,
        guesses=tuple(
            Guess(spelled(t), float(after[-1, t]), float(intact[-1, t])) for t in likely.tolist()
        ),
    )
