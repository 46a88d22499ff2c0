"""Tables of a chain of one-to-one populations.

Where such a chain depends on a single narrower population, each of its channels is a fixed function
of that population's rate. The chain's own formulas fill a piecewise linear table of the functions,
with more knots wherever it departs from them.
"""

from __future__ import annotations

import math
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from v1circuits.backends.fast.simd import LANES, padded
from v1circuits.backends.fast.steps import parameters_of, respond
from v1circuits.geometry import OneToOne
from v1circuits.spec.circuit import Circuit

#: The largest error allowed in a table, as a fraction of its largest value.
TOLERANCE = 1e-4
#: Knots lie on a grid of this many steps.
GRID = 1 << 16
_FIRST_INTERVALS = 64
_MOST_KNOTS = 8192
_LEAST_COPIES = 3
_PROBES = np.array([0, 0.25, 0.5, 0.75, 1])


class Table(NamedTuple):
    """One channel of the root, on a grid whose step is ``1 / scale`` and whose origin is `low`.

    Attributes
    ----------
    intervals : for each step of the grid, the last knot that is not above it.
    knots : for each knot, its place on the grid, and the inverse of the distance to the next.
    values : (block, knot, copy in block).
    rectified : whether each copy is ``max(slope * rate + intercept, floor)``. `values` then holds
        those three in place of the knots', which is exact and needs no look-up.
    """

    low: np.float32
    scale: np.float32
    intervals: np.ndarray
    knots: np.ndarray
    values: np.ndarray
    rectified: bool


class Chain:
    """The population `end`, as a function of the rate of `root` at the same position."""

    def __init__(self, circuit: Circuit, root: str, end: str) -> None:
        self.circuit, self.root, self.end = circuit, root, end
        self.depth = circuit.channels[root]
        self.copies = circuit.channels[end] // self.depth
        self.vectors = 1 if self.copies <= 2 * LANES else 7
        self.block = self.vectors * LANES
        self.blocks = -(-self.copies // self.block)
        self._tables = lru_cache(maxsize=8)(self._tabulate)

    @classmethod
    def ending_at(cls, circuit: Circuit, end: str) -> Chain | None:
        inputs = {i.name for i in circuit.inputs}

        @cache
        def follows(name: str, root: str) -> bool:
            if name == root or name in inputs:
                return name == root
            return not circuit.population(name).drive.counted and all(
                isinstance(p.geometry, OneToOne) and follows(p.source, root)
                for p in circuit.afferents(name)
            )

        for root in reversed(circuit.upstream([end])):
            narrow = circuit.channels[root] * _LEAST_COPIES <= circuit.channels[end]
            if narrow and follows(end, root):
                return cls(circuit, root, end)
        return None

    def __call__(self, channel: int, root_rates: np.ndarray) -> np.ndarray:
        """From n rates of one channel of the root to (copy, n) rates of the end."""
        circuit, dtype = self.circuit, root_rates.dtype
        own = channel + self.depth * np.arange(self.copies)

        @cache
        def rates(name: str) -> np.ndarray:
            if name == self.root:
                return root_rates
            population, channels = circuit.population(name), circuit.channels[name]
            afferents = circuit.afferents(name)
            constants = {
                key: value[own % channels] if np.ndim(value) else value
                for key, value in parameters_of(population, channels, dtype).items()
            }
            with np.errstate(all="ignore"):
                arriving = [rates(projection.source) for projection in afferents]
                return respond(population, afferents, arriving, constants, dtype)

        result = rates(self.end)
        rates.cache_clear()
        return np.broadcast_to(result, (self.copies, len(root_rates)))

    def tables(self, root_rates: np.ndarray) -> list[Table] | None:
        """A table for each channel that spans these rates, or None if none is fine enough."""
        lowest, highest = float(root_rates.min()), float(root_rates.max())
        if not -1e30 < lowest <= highest < 1e30:
            return None
        # Powers of 2, so that similar images share tables
        low, high = (2.0 ** math.ceil(math.log2(v)) if v > 1e-30 else 0 for v in (-lowest, highest))
        return self._tables(-low, high if low or high else 1)

    def _tabulate(self, low: float, high: float) -> list[Table] | None:
        tables = []
        for channel in range(self.depth):
            knots = self._refine(channel, low, high)
            if knots is None:
                return None
            rates = low + knots * ((high - low) / GRID)
            exact = self(channel, rates)
            lines = _rectified_lines(rates, exact)
            values = exact if lines is None else lines
            values = np.pad(values, [(0, self.blocks * self.block - self.copies), (0, 0)])
            values = values.reshape(self.blocks, self.block, -1).swapaxes(1, 2)
            widths = np.diff(knots)
            # The top of the range belongs to the last interval.
            intervals = np.append(np.arange(len(widths)).repeat(widths), len(widths) - 1)
            tables.append(
                Table(
                    np.float32(low),
                    np.float32(GRID / (high - low)),
                    intervals.astype(np.uint16),
                    np.column_stack([knots[:-1], 1 / widths]).astype(np.float32),
                    padded(values)[: values.size].reshape(values.shape),
                    lines is not None,
                )
            )
        return tables

    def _refine(self, channel: int, low: float, high: float) -> np.ndarray | None:
        """Halve each interval until a straight line fits it."""
        width, largest = GRID // _FIRST_INTERVALS, None
        starts, knots = np.arange(0, GRID, width), [np.array([GRID])]
        while width and len(starts) + sum(map(len, knots)) <= _MOST_KNOTS:
            places = low + (starts[:, None] + width * _PROBES) * ((high - low) / GRID)
            exact = self(channel, places.ravel()).reshape(self.copies, *places.shape)
            if not (np.abs(exact) < 1e30).all():
                return None
            size = np.abs(exact).max(axis=2)
            largest = size.max(axis=1, keepdims=True) if largest is None else largest
            # S2 scales itself to each copy, so aim at errors that are small beside its own values.
            unit = (
                np.maximum(size, largest / 10 + 1e-6 * largest.max())
                if width > 1
                else largest.max()
            )
            line = exact[..., :1] * (1 - _PROBES) + exact[..., -1:] * _PROBES
            # A kink between two probes errs up to a third more than they show.
            fits = (np.abs(exact - line).max(axis=2) <= 0.75 * TOLERANCE * unit).all(axis=0)
            knots.append(starts[fits])
            if fits.all():
                return np.sort(np.concatenate(knots))
            width //= 2
            starts = np.concatenate([starts[~fits], starts[~fits] + width])
        return None


def _rectified_lines(rates: np.ndarray, values: np.ndarray) -> np.ndarray | None:
    """Each row's slope, intercept and floor, if those give every row to rounding error."""
    rising = values[:, -1] >= values[:, 0]
    top, beside = np.where(rising, -1, 0), np.where(rising, -2, 1)
    rows = np.arange(len(values))
    slope = (values[rows, top] - values[rows, beside]) / (rates[top] - rates[beside])
    intercept, floor = values[rows, top] - slope * rates[top], values.min(axis=1)
    fitted = np.maximum(slope[:, None] * rates + intercept[:, None], floor[:, None])
    close = np.abs(fitted - values) <= 1e-7 * np.abs(values).max(axis=1, keepdims=True) + 1e-13
    return np.column_stack([slope, intercept, floor]) if close.all() else None
