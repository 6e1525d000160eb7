"""A new folder that appears whole, or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ialg.errors import InputError
from ialg.files import exists, writing


@contextmanager
def staged(out: Path) -> Iterator[Path]:
    """An empty folder, which becomes `out` if the block ends well."""
    with writing(out):
        if exists(out) and (not out.is_dir() or any(out.iterdir())):
            raise InputError(f"{out} already exists, and is not an empty folder. Choose another.")
        target = out.resolve()
        nearest = next(folder for folder in target.parents if folder.exists())
        with TemporaryDirectory(".tmp", ".ialg-", nearest) as scratch:
            (folder := Path(scratch, target.name)).mkdir()
            yield folder
            target.parent.mkdir(parents=True, exist_ok=True)
            folder.rename(target)
