"""The readout's problem: rows of features, centred and scaled, and what each should score."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from v1circuits.core.arrays import Array
from v1circuits.errors import DataError
from v1circuits.learning.algebra import Algebra

SMALL = 1_000  # Up to this side, double precision and the whole grid cost next to nothing.
_BLOCK = 2**24  # Features in memory at a time; the matrix itself may be on disk.


def blocks(length: int, width: int) -> Iterator[slice]:
    step = max(1, _BLOCK // max(width, 1))
    return (slice(start, start + step) for start in range(0, length, step))


class Design:
    """The training rows, centred and scaled a block at a time.

    Rows that are not an array come with `moments`: their means and variances, given their weights.
    """

    def __init__(
        self,
        algebra: Algebra,
        features: Any,
        codes: np.ndarray,
        keys: np.ndarray,
        standardize: bool,
        level: bool,
        moments: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]] | None = None,
    ) -> None:
        self.algebra, self.codes, self.keys = algebra, codes, keys
        self.features, self.level = algebra.held(features), level
        counts = np.bincount(codes)
        self.share = len(codes) / len(counts) / counts[codes]
        self.root = np.sqrt(self.share)[:, None]
        self.signs = np.where(codes[:, None] == np.arange(len(counts)), 1.0, -1.0)
        self.bias = self.share @ self.signs / len(codes)
        self.targets = (self.signs - self.bias) * self.root

        mean, variance = (moments or self._moments)(self.share)
        self.mean = mean.astype(np.float32)
        # A feature that varies only by rounding is left out, not amplified.
        varies = variance > np.maximum((1e-6 * self.mean) ** 2, 1e-40)
        if not varies.any():
            raise DataError("every training image gives the same features: are they all blank?")
        spread = variance * varies.sum() if standardize else variance.sum()
        self.gain = (varies / np.sqrt(np.where(varies, spread, 1))).astype(np.float32)

    def _moments(self, share: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        features, algebra = self.features, self.algebra
        total, present, square = np.zeros((3, features.shape[1]))
        for rows in blocks(*features.shape):
            sums, counts = algebra.totals(share[rows], features[rows])
            total, present = total + sums, present + counts
        if not np.isfinite(total).all():
            raise DataError(f"feature {np.isfinite(total).argmin()} is infinite for some image")
        mean = (total / np.maximum(present, 1e-30)).astype(np.float32)
        for rows in blocks(*features.shape):
            square += algebra.squares(share[rows], algebra.scaled(features[rows], mean, 1))
        return mean, square / len(share)

    def block(self, rows: Any = slice(None), columns: slice = slice(None)) -> Array:
        return self.algebra.scaled(
            self.features[rows, columns], self.mean[columns], self.gain[columns]
        )

    def kernel(self) -> Array:
        """Give the lower triangle of the rows' dot products."""
        n, d = self.features.shape
        return self.algebra.gram((self.block(columns=part) for part in blocks(d, n)), n, n <= SMALL)

    def weights(self, duals: np.ndarray) -> np.ndarray:
        (n, d), algebra = self.features.shape, self.algebra
        own = algebra.put(duals.astype(np.float32))
        return np.concatenate(
            [algebra.get(self.block(columns=part).T @ own) for part in blocks(d, n)]
        )
