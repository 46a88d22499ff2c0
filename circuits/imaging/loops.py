"""The compiled loop that every window operation here is made of.

A padded array is flattened, so that a step along any axis is one offset. Then the same loop
serves stills and video, and it runs over contiguous memory.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from v1circuits.runtime.jit import compiler

# No reassociation: a sample's value must not depend on where a chunk of video was cut.
compiled = compiler(fastmath={"contract"})

_BLOCK = 2048


def mirror(x: np.ndarray, sides: Sequence[int]) -> np.ndarray:
    """Extend the last axes by half of each window side, without repeating the end sample."""
    widths = [(0, 0)] * (x.ndim - len(sides)) + [(side // 2, side // 2) for side in sides]
    return np.pad(x, widths, mode="reflect") if max(sides) > 1 else x


def window_offsets(sides: Sequence[int], shape: Sequence[int]) -> np.ndarray:
    """Flat offsets, from a window's first corner, of its samples in an array of this shape."""
    return _offsets(tuple(sides), tuple(shape))


@lru_cache(maxsize=4096)
def _offsets(sides: tuple[int, ...], shape: tuple[int, ...]) -> np.ndarray:
    offsets = np.ravel(np.ravel_multi_index(tuple(np.indices(sides)), shape))
    offsets.flags.writeable = False
    return offsets


@compiled
def shifted_sum(x: np.ndarray, offsets: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Set out[i] = Σₖ weights[k]·x[i + offsets[k]], and 0 where that would read past the end."""
    n = min(out.size, x.size - offsets.max())
    out[n:] = 0
    for start in range(0, n, _BLOCK):
        block = out[start : min(start + _BLOCK, n)]
        block[:] = 0
        for k in range(offsets.size):
            source, weight = x[start + offsets[k] :], weights[k]
            for i in range(block.size):
                block[i] += weight * source[i]


def correlate(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted sum over each window that fits wholly inside the last axes of x."""
    x = np.ascontiguousarray(x)
    shape = x.shape[-weights.ndim :]
    out = np.empty_like(x)
    offsets = window_offsets(weights.shape, shape)
    shifted_sum(x.ravel(), offsets, weights.astype(x.dtype).ravel(), out.ravel())
    whole = [slice(n - k + 1) for n, k in zip(shape, weights.shape, strict=True)]
    return out[tuple([slice(None)] * (x.ndim - len(whole)) + whole)]
