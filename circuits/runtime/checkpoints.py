"""Keep the finished part of a long job, so that the same call goes on from where it stopped."""

import hashlib
import shutil
import time
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from v1circuits.runtime.files import atomic_write, cache_dir

Arrays = Mapping[str, np.ndarray]

#: The most seconds of one step that a kill can lose. A shorter job never touches the disk.
INTERVAL = 20.0
_KEPT_SECONDS = 7 * 24 * 3600
_SPARE_BYTES = 2**30
_used: ContextVar[set[Path] | None] = ContextVar("checkpoints", default=None)


@cache
def version() -> str:
    """This package's version."""
    from importlib import metadata

    return metadata.version("v1circuits")


def key_of(*parts: object) -> str:
    """Name a result by everything that it depends on, and by this package's version."""
    return hashlib.sha256(ascii((version(), parts)).encode()).hexdigest()[:32]


@contextmanager
def resumable() -> Iterator[None]:
    """Mark one job. Its checkpoints are deleted when the outermost such block ends well."""
    if _used.get() is not None:
        yield
        return
    folders: set[Path] = set()
    token = _used.set(folders)
    try:
        yield
    finally:
        _used.reset(token)
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


class CacheEntry:
    """Arrays on one shelf of the cache, found by everything that they depend on.

    A cache that is full, closed or damaged costs only the time to compute them again.
    """

    def __init__(self, shelf: str, *depends_on: object) -> None:
        self._folder = cache_dir(create=False) / shelf / key_of(*depends_on)

    def pieces(self) -> Iterator[Arrays]:
        with suppress(OSError):
            for path in sorted(self._folder.glob("*.npz")):
                damage = suppress(OSError, ValueError, EOFError, zipfile.BadZipFile)
                with damage, open(path, "rb") as file:
                    yield dict(np.load(file))

    def write(self, piece: str, arrays: Mapping[str, Any]) -> None:
        """Store one piece, in place of any of that name."""
        with suppress(OSError), atomic_write(self._folder / f"{piece}.npz") as file:
            np.savez(file, **arrays)


class Checkpoint(CacheEntry):
    """The saved pieces of one step of a `resumable` job, which last only until it ends."""

    def __init__(self, *depends_on: object) -> None:
        super().__init__("unfinished", *depends_on)
        self._saved = time.monotonic()
        if (used := _used.get()) is not None:
            used.add(self._folder)

    @property
    def due(self) -> bool:
        return time.monotonic() - self._saved >= INTERVAL

    def save(self, **arrays: Any) -> None:
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            for other in self._folder.parent.iterdir():
                if time.time() - other.stat().st_mtime > _KEPT_SECONDS and other != self._folder:
                    shutil.rmtree(other, ignore_errors=True)
            needed = sum(np.asarray(array).nbytes for array in arrays.values()) + _SPARE_BYTES
            if shutil.disk_usage(self._folder).free > needed:
                self.write(str(time.time_ns()), arrays)
        self._saved = time.monotonic()

    def recall(self, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """Give the small array that was saved, or compute and save it."""
        for piece in self.pieces():
            return piece["value"]
        value = compute()
        self.save(value=value)
        return value
