"""Stimuli in time: sequences of frames, and how they are encoded."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeGuard

import numpy as np

from v1circuits.backends.time import Inputs, Movie
from v1circuits.errors import ImageError, LimitError, V1CircuitsError
from v1circuits.imaging import video
from v1circuits.imaging.images import find_images
from v1circuits.runtime.files import PathLike
from v1circuits.spec.circuit import Circuit

#: The most input rates that one sequence may hold: 4 GB of float32.
MAX_VALUES = 10**9


def positive(name: str, value: Any) -> float:
    """Check a time in ms. Brian2's own quantities are taken too."""
    if hasattr(value, "dim") and str(value.dim) == "s":
        value = float(value) * 1000
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise V1CircuitsError(f"{name} must be a positive number of ms, not {value!r:.60}")
    return float(value)


@dataclass(frozen=True, eq=False)
class Frames:
    """A stimulus that changes.

    Parameters
    ----------
    frames : iterable, ndarray or path
        Stimuli of one size: a list, an array whose first axis is time, a folder or a video.
    interval : float or sequence of float, optional
        How long each is shown, in ms: one time for all, or one for each. By default a video's or
        an animation's own times, and otherwise 40.
    loop : bool
        After the last frame, start again. By default the last one stays.

    Examples
    --------
    >>> Frames([[0.0], [1.0]], interval=20).interval
    20.0
    """

    frames: Any
    interval: float | Sequence[float] | np.ndarray | None = None
    loop: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.frames, Iterable | os.PathLike):
            given = f"{self.frames!r:.60}"
            raise ImageError(f"frames must be a list, an array, a folder or a video, not {given}")
        interval: Any = self.interval
        if interval is None and _is_path(self.frames):
            interval = video.frame_durations(self.frames)
            if np.allclose(interval, interval[0], rtol=1e-9, atol=0):
                interval = interval[0]
        elif interval is None:
            interval = float(1000 / video.DEFAULT_RATE)
        if (isinstance(interval, Sequence) and not isinstance(interval, str)) or np.ndim(interval):
            interval = tuple(positive("each frame's interval", time) for time in interval)
        else:
            interval = positive("the frames' interval", interval)
        object.__setattr__(self, "interval", interval)

    def __iter__(self) -> Iterator[Any]:
        return video.read_frames(self.frames) if _is_path(self.frames) else iter(self.frames)


def _is_path(stimulus: Any) -> TypeGuard[PathLike]:
    return isinstance(stimulus, str | os.PathLike)


def as_frames(pictures: Any) -> Any:
    """One picture as it is, and several, in a list, a stack, a folder or a video, as `Frames`."""
    found = find_images(pictures)
    if _is_path(pictures) and (len(found) > 1 or video.is_video(found[0])):
        return Frames(os.path.expanduser(pictures))
    return found[0] if len(found) == 1 else Frames(found)


def encode(circuit: Circuit, stimulus: Any) -> Movie:
    pictures = all(i.encoding != "signal" for i in circuit.inputs)
    if pictures and not isinstance(stimulus, Frames | Mapping):
        stimulus = as_frames(stimulus)
    if not isinstance(stimulus, Frames):
        return Movie([circuit.encode(stimulus)])
    frames: list[Inputs] = []
    for frame in stimulus:
        frames.append(circuit.encode(frame))
        if len(frames) * sum(array.size for array in frames[0].values()) > MAX_VALUES:
            raise LimitError(
                f"the frames hold more than the limit of {MAX_VALUES:,} values: use fewer or "
                "smaller ones"
            )
    if not frames:
        raise ImageError("the sequence has no frames")
    times: Any = stimulus.interval
    if not isinstance(times, tuple):
        return Movie(frames, times, stimulus.loop)
    if len(times) != len(frames):
        raise ImageError(
            f"there are {len(frames):,} frames, but {len(times):,} intervals: give one time for "
            "all, or one for each"
        )
    ends = tuple(itertools.accumulate(times))
    return Movie(frames, ends[-1] / len(ends), stimulus.loop, ends)
