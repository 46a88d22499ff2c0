"""Geometries that pool or resample each channel over space and scale."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache, partial
from math import ceil, isfinite

import numpy as np

from v1circuits.core.layout import Axis, Layout, Sheet, TooSmall
from v1circuits.geometry.base import BORDERS, Geometry, extended
from v1circuits.geometry.operations import (
    Gather,
    Operation,
    Pick,
    SeparableReduce,
)
from v1circuits.imaging.profiles import Link, Profile, cubic


# Images of one height share their row profiles.
@lru_cache(maxsize=4096)
def _covering(target: Axis, half_width: float, source: Axis) -> Profile:
    """The sources within `half_width` pixels of each target cell, or else the nearest one."""
    centres = (target.centres - source.origin) / source.step
    reach = half_width / source.step
    start = _clip(np.ceil(centres - reach - 1e-9), 0, source.size - 1).astype(np.int64)
    stop = _clip(np.ceil(centres + reach - 1e-9), start + 1, source.size).astype(np.int64)
    sound = min(target.size, source.size) > 0 and isfinite(sum((*target, *source, reach)))
    return (Profile._trusted if sound else Profile)(start, stop, None)


def _clip(values: np.ndarray, least: np.ndarray | int, most: int) -> np.ndarray:
    """`np.clip` takes longer over its arguments than over an axis of cells."""
    return np.minimum(np.maximum(values, least), most)


@lru_cache(maxsize=4096, typed=True)
def tiling(size: int, extent: float, first: float = -0.5) -> Axis:
    """`size` cells that share `extent` pixels evenly."""
    step = extent / size
    return Axis(size, first + step / 2, step)


@dataclass(frozen=True, eq=False)
class Window(Geometry):
    """Square windows of cells, which may span neighbouring scales, as in C1.

    Parameters
    ----------
    size, stride : int or sequence of int
        In cells of the finest sheet pooled. One number, or one for each target sheet.
    scales : int
        How many neighbouring sheets a cell pools. It reads the same part of the image in each.
    scale_stride : int
        The step, in sheets, between target sheets.
    padding : {"valid", "same", "mirror", "periodic", "zero"}
        "valid" keeps whole windows only. The others centre one on every `stride`-th cell. "same"
        cuts it at the border, and the rest reflect the sheet there, wrap it round, or surround it
        with zeros. Those zeros are no synapses, so "zero" offers only a sum.
    """

    size: int | tuple[int, ...]
    stride: int | tuple[int, ...] = 1
    scales: int = 1
    scale_stride: int = 1
    padding: str = "valid"

    def __post_init__(self) -> None:
        for field in ("size", "stride"):
            several = isinstance(getattr(self, field), list | tuple | range)
            (self._integers if several else self._integer)(field)
        self._integer("scales")
        self._integer("scale_stride")
        self._choice("padding", ("valid", "same", *BORDERS))
        if self.padding == "zero":
            self._set("reductions", ("sum",))

    def _bands(self, source: Layout) -> list[tuple[int, int, int]]:
        """The finest sheet, the size and the stride of each target sheet."""
        firsts = range(0, len(source.sheets) - self.scales + 1, self.scale_stride)
        self._require(firsts, "scales", f"at most the source's {len(source.sheets)}")
        columns = []
        for field in ("size", "stride"):
            value = getattr(self, field)
            value = value if isinstance(value, tuple) else (value,) * len(firsts)
            self._require(len(value) == len(firsts), field, f"one number or {len(firsts)}")
            columns.append(value)
        return list(zip(firsts, *columns, strict=True))

    def layout(self, source: Layout) -> Layout:
        sheets, whole = [], self.padding == "valid"
        for first, size, stride in self._bands(source):
            y, x = source.sheets[first]
            sheets.append(Sheet(_windows(y, size, stride, whole), _windows(x, size, stride, whole)))
        return source.with_sheets(sheets)

    def operations(self, source: Layout) -> list[Operation]:
        links, picks = [], []
        targets = self._cached_layout(source).sheets
        for t, (first, size, _) in enumerate(self._bands(source)):
            (rows, columns), unit = targets[t], source.sheets[first]
            down, across = size * unit.y.step / 2, size * unit.x.step / 2
            for s in range(first, first + self.scales):
                y, x = source.sheets[s]
                if self.padding in BORDERS:
                    y, at_y = _surrounded(rows, down, y, self.padding)
                    x, at_x = _surrounded(columns, across, x, self.padding)
                    picks.append(Pick(s, at_y[:, None], at_x))
                read = len(picks) - 1 if picks else s
                links.append(Link(t, read, _covering(rows, down, y), _covering(columns, across, x)))
        return [Gather(picks), SeparableReduce(links)] if picks else [SeparableReduce(links)]


def _surrounded(
    target: Axis, half_width: float, source: Axis, border: str
) -> tuple[Axis, np.ndarray]:
    """The source with a border as wide as the windows reach, and the cell that each place reads."""
    first, last = (target.centres[[0, -1]] - source.origin) / source.step
    reach = half_width / source.step
    before = max(0, -ceil(first - reach - 1e-9))
    after = max(0, ceil(last + reach - 1e-9) - source.size)
    axis = Axis(source.size + before + after, source.origin - before * source.step, source.step)
    return axis, extended(source.size, before, after, border)


@lru_cache(maxsize=4096)
def _windows(finest: Axis, size: int, stride: int, whole: bool) -> Axis:
    finest = finest._replace(size=int(finest.size))  # Equal keys must give equal types.
    return finest.windows(size, stride) if whole else finest.every(stride)


@dataclass(frozen=True, eq=False)
class GaussianWindow(Geometry):
    """Gaussian weights that end at 3 `sigma`, and sum to 1.

    Parameters
    ----------
    sigma : float
        In cells of each sheet.
    stride : int
        A window is centred on every `stride`-th cell.
    padding : {"same", "mirror", "periodic", "zero"}
        "same" cuts a window at the border, and scales what is left to sum to 1. The others reflect
        the sheet there, wrap it round, or surround it with zeros.
    """

    sigma: float
    stride: int = 1
    padding: str = "same"

    reductions = ("sum",)

    def __post_init__(self) -> None:
        self._number("sigma", above=1e-3, below=1e6)
        self._integer("stride")
        self._choice("padding", ("same", *BORDERS))

    def layout(self, source: Layout) -> Layout:
        if self.stride == 1:
            return source
        sheets = [Sheet(y.every(self.stride), x.every(self.stride)) for y, x in source.sheets]
        return source.with_sheets(sheets)

    def operations(self, source: Layout) -> list[Operation]:
        margin = 0 if self.padding == "same" else int(3 * self.sigma + 1e-9)
        profile = partial(_gaussian, self.sigma, self.stride, margin)
        places = partial(extended, before=margin, after=margin, border=self.padding)
        sides = list(enumerate(source.sides))
        picks = [Pick(s, places(y)[:, None], places(x)) for s, (y, x) in sides if margin]
        links = [Link(s, s, profile(y), profile(x)) for s, (y, x) in sides]
        return [Gather(picks), SeparableReduce(links)] if picks else [SeparableReduce(links)]


@lru_cache(maxsize=1024)
def _gaussian(sigma: float, stride: int, margin: int, size: int) -> Profile:
    centres, size = Axis(size).every(stride).centres + margin, size + 2 * margin
    return Profile.weighted(centres, 3 * sigma, size, lambda d: np.exp(-0.5 * (d / sigma) ** 2))


@lru_cache(maxsize=1024)
def _whole(size: int) -> Profile:
    return Profile(np.array([0]), np.array([size]))


@dataclass(frozen=True, eq=False)
class WholeField(Geometry):
    """Every position of a channel onto one cell.

    Parameters
    ----------
    scales : {"all", "each"}
        One cell pools all the sheets, or each sheet has its own.
    """

    scales: str = "all"

    def __post_init__(self) -> None:
        self._choice("scales", ("all", "each"))

    def layout(self, source: Layout) -> Layout:
        centre = Sheet(*(tiling(1, extent) for extent in source.field))
        return source.with_sheets([centre] * (len(source.sheets) if self.scales == "each" else 1))

    def operations(self, source: Layout) -> list[Operation]:
        links = [
            Link(s if self.scales == "each" else 0, s, *map(_whole, sheet.shape))
            for s, sheet in enumerate(source.sheets)
        ]
        return [SeparableReduce(links)]


@dataclass(frozen=True, eq=False)
class Grid(Geometry):
    """A spatial pyramid, whose cells share the image and pool all scales.

    Parameters
    ----------
    sizes : sequence of int
        For each n, there is a sheet of n x n cells.
    """

    sizes: tuple[int, ...] = (1, 2, 4)

    def __post_init__(self) -> None:
        self._integers("sizes", most=1000)

    def layout(self, source: Layout) -> Layout:
        sheets = [Sheet(*(tiling(n, extent) for extent in source.field)) for n in self.sizes]
        return source.with_sheets(sheets)

    def operations(self, source: Layout) -> list[Operation]:
        links = [
            Link(t, s, *(_covering(to, to.step / 2, of) for to, of in zip(a, b, strict=True)))
            for t, a in enumerate(self._cached_layout(source).sheets)
            for s, b in enumerate(source.sheets)
        ]
        return [SeparableReduce(links)]


@dataclass(frozen=True, eq=False)
class SoftGrid(Geometry):
    """A grid of cells that overlap, centred on the image, which pool all scales.

    Each source is shared between the nearest cells by bilinear weights that sum to 1, so a feature
    that moves passes smoothly from one cell to the next. The outer cells take all beyond them.

    Parameters
    ----------
    size : int
        The number of cells on a side.
    span : float
        The fraction of the image's height and width that the grid covers.
    focus : float
        Weights also fall away from the image's centre, by ``exp(-focus)`` at the middle of a side.
    """

    size: int = 3
    span: float = 1.0
    focus: float = 0.0

    reductions = ("sum",)

    def __post_init__(self) -> None:
        self._integer("size", most=1000)
        self._number("span", above=1e-3, below=10)
        self._number("focus")
        self._require(0 <= self.focus <= 10, "focus", "from 0 to 10")

    def layout(self, source: Layout) -> Layout:
        def axis(extent: int) -> Axis:
            step = self.span * extent / self.size
            return Axis(self.size, (extent - 1 - step * (self.size - 1)) / 2, step)

        return source.with_sheets([Sheet(*map(axis, source.field))])

    def operations(self, source: Layout) -> list[Operation]:
        (grid,) = self._cached_layout(source).sheets
        shares = partial(_shares, self.focus)
        links = [
            Link(0, s, *map(shares, source.field, grid, sheet))
            for s, sheet in enumerate(source.sheets)
        ]
        return [SeparableReduce(links)]


@lru_cache(maxsize=4096)
def _shares(focus: float, extent: int, grid: Axis, source: Axis) -> Profile:
    place = _clip((source.centres - grid.origin) / grid.step, 0, grid.size - 1)
    shares = np.maximum(1 - np.abs(place - np.arange(grid.size)[:, None]), 0).round(12)
    eccentricity = _clip(np.abs((2 * source.centres + 1) / extent - 1), 0, 1)
    return Profile.of_matrix(shares * np.exp(-focus * eccentricity**2))


@dataclass(frozen=True, eq=False)
class Pyramid(Geometry):
    """Antialiased bicubic copies of a single sheet, each smaller than the last.

    Parameters
    ----------
    scales : int
        The number of copies.
    ratio : float
        How many times smaller each is than the one before.
    first : float
        How many times smaller the first is than the source.
    """

    scales: int = 10
    ratio: float = 2**0.25
    first: float = 1.0

    reductions = ("sum",)

    def __post_init__(self) -> None:
        self._integer("scales", most=100)
        self._number("ratio", above=1, below=100)
        self._number("first", above=0.1, below=1e4)

    def layout(self, source: Layout) -> Layout:
        if len(source.sheets) != 1:
            self._refuse("scales", f"are made from one sheet, but there are {len(source.sheets)}")

        def shrink(axis: Axis, factor: float) -> Axis:
            size = round(axis.size / factor)
            if size < 1:
                raise TooSmall
            return tiling(size, axis.size * axis.step, axis.origin - axis.step / 2)

        factors = [self.first * self.ratio**scale for scale in range(self.scales)]
        y, x = source.sheets[0]
        return source.with_sheets([Sheet(shrink(y, f), shrink(x, f)) for f in factors])

    def operations(self, source: Layout) -> list[Operation]:
        y, x = source.sheets[0]
        sheets = self._cached_layout(source).sheets
        links = [Link(t, 0, _bicubic(to.y, y), _bicubic(to.x, x)) for t, to in enumerate(sheets)]
        return [SeparableReduce(links)]


@lru_cache(maxsize=2048)
def _bicubic(to: Axis, of: Axis) -> Profile:
    if to.size == of.size:
        return Profile(np.arange(to.size), np.arange(to.size) + 1, np.ones((to.size, 1)))
    width = max(1.0, to.step / of.step)
    centres = (to.centres - of.origin) / of.step
    return Profile.weighted(centres, 2 * width, of.size, lambda d: cubic(d / width))
