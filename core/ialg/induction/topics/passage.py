"""Which tokens a model gains on across the phase change."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated

import numpy as np
from msgspec import Meta

from ialg import limits, stats
from ialg.errors import InputError, within
from ialg.induction.corpus import Corpus
from ialg.induction.stream import CorpusName, held_out, losses_on
from ialg.induction.topics.phase_change import course_of
from ialg.options import INDUCTIVE, Count, Length, Seed, Topic
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import portion
from ialg.probes.request import Request
from ialg.probes.trials import mean_of_known
from ialg.results import Result
from ialg.task import Floats, Ints, Progress
from ialg.views import ShadedText, Table, View

KINDS = ("copying is right", "copying is wrong", "nothing to copy")
Step = Annotated[int, Meta(ge=0, le=limits.STEPS)]


class Passage(Request, frozen=True, kw_only=True):
    """Colour a passage by how much each token's loss fell across the phase change."""

    name = "passage"
    title = "Tokens that the phase change helps"
    topic = Topic.INDUCTION
    tasks = INDUCTIVE
    spans_training = True

    text: Annotated[
        Annotated[str, Meta(max_length=20_000)] | None,
        Meta(description="The passage to colour. By default, the first of the sequences."),
    ] = None
    before: Annotated[
        Step | None, Meta(description="By default, the last checkpoint before the window.")
    ] = None
    after: Annotated[
        Step | None, Meta(description="By default, the first checkpoint after the window.")
    ] = None
    corpus: CorpusName = None
    n: Count = 64
    facts: Length = None
    seed: Seed = 0

    def run(self, loaded: LoadedModel, progress: Progress) -> Falls:
        return measure_falls(loaded, self, progress)


@dataclass(frozen=True)
class Kind:
    name: str
    share: float  # of the tokens
    fall: stats.Estimate  # of the loss, in nats. The interval is over sequences


@dataclass(frozen=True, kw_only=True, repr=False)
class Falls(Result):
    before: int
    after: int
    tokens: tuple[str, ...]  # of the passage, after the start token
    falls: Floats  # [token], in nats
    kinds: tuple[Kind, ...]  # over all the sequences

    def view(self) -> View:
        title = f"From step {self.before:,} to step {self.after:,}"
        rows = tuple((k.name, k.share, k.fall.value, k.fall.low, k.fall.high) for k in self.kinds)
        return self._view(
            "Where the loss fell",
            ShadedText(title, self.tokens, tuple(self.falls.tolist()), "fall in the loss, in nats"),
            Table(
                "Over all the sequences, with 95% intervals",
                ("tokens where", "share", "fall", "low", "high"),
                rows,
            ),
        )


def kinds_of(tokens: Ints) -> Ints:
    """[sequence, position]: the index in KINDS of each token after the first."""
    kinds = np.empty((len(tokens), tokens.shape[1] - 1), int)
    for row, sequence in zip(kinds, tokens.tolist(), strict=True):
        followers: dict[int, set[int]] = {}
        for position, (token, following) in enumerate(pairwise(sequence)):
            seen = followers.setdefault(token, set())
            row[position] = 0 if following in seen else 1 if seen else 2
            seen.add(following)
    return kinds


def _steps(loaded: LoadedModel, request: Passage) -> tuple[int, int]:
    """Where there is no window, `after` is the subject's own step."""
    run, last = loaded.its_run(), loaded.step or 0
    steps = [step for step in run.steps() if step <= last]
    window = course_of(run, last).window if "icl_score" in run.metrics().names else None
    before, after = request.before, request.after
    if before is None:
        before = max((s for s in steps if window and s <= window.start), default=None)
    if before is None:
        raise InputError(
            f"Up to step {last:,}, {run.name} shows no phase change with a checkpoint before it. "
            "Name a step in --before."
        )
    if after is None:
        after = min((s for s in steps if window and s >= max(window.end, before + 1)), default=last)
    before, after = run.find_step(before), run.find_step(after)
    if before >= after:
        raise InputError(f"--before, step {before:,}, must be earlier than --after, {after:,}.")
    return before, after


def measure_falls(loaded: LoadedModel, request: Passage, progress: Progress) -> Falls:
    steps = _steps(loaded, request)
    corpus = None if request.corpus is None else Corpus.read(request.corpus)
    sequences = held_out(loaded, request.n, request.facts, request.seed, corpus)
    shown = sequences.tokens[:1]
    texts = tuple(map(loaded.token_text, shown[0].tolist()))
    if request.text is not None:
        (prompt,), _ = loaded.task.read_prompts([request.text], [])
        within("The number of tokens in the text", len(prompt.tokens) - 1, 1, limits.TYPED_TOKENS)
        shown, texts = prompt.tokens[None], prompt.texts

    every, passage = [], []
    for i, step in enumerate(steps):
        then = loaded.at(step)
        every.append(losses_on(then, sequences.tokens, portion(progress, i / 2, (i + 1) / 2)))
        passage.append(losses_on(then, shown)[0])
    falls, kinds = every[0] - every[1], kinds_of(sequences.tokens)

    def kind(name: str) -> Kind:
        marked = kinds == KINDS.index(name)
        counts = marked.sum(1)
        means = (falls * marked).sum(1) / np.where(counts > 0, counts, np.nan)
        return Kind(name, float(marked.mean()), mean_of_known(means))

    longest = max(sequences.tokens.shape[1], shown.shape[1]) - 1
    return Falls(
        measured_on=loaded.measured_on(request, sequences.what),
        notes=(
            "Copying is right where the token has followed the one before it already, and wrong "
            "where only other tokens have.",
            *loaded.length_notes(longest),
        ),
        before=steps[0],
        after=steps[1],
        tokens=texts[1:],
        falls=passage[0] - passage[1],
        kinds=tuple(map(kind, KINDS)),
    )
