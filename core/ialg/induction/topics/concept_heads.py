"""Concept induction heads and token induction heads (Feucht et al. 2025).

A head is patched from a prompt that shows what followed some random tokens into one that does not.
A token head then raises the next token. A concept head raises the one after that, if the two begin
one word: it has moved the whole word.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from ialg import stats
from ialg.errors import InputError, within
from ialg.induction.topics.knockout import random_sets
from ialg.induction.words import LONG_WORDS
from ialg.options import Seed, Topic
from ialg.probes.engine.evaluation import evaluate_each
from ialg.probes.engine.interventions import ablate, patch
from ialg.probes.engine.places import Part
from ialg.probes.engine.stand_ins import SPARE
from ialg.probes.heads import head_grid
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import each, portion
from ialg.probes.repeats import Repeating
from ialg.probes.request import Request
from ialg.report.claim import Claim, ReportContext, Verdict
from ialg.results import Result
from ialg.task import Batch, Floats, Ints, Progress
from ialg.views import Bar, Bars, Table, View

NONSENSE, VERBATIM, RECASED = LISTS = ("nonsense", "words", "words, capitalised")
_CUE, _LONGEST, _LISTED = 8, 5, 5  # random tokens before a word, tokens in one, words in a list


class ConceptHeads(Request, frozen=True, kw_only=True):
    """Find the heads that copy whole words, and those that copy tokens, and ablate each kind."""

    name = "concept-heads"
    title = "Concept heads and token heads"
    topic = Topic.INDUCTION
    tasks = ("pretrained",)
    slow = True
    pretrained_defaults: ClassVar[Mapping[str, int]] = {}

    heads: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        Meta(description="Heads in each ablation. By default, a twelfth of them."),
    ] = None
    n: Annotated[int, Meta(ge=8, le=10_000, description="Prompts of each kind.")] = 64
    seed: Seed = 0

    def run(self, loaded: LoadedModel, progress: Progress) -> Routes:
        return find_routes(loaded, self, progress)


@dataclass(frozen=True, kw_only=True, repr=False)
class Routes(Result):
    concept_copying: Floats  # [layer, head]: the gain in the probability of a word's second token
    token_copying: Floats  # the gain in that of the next random token
    heads: dict[str, tuple[str, ...]]  # the best of each kind, and as many of neither
    accuracy: dict[str, dict[str, stats.Estimate]]  # by list, and then by what is ablated
    differences: dict[str, stats.Estimate]  # by list: without token heads, less without concept's

    def view(self) -> View:
        bars = tuple(
            Bar(name, e.value, e.low, e.high, series=ablated)
            for name, found in self.accuracy.items()
            for ablated, e in found.items()
        )
        rows = tuple((b.name, b.series, b.value, b.low, b.high) for b in bars)
        title = "Copying a list's last item, by the heads that are ablated"
        table = Table(title, ("list", "ablated", "accuracy", "low", "high"), rows)
        named = tuple((kind, " ".join(heads)) for kind, heads in self.heads.items())
        return self._view(
            "Concept heads and token heads",
            Table("Heads", ("kind", "heads"), named),
            Bars(title, "accuracy", bars, (0, 1), table),
            head_grid(
                "Concept copying, in percentage points", 100 * self.concept_copying, "points"
            ),
            head_grid("Token copying, in percentage points", 100 * self.token_copying, "points"),
        )


@dataclass(frozen=True, eq=False)
class Word:
    lower: Ints
    capitalised: Ints


def long_words(task: Repeating, rng: np.random.Generator) -> tuple[list[Word], list[Word]]:
    """Words of several tokens: some to find heads with, and others to test them on."""
    words = [Word(task.encode(f" {w}"), task.encode(f" {w.title()}")) for w in LONG_WORDS]
    words = [w for w in words if 2 <= len(w.lower) <= _LONGEST and w.lower[0] != w.capitalised[0]]
    if len(words) < 8 * _LISTED:
        raise InputError(
            f"This needs {8 * _LISTED} words of 2 to {_LONGEST} tokens, "
            f"and this tokenizer makes {len(words)} of the list so."
        )
    shuffled = [words[i] for i in rng.permutation(len(words))]
    return shuffled[::2], shuffled[1::2]


def _batch(name: str, rows: Sequence[Ints]) -> Batch:
    """Each row ends in its answer."""
    tokens = np.array(rows)
    return Batch(name, name, tokens[:, :-1], tokens[:, -1], np.zeros(len(rows)), drawn=True)


def cued_pairs(
    task: Repeating, rng: np.random.Generator, items: Sequence[Ints], given: int
) -> tuple[Batch, Batch]:
    """Bases, and sources `cue item, cue` that go on with `given` tokens of the item.

    In a base, other tokens and another item stand in place of the first cue and item.
    """
    bases, sources, start, newline = [], [], [task.alphabet.start], task.encode("\n")
    for item, other in zip(items, [*items[1:], items[0]], strict=True):
        shown, unrelated = rng.choice(task.alphabet.symbols, (2, _LONGEST + _CUE))
        own, another = (
            np.append(shown[len(item) :], item),
            np.append(unrelated[len(other) :], other),
        )
        again = [newline, shown[-_CUE:], item[: given + 1]]
        sources.append(np.concatenate([start, own, *again]))
        bases.append(np.concatenate([start, another, *again]))
    return _batch("bases", bases), _batch("sources", sources)


def lists(task: Repeating, rng: np.random.Generator, words: Sequence[Word], n: int) -> list[Batch]:
    """For each of LISTS: a list, and then its last items again, up to the very last one."""
    comma, newline = task.encode(","), task.encode("\n")
    rows: dict[str, list[Ints]] = {name: [] for name in LISTS}
    for i in range(n):
        # The last word's first token is the answer, and no other word may give it away.
        last = words[i % len(words)]
        unlike = [w for w in words if w.capitalised[0] != last.capitalised[0]]
        chosen = [*(unlike[j] for j in rng.permutation(len(unlike))[: 3 * _LISTED]), last]
        lower = [word.lower for word in chosen]
        nonsense = [rng.choice(task.alphabet.symbols, len(word)) for word in lower]
        upper = [word.capitalised for word in chosen]
        for name, first, again in zip(
            LISTS, (nonsense, lower, lower), (nonsense, lower, upper), strict=True
        ):
            shown = [part for item in first for part in (item, comma)][:-1]
            copied = [part for item in again[-_LISTED:-1] for part in (item, comma)]
            rows[name].append(np.concatenate([*shown, newline, *copied, again[-1][:1]]))
    # The earlier words fill each prompt to one length.
    length = min(len(row) for group in rows.values() for row in group)
    start = task.alphabet.start
    return [_batch(name, [np.append(start, row[-length:]) for row in rows[name]]) for name in LISTS]


def _gains(loaded: LoadedModel, pairs: tuple[Batch, Batch], at: int, progress: Progress) -> Floats:
    shape, (bases, sources) = loaded.model.shape, pairs
    variants = [[], *([patch(head, (at,))] for head in shape.all_heads)]
    before, *afters = evaluate_each(
        loaded.model, bases, variants, paired=sources, progress=progress
    )
    gains = [(after.probabilities - before.probabilities).mean() for after in afters]
    return np.reshape(gains, (shape.layers, shape.heads))


def find_routes(loaded: LoadedModel, request: ConceptHeads, progress: Progress) -> Routes:
    task, everyone, n = loaded.task, loaded.model.shape.all_heads, request.n
    assert isinstance(task, Repeating)
    count = max(len(everyone) // 12, 1) if request.heads is None else request.heads
    within("The number of heads", count, 1, len(everyone) // 3)
    rng = np.random.default_rng(request.seed)
    finding, testing = long_words(task, rng)
    words = [finding[i % len(finding)].lower for i in range(n)]
    nonsense = [rng.choice(task.alphabet.symbols, len(word)) for word in words]
    concept = _gains(loaded, cued_pairs(task, rng, words, 1), -2, portion(progress, 0, 0.35))
    token = _gains(loaded, cued_pairs(task, rng, nonsense, 0), -1, portion(progress, 0.35, 0.6))

    def best(scores: Floats) -> list[Part]:
        return [everyone[i] for i in np.argsort(-scores, None, "stable")[:count]]

    sets = {"concept heads": best(concept), "token heads": best(token)}
    neither = [head for head in everyone if not any(head in heads for heads in sets.values())]
    (sets["random heads"],) = random_sets(neither, count, 1, request.seed)
    variants = [[], *([ablate(head, "mean") for head in heads] for heads in sets.values())]
    accuracy, differences = {}, {}
    # Lists of their own give the means, so that a mean holds nothing of a prompt's own answer.
    for both, part in each(lists(task, rng, testing, n + SPARE), portion(progress, 0.6, 1)):
        batch = both[:n]
        found = evaluate_each(loaded.model, batch, variants, others=both[n:], progress=part)
        accuracy[batch.name] = dict(
            zip(("nothing", *sets), (e.estimate for e in found), strict=True)
        )
        differences[batch.name] = found[2] - found[1]
    about = (
        f"heads found on {n:,} prompts with {len(finding)} words of several tokens, and tested on "
        f"{n:,} lists of {len(testing)} others, seed {request.seed}"
    )
    return Routes(
        measured_on=loaded.measured_on(request, about),
        notes=(
            "A list is copied as it is, or with capitals, so that the answer's token has not "
            "occurred. An ablated head gives its mean output on such lists.",
            "The words are model-written.",
        ),
        concept_copying=concept,
        token_copying=token,
        heads={kind: tuple(map(str, heads)) for kind, heads in sets.items()},
        accuracy=accuracy,
        differences=differences,
    )


def _two_routes(context: ReportContext) -> Verdict:
    result = context.measure(ConceptHeads(n=context.n(64), seed=context.seed), Routes)
    by_meaning, by_token = result.differences[RECASED], result.differences[NONSENSE]
    detail = "Accuracy, by what is ablated. " + " ".join(
        f"On {name}: {'; '.join(f'{k} {e.value:.2f}' for k, e in result.accuracy[name].items())}."
        for name in (RECASED, NONSENSE)
    )
    holds = by_meaning.low > 0 > by_token.high
    return Verdict(holds, by_meaning, detail, result, what="the concept heads' lead on capitals")


CLAIM = Claim(
    "concept-heads",
    _two_routes,
    "4. Some heads copy whole words, and others copy tokens.",
    "Feucht et al. 2025: two routes, in models of 7 billion parameters",
    "by the paired intervals, ablating the concept heads costs more than the token heads on words "
    "that are capitalised in the copy, and less on nonsense",
    cost=20,
)
