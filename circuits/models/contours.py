"""Small oriented filters, and the S1 and C1 that follow them."""

from __future__ import annotations

import numpy as np

from v1circuits.geometry import AcrossChannels, GaussianWindow
from v1circuits.imaging.gabor import gabor_bank
from v1circuits.models.cells import THRESHOLD
from v1circuits.spec.wiring import Wiring, excite, inhibit

CROSS_ORIENTATION = 0.8
EVEN, ODD = 0, 90  # Phases, in degrees


def add_s1(wiring: Wiring, name: str, drive: str) -> str:
    """Each cell is inhibited by the mean of all orientations at its place."""
    rivals = inhibit(drive, AcrossChannels(), "mean", CROSS_ORIENTATION)
    s1 = wiring.add(f"{name}_s1", "rectify(x - theta)", x=[excite(drive), rivals], theta=THRESHOLD)
    return wiring.declare(s1, "cross-orientation", drive, inhibition=CROSS_ORIENTATION)


def add_c1(wiring: Wiring, name: str, s1: str, stride: int) -> str:
    """The root of a Gaussian pool, on every `stride`-th cell."""
    c1 = wiring.add(f"{name}_c1", "sqrt(x)", x=excite(s1, GaussianWindow(0.45 * stride, stride)))
    return wiring.declare(c1, "root", s1)


def bank_labels(*banks: tuple[int, float]) -> dict[str, list[float]]:
    """For banks end to end, each of so many orientations at one phase."""
    return {
        "orientation": [180 * k / count for count, _ in banks for k in range(count)],
        "phase": [phase for count, phase in banks for _ in range(count)],
    }


def opposite(directions: int, first: int = 0) -> list[int]:
    """The mirror twins of evenly spaced channels that start at the horizontal."""
    return [first + -k % directions for k in range(directions)]


def wavelets(orientations: int, sigma: float, wavelength: float, phase: float) -> np.ndarray:
    """Morlet wavelets on (orientation, y, x), of norm 1.

    A Gabor this small stays oriented only if its mean is taken out under its own envelope.
    """
    size = 2 * int(np.ceil(2.5 * sigma)) + 1
    return gabor_bank(orientations, size, wavelength, sigma, 1, phase, balance="envelope")[:, 0]
