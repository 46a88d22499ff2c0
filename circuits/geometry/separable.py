"""Geometries whose weights are a row profile times a column profile, within each channel."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from v1circuits.core.layout import Layout
from v1circuits.geometry.base import Geometry, Synapses


class Profile(NamedTuple):
    """Along one axis, cell i reads sources ``start[i]`` to ``stop[i]``, by ``weights[i]``.

    Rows of `weights` are padded with zeros. Without them, every weight is 1.
    """

    start: np.ndarray
    stop: np.ndarray
    weights: np.ndarray | None = None

    @classmethod
    def weighted(
        cls,
        centres: np.ndarray,
        reach: float,
        size: int,
        kernel: Callable[[np.ndarray], np.ndarray],
    ) -> Profile:
        """`kernel` of the distance from each centre, cut to the axis and scaled to sum to 1."""
        start = np.clip(np.ceil(centres - reach - 1e-9), 0, size - 1).astype(np.int64)
        stop = np.clip(np.floor(centres + reach + 1e-9) + 1, start + 1, size).astype(np.int64)
        sources = start[:, None] + np.arange((stop - start).max())
        weights = kernel(sources - centres[:, None]) * (sources < stop[:, None])
        return cls(start, stop, weights / weights.sum(axis=1, keepdims=True))

    def taps(self) -> tuple[np.ndarray, np.ndarray]:
        """(cell, tap) sources and weights. Spare taps repeat the last source, with weight 0."""
        sources = self.start[:, None] + np.arange((self.stop - self.start).max())
        weights = (sources < self.stop[:, None]) * 1.0 if self.weights is None else self.weights
        return np.minimum(sources, self.stop[:, None] - 1), weights

    def counts(self) -> np.ndarray:
        if self.weights is None:
            return self.stop - self.start
        return np.count_nonzero(self.weights, axis=1)

    def reduce(self, rates: np.ndarray, reduction: str) -> np.ndarray:
        """Pool (channel, y, x) along y, and return it as (channel, x, y)."""
        rows = []
        for i, (start, stop) in enumerate(zip(self.start, self.stop, strict=True)):
            window = rates[:, start:stop]
            if self.weights is not None:
                rows.append(self.weights[i, : stop - start].astype(rates.dtype) @ window)
            else:
                rows.append(window.max(axis=1) if reduction == "max" else window.sum(axis=1))
        return np.stack(rows, axis=2)


class Link(NamedTuple):
    """The synapses from one source sheet to one target sheet."""

    target: int
    source: int
    y: Profile
    x: Profile


class Separable(Geometry):
    """Subclasses give the `layout` and the `links`. Both forms follow from those."""

    @abstractmethod
    def _links(self, source: Layout) -> list[Link]: ...

    def links(self, source: Layout) -> list[Link]:
        return _cached_links(self, source)

    def fan_in(self, source: Layout) -> np.ndarray:
        count = _cached_fan_in if self.layout(source).positions < 20_000 else _fan_in
        return count(self, source)

    def synapses(self, source: Layout, cells: np.ndarray) -> Synapses:
        channel, sheet, y, x = self.layout(source).locate(cells)
        parts = []
        for link in self.links(source):
            post = np.flatnonzero(sheet == link.target)
            if len(post):
                rows, row_weights = (a[y[post], :, None] for a in link.y.taps())
                columns, column_weights = (a[x[post], None, :] for a in link.x.taps())
                pre = source.index(channel[post, None, None], link.source, rows, columns)
                weight = (row_weights * column_weights).reshape(len(post), -1)
                parts.append(Synapses.from_rows(post, pre.reshape(len(post), -1), weight))
        return Synapses.join(parts)

    def apply(self, rates: np.ndarray, source: Layout, reduction: str) -> np.ndarray:
        target = self.layout(source)
        combine, empty = (np.maximum, -np.inf) if reduction == "max" else (np.add, 0)
        result = np.full((len(rates), target.positions), empty, rates.dtype)
        sources, targets = source.split(rates), target.split(result)
        for link in self.links(source):
            pooled = link.x.reduce(link.y.reduce(sources[link.source], reduction), reduction)
            combine(targets[link.target], pooled, out=targets[link.target])
        return result


@lru_cache(maxsize=64)
def _cached_links(geometry: Separable, source: Layout) -> list[Link]:
    return geometry._links(source)


def _fan_in(geometry: Separable, source: Layout) -> np.ndarray:
    target = geometry.layout(source)
    counts = np.zeros((1, target.positions), int)
    sheets = target.split(counts)
    for link in geometry.links(source):
        sheets[link.target] += np.outer(link.y.counts(), link.x.counts())
    counts.flags.writeable = False
    return counts


# Each class's first layer asks again for each size of image.
_cached_fan_in = lru_cache(maxsize=512)(_fan_in)
