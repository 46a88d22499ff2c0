"""Write files whole or not at all, and keep finished work in the user's cache."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from v1circuits.errors import DataError

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Give a binary file that takes the place of `path` only once it is complete."""
    target = Path(path).expanduser().resolve()  # A link keeps pointing at the new contents.
    if target.exists() and not target.is_file():
        raise DataError(f"{path} is not a plain file: give the name of a file to write")
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.part")
    try:
        with open(partial, "x+b") as file:
            yield file
            if not file.closed:
                file.flush()
                os.fsync(file.fileno())
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)


def refuse_existing(paths: PathLike | Iterable[PathLike | None] | None, overwrite: bool) -> None:
    """Check, before the work starts, that each output can be written and replaces nothing."""
    if paths is None or isinstance(paths, str | os.PathLike):
        paths = [paths]
    seen = set()
    for path in filter(None, paths):
        target = Path(path).expanduser().resolve()
        if target in seen:
            raise DataError(f"two results would both be written to {path}: give them two names")
        seen.add(target)
        if target.exists() and not overwrite:
            raise DataError(f"{path} already exists: give another name, or --overwrite")
        folder = next(parent for parent in target.parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise DataError(f"{path} cannot be written: {folder} is not a folder open to you")


def cache_dir(create: bool = True) -> Path:
    """Give the folder for downloads and finished work: $V1CIRCUITS_CACHE, or the system's own."""
    from platformdirs import user_cache_dir

    folder = Path(os.environ.get("V1CIRCUITS_CACHE") or user_cache_dir("v1circuits")).expanduser()
    if create:
        folder.mkdir(parents=True, exist_ok=True)
    return folder
