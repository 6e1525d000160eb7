"""Keeping two trainers out of one folder, and telling readers whether one is at work.

`flock` does both, and the system frees it however the process ends. Some clusters' file systems
lack it. There a trainer makes a lease, a file that it touches every few seconds.
"""

import fcntl
import os
import platform
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from ialg.errors import InputError
from ialg.files import writing

LOCK = "trainer.lock"
LEASE = "trainer.lease"
LEASE_SECONDS = 300  # longer than a network file system caches a file's time, or clocks differ
_RENEW_SECONDS = 10


def is_locked(folder: Path) -> bool:
    try:
        with (folder / LOCK).open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        pass
    return any(map(_alive, _leases(folder).values()))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the folder's only writer."""
    with writing(folder):
        lock = (folder / LOCK).open("ab")
    with lock:
        lease: AbstractContextManager[None] = nullcontext()
        for _ in range(20):  # a reader that asks for the run's state holds it for a moment
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.05)
                continue
            except OSError:
                lease = _leased(folder)
            break
        else:
            raise _busy(folder)
        if any(map(_alive, _leases(folder).values())):
            raise _busy(folder, leased=True)
        with lease:
            yield


@contextmanager
def _leased(folder: Path) -> Iterator[None]:
    # Leases are numbered, so of two trainers that find the same dead one, only one makes the next.
    earlier = _leases(folder)
    if any(map(_alive, earlier.values())):
        raise _busy(folder, leased=True)
    lease, released = folder / f"{LEASE}.{max(earlier, default=0) + 1}", threading.Event()
    with writing(folder):
        try:
            with lease.open("x") as file:
                file.write(f"{os.getpid()} {platform.node()}")
        except FileExistsError:
            raise _busy(folder, leased=True) from None

    def renew() -> None:
        while not released.wait(_RENEW_SECONDS):
            with suppress(OSError):
                os.utime(lease)

    threading.Thread(target=renew, daemon=True).start()
    try:
        yield
    finally:
        released.set()
        for path in (*earlier.values(), lease):
            with suppress(OSError):
                path.unlink()


def _leases(folder: Path) -> dict[int, Path]:
    found = folder.glob(f"{LEASE}.*")
    return {int(path.suffix[1:]): path for path in found if path.suffix[1:].isdecimal()}


def _alive(lease: Path) -> bool:
    try:
        if time.time() - lease.stat().st_mtime > LEASE_SECONDS:
            return False
        process, _, machine = lease.read_text(errors="replace")[:1000].partition(" ")
        if machine == platform.node():
            os.kill(int(process), 0)  # signal 0 only asks whether it exists
    except FileNotFoundError, ProcessLookupError:
        return False
    except OSError, ValueError, OverflowError:
        pass  # another user's process, or a lease that is still being written
    return True


def _busy(folder: Path, *, leased: bool = False) -> InputError:
    wait = f" If it has died, its lease ends within {LEASE_SECONDS // 60} minutes."
    return InputError(f"Another trainer is writing to {folder}.{wait if leased else ''}")
