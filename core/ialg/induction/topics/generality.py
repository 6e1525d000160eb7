"""Argument 4: whether induction heads complete patterns that a literal lookup cannot."""

import numpy as np

from ialg.probes.accuracy import Accuracies, Eval
from ialg.probes.engine.places import Part
from ialg.probes.head_scores import INDUCTION_HEAD
from ialg.report.claim import Claim, ReportContext, Untestable, Verdict
from ialg.report.rules import scored

_SOLVED = 0.5


def _generality(context: ReportContext) -> Verdict:
    task, n = context.loaded.task, context.n(24)
    drawn = (task.test_set(name, n, task.usual_length, context.seed) for name in task.mechanisms)
    lookup = {batch.name: task.baseline(batch) or 0.0 for batch in drawn}
    name = min(lookup, key=lookup.__getitem__)
    if lookup[name] >= _SOLVED / 2:
        solved = "; ".join(f"{name} {accuracy:.2f}" for name, accuracy in lookup.items())
        raise Untestable(f"A literal lookup solves each of this task's test sets: {solved}.")
    matching = scored(context, "prefix-matching")
    heads = tuple(str(Part(*at)) for at in np.argwhere(matching.scores >= INDUCTION_HEAD).tolist())
    if not heads:
        return Verdict(False, None, "No head is an induction head.", matching)
    request = Eval(dist=name, ablate=heads, mode="mean", n=n, seed=context.seed)
    result = context.measure(request, Accuracies)
    before, after = result.results[0].intact or 0.0, result.results[0].accuracy
    detail = (
        f"On {name}, where a literal lookup scores {lookup[name]:.2f}, accuracy goes from "
        f"{before:.2f} to {after:.2f} when {', '.join(heads)} are ablated."
    )
    holds = before >= _SOLVED and after <= before / 2
    return Verdict(holds, before - after, detail, result, (matching,), "accuracy lost")


CLAIM = Claim(
    "generality",
    _generality,
    "4. The same heads complete patterns that are not literal repeats.",
    "shown by examples",
    f"on a test set where a literal lookup scores under {_SOLVED / 2}, accuracy is {_SOLVED} or "
    "more, and ablating those heads halves it",
    revised="It once counted sets that a literal lookup solves.",
)
