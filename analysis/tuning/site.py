"""Which cell is recorded, and where on the screen it looks."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral
from typing import NamedTuple

import numpy as np

from v1circuits.analysis.stimuli import blank
from v1circuits.core.layout import Layout
from v1circuits.errors import ImageError, LimitError, WiringError
from v1circuits.geometry import WholeField
from v1circuits.spec.circuit import Circuit

MAX_SIZE = 1024
_SIZES = (53, 77, 101, 149, 197, 257)


class Site(NamedTuple):
    """One cell, before a square screen of `size` pixels.

    Attributes
    ----------
    population : str
        The population that it belongs to.
    channel, scale : int
        Its channel, and the index of its sheet.
    position : (row, column)
        Its place on that sheet.
    cell : int
        Its index among the population's flattened (channel, position) rates.
    size : int
        The screen's side, in pixels.
    centre : (y, x)
        The middle, in pixels, of the patch that is wired to excite or inhibit it. Divisive and
        whole-field pools do not count.
    width : float
        That patch's side, in pixels.
    """

    population: str
    channel: int
    scale: int
    position: tuple[int, int]
    cell: int
    size: int
    centre: tuple[float, float]
    width: float


def display(circuit: Circuit, image: np.ndarray) -> np.ndarray | dict[str, np.ndarray]:
    """An image as the circuit takes it: a "signal" gets the contrast, -1..1, in every channel."""
    if all(i.encoding != "signal" for i in circuit.inputs):
        return image
    return {
        i.name: np.repeat(2 * image[None] - 1, i.channels or 1, axis=0)
        if i.encoding == "signal"
        else image
        for i in circuit.inputs
    }


def find_site(
    circuit: Circuit,
    population: str,
    channel: int = 0,
    scale: int = 0,
    position: tuple[int, int] | None = None,
    size: int | None = None,
) -> Site:
    """By default the cell in the middle, on the smallest screen that holds all that it reads."""
    circuit.population(population)
    fixed = max(i.size or 0 for i in circuit.inputs)
    if size is not None and (not isinstance(size, Integral) or size < 9):
        raise ImageError(f"the screen's size must be 9 or more whole pixels, not {size!r}")
    if size and fixed and size != fixed:
        raise ImageError(f"{circuit.name!r} scales each image to {fixed} pixels: leave size out")
    if (size or fixed) > MAX_SIZE:
        raise LimitError(f"a screen of {size or fixed} pixels is past the limit of {MAX_SIZE}")
    size = size or fixed or _screen_for(circuit, population, channel, scale)
    layouts = screen_layouts(circuit, size)
    layout = layouts[population]
    index = _index(population, layout, channel, scale, position)
    _, _, row, column = map(int, layout.locate(np.array(index)))
    low, high = _reach(circuit, layouts, population, index, size, divisive=False)
    # A lone cell has no place of its own, so it is centred on what it reads.
    lone = layout.sheets[scale].size == 1
    y, x = (low + high) / 2 if lone else _centres(layout, np.array([index]), size)[0]
    width = float(max(high - low)) + 1
    return Site(population, channel, scale, (row, column), index, size, (float(y), float(x)), width)


def _screen_for(circuit: Circuit, population: str, channel: int, scale: int) -> int:
    fitting = []
    for size in _SIZES:
        try:
            layouts = screen_layouts(circuit, size)
        except ImageError:
            if size == _SIZES[-1]:
                raise
            continue
        index = _index(population, layouts[population], channel, scale, None)
        low, high = _reach(circuit, layouts, population, index, size, divisive=True)
        if min(low) >= 4 and max(high) <= size - 5:
            return size
        fitting.append(size)
    return fitting[0]  # It reads the whole of any screen.


def screen_layouts(circuit: Circuit, size: int) -> dict[str, Layout]:
    """Every population's layout before a square screen."""
    inputs = circuit.encode(display(circuit, blank(size)))
    return circuit.layouts({name: rates.shape for name, rates in inputs.items()})


def _index(
    population: str, layout: Layout, channel: int, scale: int, position: tuple[int, int] | None
) -> int:
    def check(field: str, value: int, count: int) -> int:
        if not isinstance(value, Integral) or not 0 <= value < count:
            raise WiringError(
                f"population {population!r}: {field} must be from 0 to {count - 1}, not {value!r}"
            )
        return int(value)

    height, width = layout.sheets[check("scale", scale, len(layout.sheets))].shape
    position = (height // 2, width // 2) if position is None else position
    if np.shape(position) != (2,):
        raise WiringError(f"a cell's position must be (row, column), not {position!r}")
    row, column = check("row", position[0], height), check("column", position[1], width)
    return int(layout.index(check("channel", channel, layout.channels), scale, row, column))


def _centres(layout: Layout, cells: np.ndarray, size: int) -> np.ndarray:
    """(cell, 2): their y and x on the screen, which an encoding may have rescaled."""
    _, sheet, *place = layout.locate(cells)
    axes = np.array(layout.sheets, float)[sheet]
    centres = axes[..., 1] + axes[..., 2] * np.stack(place, axis=1)
    return (centres + 0.5) * size / np.array(layout.field) - 0.5


def _reach(
    circuit: Circuit,
    layouts: Mapping[str, Layout],
    population: str,
    index: int,
    size: int,
    divisive: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The corners of the box of pixels that a cell reads, going once round any loop."""
    reached = {population: np.array([index])}
    for name in reversed(circuit.upstream([population])):
        if name not in reached:
            continue
        layout = layouts[name]
        cells = _outermost(layout, reached[name], size)
        for projection in circuit.afferents(name):
            geometry, source = projection.geometry, layouts[projection.source]
            part = geometry.layout(source)
            shared = isinstance(geometry, WholeField) or part.positions == 1
            if (shared and layout.positions > len(layout.sheets)) or (
                projection.role == "divisive" and not divisive
            ):
                continue
            pre = geometry.synapses(source, layout.broadcast_index(cells, part)).pre
            if len(pre):
                reached[projection.source] = np.union1d(reached.get(projection.source, pre), pre)
    pixels = [
        _centres(layouts[i.name], reached[i.name], size)
        for i in circuit.inputs
        if i.name in reached
    ]
    corners = np.concatenate(pixels or [np.array([[0.0, 0.0], [size - 1, size - 1]])])
    return corners.min(axis=0), corners.max(axis=0)


def _outermost(layout: Layout, cells: np.ndarray, size: int) -> np.ndarray:
    """The cells at the four edges of each sheet's share, which reach as far as all of them do."""
    centres, sheets = _centres(layout, cells, size), layout.locate(cells)[1]
    kept = []
    for sheet in np.unique(sheets):
        own = np.flatnonzero(sheets == sheet)
        kept += [*own[centres[own].argmin(axis=0)], *own[centres[own].argmax(axis=0)]]
    return cells[np.unique(kept)]
