"""Products with spooled rows, a batch at a time, shared out among threads by columns."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from v1circuits.learning import tiles
from v1circuits.learning.design import Design
from v1circuits.learning.spool import Batch, Spool

_STRIPES = 32  # Fixed, so that sums do not depend on the number of threads.

Pool = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]


class Passes:
    """A spool's rows, centred and scaled. Weights are on (tile, column, class).

    `tick` is called for each batch that is read.
    """

    def __init__(self, design: Design, spool: Spool, pool: Pool, tick: Callable[[], Any]) -> None:
        self.spool, self._pool, self._tick = spool, pool, tick
        self._mean, self._gain = spool.tiled(design.mean), spool.tiled(design.gain)
        step = -(-len(self._mean) // _STRIPES)
        self._stripes = [slice(start, start + step) for start in range(0, len(self._mean), step)]

    def over(self, numbers: Sequence[int]) -> Iterator[Batch]:
        """Yield these batches, each good until the next is asked for."""
        for rows, codes, steps, lows in self.spool.read(numbers):
            yield Batch(rows, codes, steps * self._gain, (lows - self._mean) * self._gain)
            self._tick()

    def gram(self, *batches: Batch) -> np.ndarray:
        """The dot products among all the rows of some batches."""

        def part(own: slice) -> np.ndarray:
            rows = np.vstack([tiles.decoded(*_stripe(batch, own)) for batch in batches])
            return rows @ rows.T

        return np.asarray(sum(self._pool(part, self._stripes)))

    def scores(self, batch: Batch, weights: np.ndarray) -> np.ndarray:
        def part(own: slice) -> np.ndarray:
            return tiles.scores(*_stripe(batch, own), weights[own])

        return np.asarray(sum(self._pool(part, self._stripes)))

    def add(self, batch: Batch, weights: np.ndarray, amounts: np.ndarray) -> None:
        """Add to each class's `weights` so much of each row. `amounts` are on (row, class)."""
        amounts = np.ascontiguousarray(amounts, np.float32)

        def part(own: slice) -> None:
            tiles.add_rows(*_stripe(batch, own), weights[own], amounts)

        list(self._pool(part, self._stripes))


def _stripe(batch: Batch, own: slice) -> tuple[np.ndarray, ...]:
    return batch.codes[own], batch.steps[own], batch.lows[own]
