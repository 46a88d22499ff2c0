"""Oracles for the geometries, written from their definitions with dense matrices and SciPy.

A geometry and a layout are only read here, as data: none of their methods is called.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import interpolate, ndimage
from scipy.spatial.distance import cdist

from v1circuits.errors import WiringError

Sheets = list[np.ndarray]
#: A source sheet, and the weights of its rows and of its columns in each target cell.
Part = tuple[np.ndarray, np.ndarray, np.ndarray]
# Keys's bicubic kernel is the cubic through these values, with these slopes.
_BICUBIC = interpolate.CubicHermiteSpline(range(-2, 3), [0, 0, 1, 0, 0], [0, 0.5, 0, -0.5, 0])
_SLACK = 1e-9
#: SciPy's name for each border.
_MODES = {"mirror": "mirror", "periodic": "wrap", "zero": "constant"}


def unflatten(rates: np.ndarray, layout: Any) -> Sheets:
    shapes = [(y.size, x.size) for y, x in layout.sheets]
    parts = np.split(rates, np.cumsum([h * w for h, w in shapes])[:-1], axis=1)
    return [part.reshape(-1, *shape) for part, shape in zip(parts, shapes, strict=True)]


def flatten(sheets: Sheets) -> np.ndarray:
    return np.hstack([sheet.reshape(len(sheet), -1) for sheet in sheets])


def spread(sheets: Sheets, layout: Any) -> np.ndarray:
    """A pool's value at each position of `layout`."""
    shapes = [(y.size, x.size) for y, x in layout.sheets]
    sheets = sheets * len(shapes) if len(sheets) == 1 else sheets
    return flatten(
        [np.broadcast_to(s, (len(s), *at)) for s, at in zip(sheets, shapes, strict=True)]
    )


def knows(geometry: Any) -> bool:
    """Whether it is a shipped geometry itself: a subclass or a namesake may join other cells."""
    kind = type(geometry)
    shipped = kind.__module__.startswith("v1circuits.geometry.") and kind.__name__ in _GEOMETRIES
    inner = [geometry.geometry] if kind.__name__ == "Paired" else getattr(geometry, "banks", ())
    return shipped and all(map(knows, inner))


def gather(rates: np.ndarray, layout: Any, geometry: Any, reduction: str = "sum") -> Sheets:
    """What each target cell receives from (channel, position) rates."""
    if not knows(geometry):
        raise WiringError(f"there is no oracle for the geometry {type(geometry).__name__}")
    if reduction == "mean":
        totals, counts = (gather(r, layout, geometry) for r in (rates, np.ones_like(rates)))
        return [total / np.maximum(count, 1) for total, count in zip(totals, counts, strict=True)]
    reduce = np.max if reduction == "max" else np.sum
    return _GEOMETRIES[type(geometry).__name__](unflatten(rates, layout), layout, geometry, reduce)


def _centres(axis: Any) -> np.ndarray:
    return axis.origin + axis.step * np.arange(axis.size)


def _within(axis: Any, centres: np.ndarray, width: float) -> np.ndarray:
    """(window, cell): the cells of each half-open window, or else the next cell along."""
    offset = _centres(axis) - centres[:, None] + _SLACK * axis.step
    inside = (offset >= -width / 2) & (offset < width / 2)
    for empty in np.flatnonzero(~inside.any(axis=1)):
        inside[empty, min(np.sum(offset[empty] < -width / 2), axis.size - 1)] = True
    return inside


def _folding(size: int, margin: int, padding: str) -> np.ndarray:
    """(place, cell): the cell that is read at each place of an axis with a margin at both ends."""
    mode: Any = {"mirror": "reflect", "periodic": "wrap", "zero": "constant"}[padding]
    return np.pad(np.eye(size), [(margin, margin), (0, 0)], mode)


def _bordered(axis: Any, centres: np.ndarray, width: float, padding: str) -> np.ndarray:
    """(window, cell): how many times each window reads each cell."""
    if padding not in _MODES:
        return _within(axis, centres, width)
    margin = int(width / axis.step) + 2
    wider = axis._replace(size=axis.size + 2 * margin, origin=axis.origin - margin * axis.step)
    return _within(wider, centres, width) @ _folding(axis.size, margin, padding)


def _pool(parts: list[Part], reduce: Any) -> np.ndarray:
    if reduce is np.sum:
        return np.sum([rows @ sheet @ columns.T for sheet, rows, columns in parts], axis=0)
    peaks = []
    for sheet, rows, columns in parts:
        strips = np.stack([sheet[:, row > 0].max(axis=1) for row in rows], axis=1)
        peaks.append(np.stack([strips[..., column > 0].max(axis=2) for column in columns], axis=2))
    return np.max(peaks, axis=0)


def _every(size: int, stride: int) -> np.ndarray:
    cells = np.arange(0, size, stride)
    return cells + (size - 1 - cells[-1]) // 2


def _window(sheets: Sheets, layout: Any, window: Any, reduce: Any) -> Sheets:
    result = []
    for band, first in enumerate(range(0, len(sheets) - window.scales + 1, window.scale_stride)):
        size, stride = (v[band] if np.ndim(v) else v for v in (window.size, window.stride))
        members = []
        for k, finest in enumerate(layout.sheets[first]):
            if window.padding != "valid":
                cells = _every(finest.size, stride)
            else:
                cells = np.arange(0, finest.size - size + 1, stride) + (size - 1) / 2
            centres = finest.origin + finest.step * cells
            scales = layout.sheets[first : first + window.scales]
            width = size * finest.step
            members.append([_bordered(own[k], centres, width, window.padding) for own in scales])
        result.append(_pool(list(zip(sheets[first:], *members, strict=False)), reduce))
    return result


def _whole_field(sheets: Sheets, layout: Any, field: Any, reduce: Any) -> Sheets:
    each = [reduce(sheet, axis=(1, 2), keepdims=True) for sheet in sheets]
    return each if field.scales == "each" else [reduce(each, axis=0)]


def _grid(sheets: Sheets, layout: Any, grid: Any, reduce: Any) -> Sheets:
    def parts(n: int) -> Iterator[Part]:
        for sheet, axes in zip(sheets, layout.sheets, strict=True):
            rows, columns = (
                _within(axis, (np.arange(n) + 0.5) * extent / n - 0.5, extent / n)
                for axis, extent in zip(axes, layout.field, strict=True)
            )
            yield sheet, rows, columns

    return [_pool(list(parts(n)), reduce) for n in grid.sizes]


def _gaussian(sheets: Sheets, layout: Any, window: Any, reduce: Any) -> Sheets:
    def weights(size: int) -> np.ndarray:
        margin = int(3 * window.sigma) + 1 if window.padding in _MODES else 0
        places = np.arange(-margin, size + margin)
        distance = (places - _every(size, window.stride)[:, None]) / window.sigma
        bell = np.exp(-(distance**2) / 2) * (np.abs(distance) <= 3 + _SLACK)
        bell /= bell.sum(axis=1, keepdims=True)
        return bell @ _folding(size, margin, window.padding) if margin else bell

    return [weights(sheet.shape[1]) @ sheet @ weights(sheet.shape[2]).T for sheet in sheets]


def _soft_grid(sheets: Sheets, layout: Any, grid: Any, reduce: Any) -> Sheets:
    def shares(axis: Any, extent: int) -> np.ndarray:
        """Linear interpolation between the regions' centres, which is flat past the outer ones."""
        fractions = 0.5 + grid.span * ((np.arange(grid.size) + 0.5) / grid.size - 0.5)
        knots = fractions * extent - 0.5
        own = np.array([np.interp(_centres(axis), knots, row) for row in np.eye(grid.size)])
        return own * np.exp(
            -grid.focus * np.interp(_centres(axis), [-0.5, extent - 0.5], [-1, 1]) ** 2
        )

    parts = [
        (sheet, shares(y, layout.field[0]), shares(x, layout.field[1]))
        for sheet, (y, x) in zip(sheets, layout.sheets, strict=True)
    ]
    return [_pool(parts, reduce)]


def _border(sheets: Sheets, layout: Any, border: Any, reduce: Any) -> Sheets:
    return [np.pad(sheet, [(0, 0), *[(border.width,) * 2] * 2]) for sheet in sheets]


def _margins(sheets: Sheets, layout: Any, margins: Any, reduce: Any) -> Sheets:
    ends = (np.broadcast_to(end, len(sheets)) for end in (margins.before, margins.after))
    result = []
    for sheet, before, after in zip(sheets, *ends, strict=True):
        shown = sheet.copy()
        shown[:, : margins.blank] = shown[:, :, : margins.blank] = 0
        padded = np.pad(shown, [(0, 0), *[(max(before, 0), max(after, 0))] * 2])
        kept = slice(max(-before, 0), min(after, 0) or None)
        result.append(padded[:, kept, kept])
    return result


def _channel_slot(sheets: Sheets, layout: Any, slot: Any, reduce: Any) -> Sheets:
    around = slot.first, slot.total - slot.first - layout.channels
    return [np.pad(sheet, [around, (0, 0), (0, 0)]) for sheet in sheets]


def _mirror(sheets: Sheets, layout: Any, mirror: Any, reduce: Any) -> Sheets:
    return [np.flip(sheet[mirror.partners], 2) * mirror.signs[:, None, None] for sheet in sheets]


def _repeat(sheets: Sheets, layout: Any, repeat: Any, reduce: Any) -> Sheets:
    return [np.repeat(sheet, repeat.size, axis=0) for sheet in sheets]


def _pyramid(sheets: Sheets, layout: Any, pyramid: Any, reduce: Any) -> Sheets:
    def weights(size: int, factor: float) -> np.ndarray:
        count = round(size / factor)
        centres = (np.arange(count)[:, None] + 0.5) * size / count - 0.5
        kernel = _BICUBIC(np.clip((np.arange(size) - centres) / max(1, size / count), -2, 2))
        return kernel / kernel.sum(axis=1, keepdims=True)

    _, height, width = sheets[0].shape
    factors = pyramid.first * pyramid.ratio ** np.arange(pyramid.scales)
    return [weights(height, f) @ sheets[0] @ weights(width, f).T for f in factors]


def _resize(sheets: Sheets, layout: Any, resize: Any, reduce: Any) -> Sheets:
    def weights(size: int, count: int) -> np.ndarray:
        centres = (np.arange(count)[:, None] + 0.5) * size / count - 0.5
        kernel = (1 - np.abs(np.arange(-size, 2 * size) - centres) / max(1, size / count)).clip(0)
        before, own, after = np.split(kernel / kernel.sum(axis=1, keepdims=True), 3, axis=1)
        return own + (before + after)[:, ::-1]

    _, height, width = sheets[0].shape
    rows, columns = layout.field
    if resize.area:
        scale = np.sqrt(np.clip(height * width, *resize.area) / (height * width))
        rows, columns = (max(1, round(side * scale)) for side in (height, width))
    return [weights(height, rows) @ sheets[0] @ weights(width, columns).T]


def _octaves(sheets: Sheets, layout: Any, octaves: Any, reduce: Any) -> Sheets:
    def weights(axis: Any, extent: int, steps: int) -> np.ndarray:
        matrix = np.eye(axis.size)
        if steps < 0:
            places = np.arange(0, (extent - 0.5 - axis.origin) / axis.step - _SLACK, 2.0**steps)
            return np.transpose([np.interp(places, range(axis.size), row) for row in matrix])
        for _ in range(steps):
            matrix = ndimage.correlate1d(matrix, [1, 4, 6, 4, 1], 0, mode="mirror")[::2] / 16
        return matrix

    moved = []
    for s, steps in zip(octaves.sheets, octaves.steps, strict=True):
        rows, columns = map(weights, layout.sheets[s], layout.field, (steps, steps))
        moved.append(rows @ sheets[s] @ columns.T)
    return [np.sum(moved, axis=0)] if octaves.summed else moved


def _filter_bank(sheets: Sheets, layout: Any, bank: Any, reduce: Any) -> Sheets:
    def respond(sheet: np.ndarray, weights: np.ndarray) -> np.ndarray:
        planes = zip(sheet, weights, strict=True)
        mode = _MODES.get(bank.padding, "mirror")
        whole = np.sum([ndimage.correlate(*plane, mode=mode) for plane in planes], axis=0)
        if bank.padding == "valid":
            (height, width), (h, w) = whole.shape, weights.shape[1:]
            whole = whole[h // 2 : height - (h - 1) // 2, w // 2 : width - (w - 1) // 2]
        return whole[:: bank.stride, :: bank.stride]

    return [np.stack([respond(sheet, weights) for weights in bank.weights]) for sheet in sheets]


def _weight_matrix(sheets: Sheets, layout: Any, matrix: Any, reduce: Any) -> Sheets:
    return [np.tensordot(matrix.weights, sheet, 1) for sheet in sheets]


def _paired(sheets: Sheets, layout: Any, paired: Any, reduce: Any) -> Sheets:
    own = _GEOMETRIES[type(paired.geometry).__name__](sheets, layout, paired.geometry, reduce)
    return [sheet[paired.channels] for sheet in own]


def _scaled_filters(sheets: Sheets, layout: Any, filters: Any, reduce: Any) -> Sheets:
    return [_filter_bank(sheets, layout, bank, reduce)[0] for bank in filters.banks]


def _across_channels(sheets: Sheets, layout: Any, across: Any, reduce: Any) -> Sheets:
    runs = len(sheets[0]) // (across.size or len(sheets[0]))
    return [np.stack([reduce(run, axis=0) for run in np.split(sheet, runs)]) for sheet in sheets]


def _neighbours(sheets: Sheets, layout: Any, near: Any, reduce: Any) -> Sheets:
    def mirrored(size: int) -> np.ndarray:
        period = max(2 * size - 2, 1)
        turns = np.arange(-near.margin, size + near.margin) % period
        return np.minimum(turns, period - turns)

    def shifted(sheet: np.ndarray) -> Iterator[np.ndarray]:
        rows, columns = map(mirrored, sheet.shape[1:])
        height, width = len(rows) - near.size + 1, len(columns) - near.size + 1
        for dy, dx in np.ndindex(near.size, near.size):
            yield sheet[:, rows[dy : dy + height, None], columns[dx : dx + width]]

    return [np.concatenate(list(shifted(sheet))) for sheet in sheets]


def _prototypes(sheets: Sheets, layout: Any, stored: Any, reduce: Any) -> Sheets:
    """Squared distances, summed tap by tap. Prototypes of one size and class share patches."""
    depth, sparse = stored.depth, stored.channels is not None
    lengths = stored.sizes.astype(int) ** 2 * (1 if sparse else depth)
    starts = np.cumsum(lengths) - lengths
    result = [np.zeros((len(lengths), *sheet.shape[1:])) for sheet in sheets]
    for n, group in set(zip(stored.sizes.tolist(), stored.groups.tolist(), strict=True)):
        members = np.flatnonzero((stored.sizes == n) & (stored.groups == group))
        taps = starts[members, None] + np.arange(lengths[members[0]])
        values = stored.values[taps].astype(float)
        for sheet, distances in zip(sheets, result, strict=True):
            rows, columns = (
                np.clip(np.arange(size)[:, None] + np.arange(n) - n // 2, 0, size - 1)
                for size in sheet.shape[1:]
            )
            run = np.moveaxis(sheet[group * depth + np.arange(depth)], 0, 2)
            patches = run[rows[:, None, :, None], columns[:, None, :]].reshape(-1, n * n * depth)
            if sparse:
                by_tap = np.ascontiguousarray(patches.T)
                read = np.arange(n * n) * depth + stored.channels[taps]
                pairs = zip(read, values, strict=True)
                squares = np.array([((by_tap[k] - v[:, None]) ** 2).sum(0) for k, v in pairs])
            else:
                squares = cdist(values, patches, "sqeuclidean")
            distances[members] = squares.reshape(-1, *sheet.shape[1:])
    return result


def _region(sheets: Sheets, layout: Any, region: Any, reduce: Any) -> Sheets:
    """C2, over the whole patches that lie near a prototype's origin, or over all of them."""

    def places(axis: Any, n: int, fraction: float | None, extent: int) -> np.ndarray:
        corners = np.arange(axis.size - n + 1)
        if fraction is not None:
            distance = np.abs(
                axis.origin + axis.step * (corners + (n - 1) / 2) + 0.5 - fraction * extent
            )
            reach = max(region.position_tolerance * extent, distance.min())
            corners = corners[distance <= reach + _SLACK * axis.step]
        return corners + n // 2

    result = []
    for p, n in enumerate(region.sizes.tolist()):
        scales = [s for s, sheet in enumerate(sheets) if min(sheet.shape[1:]) >= n]
        home, *where = [None] * 3 if region.anchors is None else region.anchors[p]
        if home is not None:
            home = np.clip(int(home), scales[0], scales[-1])
            scales = [s for s in scales if abs(s - home) <= region.scale_tolerance]
        pooled = []
        for s in scales:
            axes = zip(layout.sheets[s], where, layout.field, strict=True)
            cells = np.ix_(*(places(axis, n, at, extent) for axis, at, extent in axes))
            pooled.append(reduce(sheets[s][p][cells]))
        result.append(reduce(pooled))
    return [np.reshape(result, (-1, 1, 1))]


_GEOMETRIES: dict[str, Callable[[Sheets, Any, Any, Any], Sheets]] = {
    "OneToOne": lambda sheets, *_: sheets,
    "AcrossChannels": _across_channels,
    "Window": _window,
    "WholeField": _whole_field,
    "Grid": _grid,
    "GaussianWindow": _gaussian,
    "SoftGrid": _soft_grid,
    "Border": _border,
    "Margins": _margins,
    "ChannelSlot": _channel_slot,
    "Mirror": _mirror,
    "Repeat": _repeat,
    "Pyramid": _pyramid,
    "Resize": _resize,
    "Octaves": _octaves,
    "FilterBank": _filter_bank,
    "WeightMatrix": _weight_matrix,
    "Paired": _paired,
    "ScaledFilters": _scaled_filters,
    "Neighbours": _neighbours,
    "Prototypes": _prototypes,
    "Region": _region,
}
