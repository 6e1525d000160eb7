"""What screens and widgets know of the app: the lab, notices, and the way to another screen."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from textual import events
from textual.widget import Widget

from ialg.errors import InputError
from ialg.exports.cells import inert
from ialg_tui.lab.lab import Lab, Pending
from ialg_tui.terminal import TerminalApp

_NEVER_HELD = ("escape", "ctrl+c", "q")


class Shell(TerminalApp):
    """A key that needs a figure which is not there yet is held, with those typed after it.

    So keys do the same whether they are typed slowly or at once.
    """

    lab: Lab
    screen_names: Sequence[str]

    def __init__(self, theme: str | None) -> None:
        super().__init__(theme)
        self._held_action: Callable[[], Awaitable[bool]] | None = None
        self._held_keys: deque[events.Key] = deque()

    async def show(self, screen: str) -> None:
        raise NotImplementedError

    def tell(self, message: str) -> None:
        self.clear_notifications()
        self.notify(inert(message), markup=False)

    def warn(self, message: str) -> None:
        self.clear_notifications()
        self.notify(inert(message), severity="warning", timeout=8, markup=False)

    @contextmanager
    def noticing(self) -> Iterator[None]:
        """Bad input gets a notice, and the app goes on."""
        try:
            yield
        except InputError as error:
            self.warn(str(error))

    async def run_action(self, *arguments: Any, **options: Any) -> bool:
        with self.noticing():
            try:
                return await super().run_action(*arguments, **options)
            except Pending as pending:
                self._held_action = partial(self.run_action, *arguments, **options)
                self.lab.wait_for(pending)
        return True

    async def on_event(self, event: events.Event) -> None:
        if self._held_action and isinstance(event, events.Key) and not event.is_forwarded:
            if event.key not in _NEVER_HELD:
                self._held_keys.append(event)
                return
            self._held_action = None
            self._held_keys.clear()
            self.lab.wait_for(None)
        await super().on_event(event)

    async def release_keys(self) -> None:
        """Try the held key again, and go on with those behind it."""
        action, self._held_action = self._held_action, None
        if action:
            self.lab.wait_for(None)
            await action()
        while self._held_keys and not self._held_action:
            await super().on_event(self._held_keys.popleft())

    async def typing_done(self, widgets: Sequence[Widget]) -> None:
        """Wait until these have taken the keys that were sent to them."""
        while any(widget.message_queue_size for widget in (self.screen, *widgets)):
            await asyncio.sleep(0)
