"""Rows of features on disk."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from v1circuits.errors import LimitError
from v1circuits.runtime.files import cache_dir, is_writable


def spill_folder() -> Path:
    """Where rows go that are too many for memory."""
    return cache_dir() if is_writable(cache_dir(create=False)) else Path(tempfile.gettempdir())


@contextmanager
def scratch_file(kept: Path | None, size: int, what: str) -> Iterator[BinaryIO]:
    """Open a file for `size` bytes, or refuse. One that is `kept` may have some of them already."""
    folder = kept.parent if kept else spill_folder()
    needed = size - (kept.stat().st_size if kept else 0)
    if needed > (free := shutil.disk_usage(folder).free):
        raise LimitError(
            f"{what} need {needed / 1e9:.1f} GB of disk, past the limit of {free / 1e9:.1f} GB "
            f"free in {spill_folder()}: set V1CIRCUITS_CACHE to a folder with room, or use fewer "
            "prototypes"
        )
    with open(kept, "r+b") if kept else tempfile.TemporaryFile(dir=folder) as file:
        yield file


class RowFile:
    """A float32 matrix in an open file. It is not mapped, since Windows renames no mapped file."""

    def __init__(self, file: BinaryIO, shape: tuple[int, int]) -> None:
        header = {"descr": np.dtype(np.float32).str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        self._file, self._start, self.shape = file, file.tell(), shape

    def __setitem__(self, indices: int | Sequence[int], values: Any) -> None:
        row = np.full(self.shape[1], values, np.float32)
        for index in np.ravel(indices).tolist():
            self._file.seek(self._start + index * row.nbytes)
            self._file.write(row.data)

    def __getitem__(self, indices: Sequence[int]) -> np.ndarray:
        rows = np.empty((len(indices), self.shape[1]), np.float32)
        for row, index in zip(rows, indices, strict=True):
            self._file.seek(self._start + index * row.nbytes)
            row[:] = np.frombuffer(self._file.read(row.nbytes), np.float32)
        return rows
