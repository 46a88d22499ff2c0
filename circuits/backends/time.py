"""Time as every backend meets it: encoded frames, and the samples of a time course.

`courses` states the rules for a backend that has dynamics, and `stepping` takes its steps.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from v1circuits.core.layout import Layout
from v1circuits.errors import ImageError, LimitError
from v1circuits.imaging.images import BACKGROUND
from v1circuits.spec.cascades import has_kernel
from v1circuits.spec.circuit import Circuit

#: Each input's rates, on (channel, y, x).
Inputs = Mapping[str, np.ndarray]

MAX_STEPS = 10**7


class Movie(NamedTuple):
    """An encoded stimulus. A still has one frame and no interval.

    If frames differ in length, `ends` holds the time at which each ends, and `interval` their mean.
    """

    frames: Sequence[Inputs]
    interval: float | None = None
    loop: bool = False
    ends: Sequence[float] | None = None

    @property
    def length(self) -> float:
        """The time that its frames take, in ms."""
        return self.ends[-1] if self.ends else len(self.frames) * (self.interval or 0)

    def frame_at(self, time: float) -> int:
        """The frame that is shown at a time in ms."""
        if self.ends:
            frame = bisect.bisect(self.ends, time % self.length if self.loop else time)
        else:
            frame = int(time // (self.interval or math.inf))
        return frame % len(self.frames) if self.loop else min(frame, len(self.frames) - 1)

    def onsets(self, duration: float) -> np.ndarray:
        """When each frame starts, up to `duration` at least. A last frame that stays repeats."""
        if not self.interval:
            return np.zeros(1)
        if not self.ends:
            return _every(self.interval, duration)
        starts = np.array([0, *self.ends[:-1]])
        if self.loop:
            _check_steps(duration, self.interval)
            return np.add.outer(_every(self.length, duration), starts).ravel()
        return np.append(starts, self.length + _every(self.length - starts[-1], duration))


def _check_steps(duration: float, step: float) -> None:
    if duration / step > MAX_STEPS:
        raise LimitError(
            f"{duration:g} ms in steps of {step:g} ms is past the limit of {MAX_STEPS:,} steps: "
            "shorten the duration, or give a longer sample or dt"
        )


def _every(step: float, duration: float) -> np.ndarray:
    _check_steps(duration, step)
    return np.arange(math.ceil(duration / step)) * step


def onsets(movies: Sequence[Movie], duration: float, every: float | None = None) -> np.ndarray:
    """The times before `duration` at which any frame starts, and the multiples of `every`."""
    # A sweep's stimuli mostly share their times.
    distinct = {(m.interval, m.loop, tuple(m.ends or ())): m for m in movies}.values()
    times = [movie.onsets(duration) for movie in distinct] + [_every(every or duration, duration)]
    merged = np.unique(np.concatenate(times))
    merged = merged[np.diff(merged, prepend=-np.inf) > 1e-11 * merged]
    return merged[merged < duration * (1 - 1e-11)]


def noise_interval(circuit: Circuit) -> float:
    """The longest that a draw of white noise is held, in ms. A loop can outpace its cells."""
    shortest = min(float(np.min(population.tau)) for population in circuit.populations)
    return shortest / (50 if circuit.loop() else 10)


def is_timeless(circuit: Circuit) -> bool:
    """Whether its wiring says nothing of time: it has no loop, delay or kernel, and one tau."""
    taus = np.concatenate([np.ravel(population.tau) for population in circuit.populations])
    timed = np.ptp(taus) or any(p.delay for p in circuit.projections)
    return not (timed or has_kernel(circuit.projections) or circuit.loop())


def taus_at(circuit: Circuit, name: str, layout: Layout, cells: np.ndarray | None = None) -> Any:
    """The time constant of a population's cells, or of some: a number, or on (cell, 1)."""
    tau = circuit.population(name).tau
    if not np.ndim(tau):
        return tau
    taus = np.ravel(layout.at_cells(tau, np.arange(layout.size) if cells is None else cells))
    return taus[:, None] if np.ptp(taus) else float(taus[0])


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
    """The `times` of the samples in ms, and a `dt` that divides the time between even ones."""

    times: np.ndarray
    dt: float | None = None

    @classmethod
    def covering(cls, duration: float, sample: float, dt: float) -> Timing:
        """Shortens `sample` until it divides `duration`, and `dt` until it divides `sample`."""
        _check_steps(duration, min(dt, sample))
        samples = max(1, math.ceil(duration / sample - 1e-9))
        stride = max(1, math.ceil(duration / samples / dt - 1e-9))
        times = np.round(np.arange(samples + 1) * (duration / samples), 12)
        return cls(times, duration / samples / stride)

    @property
    def samples(self) -> int:
        return len(self.times)
