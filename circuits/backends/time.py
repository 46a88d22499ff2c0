"""Time as every backend meets it: encoded frames, and the steps and samples of a time course."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from v1circuits.core.layout import Layout
from v1circuits.errors import ImageError, LimitError
from v1circuits.imaging.images import BACKGROUND
from v1circuits.spec.circuit import Circuit

#: Each input's rates, on (channel, y, x).
Inputs = Mapping[str, np.ndarray]

MAX_STEPS = 10**7


class Movie(NamedTuple):
    """An encoded stimulus. A still has one frame and no interval."""

    frames: Sequence[Inputs]
    interval: float | None = None
    loop: bool = False

    def frame_at(self, time: float) -> int:
        """The frame that is shown at a time in ms."""
        frame = int(time // (self.interval or math.inf))
        return frame % len(self.frames) if self.loop else min(frame, len(self.frames) - 1)


def check_shapes(inputs: Inputs, layouts: Mapping[str, Layout], label: str = "a stimulus") -> None:
    for name, array in inputs.items():
        height, width = layouts[name].field
        if array.shape[1:] != (height, width):
            raise ImageError(
                f"{label} is {array.shape[2]}x{array.shape[1]}, but the first is {width}x{height}: "
                "one network takes one size"
            )


def blank_field(circuit: Circuit, like: Inputs) -> Inputs:
    """What the circuit sees at rest: mid grey, or a signal of zeros."""
    blank = {}
    for source in circuit.inputs:
        shape = like[source.name].shape
        level = np.zeros(())
        if source.encoding != "signal":
            level = source.encode(np.full(shape[1:], BACKGROUND))[:, :1, :1]
        blank[source.name] = np.broadcast_to(level, shape)
    return blank


class Timing(NamedTuple):
    """`steps` of `dt` ms, with a sample at the start and after every `stride` of them."""

    dt: float
    stride: int
    steps: int

    @classmethod
    def covering(cls, duration: float, sample: float, dt: float) -> Timing:
        """Shortens `sample` until it divides `duration`, and `dt` until it divides `sample`."""
        if duration / min(dt, sample) > MAX_STEPS:
            raise LimitError(
                f"{duration:g} ms in steps of {min(dt, sample):g} ms is past the limit of "
                f"{MAX_STEPS:,} steps: shorten the duration, or give a longer dt"
            )
        samples = max(1, math.ceil(duration / sample - 1e-9))
        stride = max(1, math.ceil(duration / samples / dt - 1e-9))
        return cls(duration / samples / stride, stride, samples * stride)

    @property
    def samples(self) -> int:
        return self.steps // self.stride + 1

    @property
    def times(self) -> np.ndarray:
        return np.round(np.arange(0, self.steps + 1, self.stride) * self.dt, 12)
