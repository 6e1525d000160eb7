"""The bars that every screen has: what is open, the tabs, the tour and the keys."""

from collections.abc import Callable, Sequence

from rich.cells import cell_len
from textual import events
from textual.strip import Strip

from ialg.errors import InputError
from ialg.exports.cells import inert
from ialg_tui.keys import declared
from ialg_tui.lab.lab import Pending
from ialg_tui.terminal import LEAST_HEIGHT, LEAST_WIDTH
from ialg_tui.widgets.lines import BLUE, ORANGE, Part, amount, fit, line, wrapped
from ialg_tui.widgets.pane import Area
from ialg_tui.worker.jobs import Job

_SHORT_TABS = {"mechanisms": "mech", "subspaces": "subsp", "sequence": "seq", "patching": "patch"}
_LAST_HINTS = ("find", "help", "quit")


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
            return [" pretrained" if lab.state.model else ""]
        last = lab.snapshot.steps[-1] if lab.run.manifest.imported else lab.run.config.steps
        parts: list[Part] = [f" step {lab.step:,} of {last:,}"]
        if (seen := lab.snapshot.curves.at("tokens", lab.step)) and seen[0] == lab.step:
            parts.append((f"  {amount(seen[1])} tokens", "dim"))
        if lab.pinned is not None:
            parts.append(f"  ◆ {lab.pinned:,}")
        if lab.playing:
            parts.append(("  ▶ playing", BLUE))
        elif lab.snapshot.gone:
            parts.append(("  moved or deleted", ORANGE))
        elif lab.snapshot.state == "running":
            parts.append(("  ● live" if lab.state.step is None else "  ● training", BLUE))
        return parts


class Tabs(Area):
    def _labels(self) -> list[str]:
        """As long as there is room for. The chosen one is always whole."""
        names, shown = self.shell.screen_names, self.lab.state.screen
        numbers = [*"1234567890", *" " * len(names)]
        shorter = [_SHORT_TABS.get(name, name) for name in names]
        for words, gap in (
            (names, " "),
            (shorter, " "),
            (shorter, ""),
            ([n[:3] for n in names], ""),
        ):
            labels = [
                f" {number} {name.title()} " if name == shown else f" {number} {word.title()}{gap}"
                for number, name, word in zip(numbers, names, words, strict=False)
            ]
            if sum(map(len, labels)) <= self.size.width:
                break
        return labels

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        shown = self.lab.state.screen
        styles = ("bold reverse" if name == shown else "" for name in self.shell.screen_names)
        return [line(*zip(self._labels(), styles, strict=True))]

    def on_click(self, event: events.Click) -> None:
        x = event.x
        for name, label in zip(self.shell.screen_names, self._labels(), strict=True):
            if (x := x - len(label)) < 0:
                self.app.call_later(self.shell.show, name)
                break


class About(Area):
    """What the screen shows, in a line."""

    def __init__(self, about: Callable[[], str]) -> None:
        super().__init__()
        self._about = about

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        return [line(" ", (fit(self._about(), width - 1), "dim italic"))]


class KeyBar(Area):
    """As many of the keys as fit, and always the last three."""

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        if self.lab.pending:
            return [
                line((" Your keys wait for a figure that is on its way. Esc drops them.", "bold"))
            ]
        screen = self.screen
        keys = [key for _, key in declared([screen.focused or screen, screen]) if key.description]
        keys.sort(key=lambda key: (key.description != "step", key.description in _LAST_HINTS))
        hints = [
            line(" ", (f"{key.key_display}", "bold"), (f" {key.description} ", "dim"))
            for key in keys
        ]
        while len(hints) > len(_LAST_HINTS) and sum(hint.cell_length for hint in hints) > width:
            del hints[-len(_LAST_HINTS) - 1]
        return [Strip.join(hints)]


class TourBar(Area):
    """It asks for the figures that it quotes, whether or not a pane shows them."""

    _awaited: Job | None = None

    def rows(self) -> int:
        return len(self.draw(self.app.size.width, 0))

    def jobs(self) -> Sequence[Job]:
        return [self._awaited] if self._awaited else []

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        tour, self._awaited = self.lab.tour, None
        if tour is None:
            return []
        try:
            text = tour.stop.say(self.lab)
        except InputError as error:
            text = str(error)
            self._awaited = error.job if isinstance(error, Pending) else None
        count = len(tour.stops)
        keys = f"[{tour.at + 1}/{count}: t next, Esc leave]" if count > 1 else "Esc closes this."
        return [line(" ") + row for row in wrapped(f"{text} {keys}", width - 2, "bold")]


class TooSmall(Area):
    def draw(self, width: int, height: int) -> Sequence[Strip]:
        needs = f"{LEAST_WIDTH}x{LEAST_HEIGHT}"
        return wrapped(f"Too small: ialg needs {needs}, and has {width}x{height}. q quits.", width)
