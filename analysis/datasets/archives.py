"""Unpack a zip or tar file into the cache, and nowhere else."""

import hashlib
import os
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from v1circuits.errors import DataError, LimitError
from v1circuits.runtime.files import cache_dir

MAX_UNPACKED_BYTES = 20 * 10**9


def unpack(archive: Path) -> Path:
    """Unpack into the cache, under a digest of the archive, whole or not at all."""
    with open(archive, "rb") as file:
        folder = cache_dir() / "unpacked" / hashlib.file_digest(file, "sha256").hexdigest()[:20]
    if folder.is_dir():
        return folder
    folder.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        partial = Path(scratch, "files")
        partial.mkdir()
        try:
            _extract(archive, partial)
        except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
            raise DataError(f"{archive} is not a folder, nor a sound zip or tar file") from None
        try:
            os.rename(partial, folder)
        except OSError:
            if not folder.is_dir():  # Otherwise another process has just unpacked it.
                raise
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
