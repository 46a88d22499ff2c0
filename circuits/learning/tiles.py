"""Kernels on a batch of rows that is held in bytes, a tile of columns at a time.

``codes`` are on (tile, row, column), and stand for ``codes * steps + lows``, with those two on
(tile, column). A tile is decoded into the processor's cache, and never goes back to memory.
"""

import numpy as np

from v1circuits.runtime.jit import compiler

LEVELS = 255

_kernel = compiler(fastmath={"contract"})


@_kernel
def encode(rows: np.ndarray, codes: np.ndarray, steps: np.ndarray, lows: np.ndarray) -> None:
    """Round `rows`, on (row, tile, column), to even steps over each column's own range."""
    for tile in range(len(codes)):
        low, high = rows[0, tile].copy(), rows[0, tile].copy()
        for i in range(len(rows)):
            row = rows[i, tile]
            for j in range(len(row)):
                low[j], high[j] = min(low[j], row[j]), max(high[j], row[j])
        step = high / np.float32(LEVELS) - low / np.float32(LEVELS)
        lows[tile], steps[tile] = low, step
        step[step == 0] = 1
        for i in range(len(rows)):
            row, own = rows[i, tile], codes[tile, i]
            for j in range(len(row)):
                own[j] = np.uint8(min((row[j] - low[j]) / step[j] + np.float32(0.5), LEVELS))


@_kernel
def moments(codes: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column of codes' mean and variance, with `shares` that sum to 1."""
    means, squares = np.zeros((2, codes.shape[0], codes.shape[2]))
    for tile in range(len(codes)):
        mean, square = means[tile], squares[tile]
        for i, share in enumerate(shares):
            own = codes[tile, i]
            for j in range(len(own)):
                mean[j] += share * own[j]
                square[j] += share * own[j] * own[j]
    return means, np.maximum(squares - means**2, 0)


@_kernel
def _decode(codes: np.ndarray, steps: np.ndarray, lows: np.ndarray, out: np.ndarray) -> None:
    for j in range(len(codes)):
        out[j] = np.float32(codes[j]) * steps[j] + lows[j]


@_kernel
def _tile(codes: np.ndarray, steps: np.ndarray, lows: np.ndarray, out: np.ndarray) -> np.ndarray:
    for i in range(len(codes)):
        _decode(codes[i], steps, lows, out[i])
    return out


@_kernel
def decoded(codes: np.ndarray, steps: np.ndarray, lows: np.ndarray) -> np.ndarray:
    """The rows, on (row, feature)."""
    tiles, count, width = codes.shape
    rows = np.empty((count, tiles, width), np.float32)
    for tile in range(tiles):
        for i in range(count):
            _decode(codes[tile, i], steps[tile], lows[tile], rows[i, tile])
    return rows.reshape(count, tiles * width)


@_kernel
def scores(
    codes: np.ndarray, steps: np.ndarray, lows: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The rows times `weights`, which are on (tile, column, class)."""
    rows = np.empty(codes.shape[1:], np.float32)
    total = np.zeros((len(rows), weights.shape[2]))
    for tile in range(len(codes)):
        total += np.dot(_tile(codes[tile], steps[tile], lows[tile], rows), weights[tile])
    return total


@_kernel
def add_rows(
    codes: np.ndarray, steps: np.ndarray, lows: np.ndarray, weights: np.ndarray, amounts: np.ndarray
) -> None:
    """Add to each class's `weights` so much of each row. `amounts` are on (row, class)."""
    rows = np.empty(codes.shape[1:], np.float32)
    for tile in range(len(codes)):
        own = weights[tile].ravel()
        own += np.dot(_tile(codes[tile], steps[tile], lows[tile], rows).T, amounts).ravel()
