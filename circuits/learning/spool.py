"""Training rows on disk, at a byte a feature, to be read many times in batches."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple

import numpy as np

from v1circuits.errors import DataError, LimitError
from v1circuits.learning.groups import class_counts
from v1circuits.learning.strengths import MAX_HELD_OUT
from v1circuits.runtime.checkpoints import Checkpoint
from v1circuits.runtime.memory import available_memory
from v1circuits.runtime.rows import scratch_file

_BATCH, _LEAST_BATCH = 256, 32
_BATCH_VALUES = 2**27
_TILE = 256
_TOGETHER = 16
_HELD_SHARE = 0.2


class Batch(NamedTuple):
    """Some rows' numbers, and their values as `learning.tiles` takes them."""

    rows: np.ndarray
    codes: np.ndarray
    steps: np.ndarray
    lows: np.ndarray


class Spool:
    """A matrix in a file. Each batch has 256 levels for each feature, over its range there.

    The first `n_held` of the `batches` are the rows that are held out while a strength is chosen.
    """

    file: BinaryIO

    def __init__(self, codes: np.ndarray, keys: np.ndarray, n_features: int) -> None:
        self.shape, self.codes, self.keys = (len(codes), n_features), codes, keys
        _check_memory(*self.shape, int(codes.max()) + 1)
        self.tiles = -(-n_features // _TILE), _TILE
        size = int(np.clip(_BATCH_VALUES // n_features, _LEAST_BATCH, _BATCH))
        held, others = (
            np.array_split(rows, -(-len(rows) // size)) for rows in _shuffled(codes, keys)
        )
        self.batches, self.n_held = held + others, len(held)
        # A checksum, then the steps and lows, then the codes
        sizes = [4 + (8 + len(rows)) * self.tiles[0] * _TILE for rows in self.batches]
        self._starts = np.cumsum([0, *sizes]).tolist()

    @contextmanager
    def opened(self, checkpoint: Checkpoint | None = None) -> Iterator[None]:
        """Take room on the disk, or refuse. With a checkpoint, the file outlasts a stopped job."""
        what = f"{self.shape[0]:,} rows of {self.shape[1]:,} features"
        kept = checkpoint.path("rows") if checkpoint else None
        with scratch_file(kept, self._starts[-1], what) as self.file:
            yield

    def missing(self) -> list[np.ndarray]:
        """The rows of each batch that is not yet in the file, whole."""
        found = []
        for number, rows in enumerate(self.batches):
            self.file.seek(self._starts[number])
            mark = self.file.read(4)
            if not any(mark) or mark != _checksum(self._read(number, self._record(number))):
                found.append(rows)
        return found

    def fill(self, rows: Iterable[tuple[int, np.ndarray]]) -> None:
        """Store numbered rows. Each waits in memory until the rest of its batch has come."""
        from v1circuits.learning.tiles import encode

        places = np.empty((self.shape[0], 2), int)
        for number, members in enumerate(self.batches):
            places[members, 0], places[members, 1] = number, np.arange(len(members))
        waiting: dict[int, np.ndarray] = {}
        wanted = [len(members) for members in self.batches]
        for index, row in rows:
            number, place = places[index].tolist()
            if number not in waiting:
                waiting[number] = np.zeros((wanted[number], *self.tiles), np.float32)
            waiting[number][place].ravel()[: len(row)] = row
            wanted[number] -= 1
            if not wanted[number]:
                record = self._record(number)
                encode(waiting.pop(number), *self._batch(number, record)[1:])
                self._write(number, record)

    def read(self, numbers: Sequence[int]) -> Iterator[Batch]:
        """Yield batches, each good until the next is asked for. The disk reads one ahead."""
        largest = int(np.diff(self._starts).argmax())
        buffers = self._record(largest), self._record(largest)
        with ThreadPoolExecutor(1) as disk:
            coming = disk.submit(self._read, numbers[0], buffers[0])
            for turn, number in enumerate(numbers, 1):
                record = coming.result()
                if turn < len(numbers):
                    coming = disk.submit(self._read, numbers[turn], buffers[turn % 2])
                yield self._batch(number, record)

    def moments(self, share: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's weighted mean and variance."""
        from v1circuits.learning.tiles import moments

        mean, square, seen = np.zeros(self.tiles), np.zeros(self.tiles), 0.0
        for rows, codes, steps, lows in self.read(range(len(self.batches))):
            weight = share[rows].sum()
            level, variance = moments(codes, share[rows] / weight)
            shift = lows + level * steps - mean
            square += weight * (variance * steps * steps + shift**2 * seen / (seen + weight))
            seen += weight
            mean += shift * weight / seen
        return mean.ravel()[: self.shape[1]], square.ravel()[: self.shape[1]] / seen

    def tiled(self, values: np.ndarray) -> np.ndarray:
        """Lay a value for each feature on (tile, column)."""
        return np.pad(values, (0, -len(values) % _TILE)).reshape(self.tiles)

    def _record(self, number: int) -> np.ndarray:
        return np.empty(self._starts[number + 1] - self._starts[number] - 4, np.uint8)

    def _batch(self, number: int, record: np.ndarray) -> Batch:
        end = 8 * self.tiles[0] * _TILE
        steps, lows = record[:end].view(np.float32).reshape(2, *self.tiles)
        codes = record[end:].reshape(self.tiles[0], -1, _TILE)
        return Batch(self.batches[number], codes, steps, lows)

    def _read(self, number: int, buffer: np.ndarray) -> np.ndarray:
        record = buffer[: self._starts[number + 1] - self._starts[number] - 4]
        self.file.seek(self._starts[number] + 4)
        record[self.file.readinto(record.data) :] = 0  # type: ignore[attr-defined]
        return record

    def _write(self, number: int, record: np.ndarray) -> None:
        try:
            self.file.seek(self._starts[number])
            self.file.write(_checksum(record))
            self.file.write(record.data)
            self.file.flush()
        except OSError as error:
            raise LimitError(
                f"the cache could not take {self._starts[-1] / 1e9:.1f} GB of rows "
                f"({error.strerror}): make room, and run it again"
            ) from None


def _check_memory(n_rows: int, n_features: int, n_classes: int) -> None:
    """Refuse now what the descent could not hold: a few sets of duals, and of weights."""
    needed = n_rows * (2_000 + 80 * n_classes) + n_features * (2_500 + 32 * n_classes)
    if needed > (free := available_memory()):
        raise LimitError(
            f"a readout of {n_classes:,} classes from {n_rows:,} rows of {n_features:,} features "
            f"needs {needed / 1e9:.1f} GB, past the limit of {free / 1e9:.1f} GB of free memory: "
            "use fewer classes, images or prototypes"
        )


def _checksum(record: np.ndarray) -> bytes:
    """Never 0, which marks a batch that was not written."""
    return (zlib.crc32(record.data) or 1).to_bytes(4, "little")


def _shuffled(codes: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the rows to hold out and the others, each in a random order.

    A group's rows are alike, and are solved best in one batch. But a batch must also be a fair
    sample, so only a few stay together.
    """
    rng = np.random.default_rng(0)
    # By its first row, so that a group's name has no bearing on the result.
    firsts, groups = np.unique(keys, return_index=True, return_inverse=True)[1:]
    groups = rng.permutation(len(firsts))[np.argsort(np.argsort(firsts))][groups]
    order = np.argsort(groups, kind="stable")
    rank = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    runs = np.cumsum(rank % _TOGETHER == 0)
    order = order[np.argsort(rng.random(runs[-1] + 1)[runs], kind="stable")]
    held = _held_groups(groups, codes)[groups[order]]
    return order[held], order[~held]


def _held_groups(groups: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Mark groups in turn, until each class has given its share. None gives more than it keeps."""
    counts = class_counts(groups, codes)
    totals = counts.sum(axis=0)
    wanted = totals * min(_HELD_SHARE, MAX_HELD_OUT / len(codes))
    held, given = np.zeros(len(counts), bool), np.zeros_like(totals)
    for most in (totals // 2, totals - 1):  # Only uneven groups of several classes need the second.
        for group, own in enumerate(counts):
            if (given < wanted)[own > 0].any() and (given + own <= most).all():
                held[group] = True
                given += own
                if (given >= wanted).all():
                    break
        if held.any():
            return held
    raise DataError("each group has all of some class, so none can be held out: give finer groups")
