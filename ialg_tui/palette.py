"""The command palette: it finds and runs whatever the app can do."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import ClassVar, NamedTuple

from textual.binding import BindingType
from textual.dom import DOMNode

from ialg.errors import InputError
from ialg.probes.heads import head_scores
from ialg.runs.folder import open_run
from ialg.runs.places import known_runs
from ialg_tui.dialogs.form import LineInput
from ialg_tui.dialogs.search import Search, matching
from ialg_tui.keys import declared, key, key_name
from ialg_tui.lab.typed import EXAMPLES, typed_command
from ialg_tui.screens.base import LabScreen, particular_keys, screen_classes
from ialg_tui.tours import tours_for
from ialg_tui.widgets.lines import BLUE, ORANGE, fit
from ialg_tui.widgets.stock import Cell, Choices

_MOST_LISTED = 40


class Command(NamedTuple):
    kind: str
    text: str
    run: Callable[[], Awaitable[object] | None]
    key: str = ""


def _commands(screen: LabScreen) -> Iterator[Command]:
    shell, lab = screen.shell, screen.lab

    async def act(action: str, node: DOMNode | None = None, on: str | None = None) -> None:
        if on:
            await shell.show(on)
        await shell.run_action(action, node or shell.screen)

    async def go(to: str, change: Callable[[], None]) -> None:
        change()
        await shell.show(to)

    for node, one in declared([*screen.in_sight(), screen]):
        if one.action != "app.palette" and one.key not in ("up", "left", "right"):
            yield Command("action", one.tooltip, partial(act, one.action, node), key_name(one))
    for name, title in tours_for(lab).items():
        yield Command("tour", title, partial(act, f"app.tour({name!r})"))
    for name, kind in lab.offered().items():
        text = f"{name}: {(kind.__doc__ or kind.title).partition(chr(10))[0]}"
        yield Command(
            "experiment", text, partial(go, "mechanisms", partial(lab.change, experiment=name))
        )
    for name, score in head_scores(lab.task).items():
        choose = partial(lab.choose_score, name)
        yield Command("score", f"{name}: {score.about}", partial(go, "heads", choose))
    for name in lab.pair_names:
        yield Command("pairs", name, partial(lab.choose_pairs, name))
    for name, path in known_runs().items():
        yield Command("run", name, partial(lambda path: lab.open(open_run(path)), path))
    for name, other in screen_classes(lab.task).items():
        for one in particular_keys(other) if other is not type(screen) else ():
            yield Command(name, one.tooltip, partial(act, one.action, on=name), key_name(one))
    for step in lab.snapshot.steps:
        yield Command("checkpoint", f"step {step:,}", partial(lab.change, step=step))


class _Matches(Choices):
    def __init__(self, line: LineInput, commands: Sequence[Command]) -> None:
        super().__init__()
        self._line, self._commands = line, commands
        self._query: str | None = None
        self.matches: list[Command] = []
        self.fault = ""  # of a typed command

    def _search(self, query: str) -> None:
        self._query, self.fault, self.highlighted = query, "", None
        self.matches = matching(query, self._commands, lambda one: f"{one.kind} {one.text}")
        try:
            if typed := typed_command(self.lab, query):
                self.matches.insert(0, Command("typed", *typed))
        except InputError as error:
            self.fault = "" if self.matches else str(error)
        del self.matches[_MOST_LISTED:]

    def entries(self) -> Sequence[tuple[str | None, Cell]]:
        if self._line.value != self._query:
            self._search(self._line.value)
        if not self.matches:
            return [(None, (self.fault or "Nothing has those words.", ORANGE))]
        room = max(self.size.width, 40) - 20
        return [
            (
                f"{place} {self._query}",
                [
                    (fit(one.kind, 11), "dim"),
                    fit(one.text, room),
                    (f" {one.key:>6}", f"bold {BLUE}"),
                ],
            )
            for place, one in enumerate(self.matches)
        ]


class Palette(Search):
    BINDINGS: ClassVar[list[BindingType]] = [key("enter", "run")]

    def __init__(self, screen: LabScreen) -> None:
        line = LineInput(placeholder=f"Search, or type: {EXAMPLES}")
        self._matches = _Matches(line, list(_commands(screen)))
        super().__init__("find", "Enter runs it, Esc or Ctrl-C closes", line, self._matches)

    async def on_option_list_option_selected(self) -> None:
        self.app.call_later(self.app.run_action, "run", self)

    async def action_run(self) -> None:
        await self.catch_up()
        if self._matches.matches:
            command = self._matches.matches[self._matches.highlighted or 0]
            await self.action_close()
            if running := command.run():
                await running
