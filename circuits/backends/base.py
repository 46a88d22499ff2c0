"""What every backend provides."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from v1circuits.backends.schedule import Schedule
from v1circuits.backends.time import Inputs, Movie, Timing, blank_field, noise_interval, onsets
from v1circuits.core.layout import Layout
from v1circuits.errors import LimitError, WiringError
from v1circuits.runtime.memory import available_memory
from v1circuits.spec.circuit import Circuit

if TYPE_CHECKING:
    from v1circuits.backends.periodic import Evaluator
    from v1circuits.backends.pruning import Pruning


@dataclass(frozen=True)
class Request:
    """What a backend is asked to run. Its parts are checked already.

    Parameters
    ----------
    circuit : Circuit
        The wiring.
    layouts : mapping of str to Layout
        Every population's, for these stimuli.
    movies : sequence of Movie
        The encoded stimuli, all of one size. Each has ``frames``, in which an input's rates lie on
        (channel, y, x), and ``frame_at(ms)``.
    wanted : mapping of str to ndarray or None
        The cells to record in each population. None is all of them.
    duration : float, optional
        In ms. Without it, the steady state is asked for.
    dt, sample : float, optional
        The longest step and the time between samples, in ms, if the user chose them.
    noise : mapping of str to float
        Standard deviations by population.
    seed : int
        For the noise.
    blanks : sequence of mapping, optional
        The encoded field that the circuit rests on before each stimulus. Without them, every rate
        starts at 0.
    memory : float
        The most bytes that the run may take.
    steady : bool
        Whether each frame is to give its steady state. `run` is then handed each as a still.
    """

    circuit: Circuit
    layouts: Mapping[str, Layout]
    movies: Sequence[Movie]
    wanted: Mapping[str, np.ndarray | None]
    duration: float | None = None
    dt: float | None = None
    sample: float | None = None
    noise: Mapping[str, float] = field(default_factory=dict)
    seed: int = 0
    blanks: Sequence[Inputs] | None = None
    memory: float = math.inf
    steady: bool = False

    @classmethod
    def _of_stills(
        cls,
        circuit: Circuit,
        layouts: Mapping[str, Layout],
        frames: Sequence[Inputs],
        wanted: Mapping[str, np.ndarray | None],
    ) -> Request:
        """For the steady states of encoded stimuli, from rest on the usual blank."""
        movies, blanks = (
            [Movie([x]) for x in frames],
            [blank_field(circuit, frames[0])] * len(frames),
        )
        return cls(circuit, layouts, movies, wanted, blanks=blanks, memory=available_memory())

    @property
    def stepped(self) -> bool:
        """Whether it takes more than computing each population once."""
        timed = self.duration and not self.steady
        return bool(timed or self.noise or self.circuit.loop(self.wanted))

    def results(self, timing: Timing | None, dtype: Any) -> dict[str, np.ndarray]:
        """Make room for the recorded rates, or refuse if they would not fit.

        Parameters
        ----------
        timing : Timing or None
            From `Backend.timing`.
        dtype : dtype
            Of the rates.

        Returns
        -------
        dict of str to ndarray, (stimulus, sample, cell)
            Not yet filled in.
        """
        self.refuse_beyond_memory(timing, dtype)
        return {name: np.empty(shape, dtype) for name, shape in self._shapes(timing).items()}

    def _shapes(self, timing: Timing | None) -> dict[str, tuple[int, int, int]]:
        lead = len(self.movies), timing.samples if timing else 1
        sizes = {n: self.layouts[n].size if c is None else len(c) for n, c in self.wanted.items()}
        return {name: (*lead, size) for name, size in sizes.items()}

    def refuse_beyond_memory(self, timing: Timing | None, dtype: Any) -> None:
        """Refuse if the recorded rates would not fit.

        Parameters
        ----------
        timing : Timing or None
            From `Backend.timing`.
        dtype : dtype
            Of the rates.
        """
        count = sum(map(math.prod, self._shapes(timing).values()))
        if count * np.dtype(dtype).itemsize > self.memory:
            raise LimitError(
                f"recording {count:,} rates is past the {self.memory / 1e9:,.1f} GB available: "
                "record fewer populations or samples, or use a smaller stimulus"
            )


class Backend(ABC):
    """A way to run circuits. `simulate`, `sweep` and `schedule` take one, or a shipped one's name.

    Attributes
    ----------
    name : str
        Recorded with its results.
    dynamic : bool
        Whether it integrates rates in time, and so runs loops, time courses and noise. If not, it
        is asked for steady states only.
    settles_frames : bool
        Whether, given no duration, frames give their steady states if the circuit `is_timeless`.
    """

    name: ClassVar[str]
    dynamic: bool = False
    settles_frames: bool = False

    def check(self, request: Request) -> None:
        """Refuse what it cannot run, before any work starts.

        Parameters
        ----------
        request : Request
            What `run` would be given.
        """
        if self.dynamic:
            return
        needs = {
            "noise": request.noise,
            "a time course": request.duration and not request.steady,
            f"the loop {' -> '.join(loop := request.circuit.loop(request.wanted))}": loop,
        }
        for what in filter(needs.get, needs):
            raise WiringError(f"the {self.name} backend cannot run {what}: use the fast backend")

    def timing(self, request: Request) -> Timing | None:
        """Choose when the rates are sampled.

        Parameters
        ----------
        request : Request
            Its `wanted` cells play no part.

        Returns
        -------
        Timing or None
            If frames are `steady`, there is a sample at the start of each. None is a steady state.
        """
        if request.duration and not request.steady:
            dt = min(
                request.dt or math.inf,
                noise_interval(request.circuit) if request.noise else math.inf,
            )
            return Timing.covering(request.duration, request.sample or 1.0, dt)
        if not request.duration or not any(movie.interval for movie in request.movies):
            return None
        return Timing(np.round(onsets(request.movies, request.duration), 12))

    @abstractmethod
    def run(self, request: Request) -> dict[str, np.ndarray]:
        """Compute the wanted cells' rates.

        Parameters
        ----------
        request : Request
            One that `check` has passed.

        Returns
        -------
        dict of str to ndarray, (stimulus, sample, cell)
        """

    @abstractmethod
    def schedule(self, request: Request) -> Schedule:
        """Say how `run` would compute them.

        Parameters
        ----------
        request : Request
            One that `check` has passed.

        Returns
        -------
        Schedule
        """

    def electrode(
        self,
        circuit: Circuit,
        layouts: Mapping[str, Layout],
        population: str,
        cell: int | np.ndarray,
    ) -> Callable[[Sequence[Any]], np.ndarray]:
        """Get ready to record the steady rates of a cell, or of a few, for many stimuli.

        Parameters
        ----------
        circuit : Circuit
            The wiring.
        layouts : mapping of str to Layout
            For the stimuli's size.
        population : str
            The cell's.
        cell : int or ndarray of int
            Its index there, or their indices.

        Returns
        -------
        callable
            From a list of stills to an array of rates on (stimulus,), or on (stimulus, cell).
        """

        def record(stimuli: Sequence[Any]) -> np.ndarray:
            frames, wanted = list(map(circuit.encode, stimuli)), {population: np.atleast_1d(cell)}
            request = Request._of_stills(circuit, layouts, frames, wanted)
            self.check(request)
            return self.run(request)[population].reshape(len(frames), *np.shape(cell))

        return record

    def _evaluator(self, pruning: Pruning) -> AbstractContextManager[Evaluator | None]:
        """What computes drives for `periodic`. With None, drift is followed in time."""
        return nullcontext()

    def _title(self, request: Request) -> str:
        height, width = request.layouts[request.circuit.inputs[0].name].field
        return (
            f"{request.circuit.name} on the {self.name} backend, for {width}x{height} pixels, "
            f"recording {', '.join(request.wanted)}"
        )
