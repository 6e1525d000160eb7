"""The tour of the induction heads, on a run or on a pretrained model."""

from ialg_tui.lab.lab import Lab
from ialg_tui.lab.tour import Stop
from ialg_tui.tours.basics import (
    LAST_STOP,
    begin,
    damage,
    go_before,
    go_to_best_head,
    ranked_heads,
    restore,
    switch_off,
    to_the_end,
)

_INDUCTIVE = 0.3  # the prefix matching from which a head counts as an induction head


def _best(lab: Lab) -> str:
    head, score = ranked_heads(lab)[0]
    found = "an induction head" if score >= _INDUCTIVE else "too little for an induction head"
    return (
        "Each cell is a head's prefix matching: its attention on the token that followed this one "
        f"before. The best is {head}, with {score:.2f}: {found}."
    )


def _switch_off_induction(lab: Lab) -> None:
    to_the_end(lab)
    ranked = ranked_heads(lab)
    switch_off(lab, [head for head, score in ranked if score >= _INDUCTIVE] or [ranked[0][0]])


def _show_matrix(lab: Lab) -> None:
    go_to_best_head(lab)
    lab.change(detail=0)


def _show_previous_token(lab: Lab) -> None:
    restore(lab)
    lab.set_options("heads", {"score": "previous-token"})
    go_to_best_head(lab)


STOPS = (
    Stop(
        "train",
        lambda lab: (
            "This model predicts the next token. An induction head lets it continue what it has "
            "seen before: after A B … A, say B. Where prefix_matching jumps, one has formed."
        ),
        begin,
        needs_checkpoints=True,
    ),
    Stop("heads", _best, begin),
    Stop(
        "sequence",
        lambda lab: (
            "Its attention on a text that repeats. Each row is a token, which looks back along "
            "the row. An induction head draws a stripe, away from the diagonal."
        ),
        _show_matrix,
    ),
    Stop(
        "sequence",
        lambda lab: (
            "The cursor ▲ is now before the phase change. Hold ] and watch for the stripe, or "
            "press p to play the training."
        ),
        lambda lab: go_before(lab, "prefix_matching"),
        needs_checkpoints=True,
    ),
    Stop("heads", damage, _switch_off_induction),
    Stop(
        "heads",
        lambda lab: (
            "Now the score is attention on the token before. Such a head tells each token what "
            "preceded it, which an induction head can match on. Space switches it off."
        ),
        _show_previous_token,
    ),
    LAST_STOP,
)
