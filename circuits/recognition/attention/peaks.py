"""Read the top-down circuit's rates as windows on the image."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from v1circuits.backends.shown import Response
from v1circuits.core.layout import Axis
from v1circuits.imaging.images import ImageSource
from v1circuits.recognition.attention.cells import CELL, WINDOW
from v1circuits.recognition.attention.frame import Window

#: A window is near another within this share of its side, and this factor of its size.
_NEAR, _ALIKE = 0.1, 1.1
_INHIBITED, _INHIBITED_SIZES = 0.25, 1.3
#: Windows place a peak if they reach this share of it.
_VOTING = 0.75


class Peak(NamedTuple):
    window: Window
    position: int


class Maps:
    """Saliency on (class, position), and the other cells on (position,). Each is a window."""

    def __init__(self, response: Response) -> None:
        self.saliency = response.rates["saliency"]
        (self.object,), (self.priority,) = response.rates["object"], response.rates["priority"]
        self.layout = response.layouts["saliency"]
        self._side = float(np.prod(self.layout.field)) ** 0.5

    @classmethod
    def of(cls, program: Any, image: ImageSource) -> Self:
        inputs = program.encode(image)
        return cls(Response(program.run(inputs), program.layouts(inputs)))

    @cached_property
    def windows(self) -> np.ndarray:
        """The `Window` of each position, on (y, x or size; position)."""
        parts = []
        for y, x in self.layout.sheets:
            size = WINDOW / CELL * (y.step * x.step) ** 0.5 / self._side
            down, across = map(_fractions, (y, x), self.layout.field)
            parts.append(np.reshape(np.broadcast_arrays(down[:, None], across, size), (3, -1)))
        return np.hstack(parts)

    def near(self, window: Window) -> np.ndarray:
        """Mark the positions at a window, of which there is one at least."""
        apart, factor = self._offsets(window, self.windows)
        alike = factor <= max(_ALIKE, factor.min() + 1e-9)
        return alike & (apart <= max(_NEAR, apart[alike].min()))

    def peaks(self, rates: np.ndarray, floor: float) -> Iterator[Peak]:
        """Yield the windows of the highest rates above a floor. Each inhibits those about it."""
        left = np.flatnonzero(rates > max(floor, 0))
        left = left[np.argsort(-rates[left], kind="stable")]
        while len(left):
            apart, factor = self._offsets(Window(*self.windows[:, left[0]]), self.windows[:, left])
            yield Peak(self._centroid(rates, left[0]), int(left[0]))
            left = left[(apart > _INHIBITED) | (factor > _INHIBITED_SIZES)]

    def _offsets(self, window: Window, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far some windows are from one, in its sides, and by what factor in size."""
        apart = (others[:2].T - window[:2]) * self.layout.field / (window.size * self._side)
        return np.abs(apart).max(axis=1), np.exp(np.abs(np.log(others[2] / window.size)))

    def _centroid(self, rates: np.ndarray, position: int) -> Window:
        """A population code: the mean of the windows about a peak, which is finer than any."""
        excess = rates - _VOTING * rates[position]
        voters = np.flatnonzero(excess > 0)
        apart, factor = self._offsets(Window(*self.windows[:, position]), self.windows[:, voters])
        voters = voters[(apart <= _INHIBITED) & (factor <= _INHIBITED_SIZES**1.5)]
        # A finer sheet has more cells to the window.
        weights = excess[voters] * self.windows[2, voters] ** 2
        y, x, size = self.windows[:, voters]
        y, x, size = np.average([y, x, np.log(size)], axis=1, weights=weights).tolist()
        return Window(y, x, float(np.exp(size)))


def _fractions(axis: Axis, pixels: int) -> np.ndarray:
    return (axis.centres + 0.5) / pixels
