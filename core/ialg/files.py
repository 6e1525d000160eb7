"""Reading the files that users bring, and writing files that are never seen half-written."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from ialg.errors import InputError

_READ: ContextVar[list[Path]] = ContextVar("read")


@contextmanager
def noting_reads() -> Iterator[list[Path]]:
    """Gives a list, which gets each file that `read_bytes` reads meanwhile."""
    token = _READ.set([])
    try:
        yield _READ.get()
    finally:
        _READ.reset(token)


def read_bytes(path: Path, limit: int) -> bytes:
    _READ.get([]).append(path)
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe
            data = b"" if size > limit else file.read(size + 1 if size else limit + 1)
            if size and len(data) > size:  # it is growing
                data += file.read(limit - size)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if max(size, len(data)) > limit:
        raise InputError(f"{path} is larger than the limit of {limit // 2**20:,} MiB.")
    return data


def read_text(path: Path, limit: int) -> str:
    data = read_bytes(path, limit)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save it as UTF-8.") from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full disk or a read-only folder into a message."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def write_atomically(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Replace `path` whole or not at all. If `durable`, that holds across a power cut too.

    A file keeps its mode and group. A link is replaced and not followed, since it may have come
    with someone else's run: `ialg.saving` writes the files that users name.
    """
    scratch = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    with writing(path):
        try:
            scratch.unlink(missing_ok=True)
            with scratch.open("xb") as file:
                _copy_permissions(path, file.fileno())
                file.write(data)
                file.flush()
                if durable:
                    os.fsync(file.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


def _copy_permissions(path: Path, descriptor: int) -> None:
    with suppress(OSError):  # a new file has none, and some file systems keep none
        old = path.lstat()
        if stat.S_ISREG(old.st_mode):
            os.fchmod(descriptor, old.st_mode & 0o777)
            os.fchown(descriptor, -1, old.st_gid)


def exists(path: Path) -> bool:
    """OSError for a name that is too long or a closed folder, where Path's says no."""
    try:
        path.stat()
    except FileNotFoundError, NotADirectoryError:
        return False
    return True


def user_path(name: str | Path) -> Path:
    """With `~` expanded. Path's own method raises on the home of a user who does not exist."""
    return Path(os.path.expanduser(name))  # noqa: PTH111
