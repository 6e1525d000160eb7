"""The app: it holds the lab, and keeps the screen in step with it."""

import asyncio
import gc
import os
import shlex
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pkgutil import resolve_name
from typing import Any, ClassVar, cast

from textual.widget import Widget

from ialg.errors import InputError
from ialg.exports.cells import inert
from ialg.runs.folder import Run
from ialg_tui.drawing.text import safe
from ialg_tui.lab import memory
from ialg_tui.lab.lab import Lab
from ialg_tui.lab.opening import opening
from ialg_tui.lab.state import State
from ialg_tui.lab.tour import STOPS
from ialg_tui.screens import SCREENS
from ialg_tui.screens.base import LabScreen
from ialg_tui.screens.following import Following
from ialg_tui.terminal import TerminalApp
from ialg_tui.widgets.measured import Measured
from ialg_tui.worker.jobs import Job

_POLL_SECONDS = 0.5
_FRAME_SECONDS = 0.2  # of the film


def _make_screen(path: str) -> LabScreen:
    screen: LabScreen = resolve_name(path)()
    return screen


def _collect_garbage_again() -> None:
    gc.freeze()  # so that no collection searches the modules while a key waits
    gc.enable()


class LabApp(TerminalApp, inherit_bindings=False):
    CSS_PATH = "app.tcss"
    TITLE = "ialg"
    MODES: ClassVar = {name: partial(_make_screen, path) for name, path in SCREENS.items()}

    def __init__(self, state: State, run: Run | None, *, welcome: bool = False) -> None:
        self.DEFAULT_MODE = state.screen  # type: ignore[misc]
        super().__init__(state.theme)
        self.lab = Lab(state, run, self._changed)
        self.playing = False
        self.tour_stop: int | None = 0 if welcome else None
        self._following = False  # `_follow` is due
        self._remembered = state

    @property
    def lab_screen(self) -> LabScreen:
        screen = self.screen_stack[0]
        assert isinstance(screen, LabScreen)
        return screen

    # Notices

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
            return await super().run_action(*arguments, **options)
        return True

    async def typing_done(self, widgets: Sequence[Widget]) -> None:
        """Wait until these have taken the keys that were sent to them."""
        while any(widget.message_queue_size for widget in (self.screen, *widgets)):
            await asyncio.sleep(0)

    # Following the lab

    def _changed(self) -> None:
        if not self._following:
            self._following = self.call_later(self._follow)

    def _follow(self) -> None:
        """Draw, and tell the worker what is wanted. Keys that came in a burst share one call."""
        self._following = False
        screens = [screen for screen in self.screen_stack if isinstance(screen, Following)]
        for screen in screens:
            screen.follow()
        areas = [area for screen in reversed(screens) for area in screen.in_sight()]
        jobs = [job for area in areas for job in area.jobs()]
        training = self.lab.snapshot.state == "running" or bool(self.lab.trainings.alive())
        ahead = self._ahead([area for area in areas if isinstance(area, Measured)])
        first = sorted((job.rough() for job in jobs), key=lambda job: hasattr(job.request, "n"))
        self.lab.worker.want(
            [*first, *jobs],  # one sequence, then a few, then all
            [*(job.rough() for job in ahead), *(() if training else ahead)],
            spare_cores=training,
        )

    def _ahead(self, panes: Sequence[Measured]) -> list[Job]:
        with suppress(InputError):
            steps = (self.lab.neighbour(by) for by in (1, -1))
            return [pane.job_at(step) for step in steps for pane in panes if not pane.waits]
        return []

    def on_mount(self) -> None:
        if not self.is_headless:
            loop = asyncio.get_running_loop()
            loop.add_signal_handler(signal.SIGHUP, self._hang_up)
            loop.add_signal_handler(signal.SIGTERM, self.exit)
            self.call_after_refresh(_collect_garbage_again)
        self.call_after_refresh(self.run_worker, self._watch)

    async def _watch(self) -> None:
        lab = self.lab
        self.set_timer(0.5, lab.worker.warm_up)
        while True:
            if lab.follower is not None and await asyncio.to_thread(lab.follower.poll):
                lab.changed()
            for news in lab.trainings.news():
                self._hear(news)
            if lab.state != self._remembered:
                self._remembered = lab.state
                await asyncio.to_thread(memory.remember, lab.state)
            if not self.is_headless and not os.isatty(0):  # it went without a SIGHUP
                self._hang_up()
            if not lab.snapshot.loading:
                await asyncio.sleep(_POLL_SECONDS)

    def _hear(self, news: Run | str) -> None:
        if isinstance(news, str):
            self.warn(news)
        elif news.reference != self.lab.state.run:
            self.lab.open(news)
        self.lab.changed()

    def on_unmount(self) -> None:
        self.lab.worker.close()
        memory.remember(self.lab.state)

    def _hang_up(self) -> None:
        """There is no terminal left to restore, and writing to it would block for ever."""
        self.on_unmount()
        os._exit(128 + signal.SIGHUP)

    # Actions

    async def show(self, screen: str) -> None:
        self.lab.change(screen=screen)
        for there in self._screen_stacks.get(screen, [])[:1]:  # or it shows as it was left, first
            cast(LabScreen, there).follow()
        await self.switch_mode(screen)

    action_show = show

    def action_play(self) -> None:
        self.playing = not self.playing and self.lab.step is not None
        if self.playing:
            if self.lab.step == self.lab.snapshot.steps[-1]:
                self.lab.change(step=0)
            self.run_worker(self._play(), group="film", exclusive=True)
        self.lab.changed()

    async def _play(self) -> None:
        """Each frame waits for its figures, so that none is skipped or late."""
        while self.playing:
            await asyncio.sleep(_FRAME_SECONDS)
            panes = (area for area in self.lab_screen.in_sight() if isinstance(area, Measured))
            if self.playing and all(p.waits or p.now.current or p.now.error for p in panes):
                self.lab.move(1)
                self.playing = self.lab.state.step is not None

    async def action_tour(self) -> None:
        at = (self.tour_stop or 0) + 1
        if at < len(STOPS):
            STOPS[at].arrive(self.lab)
            await self.show(STOPS[at].screen or self.lab.state.screen)
        self.tour_stop = at if at < len(STOPS) else None
        self.lab.changed()

    def farewell(self) -> list[str]:
        """What is still training, and how to get back to it."""
        paths, run = self.lab.trainings.alive(), self.lab.run
        if run and run.path not in paths and run.state() == "running":
            paths.append(run.path)
        return [
            f"{path.name} is still training. To watch it: ialg open {shlex.quote(str(path))}"
            for path in paths
        ]


def run_app(runs: list[str], step: int | None, model: str | None) -> None:
    last = memory.last_state()
    app = LabApp(*opening(runs, step, model, last), welcome=last is None)
    sys.setswitchinterval(0.001)  # so that a key does not wait for a thread that is drawing
    app.run()
    for message in app.farewell():
        print(safe(message))
    if app.return_code:
        sys.exit(app.return_code)
