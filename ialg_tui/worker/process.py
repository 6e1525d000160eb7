"""Starting the worker process, and talking to it without ever waiting for it."""

import asyncio
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Pipe
from queue import SimpleQueue
from threading import Thread

from ialg_tui.logs import open_log
from ialg_tui.worker.jobs import Message, Orders


class Process:
    """`receive` gets each message and its size on the event loop, and None at the death."""

    def __init__(self, receive: Callable[[Message | None, int], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._receive = receive
        self._outbox: SimpleQueue[Orders | None] = SimpleQueue()
        self._pipe, far_end = Pipe()
        with far_end, open_log("worker") as log:
            self._child = subprocess.Popen(
                # -P keeps the current folder, which may be someone's run, off the import path.
                [sys.executable, "-P", "-m", "ialg_tui.worker", str(far_end.fileno())],
                pass_fds=[far_end.fileno()],
                env={"MALLOC_ARENA_MAX": "1", **os.environ},  # or each job's thread keeps memory
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.pid = self._child.pid
        Thread(target=self._listen, daemon=True).start()

    def send(self, orders: Orders) -> None:
        self._outbox.put(orders)

    def kill(self) -> None:
        self._child.kill()

    def _speak(self) -> None:
        with suppress(OSError):
            while orders := self._outbox.get():
                if self._outbox.empty():
                    self._pipe.send(orders)

    def _listen(self) -> None:
        speaker = Thread(target=self._speak, daemon=True)
        speaker.start()
        with suppress(EOFError, OSError):
            while True:
                pickled = self._pipe.recv_bytes()
                self._deliver(pickle.loads(pickled), len(pickled))
        self._outbox.put(None)
        speaker.join()
        self._pipe.close()
        self._child.wait()
        self._deliver(None, 0)

    def _deliver(self, message: Message | None, size: int) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._receive, message, size)
