"""Unpack a zip or tar file into the cache, and nowhere else."""

import hashlib
import os
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath

from v1circuits.errors import DataError, LimitError
from v1circuits.runtime.files import (
    atomic_write,
    cache_dir,
    file_digest,
    is_writable,
    temporary_cache_dir,
)
from v1circuits.runtime.installation import source
from v1circuits.runtime.termination import orderly_termination

MAX_UNPACKED_BYTES = 20 * 10**9


def unpack(archive: Path) -> Path:
    """Unpack into the cache, under a digest of the archive, whole or not at all.

    A copy is used again only while it holds what was unpacked: scratch space loses old files.
    """
    name = file_digest(archive)[:20]
    folder = cache_dir(create=False) / "unpacked" / name
    if _is_sealed(folder):
        return folder
    if is_writable(folder.parent):
        return _unpack_to(archive, folder)
    folder = temporary_cache_dir() / "unpacked" / name
    return folder if _is_sealed(folder) else _unpack_to(archive, folder)


def _seal(folder: Path) -> bytes:
    """A digest of the files below a folder, and of the code that unpacks."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    contents = [(path.relative_to(folder).as_posix(), file_digest(path)) for path in files]
    return hashlib.sha256(ascii((source().digest, contents)).encode()).digest()


def _is_sealed(folder: Path) -> bool:
    try:
        return folder.with_suffix(".seal").read_bytes() == _seal(folder) and folder.is_dir()
    except OSError:
        return False


def _unpack_to(archive: Path, folder: Path) -> Path:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (
        orderly_termination(),
        tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch,
    ):
        partial = Path(scratch, "files")
        partial.mkdir()
        try:
            _extract(archive, partial)
        except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
            raise DataError(f"{archive} is not a folder, nor a sound zip or tar file") from None
        seal = _seal(partial)
        # A sound copy stays where it is, since another process may be reading it.
        with suppress(FileNotFoundError):
            if folder.is_dir() and _seal(folder) != seal:
                os.rename(folder, Path(scratch, "stale"))
        try:
            os.rename(partial, folder)
        except OSError:
            if not folder.is_dir():  # Otherwise another process has just unpacked it.
                raise
    with atomic_write(folder.with_suffix(".seal")) as file:
        file.write(seal)
    return folder


def _extract(archive: Path, folder: Path) -> None:
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            _check_members(archive, ((m.filename, m.file_size, True) for m in zipped.infolist()))
            zipped.extractall(folder)
    else:
        with tarfile.open(archive) as tar:
            _check_members(archive, ((m.name, m.size, m.isfile() or m.isdir()) for m in tar))
            tar.extractall(folder, filter="data")


def _check_members(archive: Path, members: Iterable[tuple[str, int, bool]]) -> None:
    total = 0
    for name, size, plain in members:
        path = PurePosixPath(name.replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts:
            raise DataError(f"{archive} is refused: its member {name!r} points outside its folder")
        if not plain:
            raise DataError(f"{archive} is refused: its member {name!r} is a link or a device")
        total += size
        if total > MAX_UNPACKED_BYTES:
            raise LimitError(
                f"{archive} unpacks past the limit of {MAX_UNPACKED_BYTES / 1e9:g} GB: "
                "unpack it yourself and give the folder"
            )
