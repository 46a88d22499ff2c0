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

from v1circuits.runtime.digests import Digest, digest_of
from v1circuits.runtime.files import atomic_write, cache_dir
from v1circuits.runtime.installation import identity

Arrays = Mapping[str, np.ndarray]

#: The most seconds of one step that a kill can lose. A shorter job never touches the disk.
INTERVAL = 20.0
_KEPT_SECONDS = 7 * 24 * 3600
_SPARE_BYTES = 2**30
_used: ContextVar[list["Checkpoint"] | None] = ContextVar("checkpoints", default=None)


@cache
def version() -> str:
    """This package's version."""
    from importlib import metadata

    return metadata.version("v1circuits")


def key_of(*parts: object) -> str | None:
    """Name a result by the content of `parts`, and by all the code that computes it.

    None means that the user's code depends on something unseen, so that nothing may be kept.
    """
    return _with_installation(digest_of(*parts))


def _with_installation(digest: Digest | None) -> str | None:
    if digest is None:
        return None
    return hashlib.sha256((digest.value + identity(digest.libraries)).encode()).hexdigest()[:32]


@contextmanager
def resumable() -> Iterator[None]:
    """Mark one job. Its checkpoints are deleted when the outermost such block ends well."""
    if _used.get() is not None:
        yield
        return
    used: list[Checkpoint] = []
    token = _used.set(used)
    try:
        yield
    finally:
        _used.reset(token)
    for checkpoint in used:
        checkpoint.discard()


class CacheEntry:
    """Arrays on one shelf of the cache, found by everything that they depend on.

    Give it the circuit itself, not its fingerprint, which leaves out the code of a user's rules
    and geometries. A cache that is full, closed or damaged costs only the time to compute again.
    """

    def __init__(self, shelf: str, *depends_on: object) -> None:
        # Taken now, since the user's code may change its own globals as it runs.
        self._digest = digest = digest_of(*depends_on)
        self._place = None if digest is None else cache_dir(False) / shelf / digest.value[:32]

    def _prefix(self) -> str:
        """Its files' prefix. Only a job that finds or keeps some has to read the installation."""
        return f"{_with_installation(self._digest)}-"

    def pieces(self, name: str = "*") -> Iterator[Arrays]:
        with suppress(OSError):
            if self._place is None or not self._place.is_dir():
                return
            for path in sorted(self._place.glob(f"{self._prefix()}{name}.npz")):
                damage = suppress(OSError, ValueError, EOFError, zipfile.BadZipFile)
                with damage, open(path, "rb") as file:
                    yield dict(np.load(file))

    def write(self, piece: str, arrays: Mapping[str, Any]) -> None:
        """Store one piece, in place of any of that name."""
        if self._place is None:
            return
        with suppress(OSError), atomic_write(self._place / f"{self._prefix()}{piece}.npz") as file:
            np.savez(file, **arrays)


class Checkpoint(CacheEntry):
    """The saved pieces of one step of a `resumable` job, which last only until it ends."""

    def __init__(self, *depends_on: object) -> None:
        super().__init__("unfinished", *depends_on)
        self._saved = time.monotonic()
        if (used := _used.get()) is not None:
            used.append(self)

    @property
    def due(self) -> bool:
        return time.monotonic() - self._saved >= INTERVAL

    def discard(self) -> None:
        if self._place is not None:
            shutil.rmtree(self._place, ignore_errors=True)

    def path(self, name: str) -> Path | None:
        """Give the place for a large file of the step's own, if there is one to be had."""
        if self._place is None:
            return None
        try:
            _make_room(self._place)
            own = self._place / f"{self._prefix()}{name}.bin"
            for stale in set(self._place.glob(f"*-{name}.bin")) - {own}:  # By other code
                stale.unlink()
            own.touch()
        except OSError:
            return None
        return own

    def save(self, **arrays: Any) -> None:
        """Add a piece."""
        self.keep(str(time.time_ns()), arrays)

    def keep(self, piece: str, arrays: Mapping[str, Any]) -> None:
        """Save a piece in place of any of that name."""
        if self._place is None:
            return
        with suppress(OSError):
            _make_room(self._place)
            needed = sum(np.asarray(array).nbytes for array in arrays.values()) + _SPARE_BYTES
            if shutil.disk_usage(self._place).free > needed:
                self.write(piece, arrays)
        self._saved = time.monotonic()

    def recall(self, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """Give the small array that was saved, or compute and save it."""
        for piece in self.pieces():
            return piece["value"]
        value = compute()
        self.save(value=value)
        return value


def _make_room(place: Path) -> None:
    """Make a step's folder, and delete those of jobs that were given up long ago."""
    place.mkdir(parents=True, exist_ok=True)
    for other in place.parent.iterdir():
        with suppress(OSError):  # Another job may have just ended.
            if time.time() - other.stat().st_mtime > _KEPT_SECONDS and other != place:
                shutil.rmtree(other, ignore_errors=True)
