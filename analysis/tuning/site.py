"""Which cell is recorded, and where on the screen it looks."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from v1circuits.analysis.stimuli.sizes import required_shape
from v1circuits.analysis.tuning.screen import Screen
from v1circuits.core.layout import Layout
from v1circuits.errors import ImageError, LimitError, WiringError, unknown
from v1circuits.geometry import WholeField
from v1circuits.spec.circuit import Circuit

_LEAST, MAX_SIZE = 9, 1024
_SIZES = (53, 77, 101, 149, 197, 257)
#: For a cell whose surround reaches past all of those
_WIDE = (385, 513, 641, 769, 1023)
#: The labels that go round, and in how many degrees.
_TURNS = {"orientation": 180, "direction": 360, "phase": 360}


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
    pixels_per_degree : float or None
        The screen's scale. Without one, stimuli and curves are in pixels.
    labels : mapping of str to float or str
        Its channel's, such as its orientation.
    """

    population: str
    channel: int
    scale: int
    position: tuple[int, int]
    cell: int
    size: int
    centre: tuple[float, float]
    width: float
    pixels_per_degree: float | None = None
    labels: Mapping[str, Any] = {}

    def place(self, pixels_per_degree: float | None) -> tuple[float, float]:
        """Give its centre as a stimulus takes it.

        Parameters
        ----------
        pixels_per_degree : float or None
            The stimulus's.

        Returns
        -------
        (y, x)
            In pixels, or with a scale in degrees up and right from the screen's middle.
        """
        if pixels_per_degree is None:
            return self.centre
        (y, x), middle = self.centre, (self.size - 1) / 2
        return (middle - y) / pixels_per_degree, (x - middle) / pixels_per_degree


def find_site(
    circuit: Circuit,
    population: str,
    channel: int | Mapping[str, Any] = 0,
    scale: int = 0,
    position: tuple[int, int] | None = None,
    size: int | None = None,
    pixels_per_degree: float | None = None,
) -> Site:
    """By default the cell in the middle, on the smallest screen that holds all that it reads."""
    circuit.population(population)
    own = circuit.pixels_per_degree
    if own and pixels_per_degree and not math.isclose(own, pixels_per_degree):
        raise ImageError(
            f"{circuit.name!r} is wired for {own:g} pixels a degree, not {pixels_per_degree:g}: "
            "leave pixels_per_degree out"
        )
    labels = circuit.labels(population)
    if pixels_per_degree and not own and "frequency" in labels:
        labels = {**labels, "frequency": labels["frequency"] * pixels_per_degree}
    if isinstance(channel, Mapping):
        channel = _labelled(population, labels, channel)
    fixed = max(i.size or 0 for i in circuit.inputs)
    if size is not None and (not isinstance(size, Integral) or size < _LEAST):
        raise ImageError(f"the screen's size must be {_LEAST} or more whole pixels, not {size!r}")
    if size and fixed and size != fixed:
        raise ImageError(f"{circuit.name!r} scales each image to {fixed} pixels: leave size out")
    mapped = max(side or 0 for side in required_shape(circuit))
    if size and size < mapped:
        raise ImageError(f"the maps of {circuit.name!r} need {mapped} pixels: leave size out")
    if (side := size or fixed or mapped) > MAX_SIZE:
        raise LimitError(f"a screen of {side} pixels is past the limit of {MAX_SIZE}")
    mapped = mapped and max(mapped, _LEAST)
    size = size or fixed or mapped or _screen_for(circuit, population, channel, scale)
    screen = Screen(circuit, size)
    layouts, sides = screen.layouts(), np.array(screen.shape)
    layout = layouts[population]
    index = _index(population, layout, channel, scale, position)
    _, _, row, column = map(int, layout.locate(np.array(index)))
    low, high = _reach(circuit, layouts, population, index, sides, divisive=False)
    # A lone cell has no place of its own, so it is centred on what it reads.
    lone = layout.sheets[scale].size == 1
    y, x = (low + high) / 2 if lone else _centres(layout, np.array([index]), sides)[0]
    width = float(max(high - low)) + 1
    site = Site(population, channel, scale, (row, column), index, size, (float(y), float(x)), width)
    named = {name: values[channel].item() for name, values in labels.items()}
    return site._replace(pixels_per_degree=own or pixels_per_degree, labels=named)


def _labelled(population: str, labels: Mapping[str, np.ndarray], asked: Mapping[str, Any]) -> int:
    """The one channel that has these labels."""

    def listed(values: np.ndarray) -> str:
        return ", ".join(f"{v:.4g}" if isinstance(v, Real) else v for v in np.unique(values))[:200]

    if not labels or not asked:
        raise WiringError(f"population {population!r}: there is no label to choose a channel by")
    left = np.arange(len(next(iter(labels.values()))))
    for name, value in asked.items():
        if name not in labels:
            raise WiringError(f"population {population!r}: {unknown('label', name, labels)}")
        values = labels[name][left]
        if values.dtype.kind == "f" and isinstance(value, Real):
            gaps, turn = values - float(value), _TURNS.get(name)
            gaps = (gaps + turn / 2) % turn - turn / 2 if turn else gaps
            # As near as the message below prints them
            matches = np.abs(gaps) <= 1e-9 + 6e-4 * np.abs(values)
            matches &= np.abs(gaps) <= np.abs(gaps).min() + 1e-9
        else:
            matches = values.astype(str) == str(value)
        if not matches.any():
            raise WiringError(
                f"population {population!r} has no channel with {dict(asked)}: {name} can be "
                f"{listed(values)}"
            )
        left = left[matches]
    if len(left) > 1:
        more = [f"{n} ({listed(v[left])})" for n, v in labels.items() if len(set(v[left])) > 1]
        raise WiringError(
            f"population {population!r} has {len(left)} channels with {dict(asked)}: give "
            + (f"{' and '.join(more)} too" if more else f"one of the numbers {listed(left)}")
        )
    return int(left[0])


def _screen_for(circuit: Circuit, population: str, channel: int, scale: int) -> int:
    places = {}
    # A ring has many channels, and mostly needs no more than one place.
    ring = any(i.encoding == "signal" and (i.channels or 1) >= 16 for i in circuit.inputs)
    for size in (_LEAST,) * ring + _SIZES + _WIDE:
        try:
            layouts = Screen(circuit, size).layouts()
        except ImageError:
            if size == _SIZES[-1]:
                raise
            continue
        index = _index(population, layouts[population], channel, scale, None)
        low, high = _reach(circuit, layouts, population, index, size, divisive=True)
        if min(low) >= 4 and max(high) <= size - 5:
            return size
        places[size] = layouts[population].sheets[scale].size
        if size == _SIZES[-1] and places[min(places)] == places[size]:
            return min(places)  # It reads the whole of any screen.
    raise LimitError(
        f"a cell of {population!r} reads further than the widest screen, of {MAX_SIZE} pixels: "
        "give a size, which will cut off its surround"
    )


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


def _centres(layout: Layout, cells: np.ndarray, size: Any) -> np.ndarray:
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
    size: Any,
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
    corners = np.concatenate(pixels or [np.array([[0.0], [1.0]]) * np.full(2, size - 1)])
    return corners.min(axis=0), corners.max(axis=0)


def _outermost(layout: Layout, cells: np.ndarray, size: int) -> np.ndarray:
    """The cells at the four edges of each sheet's share, which reach as far as all of them do."""
    centres, sheets = _centres(layout, cells, size), layout.locate(cells)[1]
    kept = []
    for sheet in np.unique(sheets):
        own = np.flatnonzero(sheets == sheet)
        kept += [*own[centres[own].argmin(axis=0)], *own[centres[own].argmax(axis=0)]]
    return cells[np.unique(kept)]
