"""The sequences that heads are scored on, and where in them an answer can be copied from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
lazy import torch

from ialg import stats
from ialg.errors import InputError
from ialg.probes import patterns
from ialg.probes.engine.attending import Pattern, attention_in
from ialg.probes.engine.interventions import Intervention
from ialg.probes.engine.running import Chunk, chunks, other_rows
from ialg.probes.engine.stand_ins import SPARE, needs_stand_ins
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import each
from ialg.probes.repeats import SHORTEST, Alphabet, Repeating
from ialg.probes.roles import RoleCounts
from ialg.probes.sets import Questions, QuestionSet, drawn_set, own_set
from ialg.reproduce import refuse_unused
from ialg.task import Batch, Bools, Floats, Ints, Progress, Task, silent
from ialg.tensor import Tensor

_NEVER_SEEN = "These are repeated random tokens, and this model has never seen their like."


def alphabet(task: Task) -> Alphabet:
    """In a task that is not of running text, the start token is the one that its own begin with."""
    if isinstance(task, Repeating):
        return task.alphabet
    if not task.interchangeable:
        return Alphabet(0, np.arange(1, len(task.vocabulary)))
    start = task.test_set(task.mechanisms[0], 1, task.usual_length, 0).tokens[0, 0]
    return Alphabet(int(start), np.setdiff1d(task.interchangeable, [start]))


def repeats(loaded: LoadedModel, n: int, length: int | None, seed: int) -> Batch:
    """Repeated random tokens, as many as a prompt of that length has."""
    tokens = loaded.task.tokens_in(loaded.length(length))
    if not isinstance(loaded.task, Repeating):
        tokens = max(tokens - 1, SHORTEST)
    return alphabet(loaded.task).test_set("repeat", n, tokens, seed)


def names_sequences(loaded: LoadedModel, request: Any) -> bool:
    """Whether the user chose them, by a test set, a file or pairs."""
    named = (getattr(request, option, None) for option in ("dist", "file", "pairs"))
    return any(x is not None for x in (*named, loaded.given.batch, loaded.given.pairs))


def repeats_unless_named(loaded: LoadedModel, request: Any) -> QuestionSet:
    if names_sequences(loaded, request):
        return own_set(loaded, request) or drawn_set(loaded, request, request.dist)
    refuse_unused(request, ["pure"], "narrows a test set, and --dist names none")
    batch = repeats(loaded, request.n, request.facts, request.seed)
    few = len(batch) < SPARE
    others = repeats(loaded, SPARE, request.facts, request.seed + 1) if few else None
    notes = () if isinstance(loaded.task, Repeating) else (_NEVER_SEEN,)
    return replace(QuestionSet.of([Questions(batch, others)]), notes=notes)


def ready_for(
    loaded: LoadedModel, asked: QuestionSet, under: Sequence[Intervention], seed: int
) -> QuestionSet:
    """With the stand-ins that these interventions need, and notes on the roles that they name."""
    roles = RoleCounts(loaded, under)
    roles.add(asked)
    asked = asked.for_ablation(loaded, seed) if needs_stand_ins(under) else asked
    return replace(asked, notes=(*asked.notes, *roles.require().notes()))


def by_sequence(
    loaded: LoadedModel,
    asked: QuestionSet,
    read: Callable[[Chunk, Ints], Floats],
    progress: Progress = silent,
) -> Floats:
    """[sequence, ...]: what `read` makes of each chunk and its tokens."""
    found = []
    for group, part in each(asked.groups, progress):
        found += [read(c, group.batch.tokens[c.rows]) for c in chunks_of(loaded, group, part)]
    return np.concatenate(found)


def chunks_of(loaded: LoadedModel, group: Questions, progress: Progress) -> Iterator[Chunk]:
    return chunks(
        loaded.model,
        group.batch.tokens,
        paired=None if group.paired is None else group.paired.tokens,
        others=None if group.others is None else group.others.tokens,
        spans=group.batch.spans,
        absent_roles=True,
        progress=progress,
        what="Reading the heads",
    )


def attention_on(
    loaded: LoadedModel,
    asked: QuestionSet,
    wanted: Sequence[Pattern],
    under: Sequence[Intervention] = (),
    progress: Progress = silent,
) -> Floats:
    """[sequence, pattern, layer, head], as `attention_in` gives it."""

    def read(chunk: Chunk, tokens: Ints) -> Floats:
        return attention_in(chunk, loaded.model, tokens, wanted, under)

    return by_sequence(loaded, asked, read, progress)


def mean_of_known(values: Floats) -> stats.Estimate:
    return stats.mean(values[~np.isnan(values)])


def copied_from(task: Task) -> Pattern:
    """From the last token, the places that the task says its answer is copied from."""
    return partial(_from_last, task)


def _from_last(task: Task, tokens: Ints, queries: slice = patterns.ALL) -> Bools:
    length = tokens.shape[1]
    rows = range(length)[queries]
    targets = np.zeros((len(tokens), len(rows), length), bool)
    if length - 1 in rows and task.copied_from:
        targets[:, -1] = task.role(task.copied_from, tokens)
    elif length - 1 in rows:
        targets[:, -1:] = patterns.prefix_matching(tokens, slice(-1, None))
    return targets


@dataclass(frozen=True, eq=False)
class Trials:
    """Questions whose paths are patched. Each group has its sources in `paired`."""

    asked: QuestionSet
    pattern: Pattern  # where the answer can be copied from
    everywhere: bool  # each position that has such a place is a question, and not only the last
    source: str  # what a path is taken from, in words

    @staticmethod
    def of(loaded: LoadedModel, request: Any) -> Trials:
        """By default, what the model was trained to copy: its task's first mechanism."""
        task, own = loaded.task, own_set(loaded, request)
        asked = own or drawn_set(loaded, request, request.dist)
        source = "from another sequence" if asked.groups[0].paired is None else "from the source"
        if own is None and all(group.batch.drawn for group in asked.groups):
            others = drawn_set(loaded, request, request.dist, request.seed + 1).groups
            groups = [replace(g, paired=o.batch) for g, o in zip(asked.groups, others, strict=True)]
            asked = replace(asked, groups=tuple(groups))
        elif asked.groups[0].paired is None:
            asked = asked.for_ablation(loaded, request.seed)
            asked = replace(asked, groups=tuple(map(_paired_with_stand_ins, asked.groups)))
        if not any((group.batch.answers >= 0).any() for group in asked.groups):
            raise InputError(
                f"A path's effect is on the answer, and none is given in {asked.name}."
            )
        if isinstance(task, Repeating) and own is None and asked.name == "repeat":
            return Trials(asked, patterns.prefix_matching, True, source)
        return Trials(asked, copied_from(task), False, source)


def _paired_with_stand_ins(group: Questions) -> Questions:
    pool = group.batch if group.others is None else group.others
    return replace(group, paired=pool[other_rows(group.batch.tokens, pool.tokens)])


def token_losses(logits: Tensor, answers: Ints) -> Floats:
    """In nats, in the shape of the answers. NaN where one is not known."""
    index = torch.as_tensor(answers.clip(min=0).astype(np.int64), device=logits.device)[..., None]
    losses = (logits.logsumexp(-1) - logits.gather(-1, index)[..., 0]).cpu().numpy()
    return np.where(answers < 0, np.nan, losses)
