"""Write files whole or not at all, and keep finished work in the user's cache."""

import atexit
import hashlib
import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO, TypeAlias

from v1circuits.errors import DataError
from v1circuits.runtime.termination import orderly_termination, unfinished

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Give a binary file that takes the place of `path` only once it is complete."""
    target = Path(path).expanduser().resolve()  # A link keeps pointing at the new contents.
    if target.exists() and not target.is_file():
        raise DataError(f"{path} is not a plain file: give the name of a file to write")
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.part")
    with orderly_termination():
        try:
            unfinished.add(partial)
            with open(partial, "x+b") as file:
                yield file
                if not file.closed:
                    file.flush()
                    os.fsync(file.fileno())
            os.replace(partial, target)
        finally:
            partial.unlink(missing_ok=True)
            unfinished.discard(partial)


def file_digest(path: PathLike) -> str:
    """Give the SHA-256 of a file's content."""
    with open(Path(path).expanduser(), "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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


def refuse_inputs(outputs: Iterable[PathLike | None], inputs: Iterable[object]) -> None:
    """Refuse an output that is an input under any name: a path, or the file that an array maps."""
    taken = {identity: path for path in outputs if (identity := _identity(path))}
    if not taken:
        return
    for given in inputs:
        while hasattr(given, "base"):  # By duck type, so that commands start without NumPy.
            given = getattr(given, "filename", None) or given.base
        if output := taken.get(_identity(given)):
            raise DataError(f"{output} is one of the inputs: give the output another name")


def _identity(given: object) -> object:
    """What every name of a file shares, or None for what is no file."""
    if not isinstance(given, str | os.PathLike):
        return None
    path = os.path.expanduser(given)
    if not os.path.isfile(path):
        return None
    status = os.stat(path)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def cache_dir(create: bool = True) -> Path:
    """Give the folder for downloads and finished work: $V1CIRCUITS_CACHE, or the system's own.

    Where the system's own cannot be written, as in a read-only home, a temporary one stands in.
    """
    folder = preferred_cache_dir()
    if not os.environ.get("V1CIRCUITS_CACHE") and not is_writable(folder):
        folder = temporary_cache_dir()
    if create:
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def preferred_cache_dir() -> Path:
    """Give the cache's usual place, which may hold a download even if it cannot be written."""
    from platformdirs import user_cache_dir

    return Path(os.environ.get("V1CIRCUITS_CACHE") or user_cache_dir("v1circuits")).expanduser()


def is_writable(folder: Path) -> bool:
    """Whether files can be put in a folder, once it has been made."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def temporary_cache_dir() -> Path:
    """Give a folder among the system's temporary files that no other user can write to."""
    if hasattr(os, "getuid"):
        folder = Path(tempfile.gettempdir(), f"v1circuits-{os.getuid()}")
        with suppress(OSError):
            folder.mkdir(mode=0o700, exist_ok=True)
            found = folder.lstat()
            private = found.st_uid == os.getuid() and not found.st_mode & 0o077
            if private and stat.S_ISDIR(found.st_mode):
                return folder
    return _folder_until_exit()


@cache
def _folder_until_exit() -> Path:
    folder = tempfile.mkdtemp(prefix="v1circuits-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
