"""The guided tour. It names no head and no figure beforehand: it measures them as it goes."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ialg.errors import InputError
from ialg.runs.folder import open_run
from ialg.runs.places import known_runs
from ialg_tui.lab.lab import Lab
from ialg_tui.lab.measurement import Measurement
from ialg_tui.lab.state import Interventions, Specimen


class Stop(NamedTuple):
    screen: str | None  # None stays where the user is
    say: Callable[[Lab], str]
    arrive: Callable[[Lab], None] = lambda lab: None


def _measured(lab: Lab, experiment: str, **fixed: Any) -> dict[str, Any]:
    measurement = Measurement().following(lab.worker, lambda: lab.job(experiment, lab.step, fixed))
    if not (measurement.answer and measurement.final):
        raise InputError(measurement.error or "One moment: the model is being measured.")
    return measurement.answer.data


def _begin(lab: Lab) -> None:
    if lab.name != "demo" and "demo" in known_runs():
        lab.open(open_run(known_runs()["demo"]))
    if lab.task != "algebra":
        raise InputError("The tour needs an algebra run. Train one on 1, or open one on 7.")
    lab.intervene(Interventions())
    lab.change(step=None, pinned=None, options={}, scores_intact=True, specimen=Specimen())


def _go_before_copying(lab: Lab) -> None:
    onset = next((o.step for o in lab.snapshot.curves.onsets if o.measure == "copy"), None)
    lab.change(step=max((onset or 0) - 1, 0))


def switch_off_copying(lab: Lab) -> None:
    """The best head, and with it the fewest that give most of the copying effect."""
    joint = _measured(lab, "heads", ablate=(), patch=None).get("joint")
    if not joint:
        raise InputError("The tour needs the score copy-effect. Press s until it shows.")
    best = max(group["effect"] for group in joint)
    heads = next((g["heads"] for g in joint if g["effect"] >= 2 / 3 * best), joint[0]["heads"])
    lab.change(head=tuple(map(int, joint[0]["heads"][0].split("."))))
    lab.intervene(Interventions(tuple(sorted(heads))))


def _damage(lab: Lab) -> str:
    copy, off = _measured(lab, "eval")["results"][0], lab.state.interventions.ablate
    if not off:
        return "Nothing is switched off now. Space switches off the head under the cursor."
    heads = " and ".join(filter(None, (", ".join(off[:-1]), off[-1])))
    return (
        f"With {heads} switched off, {copy['name']} goes from {copy['intact']:.0%} "
        f"to {copy['accuracy']:.0%}. Try others: the arrows move, and space switches."
    )


WELCOME = Stop(None, lambda lab: "New here? t takes a short tour, and ? explains any screen.")
STOPS = (
    WELCOME,
    Stop(
        "train",
        lambda lab: (
            "This model reads facts such as ab=c, whose symbols mean something new each time, "
            "and answers a last one. The lower curves are the ways to answer that it learned."
        ),
        _begin,
    ),
    Stop(
        "train",
        lambda lab: (
            "The cursor ▲ is now just before the model learned to copy an earlier fact. "
            "Press ] to step on, and watch copy in the list. Every screen follows this cursor."
        ),
        _go_before_copying,
    ),
    Stop(
        "heads",
        lambda lab: (
            "Back at the end of training. Each cell is an attention head, and its number is how "
            "much of a copied answer it carries. Next we switch off what copies."
        ),
        lambda lab: lab.change(step=None),
    ),
    Stop("heads", _damage, switch_off_copying),
    Stop(
        "sequence",
        lambda lab: (
            "The same head, on again. The numbers under the facts are where it looks from the "
            "last =. Space switches it off, d deletes a fact, and the prediction follows."
        ),
        lambda lab: lab.intervene(Interventions()),
    ),
    Stop(
        None,
        lambda lab: (
            "That is the tour. ! sets you puzzles, and n on screen 1 trains your own model."
        ),
    ),
)
