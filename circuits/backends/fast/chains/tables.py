"""Tables of polynomials for a term of one rate, each with a proved bound on its error.

An interval is halved until its bound is within the tolerance. Where that cannot be proved, as
around a jump or a zero, the copies in question are left to the compiled term.
"""

from __future__ import annotations

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from v1circuits.backends.fast.chains.enclosures import DEGREE, enclose
from v1circuits.backends.fast.compiler.terms import Term
from v1circuits.runtime.simd import LANES, padded

#: A polynomial departs from its term by no more than this fraction of the term's own size there,
#: plus what `Term.rounding` says that float32 would lose anyway. Nothing is allowed at a 0.
TOLERANCE = 5e-5
#: Intervals end on a grid of this many steps.
GRID = 1 << 16
#: A look-up waits on memory, so a quadratic's three coefficients lie in two floats. The last bits
#: of the linear one are also the first bits of the square's.
SQUARE_BITS = 12
_FIRST_INTERVALS = 32
#: Halving stops before a copy has this many more intervals, on average.
_MOST_INTERVALS = 1024
#: A bound holds this many steps past its interval, which covers the rounding of a rate's step.
_MARGIN = 1 / 64
#: The rounding of t and of Horner's rule in float32, for coefficients of size 1
_FLOAT32 = 10 * 2.0**-24
#: About how much of each coefficient `_packed` loses
_LOSSES = np.array([2.0**-22, 1.1 * 2.0 ** (SQUARE_BITS - 24), 2.0 ** (8 - SQUARE_BITS), 1 / 4])
#: The spacing of the smallest floats
_LEAST = 2.0**-149
_CHUNK = 8192


class Table(NamedTuple):
    """One row's copies. A rate lies in the step ``rate * scale + offset``, rounded down.

    Attributes
    ----------
    scale, offset : float32
    intervals : ndarray, (step,)
        The interval that each step lies in.
    maps : ndarray, (interval, 2)
        An interval's polynomials are of ``t = (rate - centre) * gain``.
    coefficients : ndarray, (block, interval, 2, copy in block)
    unproved : ndarray, (block, interval)
        Bit v says that vector v of the block has no polynomials. Its coefficients then add nothing
        to a pool.
    """

    scale: np.float32
    offset: np.float32
    intervals: np.ndarray
    maps: np.ndarray
    coefficients: np.ndarray
    unproved: np.ndarray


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
    allowed: np.ndarray


def tabulate(
    term: Term, shape: tuple[int, int], block: int, span: tuple[float, float], empty: float
) -> list[Table]:
    """A table for each row of a term on (row, copy). `empty` is what adds nothing to a pool."""
    low, step, copies = span[0], (span[1] - span[0]) / GRID, shape[1]
    with np.errstate(all="ignore"):
        pieces = _refine(term, shape, low, step)
        rows = np.searchsorted(pieces.function, np.arange(shape[0] + 1) * copies)
        parts = (_Pieces(*(a[..., i:j] for a in pieces)) for i, j in pairwise(rows))
        return [_table(part, copies, block, low, step, empty) for part in parts]


def _refine(term: Term, shape: tuple[int, int], low: float, step: float) -> _Pieces:
    """Each function's own intervals, in order."""
    count, width, spread = math.prod(shape), GRID // _FIRST_INTERVALS, None
    function = np.arange(count).repeat(_FIRST_INTERVALS)
    start, found = np.tile(np.arange(0, GRID, width), count), []
    while len(function):
        centres, reach = low + (start + width / 2) * step, (width / 2 + _MARGIN) * step
        coefficients, radius, size, rounding = _enclose(term, shape, function, centres, reach)
        radius[~(np.abs(coefficients).sum(axis=0) < 1e30)] = np.nan
        if spread is None:
            # A small change on a high level is held to its own size, or a hundredth of the level.
            levels = coefficients[0].reshape(count, -1)
            spread = np.fmax.reduce(levels, axis=1) - np.fmin.reduce(levels, axis=1)
            spread = np.maximum(spread, 0.01 * np.fmax.reduce(np.abs(levels), axis=1))
        size = np.where(size < 100 * spread[function], np.minimum(size, spread[function]), size)
        allowed = TOLERANCE * size + rounding * (size > 0)
        fits = radius + _LOSSES @ np.abs(coefficients) <= allowed
        kept = fits | (width == 1 or 2 * np.count_nonzero(~fits) > _MOST_INTERVALS * count)
        own = function, start, np.full(len(start), width), coefficients, radius, allowed
        found.append([array[..., kept] for array in own])
        width //= 2
        function, start = function[~kept].repeat(2), (start[~kept, None] + [0, width]).ravel()
    pieces = _Pieces(*(np.concatenate(column, axis=-1) for column in zip(*found, strict=True)))
    order = np.argsort(pieces.function * GRID + pieces.start)
    return _Pieces(*(array[..., order] for array in pieces))


def _enclose(
    term: Term, shape: tuple[int, int], function: np.ndarray, centres: np.ndarray, reach: float
) -> list[np.ndarray]:
    """For each interval: a polynomial, its radius, the term's least size, and its rounding."""

    def part(own: slice) -> tuple[np.ndarray, ...]:
        def constant(leaf: Term) -> np.ndarray:
            value = leaf.value.astype(float)
            return np.broadcast_to(value, shape).ravel()[function[own]] if value.ndim else value

        middles = centres[own]
        coefficients, radius, low, high = enclose(term, middles, reach + 0 * middles, constant)
        rounding = term.rounding(middles + np.array([[-reach], [reach]]), constant).min(axis=0)
        size, vanishes = np.maximum(np.maximum(low, -high), 0), np.maximum(high, -low) < _LEAST / 2
        coefficients[:, vanishes] = radius[vanishes] = 0  # As in float32
        return coefficients, radius, size, np.nan_to_num(rounding, posinf=0)

    parts = [part(slice(first, first + _CHUNK)) for first in range(0, len(function), _CHUNK)]
    return [np.hstack(column) for column in zip(*parts, strict=True)]


def _table(
    pieces: _Pieces, copies: int, block: int, low: float, step: float, empty: float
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
    coefficients = pieces.coefficients[:, own]
    # Rounding in the move is relative to the old coefficients.
    bounds = pieces.radius[own] + 1e-14 * np.abs(coefficients).sum(axis=0)
    for order in range(DEGREE):
        for k in reversed(range(order, DEGREE)):
            coefficients[k] += shift * coefficients[k + 1]
    for k in range(1, DEGREE + 1):
        coefficients[k:] *= reach[:, None] / former
    values, lost = _packed(coefficients)
    proved = (bounds + lost <= pieces.allowed[own]).reshape(len(starts), -1, LANES).all(axis=2)
    values[:, ~proved.repeat(LANES, axis=1)] = [[empty], [0]]
    values = values.reshape(2, len(starts), blocks, block).transpose(2, 1, 0, 3)
    unproved = ~proved.reshape(len(starts), blocks, -1) @ (1 << np.arange(block // LANES))
    return Table(
        np.float32(1 / step),
        np.float32(-low / step),
        # The top of the range belongs to the last interval.
        np.append(np.arange(len(starts)).repeat(widths), len(starts) - 1).astype(np.uint16),
        np.column_stack([low + middles * step, 1 / (reach * step)]).astype(np.float32),
        padded(values)[: values.size].reshape(values.shape),
        unproved.T.astype(np.uint8, order="C"),
    )


def _packed(cubics: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two floats of the nearest quadratics, and the most by which they depart on -1..1."""
    constant, linear, square, cube = cubics
    linear = linear + 0.75 * cube  # Chebyshev's choice, which leaves a quarter of the cube
    rest, low = np.uint32(32 - SQUARE_BITS), np.uint32((1 << SQUARE_BITS) - 1)
    first_bits = (square.astype("f4").view("u4") + (np.uint32(1) << rest - 1)) >> rest
    bits = linear.astype("f4").view("u4")
    # The nearest float that ends in those bits. From 0, there is nothing to borrow.
    bits = np.where((bits << 1) < 4 * low, 0, bits + low // 2 - first_bits) & ~low | first_bits
    slope, bend = bits.view("f4"), (bits << rest).view("f4")
    # Half of the square's error goes into the constant.
    level = (constant + (square - bend) / 2).astype("f4")
    lost = np.maximum(np.abs(constant - level), np.abs(constant + square - bend - level))
    lost += np.abs(linear - slope) + np.abs(cube) / 4
    rounding = 2.0**-23 * np.abs(level) + _FLOAT32 * (np.abs(slope) + np.abs(bend))
    rounding += 2 * _LEAST * (slope != 0)
    return np.stack([level, slope]), lost + rounding
