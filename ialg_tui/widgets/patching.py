"""The regions of the Patching screen."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec import UNSET
from textual import events
from textual.strip import Strip

from ialg.probes.layout import largest
from ialg.probes.linear import ProbeScores
from ialg.probes.patching.sweep import Effects
from ialg_tui.lab.lab import Lab
from ialg_tui.widgets.accuracy import Accuracy
from ialg_tui.widgets.lines import BLUE, ORANGE, Part, fit, line, number
from ialg_tui.widgets.measured import Measured
from ialg_tui.widgets.pair import pair_lines
from ialg_tui.widgets.place_map import PlaceMap, Places
from ialg_tui.worker.jobs import Answer

_MANY_ROLES = 8  # with fewer, most positions have none
_LEAST_SCALE = 0.05  # so that noise does not look strong


def sweeps(lab: Lab) -> list[str]:
    """What a sweep can go over here. The first is the default."""
    roles = lab.role_names
    if len(roles) >= _MANY_ROLES and not lab.has_own_pairs:
        places = ["roles", "positions"]
    else:  # the user's pairs may mark spans
        places = ["positions", "roles"] if roles or lab.has_own_pairs else ["positions"]
    return [*places, "heads", *(["mlps", "neurons"] if lab.has_mlps else [])]


def swept(lab: Lab) -> str:
    return str(lab.options("patch").get("over") or sweeps(lab)[0])


class OfPatching(Measured[Effects]):
    @property
    def experiment(self) -> str:
        return "patch"

    def fixed(self) -> Mapping[str, Any]:
        return {"over": swept(self.lab), "pairs": self.lab.pairs, **self.lab.undrawn()}

    def defaults(self) -> Mapping[str, Any]:
        """Estimates, where patching each place would take minutes."""
        if swept(self.lab) == "neurons":
            return {"method": "attribution"}
        return {"method": "integrated"} if self.lab.task == "pretrained" else {}

    def leaves_patches_out(self) -> bool:
        return False  # it is where they are chosen


@lru_cache(maxsize=2)
def _effects(answer: Answer[Effects]) -> Places:
    result = answer.result
    values = np.array([one.effect for one in result.effects])
    scale = float(np.abs(np.nan_to_num(values)).max(initial=_LEAST_SCALE))
    parts = [one.part for one in result.effects]
    return Places(
        result.layers, result.columns, result.tokens, parts, values, result.value_label, scale
    )


class EffectMap(PlaceMap[Effects], OfPatching):
    TITLE = "patching"
    HELP = (
        "Each cell of the patching map is the change in the metric when that one place is taken "
        "from the source. Brackets are the cursor, and x is a patch that is switched on."
    )

    def heading(self, answer: Answer[Effects]) -> str:
        estimated = "" if answer.result.method == "exact" else ", estimated"
        return f"patching {answer.result.over}{estimated}"

    def places(self, answer: Answer[Effects]) -> Places:
        return _effects(answer)

    def is_switched(self, part: str) -> bool:
        return part in self.lab.state.interventions.patched

    def detail(self, answer: Answer[Effects], index: int) -> Sequence[Part]:
        result = answer.result
        one = result.effects[index]
        if not np.isfinite(one.effect):
            return [("  none of these pairs has it", "dim")]
        exact = "" if one.exact is None else f", exactly {number(one.exact, 0)}"
        whole = f"  the whole source: {number(result.source - result.base, 0)}"
        interval = f" ({number(one.low, 0)} to {number(one.high, 0)}, n={one.n:,})"
        return [f" {number(one.effect, 0)}", (interval, "dim"), exact, (whole, "dim")]


class HeadEffects(EffectMap):
    """Beside a sweep of the residual stream, the same for each head."""

    def fixed(self) -> Mapping[str, Any]:
        return {**super().fixed(), "over": "heads", "site": UNSET, "at": UNSET}


class LargestEffects(OfPatching):
    TITLE = "largest effects"
    LEADS = False

    def __init__(self, effects: EffectMap) -> None:
        super().__init__()
        self._map = effects
        self._listed: Sequence[str] = ()

    def on_click(self, event: events.Click) -> None:
        if (at := event.get_content_offset(self)) and at.y < len(self._listed):
            self._map.choose(self._listed[at.y])

    def draw_answer(self, answer: Answer[Effects], width: int, height: int) -> Sequence[Strip]:
        places = _effects(answer)
        listed, cursor = largest(places.values, height), self._map.cursor(places)
        self._listed = [places.parts[at] for at in listed]
        name = min(max(map(len, self._listed)) + 1, width // 2)
        lines = []
        for at in listed:
            value = float(places.values[at])
            size = round(abs(np.nan_to_num(value)) / places.scale * max(width - name - 8, 0))
            label = fit(places.parts[at], name - 1), "reverse" if at == cursor else ""
            lines.append(
                line(label, f" {number(value, 7)} ", ("▇" * size, BLUE if value > 0 else ORANGE))
            )
        return lines


class OnePair(OfPatching):
    TITLE = "one of the pairs"
    LEADS = False

    def draw_answer(self, answer: Answer[Effects], width: int, height: int) -> Sequence[Strip]:
        lines = pair_lines(*answer.result.example, width)
        if any(part.style and part.style.underline for strip in lines for part in strip):
            self.remark = self.remark or "what differs is underlined"
        return lines


class PatchedAccuracy(Accuracy):
    """On the map's own pairs, with its metric."""

    TITLE = "the bases, with the patches that are on"
    HELP = "Under the map is the accuracy on the same pairs' bases, with every patch that is on."

    @property
    def row_count(self) -> int:
        return 1

    def chosen_set(self) -> dict[str, Any]:
        return dict(self.fixed())

    def fixed(self) -> Mapping[str, Any]:
        lab = self.lab
        sweep = lab.job("patch", lab.step, {"pairs": lab.pairs, **lab.undrawn()})
        same = {name: getattr(sweep.request, name) for name in ("metric", "n", "facts", "seed")}
        own = dict.fromkeys(lab.options("eval"), UNSET)
        return own | same | lab.undrawn() | {"pairs": lab.pairs}


@lru_cache(maxsize=1)
def _probes(answer: Answer[ProbeScores]) -> Places:
    result = answer.result
    values, parts = np.array([s.accuracy for s in result.scores]), [s.part for s in result.scores]
    label, scale = (
        f"{result.value_label}, above the commonest's {number(result.majority, 0)}",
        1 - result.majority,
    )
    return Places(
        result.layers,
        result.columns,
        result.tokens,
        parts,
        values,
        label,
        scale or 1,
        result.majority,
    )


class ProbeMap(PlaceMap[ProbeScores]):
    TITLE = "linear probes"
    START = (
        "Patching shows where something is used. A linear probe shows where it can be read. "
        "With the focus here, M fits one at each place, and o chooses the label."
    )
    HELP = (
        "Each cell of the probes' map is the accuracy of a linear probe there, on sequences that "
        "it was not fitted on. Its controls are the same fit to shuffled labels, and on an "
        "untrained model."
    )

    @property
    def experiment(self) -> str:
        return "probe"

    def fixed(self) -> Mapping[str, Any]:
        over = "roles" if swept(self.lab) == "roles" else "positions"
        if {"file", "dist"} & self.lab.options("probe").keys():
            return {"over": over}
        return {"over": over, "pairs": self.lab.pairs, **self.lab.undrawn()}

    def leaves_patches_out(self) -> bool:
        return False

    def places(self, answer: Answer[ProbeScores]) -> Places:
        return _probes(answer)

    def detail(self, answer: Answer[ProbeScores], index: int) -> Sequence[Part]:
        one = answer.result.scores[index]
        controls = f"  shuffled {number(one.shuffled, 0)}, untrained {number(one.untrained, 0)}"
        return [
            f" {number(one.accuracy, 0)}",
            (f" ({number(one.low, 0)}-{number(one.high, 0)})", "dim"),
            controls,
        ]
