"""The in-context learning score of a model, on its own kind of sequence or on any real text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from ialg import limits
from ialg.errors import InputError, within
from ialg.induction.corpus import Corpus, excerpts
from ialg.induction.score import PAPER_WINDOWS, HeldOut, windows
from ialg.induction.sources import JUMP, RandomCopies, copies
from ialg.induction.task import Induction
from ialg.model.sites import locate
from ialg.probes.engine.interventions import Intervention, take_source
from ialg.probes.engine.running import chunks
from ialg.probes.engine.stand_ins import FEW, SPARE
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import portion
from ialg.probes.repeats import SHORTEST, Repeating
from ialg.probes.trials import token_losses
from ialg.task import Floats, Ints, Progress, silent

CorpusName = Annotated[
    Annotated[str, Meta(max_length=4096, pattern=r"^[^\x00]+$")] | None,
    Meta(
        description="Real text to score on: a file, a folder, stdlib, or manual for Python's "
        "reference in English. By default, a run's held-out sequences, or random copies."
    ),
]
HoldPatterns = Annotated[
    bool, Meta(description="Hold every attention pattern as it is in the intact model.")
]


def held_out(
    loaded: LoadedModel, n: int, length: int | None, seed: int, corpus: Corpus | None = None
) -> HeldOut:
    task, paper_length = loaded.task, PAPER_WINDOWS.late.stop
    assert isinstance(task, Repeating)
    if isinstance(task, Induction):
        if corpus is None:
            return task.held_out(n, length, seed)
        length = length or task.source.score_length
    length = length or (paper_length if corpus else task.usual_length)
    within("The number of tokens in a sequence", length, SHORTEST, limits.CONTEXT)
    within("The number of tokens in a set", n * length, 1, limits.TOKENS)
    rng = np.random.default_rng([seed, 0, 1])
    drawn = f"{n:,} sequences of {length:,} tokens, seed {seed}"
    if corpus is None:
        tokens = copies(task.alphabet, rng, n, length, JUMP)
        return HeldOut(tokens, f"{drawn}: {RandomCopies.what}", windows(length))
    tokens = task.alphabet.started(excerpts(corpus.data, task.encode, rng, n, length))
    scored = PAPER_WINDOWS if length == paper_length else windows(length)
    return HeldOut(tokens, f"{drawn}: {corpus.about}", scored, paired=True)


def losses_on(loaded: LoadedModel, tokens: Ints, progress: Progress = silent) -> Floats:
    """[sequence, position]: the intact model's loss on each token after the first."""
    found = [
        token_losses(next(chunk.logits([()], last=False)), tokens[chunk.rows, 1:])
        for chunk in chunks(loaded.model, tokens[:, :-1], progress=progress)
    ]
    return np.concatenate(found)


def holding_patterns(loaded: LoadedModel, variant: Sequence[Intervention]) -> list[Intervention]:
    """The variant, with the intact queries and keys in every layer that it can reach.

    What it removes then acts only through values, MLPs and the unembedding.
    """
    for change in variant:
        if change.site.endswith(("hook_q", "hook_k", "hook_pattern")):
            raise InputError(f"{change.name} changes a pattern, and --hold-patterns holds them.")
    layers = loaded.model.shape.layers
    first = min((locate(change.site)[0] or 0 for change in variant), default=layers)
    held = [
        Intervention("a held pattern", f"blocks.{layer}.attn.hook_{route}", take_source, "paired")
        for layer in range(first, layers)
        for route in "qk"
    ]
    return [*held, *variant]


@dataclass(frozen=True, eq=False)
class Stream:
    loaded: LoadedModel
    sequences: HeldOut
    others: HeldOut  # what ablations draw on
    hold_patterns: bool

    @staticmethod
    def of(
        loaded: LoadedModel,
        n: int,
        length: int | None,
        seed: int,
        corpus: str | None = None,
        hold_patterns: bool = False,
    ) -> Stream:
        text = None if corpus is None else Corpus.read(corpus)
        sequences = others = held_out(loaded, n, length, seed, text)
        if n < SPARE:  # the mean of a small set would give each sequence back some of its own
            others = held_out(loaded, max(n, FEW), length, seed + 1, text)
        return Stream(loaded, sequences, others, hold_patterns)

    @property
    def about(self) -> str:
        held = "; attention patterns held" if self.hold_patterns else ""
        return self.sequences.about + held

    @property
    def notes(self) -> tuple[str, ...]:
        return self.loaded.length_notes(self.sequences.tokens.shape[1] - 1)

    def measure(
        self, variants: Sequence[Sequence[Intervention]], progress: Progress = silent
    ) -> tuple[Floats, Floats]:
        """Each variant's scores [variant, sequence], and its mean loss [variant, position]."""
        if self.hold_patterns:
            variants = [holding_patterns(self.loaded, variant) for variant in variants]
        terms, n = self.sequences.terms, len(self.sequences.tokens)
        scores, by_position = np.zeros((len(variants), n)), []
        ends = np.cumsum([0, *(tokens.size for tokens, _ in terms)])
        for term, (tokens, weights) in enumerate(terms):
            part = portion(progress, ends[term] / ends[-1], ends[term + 1] / ends[-1])
            inputs, answers = tokens[:, :-1], tokens[:, 1:]
            pool = None if self.others is self.sequences else self.others.terms[term][0][:, :-1]
            totals = np.zeros((len(variants), len(weights)))
            for chunk in chunks(self.loaded.model, inputs, paired=inputs, others=pool):
                for i, logits in enumerate(chunk.logits(variants, last=False)):
                    losses = token_losses(logits, answers[chunk.rows])
                    scores[i, chunk.rows] += losses @ weights
                    totals[i] += losses.sum(0)
                    done = chunk.rows.start + len(losses) * (i + 1) / len(variants)
                    part(done / n, "Measuring the loss by position")
            by_position.append(totals / n)
        return scores, by_position[0]
