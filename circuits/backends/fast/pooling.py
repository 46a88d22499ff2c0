"""The compiled form of separable geometries: pyramids, windows, grids and whole fields."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from v1circuits.backends.fast.simd import (
    LANES,
    ONE,
    buffer,
    fma,
    kernel,
    larger,
    load,
    padded,
    splat,
    store,
    transposed,
)
from v1circuits.backends.fast.steps import Layouts, Rates, Step, rows
from v1circuits.core.layout import Layout
from v1circuits.geometry.separable import Separable

_SQUARE = (0,) * LANES
_PAIR = (0, 0)


class Links(NamedTuple):
    """A geometry's links, as arrays.

    Attributes
    ----------
    sheets : for each link, the first position, height and width of its source sheet, the same of
        its target sheet, and its first row in `spans`. Its y profile comes first, then its x.
    spans : for each cell of each profile, its first source, its stop, and its first weight.
    """

    sheets: np.ndarray
    spans: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, geometry: Separable, source: Layout) -> Links:
        target = geometry.layout(source)
        sheets, profiles, row = [], [], 0
        for link in geometry.links(source):
            s, t = link.source, link.target
            sheets.append(
                (source.starts[s], *source.shapes[s], target.starts[t], *target.shapes[t], row)
            )
            profiles += [link.y, link.x]
            row += target.shapes[t].sum()
        start = np.concatenate([profile.start for profile in profiles])
        stop = np.concatenate([profile.stop for profile in profiles])
        if profiles[0].weights is None:
            weights, first = np.ones((stop - start).max()), np.zeros_like(start)
        else:
            blocks = [profile.taps()[1] for profile in profiles]
            weights = np.concatenate([block.ravel() for block in blocks])
            widths = np.concatenate([np.full(len(block), block.shape[1]) for block in blocks])
            first = np.cumsum(widths) - widths
        spans = np.stack([start, stop, first], axis=1).astype(np.int32)
        return cls(np.array(sheets, np.int64), spans, weights.astype(np.float32))


links_of = lru_cache(maxsize=2048)(Links.of)


@kernel
def transpose(source: Any, height: int, width: int, stride: int, out: Any, out_stride: int) -> None:
    """Whole tiles are read and written, so both arrays need room for them."""
    for y in range(0, height, LANES):
        for x in range(0, width, LANES):
            tile = transposed(load(source, y * stride + x, _SQUARE, stride))
            store(out, x * out_stride + y, tile, out_stride)


@kernel
def _pool_rows(
    source: Any,
    stride: int,
    width: int,
    spans: Any,
    weights: Any,
    is_max: bool,
    out: Any,
    out_stride: int,
) -> None:
    for i in range(len(spans)):
        start, stop, first = spans[i, 0], spans[i, 1], spans[i, 2]
        for x in range(0, width, 2 * LANES):
            result = splat(-np.inf if is_max else 0.0, _PAIR)
            for y in range(start, stop):
                row = load(source, y * stride + x, _PAIR, LANES)
                if is_max:
                    result = larger(result, row)
                else:
                    result = fma(row, splat(weights[first + y - start], _PAIR), result)
            store(out, i * out_stride + x, result, LANES)


@kernel
def _pool(source: Any, positions: int, links: Any, is_max: bool, a: Any, b: Any, out: Any) -> None:
    """Pool down the columns, transpose, and do the same again."""
    sheets, spans, weights = links
    for channel in range(len(out)):
        for k in range(len(sheets)):
            start, width, to = sheets[k, 0], sheets[k, 2], sheets[k, 3]
            lines, columns, row = sheets[k, 4], sheets[k, 5], sheets[k, 6]
            wide, tall, narrow = _whole(width), _whole(lines), _whole(columns)
            sheet = source[channel * positions + start :]
            _pool_rows(sheet, width, width, spans[row : row + lines], weights, is_max, a, wide)
            transpose(a, lines, width, wide, b, tall)
            across = spans[row + lines : row + lines + columns]
            _pool_rows(b, tall, lines, across, weights, is_max, a, tall)
            transpose(a, columns, lines, tall, b, narrow)
            for y in range(lines):
                line, pooled = out[channel, to + y * columns :], b[y * narrow :]
                for x in range(0, columns - LANES + 1, LANES):
                    old, new = load(line, x, ONE, LANES), load(pooled, x, ONE, LANES)
                    store(line, x, larger(old, new) if is_max else old + new, LANES)
                for x in range(columns // LANES * LANES, columns):
                    line[x] = max(line[x], pooled[x]) if is_max else line[x] + pooled[x]


@kernel
def _whole(length: int) -> int:
    return (length + 2 * LANES - 1) // (2 * LANES) * (2 * LANES)


def pooler(geometry: Separable, source: Layout, is_max: bool) -> Callable[[np.ndarray], np.ndarray]:
    """`Separable.apply`, for one layout."""
    links, positions = links_of(geometry, source), geometry.layout(source).positions
    _, _, width, _, lines, columns, _ = links.sheets.T + 2 * LANES
    room = int((lines * np.maximum(width, columns)).max())

    def pool(rates: np.ndarray) -> np.ndarray:
        out = np.full((len(rates), positions), -np.inf if is_max else 0, np.float32)
        # Spare lanes are never used, but left-over denormal numbers in them would be slow.
        a, b = buffer(room), buffer(room)
        a[:] = b[:] = 0
        _pool(padded(rates), source.positions, tuple(links), is_max, a, b, out)
        return out

    return pool


def pooling_step(source: str, geometry: Separable, is_max: bool) -> Step:
    def prepare(layouts: Layouts) -> Callable[[Rates], np.ndarray]:
        pool = pooler(geometry, layouts[source], is_max)
        return lambda rates: pool(rows(rates[source]))

    return Step((source,), prepare)
