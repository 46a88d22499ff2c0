"""Tables of polynomials for a term of one rate, each with a proved bound on its error.

An interval is halved until its bound is small. One in which that cannot be proved, such as that
around a jump, is left to the compiled term.
"""

from __future__ import annotations

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from v1circuits.backends.fast.chains.enclosures import DEGREE, Enclosure, enclose
from v1circuits.backends.fast.chains.errors import Errors
from v1circuits.backends.fast.compiler.terms import Term
from v1circuits.runtime.simd import padded

#: Intervals end on a grid of this many steps.
GRID = 1 << 16
#: A look-up waits on memory, so a quadratic's three coefficients lie in two floats. The last bits
#: of the linear one are also the first bits of the square's.
SQUARE_BITS = 12
#: The bound that is sought, as a fraction of the values in the interval or of typical ones.
_AIM = 1e-5
_FIRST_INTERVALS = 32
#: Halving stops before a copy has this many more intervals, on average.
_MOST_INTERVALS = 1024
#: A bound holds this many steps past its interval, which covers the rounding of a rate's step.
_MARGIN = 1 / 64
#: The rounding of t and of Horner's rule in float32, for coefficients of size 1
_FLOAT32 = 10 * 2.0**-24
#: About how much of each coefficient `_packed` loses
_LOSSES = np.array([0, 2.0 ** (SQUARE_BITS - 24), 2.0 ** (7 - SQUARE_BITS), 1 / 4])
_CHUNK = 8192


class Table(NamedTuple):
    """One row's copies. A rate lies in the step ``rate * scale + offset``, rounded down.

    Attributes
    ----------
    scale, offset : float32
    intervals : ndarray, (step,)
        The interval that each step lies in.
    maps : ndarray, (interval, 2)
        An interval's polynomials are of ``t = (rate - centre) * gain``. A gain of 0 says that it
        has none, and its coefficients then add nothing to a pool.
    coefficients : ndarray, (block, interval, 2, copy in block)
    errors : Errors
        What is proved of them.
    """

    scale: np.float32
    offset: np.float32
    intervals: np.ndarray
    maps: np.ndarray
    coefficients: np.ndarray
    errors: Errors

    def between(self, lowest: float, highest: float) -> tuple[int, int]:
        """The first and the last interval that the rates between these lie in."""
        first, last = (self.intervals[int(v * self.scale + self.offset)] for v in (lowest, highest))
        return int(first), int(last)


def span_of(lowest: float, highest: float) -> tuple[float, float] | None:
    """The range of the tables for these rates. It is a power of 2, so similar images share them."""
    size = max(-lowest, highest)
    if not 1e-20 < size < 1e20:
        return None
    size = 2.0 ** math.ceil(math.log2(size))
    return -size * (lowest < 0), size * (highest > 0)


class _Pieces(NamedTuple):
    """Intervals of single functions, where a function is one copy of one row."""

    function: np.ndarray
    start: np.ndarray
    width: np.ndarray
    coefficients: np.ndarray
    radius: np.ndarray
    low: np.ndarray
    high: np.ndarray
    fits: np.ndarray


def tabulate(
    term: Term, shape: tuple[int, int], block: int, low: float, high: float, is_max: bool
) -> list[Table]:
    """A table for each row of a term on (row, copy) with constant parameters."""
    step, copies = (high - low) / GRID, shape[1]
    pieces = _refine(term, shape, low, step)
    rows = np.searchsorted(pieces.function, np.arange(shape[0] + 1) * copies)
    parts = (_Pieces(*(a[..., i:j] for a in pieces)) for i, j in pairwise(rows))
    return [_table(part, copies, block, low, step, is_max) for part in parts]


def _refine(term: Term, shape: tuple[int, int], low: float, step: float) -> _Pieces:
    """Each function's own intervals, in order."""
    count, width, typical = math.prod(shape), GRID // _FIRST_INTERVALS, None
    function = np.arange(count).repeat(_FIRST_INTERVALS)
    start, found = np.tile(np.arange(0, GRID, width), count), []
    while len(function):
        centres, reach = low + (start + width / 2) * step, (width / 2 + _MARGIN) * step
        coefficients, radius, *ends = _enclose(term, shape, function, centres, reach)
        size = np.abs(coefficients).sum(axis=0)
        radius[~(size < 1e30)] = np.nan
        if typical is None:
            sure, rough = np.where(radius < size / 2, size, 0), np.nan_to_num(size)
            typical = _typical(sure.reshape(count, -1))
            # Where a spike is all that there is, its pool will lie far below it.
            typical += (typical == 0) * _typical(rough.reshape(count, -1)) / 64
        errors = radius + _LOSSES @ np.abs(coefficients)
        fits = errors <= _AIM * np.maximum(np.abs(coefficients[0]), typical[function])
        last = width == 1 or 2 * np.count_nonzero(~fits) > _MOST_INTERVALS * count
        kept = fits | last
        own = function, start, np.full(len(start), width), coefficients, radius, *ends, fits
        found.append([array[..., kept] for array in own])
        width //= 2
        function, start = function[~kept].repeat(2), (start[~kept, None] + [0, width]).ravel()
    pieces = _Pieces(*(np.concatenate(column, axis=-1) for column in zip(*found, strict=True)))
    order = np.argsort(pieces.function * GRID + pieces.start)
    return _Pieces(*(array[..., order] for array in pieces))


def _typical(sizes: np.ndarray) -> np.ndarray:
    """A guess, which only sets how fine a table is: a quarter of the way up the values but 0."""
    zeros = np.count_nonzero(sizes == 0, axis=1)
    rank = np.minimum(zeros + (sizes.shape[1] - zeros) // 4, sizes.shape[1] - 1)
    return np.sort(sizes, axis=1)[np.arange(len(sizes)), rank]


def _enclose(
    term: Term, shape: tuple[int, int], function: np.ndarray, centres: np.ndarray, reach: float
) -> list[np.ndarray]:
    def part(own: slice) -> Enclosure:
        def constant(leaf: Term) -> np.ndarray:
            value = leaf.value.astype(float)
            return np.broadcast_to(value, shape).ravel()[function[own]] if value.ndim else value

        return enclose(term, centres[own], np.full(len(centres[own]), reach), constant)

    parts = [part(slice(first, first + _CHUNK)) for first in range(0, len(function), _CHUNK)]
    return [np.hstack(column) for column in zip(*parts, strict=True)]


def _table(
    pieces: _Pieces, copies: int, block: int, low: float, step: float, is_max: bool
) -> Table:
    """Cut every copy wherever any is cut, and write each polynomial about its new interval."""
    starts = np.unique(pieces.start)
    widths, keys = np.diff(starts, append=GRID), pieces.function % copies * GRID + pieces.start
    blocks = -(-copies // block)
    lanes = np.minimum(np.arange(blocks * block), copies - 1)
    own = (np.searchsorted(keys, lanes[:, None] * GRID + starts, side="right") - 1).T
    middles, reach = starts + widths / 2, widths / 2 + _MARGIN
    former = pieces.width[own] / 2 + _MARGIN
    shift = (middles[:, None] - pieces.start[own] - pieces.width[own] / 2) / former
    with np.errstate(all="ignore"):
        coefficients = pieces.coefficients[:, own]
        # Rounding in the move is relative to the old coefficients.
        bounds = pieces.radius[own] + 1e-14 * np.abs(coefficients).sum(axis=0)
        for order in range(DEGREE):
            for k in reversed(range(order, DEGREE)):
                coefficients[k] += shift * coefficients[k + 1]
        for k in range(1, DEGREE + 1):
            coefficients[k:] *= reach[:, None] / former
        reaches = np.abs(coefficients[1:]).sum(axis=0) + bounds
        lows, highs = coefficients[0] - reaches, coefficients[0] + reaches
        lows, highs = np.maximum(lows, pieces.low[own]), np.minimum(highs, pieces.high[own])
        coefficients, lost = _packed(coefficients)
        bounds += lost
    proved = pieces.fits[own].all(axis=1)
    coefficients[:, ~proved], bounds[~proved] = 0, 0
    coefficients[0, ~proved] = -np.inf if is_max else 0
    values = coefficients.reshape(2, len(starts), blocks, block).transpose(2, 1, 0, 3)
    return Table(
        np.float32(1 / step),
        np.float32(-low / step),
        # The top of the range belongs to the last interval.
        np.append(np.arange(len(starts)).repeat(widths), len(starts) - 1).astype(np.uint16),
        np.column_stack([low + middles * step, proved / (reach * step)]).astype(np.float32),
        padded(values)[: values.size].reshape(values.shape),
        Errors(*(array[:, :copies] for array in (bounds, lows, highs))),
    )


def _packed(cubics: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two floats of the nearest quadratics, and the most by which they depart on -1..1."""
    constant, linear, square, cube = cubics
    linear = linear + 0.75 * cube  # Chebyshev's choice, which leaves a quarter of the cube
    rest, low = np.uint32(32 - SQUARE_BITS), np.uint32((1 << SQUARE_BITS) - 1)
    first_bits = (square.astype("f4").view("u4") + (np.uint32(1) << rest - 1)) >> rest
    bits = linear.astype("f4").view("u4")
    # The nearest float that ends in those bits. From 0, there is nothing to borrow.
    bits = np.where(np.abs(linear) < 1e-30, 0, bits + low // 2 - first_bits) & ~low | first_bits
    slope, bend = bits.view("f4"), (bits << rest).view("f4")
    # Half of the square's error goes into the constant.
    level = (constant + (square - bend) / 2).astype("f4")
    lost = np.maximum(np.abs(constant - level), np.abs(constant + square - bend - level))
    lost += np.abs(linear - slope) + np.abs(cube) / 4
    rounding = 2.0**-23 * np.abs(level) + _FLOAT32 * (np.abs(slope) + np.abs(bend))
    return np.stack([level, slope]), lost + rounding
