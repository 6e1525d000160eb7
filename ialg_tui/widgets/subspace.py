"""The regions of the Subspaces screen. They show the chosen saved subspace, at the cursor."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from msgspec.structs import fields
from textual.strip import Strip

from ialg.probes.subspaces.scoring import Subspace, SubspaceResult
from ialg_tui.algebra.rows import side_by_side
from ialg_tui.widgets.lines import ORANGE, bar, fit, line, number, signed, wrapped
from ialg_tui.widgets.measured import Measured
from ialg_tui.worker.jobs import Answer

_OF_A_FIT = ("kind", "layer", "all_layers", "rank", "updates")
_CONTROLS = {
    "none": "no patch",
    "whole": "whole vector",
    "random": "random",
    "shuffled": "shuffled fit",
    "untrained": "untrained",
}


class SubspacePane(Measured[SubspaceResult]):
    START = "Press Enter to fit a subspace at this checkpoint."

    @property
    def experiment(self) -> str:
        return "subspace"

    @property
    def waits(self) -> bool:
        """Scoring a saved subspace is quick enough to follow the cursor. Fitting is not."""
        return self.lab.state.subspace is None

    def fixed(self) -> Mapping[str, Any]:
        """A saved subspace has its own kind, layer and rank, whatever the next fit is to have."""
        own = {field.name: field.default for field in fields(Subspace) if field.name in _OF_A_FIT}
        return {"patch": None} if self.waits else {**own, "patch": self.lab.state.subspace}


class Shift(SubspacePane):
    TITLE = "prediction"
    HELP = (
        "The prediction pane has the share of pairs on which the model says each symbol, with "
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
    TITLE = "controls"
    HELP = (
        "The controls are scored like the fit: by how often the model says the target. They are "
        "no patch, a swap of the whole vector, a random subspace, a fit to shuffled targets and "
        "a fit on an untrained model. A fit means something only where it stands above them all."
    )
    START = "The fit will stand here beside five controls, which should all fail."
    LEADS = False

    def draw_answer(
        self, answer: Answer[SubspaceResult], width: int, height: int
    ) -> Sequence[Strip]:
        data, pinned = answer.result, self.pinned.current
        intervals = {**data.control_intervals, "fitted": (data.low, data.high)}
        now, then = (
            {"fitted": found.result.accuracy, **found.result.controls} if found else {}
            for found in (answer, pinned)
        )
        self.remark = self.remark or f"chance {number(data.chance, 0)}"
        return [
            line(
                (fit(_CONTROLS.get(name, name), 13), "bold" * (name == "fitted")),
                *bar(value, max(width - 28 - 7 * bool(then), 0)),
                (number(value), "bold"),
                (f"{'-'.join(number(end, 0) for end in intervals[name]):>10}", "dim"),
                f" ◆{number(then[name])}" if then else "",
            )
            for name, value in now.items()
        ]


class Pair(SubspacePane):
    TITLE = "one pair"
    HELP = "The pair is the first that was scored. l opens it on screen 5."
    START = (
        "If a few directions inside the model hold the set of possible answers, then copying them "
        "from one sequence (the source) into another (the base) should make the model say a "
        "symbol that answers neither: the target. A fit searches for such directions."
    )
    LEADS = False

    def draw_answer(
        self, answer: Answer[SubspaceResult], width: int, height: int
    ) -> Sequence[Strip]:
        pair = answer.result.example
        said = line(
            *("target ", (pair.target, "bold")),
            *("   the model says ", (pair.off, "bold"), " with the patch off, and "),
            *((pair.on, "bold"), " with it on"),
        )
        lines = [said, *side_by_side(pair.base, pair.source, width)]
        lines += wrapped(answer.view.measured_on, width, "dim")
        for note in answer.view.notes:
            lines += wrapped(note, width, ORANGE)
        return lines
