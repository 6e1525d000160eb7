"""The keys and the terms, gathered from the screens and their panes. Typing searches them all."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.strip import Strip

from ialg_tui.dialogs.base import Sheet
from ialg_tui.dialogs.form import LineInput
from ialg_tui.dialogs.search import Search, matching
from ialg_tui.keys import declared, key, key_name
from ialg_tui.screens.base import SHARED_KEYS, LabScreen, particular_keys, screen_classes
from ialg_tui.widgets.following import Follows
from ialg_tui.widgets.lines import BLUE, beside, line, wrapped

_KEY_WIDTH = 10
_CLOSING = ("q", "?")  # unless they are part of a search

type Sections = dict[str, list[Binding]]  # keys, under their headings


class _Query(LineInput):
    def check_consume_key(self, key: str, character: str | None) -> bool:
        return character not in _CLOSING and super().check_consume_key(key, character)


class Help(Search):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "close"),
        *(key(character, f"close_or_type({character!r})") for character in _CLOSING),
    ]

    def __init__(self, screen: LabScreen) -> None:
        self._about, task = screen.ABOUT, screen.lab.task
        here = [binding for _, binding in declared([*screen.in_sight(), screen])]
        self._keys = {
            "Here": [binding for binding in here if binding not in SHARED_KEYS],
            "Everywhere": [binding for binding in here if binding in SHARED_KEYS],
        }
        helps = (screen.terms(), *(region.HELP for region in screen.regions))
        self._terms = list(dict.fromkeys(filter(None, helps)))
        others = {n: kind for n, kind in screen_classes(task).items() if kind is not type(screen)}
        self._other_keys = {name.title(): particular_keys(kind) for name, kind in others.items()}
        self._other_terms = [*(kind.TERMS for kind in others.values()), *_helps(Follows)]
        write = lru_cache(1)(self._write)
        super().__init__(
            f"help: {screen.lab.state.screen.title()}",
            "arrows scroll, q or Esc closes",
            _Query(placeholder="Type to search the keys and terms of every screen"),
            Sheet("", "", lambda width: write(width, self.line.value.lstrip("/").strip())),
        )

    async def action_close_or_type(self, character: str) -> None:
        await self.catch_up()
        if self.line.value:
            self.line.insert_text_at_cursor(character)
        else:
            await self.action_close()

    def _found(self, query: str) -> tuple[Sections, list[str]]:
        sections = {
            title: matching(query, keys, lambda one: f"{key_name(one)} {one.tooltip}")
            for title, keys in (self._keys | self._other_keys).items()
        }
        terms = (part for text in (*self._terms, *self._other_terms) for part in text.split("\n"))
        return sections, matching(query, dict.fromkeys(terms), str)

    def _write(self, width: int, query: str) -> Sequence[Strip]:
        sections, paragraphs = self._found(query) if query else (self._keys, self._terms)
        half = width // 2 if width > 110 else width
        keys = [row for title, some in sections.items() for row in _section(title, some, half)]
        terms = [line(("Terms", f"bold {BLUE}"))] if paragraphs else []
        for paragraph in paragraphs:
            terms += [*wrapped(paragraph, half), line()]
        body = keys + terms if half == width else beside(keys, terms, half)
        if query:
            return body or [line("Nothing has those words.")]
        return [*wrapped(self._about, width, "bold"), line(), *body]


def _helps(kind: type[Follows]) -> Iterator[str]:
    yield kind.HELP
    for subclass in kind.__subclasses__():
        yield from _helps(subclass)


def _section(title: str, bindings: Iterable[Binding], width: int) -> list[Strip]:
    lines = []
    for binding in bindings:
        about = wrapped(binding.tooltip, width - _KEY_WIDTH - 2)
        lines += beside([line((key_name(binding), "bold"))], about, _KEY_WIDTH)
    return [line((title, f"bold {BLUE}")), *lines, line()] if lines else []
