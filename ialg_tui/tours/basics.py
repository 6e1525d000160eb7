"""The tour that suits any task, and what the others share with it."""

from collections.abc import Sequence

import numpy as np

from ialg.probes.accuracy import Accuracies
from ialg.probes.heads import HeadScores
from ialg_tui.lab.lab import Lab
from ialg_tui.lab.state import INTACT, Interventions, TypedPrompt
from ialg_tui.lab.tour import Stop

_RISEN = 0.15  # the share of its whole rise that a curve can make by noise


def begin(lab: Lab) -> None:
    restore(lab)
    lab.change(step=None, pinned=None, options={}, scores_intact=True, over_training=False)
    lab.change(prompt=TypedPrompt(), query=None, key=None)


def restore(lab: Lab) -> None:
    lab.intervene(Interventions())


def to_the_end(lab: Lab) -> None:
    lab.change(step=None)


def go_before(lab: Lab, measure: str) -> None:
    """To the last checkpoint before a skill starts to rise. By its onset it is halfway up."""
    curves, step = lab.curves(), 0
    if onset := next((onset for onset in curves.onsets if onset.measure == measure), None):
        steps, values = curves.series[measure]
        low = values <= values[0] + _RISEN * (onset.final - values[0])
        step = int(steps[low & (steps < (onset.step or 0))].max(initial=0))
    lab.change(step=step)


def ranked_heads(lab: Lab) -> list[tuple[str, float]]:
    """By the score on the grid, the best first."""
    scores = np.nan_to_num(lab.result("heads", HeadScores, **INTACT).scores, nan=-np.inf)
    heads = [(f"{layer}.{head}", float(score)) for (layer, head), score in np.ndenumerate(scores)]
    return sorted(heads, key=lambda pair: -pair[1])


def go_to_head(lab: Lab, head: str) -> None:
    lab.change(head=tuple(map(int, head.split("."))))


def go_to_best_head(lab: Lab) -> None:
    go_to_head(lab, ranked_heads(lab)[0][0])


def switch_off(lab: Lab, heads: Sequence[str]) -> None:
    """And put the cursor on the first."""
    go_to_head(lab, heads[0])
    lab.intervene(Interventions(tuple(sorted(heads))))


def damage(lab: Lab) -> str:
    if not (off := lab.state.interventions.ablate):
        return "Nothing is switched off now. Space switches off the head under the cursor."
    first = lab.result("eval", Accuracies).results[0]
    heads = " and ".join(filter(None, (", ".join(off[:-1]), off[-1])))
    return (
        f"With {heads} switched off, {first.name} goes from {first.intact:.0%} "
        f"to {first.accuracy:.0%}. Try others: the arrows move, and space switches."
    )


LAST_STOP = Stop(
    None, lambda lab: "That is the tour. : finds the other tours, and n trains your own model."
)
STOPS = (
    Stop(
        "train",
        lambda lab: (
            "The curves are what the trainer tracked. [ and ] move the cursor ▲ from one "
            "checkpoint to the next, and every screen follows it."
        ),
        begin,
        needs_checkpoints=True,
    ),
    Stop(
        "heads",
        lambda lab: "Each cell is an attention head, with a score. Next we switch off the best.",
        begin,
    ),
    Stop("heads", damage, lambda lab: switch_off(lab, [ranked_heads(lab)[0][0]])),
    Stop(
        "sequence",
        lambda lab: "The same head, on again, and where it looks. h goes to the next head.",
        restore,
    ),
    LAST_STOP,
)
