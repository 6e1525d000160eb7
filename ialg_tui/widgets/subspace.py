"""The regions of the Subspaces screen. They show the chosen subspace, at the cursor."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from msgspec import UNSET
from textual import events
from textual.strip import Strip

from ialg.errors import InputError
from ialg.probes.subspaces.scoring import CONTROLS, PairExample, SubspaceResult
from ialg_tui.lab.lab import Lab
from ialg_tui.widgets.lines import BLUE, ORANGE, Part, bar, fit, flowed, line, number, signed
from ialg_tui.widgets.measured import Measured
from ialg_tui.widgets.pair import pair_lines
from ialg_tui.widgets.patching import EffectMap, OfPatching, OnePair
from ialg_tui.widgets.view import ChartPane
from ialg_tui.worker.jobs import Answer, AnyAnswer, Job

_OF_A_FIT = ("kind", "site", "layer", "all_layers", "rank", "updates")
_SHORT_NAMES = {
    "none": "no patch",
    "whole": "whole vector",
    "shuffled": "shuffled fit",
}


def variable(lab: Lab) -> str | None:
    """The pairs that the next fit is for."""
    return lab.state.pairs or (lab.run and lab.run.task.variable_pairs) or lab.pairs


def fit_options(lab: Lab) -> dict[str, Any]:
    return {"patch": None, "kind": UNSET, "pairs": variable(lab), **lab.undrawn()}


def saved_options(lab: Lab) -> dict[str, Any]:
    """A saved subspace has its own pairs, site and rank, whatever the next fit is to have."""
    pairs = lab.state.pairs if lab.has_own_pairs else None
    own = dict.fromkeys(_OF_A_FIT, UNSET)
    return own | {"patch": lab.state.subspace, "pairs": pairs, **lab.undrawn()}


class SubspacePane(Measured[SubspaceResult]):
    START = "Press Enter to fit a subspace at this checkpoint."

    @property
    def experiment(self) -> str:
        return "subspace"

    @property
    def waits(self) -> bool:
        """Scoring a saved subspace is quick enough to follow the cursor. Fitting is not."""
        return self.lab.state.subspace is None

    def job_at(self, step: int | None) -> Job:
        """The fit has scored its own subspace, so that need not be done again."""
        lab = self.lab
        fitting = lab.job("subspace", step, fit_options(lab))
        outcome = lab.worker.outcome(fitting)
        fitted = getattr(outcome.result, "name", None) if isinstance(outcome, Answer) else None
        if lab.state.subspace in (None, fitted):
            return fitting
        return lab.job("subspace", step, saved_options(lab))


class Shift(SubspacePane):
    TITLE = "prediction"
    HELP = (
        "The prediction pane has the share of pairs on which the model says each answer, with "
        "the patch off and on. The bars show the side that is switched on now."
    )

    def draw_answer(
        self, answer: Answer[SubspaceResult], width: int, height: int
    ) -> Sequence[Strip]:
        off, on = asdict(answer.result.off), asdict(answer.result.on)
        patched = self.lab.state.interventions.patch == answer.result.name
        styles = ("dim", "bold") if patched else ("bold", "dim")
        room = max(width - 31, 0)
        rows = {
            "base_answer": "base's answer",
            "target": "target",
            "source_answer": "source's",
            "base_probability": "p(base's)",
            "target_probability": "p(target)",
        }
        state = fit(f"patch {'ON' if patched else 'off'}", 14 + room)
        top = ((state, f"bold {ORANGE}" if patched else "bold"), ("  off", styles[0]))
        return [
            line(*top, ("   on", styles[1]), (" change", "dim")),
            *(
                line(
                    fit(label, 14),
                    *bar((on if patched else off)[field], room),
                    (number(off[field]), styles[0]),
                    (number(on[field]), styles[1]),
                    signed(on[field] - off[field], 7),
                )
                for field, label in rows.items()
            ),
        ]


class Controls(SubspacePane):
    TITLE = "says the target"
    HELP = (
        "The controls are scored like the fit: by how often the model says the target. They are "
        f"{', '.join(CONTROLS.values())}. A fit means something only where it stands above them."
    )
    START = "The fit will stand here beside its controls."
    LEADS = False

    def draw_answer(
        self, answer: Answer[SubspaceResult], width: int, height: int
    ) -> Sequence[Strip]:
        result, pinned = answer.result, self.pinned.current
        intervals = {**result.control_intervals, "fitted": (result.low, result.high)}
        now = {"fitted": result.accuracy, **result.controls}
        then = {"fitted": pinned.result.accuracy, **pinned.result.controls} if pinned else {}
        names, room = (CONTROLS, 28) if width > 70 else (_SHORT_NAMES, 13)
        bar_width = max(width - room - 15 - (7 if then else 0), 0)
        self.remark = "  ".join(filter(None, (self.remark, f"┊ chance {number(result.chance, 0)}")))
        lines = [
            line(
                (fit(names.get(name, name), room), "bold" if name == "fitted" else ""),
                *bar(value, bar_width, marks=[(result.chance, "┊")]),
                (number(value), "bold"),
                (f"{'-'.join(number(end, 0) for end in intervals[name]):>10}", "dim"),
                f" ◆{number(then.get(name))}" if then else "",
            )
            for name, value in now.items()
        ]
        if answer.partial:
            lines.append(line(fit(names.get("untrained", "untrained"), room), ("to come", "dim")))
        return lines


def _said(pair: PairExample) -> list[Part]:
    hit = (
        (", the target", f"bold {BLUE}")
        if pair.on == pair.target
        else (f", not the target {pair.target}", ORANGE)
    )
    return ["The model says ", (pair.off, "bold"), ", and with the patch ", (pair.on, "bold"), hit]


class Pair(SubspacePane):
    TITLE = "one pair"
    START = (
        "If a few directions inside the model hold what differs within a pair, then copying them "
        "from one sequence (the source) into the other (the base) should make the model say a "
        "known target. A fit searches for such directions."
    )
    LEADS = False

    def place(self, answer: Answer[SubspaceResult]) -> int:
        return self.lab.state.pair % len(answer.result.examples)

    def heading(self, answer: Answer[SubspaceResult]) -> str:
        return f"pair {self.place(answer) + 1} of {len(answer.result.examples)}"

    def explanation(self, kind: str, pair: PairExample, width: int) -> Sequence[Strip]:
        """Why the target is the target, where the task can say."""
        return []

    def draw_answer(
        self, answer: Answer[SubspaceResult], width: int, height: int
    ) -> Sequence[Strip]:
        pair = answer.result.examples[self.place(answer)]
        return [
            *self.explanation(answer.result.kind, pair, width),
            *flowed(_said(pair), width),
            *([line()] if height > 10 else []),
            *pair_lines(pair.base, pair.source, width),
            *self.provenance(answer, width),
        ]


class PairList(Pair):
    TITLE = "the first pairs"
    START = ""
    HEADINGS = 1

    def heading(self, answer: Answer[SubspaceResult]) -> str:
        return self.TITLE

    def on_click(self, event: events.Click) -> None:
        if (at := event.get_content_offset(self)) and at.y:
            self.lab.change(pair=at.y - 1 + self.top)

    def draw_answer(
        self, answer: Answer[SubspaceResult], width: int, height: int
    ) -> Sequence[Strip]:
        self.keep_in_view(chosen := self.place(answer), chosen)
        lines = [line(("pair  target    patch off patch on", "dim"))]
        for place, pair in enumerate(answer.result.examples):
            hit = ("the target", BLUE) if pair.on == pair.target else ("missed", ORANGE)
            tokens = (fit(token, 10) for token in (pair.target, pair.off, pair.on))
            lines.append(
                line((f"{place + 1:>4}", "reverse" if place == chosen else ""), "  ", *tokens, hit)
            )
        return lines


class OfNextFit(OfPatching):
    """Until there is a fit: where its pairs differ in the model, which is where to fit."""

    def fixed(self) -> Mapping[str, Any]:
        return {**super().fixed(), "pairs": variable(self.lab)}


class WhereToFit(OfNextFit, EffectMap, can_focus=False):
    HELP = (
        "Before a fit, the map shows what patching the whole vector does at each place. "
        "Fit where that is large: o sets the layer and the site."
    )


class PairToFit(OfNextFit, OnePair, can_focus=False):
    pass


class SubspaceHistory(ChartPane):
    TITLE = "over training"
    START = "Press a to score the chosen subspace at checkpoints through training."

    @property
    def experiment(self) -> str:
        return "subspace-history"

    def heading(self, answer: AnyAnswer) -> str:
        return "this subspace over training"

    def fixed(self) -> Mapping[str, Any]:
        if self.lab.state.subspace is None:
            raise InputError("Once a subspace is fitted, a follows it through training.")
        return saved_options(self.lab) | ({} if self.lab.has_own_pairs else {"n": 256})
