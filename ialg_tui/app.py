"""The app: it holds the lab, and keeps the screen in step with it."""

import asyncio
import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any
lazy import shlex

from ialg.errors import InputError
from ialg.runs.folder import Run
from ialg_tui.drawing.text import safe
from ialg_tui.lab import memory
from ialg_tui.lab.lab import Lab
from ialg_tui.lab.state import State
from ialg_tui.lab.tour import WELCOME
from ialg_tui.opening import opening
from ialg_tui.screens import SCREENS, screen_path
from ialg_tui.screens.base import LabScreen
from ialg_tui.shell import Shell
from ialg_tui.widgets.following import Following
from ialg_tui.worker.jobs import Job, stamp
lazy from ialg_tui.algebra.puzzle import PuzzleDialog
lazy from ialg_tui.help import Help
lazy from ialg_tui.palette import Palette
lazy from ialg_tui.tours import next_stop
lazy from ialg_tui.widgets.measured import Measuring

_POLL_SECONDS = 0.5
_FRAME_SECONDS = 0.2  # of the film


def _collect_garbage_again() -> None:
    gc.freeze()  # so that no collection searches the modules while a key waits
    gc.set_threshold(10_000)  # one frame makes thousands of objects that need no collecting
    gc.enable()


class LabApp(Shell, inherit_bindings=False):
    CSS_PATH = "app.tcss"
    TITLE = "ialg"

    def __init__(self, state: State, run: Run | None, *, welcome: bool = False) -> None:
        self.lab = Lab(state, run, self._changed)
        self.DEFAULT_MODE = self._mode_name()  # type: ignore[misc]
        super().__init__(state.theme)
        self.screen_names = list(SCREENS)
        self.lab.tour = WELCOME if welcome else None
        self._known_modes: set[str] = set()
        self._add_mode()
        self._following = False  # `_follow` is due
        self._remembered = state

    # Screens

    def _mode_name(self) -> str:
        """A screen is built once for each task, so it may choose its panes by the task."""
        return f"{self.lab.state.screen} of {self.lab.task}"

    def _add_mode(self) -> None:
        path = screen_path(self.lab.state.screen, self.lab.task)
        self.add_mode(self._mode_name(), lambda: resolve_name(path)())
        self._known_modes.add(self._mode_name())

    @property
    def lab_screen(self) -> LabScreen:
        screen = self.screen_stack[0]
        assert isinstance(screen, LabScreen)
        return screen

    async def show(self, screen: str) -> None:
        self.lab.change(screen=screen)
        if (mode := self._mode_name()) not in self._known_modes:
            self._add_mode()
            if not self.is_headless:  # a screen stays for good, so no collection need search it
                self.call_after_refresh(gc.freeze)
        elif isinstance(there := self.get_screen_stack(mode)[0], LabScreen):
            there.follow()  # or it shows as it was left, first
        await self.switch_mode(mode)
        await self.lab_screen.arrive()

    action_show = show

    # Following the lab

    def _changed(self) -> None:
        if not self._following:
            self._following = self.call_later(self._follow)

    async def _follow(self) -> None:
        """Draw, and tell the worker what is wanted. Keys that came in a burst share one call."""
        lab = self.lab
        if lab.wait_is_over():
            await self.release_keys()
        if len(self.screen_stack) == 1 and self.current_mode != self._mode_name():
            await self.show(lab.state.screen)
        self._following = False
        screens = [screen for screen in self.screen_stack if isinstance(screen, Following)]
        for screen in screens:
            screen.follow()
        areas = [area for screen in reversed(screens) for area in screen.in_sight()]
        awaited = [lab.pending.job] if lab.pending and lab.pending.job else []
        jobs = [job for area in areas for job in area.jobs()]
        training = lab.snapshot.state == "running" or bool(lab.trainings.alive())
        ahead = self._ahead([area for area in areas if isinstance(area, Measuring)])
        first = sorted((job.rough() for job in jobs), key=lambda job: job.n > 0)
        lab.worker.want(
            [*awaited, *first, *jobs],  # one sequence, then a few, then all
            [*(job.rough() for job in ahead), *(() if training else ahead)],
            spare_cores=training,
        )

    def _ahead(self, panes: Sequence[Measuring[Any]]) -> list[Job]:
        """The same figures at the checkpoints on either side."""
        jobs, by_job = [], {pane.now.job: pane for pane in panes if pane.jobs()}  # many share one
        for by in () if self.lab.may_fetch else (1, -1):  # only what is visited is downloaded
            for pane in by_job.values():
                with suppress(InputError):
                    jobs.append(pane.job_at(self.lab.neighbour(by)))
        return jobs

    def on_mount(self) -> None:
        if not self.is_headless:
            loop = asyncio.get_running_loop()
            loop.add_signal_handler(signal.SIGHUP, self._hang_up)
            loop.add_signal_handler(signal.SIGTERM, self.exit)
        self.call_after_refresh(self.run_worker, self._watch)
        self.call_after_refresh(self.run_worker, self._load)

    async def _load(self) -> None:
        """All that the first frame could do without."""
        self.lab.worker.warm_up()
        with self.noticing():
            await asyncio.to_thread(self.lab.load_catalog)
        self.lab.changed()
        await self.lab_screen.arrive()
        for name in SCREENS:
            await asyncio.to_thread(resolve_name, screen_path(name, self.lab.task))
        for module in ("ialg_tui.palette", "ialg_tui.help"):
            await asyncio.to_thread(resolve_name, module)
        if not self.is_headless:
            _collect_garbage_again()

    async def _watch(self) -> None:
        lab, pairs_file = self.lab, stamp("")
        while True:
            if pairs_file != (pairs_file := stamp(lab.state.pairs or "")):
                lab.changed()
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

    def action_play(self) -> None:
        lab = self.lab
        lab.playing = not lab.playing and lab.step is not None
        if lab.playing:
            if lab.step == lab.snapshot.steps[-1]:
                lab.change(step=0)
            self.run_worker(self._play(), group="film", exclusive=True)
        lab.changed()

    async def _play(self) -> None:
        """Each frame waits for its figures, so that none is skipped or late."""
        lab = self.lab
        while lab.playing:
            await asyncio.sleep(_FRAME_SECONDS)
            panes = (area for area in self.lab_screen.in_sight() if isinstance(area, Measuring))
            if lab.playing and all(p.waits or p.now.current or p.now.error for p in panes):
                lab.move(1)
                lab.playing = lab.state.step is not None

    async def action_tour(self, name: str | None = None) -> None:
        """The next stop, or the first of the named tour or of the one that suits the run."""
        if tour := next_stop(self.lab, name):
            tour.stop.arrive(self.lab)
            await self.show(tour.stop.screen or self.lab.state.screen)
            self.lab_screen.minimize()
        self.lab.tour = tour
        self.lab.changed()

    async def action_palette(self) -> None:
        await self.push_screen(Palette(self.lab_screen))

    async def action_help(self) -> None:
        await self.push_screen(Help(self.lab_screen))

    async def action_puzzle(self) -> None:
        if not self.lab.has_task("algebra"):
            raise InputError("Puzzles belong to the algebra study, which is not installed.")
        await self.push_screen(PuzzleDialog())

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
