"""The tour of an algebra run."""

from ialg.probes.heads import HeadScores
from ialg_tui.lab.lab import Lab
from ialg_tui.lab.state import INTACT
from ialg_tui.lab.tour import Stop
from ialg_tui.tours.basics import (
    begin,
    damage,
    go_before,
    go_to_best_head,
    ranked_heads,
    restore,
    switch_off,
    to_the_end,
)


def _show_best_head(lab: Lab) -> None:
    to_the_end(lab)
    go_to_best_head(lab)


def switch_off_copying(lab: Lab) -> None:
    """The best head, and with it the fewest that give most of the effect."""
    joint = lab.result("heads", HeadScores, **INTACT).joint
    most = max((group.effect for group in joint), default=0)
    enough = (group.heads for group in joint if group.effect >= 2 / 3 * most)
    switch_off(lab, next(enough, [ranked_heads(lab)[0][0]]))


STOPS = (
    Stop(
        "train",
        lambda lab: (
            "This model reads facts such as ab=c, whose symbols mean something new each time, "
            "and answers a last one. The lower curves are the ways to answer that it learned."
        ),
        begin,
    ),
    Stop(
        "train",
        lambda lab: (
            "The cursor ▲ is now just before the model learned to copy an earlier fact. "
            "Press ] to step on, and watch copy in the list. Every screen follows this cursor."
        ),
        lambda lab: go_before(lab, "copy"),
    ),
    Stop(
        "heads",
        lambda lab: (
            "Back at the end of training. Each cell is an attention head, and its number is how "
            "much of a copied answer it carries. Next we switch off what copies."
        ),
        _show_best_head,
    ),
    Stop("heads", damage, switch_off_copying),
    Stop(
        "sequence",
        lambda lab: (
            "Every head is on again. The numbers under the facts are where this one looks from "
            "the last =. Space switches it off, d deletes a fact, and the prediction follows."
        ),
        restore,
    ),
    Stop(
        None,
        lambda lab: (
            "That is the tour. : finds the other tours, ! sets you puzzles, and n trains your "
            "own model."
        ),
    ),
)
