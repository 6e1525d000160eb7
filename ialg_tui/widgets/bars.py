"""The bars that every screen has: what is open, the tabs, the tour and the keys."""

from collections.abc import Sequence

from rich.cells import cell_len
from textual import events
from textual.strip import Strip

from ialg.errors import InputError
from ialg.exports.cells import inert
from ialg_tui.keys import declared
from ialg_tui.lab.tour import STOPS
from ialg_tui.screens import SCREENS
from ialg_tui.terminal import LEAST_HEIGHT, LEAST_WIDTH
from ialg_tui.widgets.lines import BLUE, ORANGE, Part, amount, fit, line, wrapped
from ialg_tui.widgets.pane import Area


class Heading(Area):
    """The run, the step and the interventions."""

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        lab = self.lab
        on = lab.state.interventions
        name = inert(lab.name) or "no run"
        name = fit(name, min(cell_len(name), width // (4 if lab.run else 3)))
        left = line((" ialg ", "bold reverse"), (f" {name} ", "bold"), *self._place())
        right = f"{on} " if lab.name else ""
        if left.cell_length + cell_len(right) >= width:
            left = line((" ialg ", "bold reverse"), (f" {name} ", "bold"), *self._place()[:1])
            right = fit(right, min(cell_len(right), width - left.cell_length - 1))
        gap = " " * (width - left.cell_length - cell_len(right))
        return [left + line(gap, (right, f"bold {ORANGE}" if on else "dim"))]

    def _place(self) -> list[Part]:
        lab = self.lab
        if not lab.run or lab.step is None:
            return [" pretrained" * bool(lab.state.model)]
        last = lab.snapshot.steps[-1] if lab.run.manifest.imported else lab.run.config.steps
        parts: list[Part] = [f" step {lab.step:,} of {last:,}"]
        if (seen := lab.snapshot.curves.at("tokens", lab.step)) and seen[0] == lab.step:
            parts.append((f"  {amount(seen[1])} tokens", "dim"))
        if lab.pinned is not None:
            parts.append(f"  ◆ {lab.pinned:,}")
        if self.lab_app.playing:
            parts.append(("  ▶ playing", BLUE))
        elif lab.snapshot.gone:
            parts.append(("  moved or deleted", ORANGE))
        elif lab.snapshot.state == "running":
            parts.append(("  ● live" if lab.state.step is None else "  ● training", BLUE))
        return parts


class Tabs(Area):
    def _labels(self) -> list[str]:
        labels = [f" {i} {name.title()} " for i, name in enumerate(SCREENS, 1)]
        if sum(map(len, labels)) <= self.size.width:
            return labels
        return [f"{label[:6].rstrip()} " for label in labels]

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        styles = ("bold reverse" if name == self.lab.state.screen else "" for name in SCREENS)
        return [line(*zip(self._labels(), styles, strict=True))]

    def on_click(self, event: events.Click) -> None:
        x = event.x
        for name, label in zip(SCREENS, self._labels(), strict=True):
            if (x := x - len(label)) < 0:
                self.app.call_later(self.lab_app.show, name)
                break


class About(Area):
    """What the screen shows, in a line."""

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        return [line(" ", (fit(self.lab_app.lab_screen.about(), width - 1), "dim italic"))]


class KeyBar(Area):
    """As many of the keys as fit, and always the last two: help and quit."""

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        screen = self.screen
        keys = declared([screen.focused, screen] if screen.focused else [screen])
        hints = [
            line(" ", (f"{binding.key_display}", "bold"), (f" {binding.description} ", "dim"))
            for binding in sorted(keys, key=lambda binding: binding.description != "checkpoint")
            if binding.description
        ]
        while len(hints) > 2 and sum(hint.cell_length for hint in hints) > width:
            del hints[-3]
        return [Strip.join(hints)]


class TourBar(Area):
    def rows(self) -> int:
        return len(self.draw(self.screen.size.width, 0))

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        at = self.lab_app.tour_stop
        if at is None:
            return []
        try:
            text = STOPS[at].say(self.lab)
        except InputError as error:
            text = str(error)
        keys = f"[{at}/{len(STOPS) - 1}: t next, Esc leave]" if at else "Esc closes this."
        return [line(" ") + row for row in wrapped(f"{text} {keys}", width - 2, "bold")]


class TooSmall(Area):
    def draw(self, width: int, height: int) -> Sequence[Strip]:
        needs = f"{LEAST_WIDTH}x{LEAST_HEIGHT}"
        return wrapped(f"Too small: ialg needs {needs}, and has {width}x{height}. q quits.", width)
