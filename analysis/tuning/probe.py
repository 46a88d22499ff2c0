"""An electrode in one cell: it shows stimuli, and records curves."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import islice
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from v1circuits.analysis.stimuli import Stimulus, blank, drifting, grating
from v1circuits.analysis.tuning.measures import first_harmonic
from v1circuits.analysis.tuning.site import display, find_site, screen_layouts
from v1circuits.backends.brian.plan import Plan
from v1circuits.backends.fast import Program
from v1circuits.backends.fast.cone import Cone
from v1circuits.errors import DataError, LimitError, WiringError, unknown
from v1circuits.models.catalogue import get_circuit
from v1circuits.runtime.files import PathLike
from v1circuits.runtime.threads import thread_map
from v1circuits.simulation.frames import Frames, positive
from v1circuits.simulation.jobs import BACKENDS, sweep
from v1circuits.spec.circuit import Circuit

#: The phases that stand for one cycle of drift.
PHASES = 8
MAX_STIMULI = 1_000_000
_BATCH_PIXELS = 20_000_000
# A sparse synapse costs about as much as 10 in a whole layer, and a layer's overhead 4 million.
_SPARSE_COST, _LAYER_OVERHEAD, _CONE_BYTES = 10, 4e6, 1e9
_FRAMES, _ONSET_SAMPLES = 32, 500


class Protocol(NamedTuple):
    """A stimulus, shown at each of the `values` of one `parameter`, with the other `settings` held.

    One that has a phase drifts, through `phases` steady states, unless its phase is set or swept.
    """

    stimulus: Stimulus
    parameter: str
    values: Any
    settings: Mapping[str, Any] = {}
    phases: int = PHASES


class Curve(NamedTuple):
    """Responses above the blank screen's rate, at each of the `values` of a `parameter`.

    Attributes
    ----------
    responses : the rate, or for a drifting stimulus its mean over the cycle (F0).
    modulation : for a drifting stimulus, the amplitude of the first harmonic (F1).
    """

    parameter: str
    values: np.ndarray
    responses: np.ndarray
    modulation: np.ndarray | None = None


class ReceptiveField(NamedTuple):
    """Responses on (y, x) to a bright and to a dark spot, at offsets in pixels from the centre."""

    offsets: np.ndarray
    bright: np.ndarray
    dark: np.ndarray


class Probe:
    """One cell of a circuit, with stimuli centred on its receptive field.

    Parameters
    ----------
    circuit : a circuit, a shipped circuit's name, or a wiring file.
    population : by default, the circuit's first output.
    channel, scale, position : which cell. `position` is its (row, column), by default the middle.
    backend : "brian2", or "fast", which has steady states but no time.
    size : the screen's side in pixels. By default it holds all that the cell reads.

    Examples
    --------
    >>> probe = Probe("v1", "complex", channel=2, backend="fast")
    >>> curve = probe.curve(grating, "orientation", [0, 45, 90, 135], contrast=0.5)
    >>> float(curve.values[curve.responses.argmax()])
    45.0
    """

    def __init__(
        self,
        circuit: Circuit | PathLike,
        population: str | None = None,
        *,
        channel: int = 0,
        scale: int = 0,
        position: tuple[int, int] | None = None,
        backend: str = "brian2",
        size: int | None = None,
    ) -> None:
        if backend not in BACKENDS:
            raise WiringError(unknown("backend", backend, BACKENDS))
        self.circuit, self.backend = get_circuit(circuit), backend
        population = self.circuit.outputs[0] if population is None else population
        self.site = find_site(self.circuit, population, channel, scale, position, size)

    @cached_property
    def baseline(self) -> float:
        """The steady rate before a blank screen."""
        return float(self.rates([blank(self.site.size)])[0])

    def rates(self, images: Iterable[np.ndarray]) -> np.ndarray:
        """The steady rate for each image of the screen's size. They run in large batches."""
        images, batches = iter(images), [np.zeros(0)]
        while batch := list(map(self._display, islice(images, _BATCH_PIXELS // self.site.size**2))):
            batches.append(self._fast(batch) if self.backend == "fast" else self._sweep(batch)[0])
        return self._finite(np.concatenate(batches))

    @cached_property
    def _fast(self) -> Callable[[list[Any]], np.ndarray]:
        """Only the cell's own synapses if they are few, and otherwise whole layers on all cores."""
        circuit, name, index = self.circuit, self.site.population, self.site.cell
        layouts = screen_layouts(circuit, self.site.size)
        plan = Plan(circuit, layouts, {name: np.array([index])}, _CONE_BYTES)
        own, whole = plan.census(), Plan(circuit, layouts, {name: None}, 0).census()
        cheaper = _SPARSE_COST * own.n_synapses < whole.n_synapses + _LAYER_OVERHEAD
        if cheaper and own.exact and own.bytes < _CONE_BYTES and not circuit.loop([name]):
            cone = Cone(plan)
            return lambda batch: cone.run(map(circuit.encode, batch))[name][:, 0]
        program = Program(circuit, [name])
        return lambda batch: np.fromiter(
            thread_map(lambda stimulus: program(stimulus)[name].flat[index], batch), float
        )

    def curve(self, stimulus: Stimulus, parameter: str, values: Any, **settings: Any) -> Curve:
        """The curve of one `Protocol`. `stimulus` is a function like those of `stimuli`."""
        return self.curves([Protocol(stimulus, parameter, values, settings)])[0]

    def curves(self, protocols: Sequence[Protocol]) -> list[Curve]:
        """The curves of several protocols, all batched together."""
        trials = [self._trials(protocol) for protocol in protocols]
        images = (
            protocol.stimulus(self.site.size, **settings)
            for protocol, own in zip(protocols, trials, strict=True)
            for settings in own
        )
        ends = np.cumsum([len(own) for own in trials], dtype=int)
        evoked = self._evoked(self.rates(images))
        curves = []
        for protocol, responses in zip(protocols, np.split(evoked, ends), strict=False):
            cycles = responses.reshape(len(protocol.values), -1)
            modulation = first_harmonic(cycles) if cycles.shape[1] > 1 else None
            values = np.asarray(protocol.values)
            curves.append(Curve(protocol.parameter, values, cycles.mean(axis=1), modulation))
        return curves

    def onset(
        self, stimulus: Stimulus = grating, duration: float | None = None, **settings: Any
    ) -> Curve:
        """The time course, in ms, after a stimulus replaces a blank screen. It needs Brian2.

        By default it runs until the rate has settled.
        """
        image = stimulus(self.site.size, **self._held(stimulus, settings))
        length = self._settling() if duration is None else positive("duration", duration)
        looped = self.circuit.loop([self.site.population])
        # Feedback can make a loop far slower than any of its cells.
        for _ in range(5 if duration is None and looped else 1):
            course = self._time_course(self._display(image), length, length / _ONSET_SAMPLES)
            if np.ptp(course.responses[-_ONSET_SAMPLES // 4 :]) <= 1e-3 * np.ptp(course.responses):
                break
            length *= 2
        return course

    def drift(self, stimulus: Stimulus = grating, hertz: float = 4.0, **settings: Any) -> Curve:
        """One cycle, in ms, of a stimulus that drifts in real time. It needs Brian2.

        The cycles before it, which the onset disturbs, are left out.
        """
        if not isinstance(hertz, Real) or not 0.01 <= hertz <= 1000:
            raise DataError(f"hertz must be from 0.01 to 1000, not {hertz!r:.40}")
        held, period = self._held(stimulus, {"phase": 0.0, **settings}), 1000 / hertz
        images = drifting(stimulus, self.site.size, _FRAMES, **held)
        movie = Frames([self._display(image) for image in images], period / _FRAMES, loop=True)
        duration = period * (math.ceil(self._settling() / period) + 1)
        course = self._time_course(movie, duration, period / _FRAMES)
        return Curve("time", course.values[:_FRAMES], course.responses[-_FRAMES - 1 : -1])

    def _settling(self) -> float:
        names = self.circuit.upstream([self.site.population])
        taus = [p.tau for p in self.circuit.populations if p.name in names]
        return (8 * max(taus) + 2 * sum(taus)) * (2 if self.circuit.loop(names) else 1)

    def _time_course(self, stimulus: Any, duration: float, sample: float) -> Curve:
        if self.backend == "fast":
            raise WiringError(
                "the fast path has no time: for a time course, use the brian2 backend"
            )
        rates, times = self._sweep([stimulus], duration=duration, sample=sample)
        return Curve("time", times, self._evoked(self._finite(rates[0])))

    def _held(self, stimulus: Stimulus, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Checked settings, with the stimulus centred on the cell unless they say otherwise."""
        if not callable(stimulus):
            raise DataError(
                f"the stimulus must be a function such as grating, not {stimulus!r:.40}"
            )
        known = _settings_of(stimulus)
        for name in set(settings).difference(known):
            raise DataError(unknown("setting", name, known))
        return {"centre": self.site.centre, **settings} if "centre" in known else dict(settings)

    def _display(self, image: np.ndarray) -> Any:
        if np.shape(image)[:2] != (self.site.size,) * 2:
            raise DataError(
                f"the screen is {self.site.size} pixels square, but a stimulus has the shape "
                f"{np.shape(image)}: draw it at probe.site.size"
            )
        return display(self.circuit, image)

    def _trials(self, protocol: Protocol) -> list[dict[str, Any]]:
        """The settings of each image."""
        stimulus, parameter, values, settings, phases = protocol
        held = self._held(stimulus, {**settings, parameter: None})
        if parameter in settings or not np.ndim(values) or not len(values):
            raise DataError(f"give {parameter} once, as a list of one value or more")
        if len(values) * phases > MAX_STIMULI:
            raise LimitError(f"a curve of {len(values):,} points is past {MAX_STIMULI:,} stimuli")
        cycle: list[dict[str, float]] = [{}]
        if "phase" in _settings_of(stimulus) and "phase" not in held:
            # Half a step keeps even and odd cells off their zeros, where round-off would decide.
            cycle = [{"phase": 360 * (k + 0.5) / phases} for k in range(phases)]
        return [{**held, parameter: v, **phase} for v in values for phase in cycle]

    def _finite(self, rates: np.ndarray) -> np.ndarray:
        if not np.isfinite(rates).all():
            raise WiringError(
                f"population {self.site.population!r} has NaN or infinite rates: its formula, or "
                "one before it, overflows or is given a value outside its domain"
            )
        return rates

    def _evoked(self, rates: np.ndarray) -> np.ndarray:
        evoked = rates - self.baseline
        # Round-off on a high baseline must not pass for tuning.
        return np.where(np.abs(evoked) > 2e-6 * abs(self.baseline), evoked, 0.0)

    def _sweep(self, stimuli: list[Any], **options: Any) -> tuple[np.ndarray, Any]:
        name = self.site.population
        result = sweep(self.circuit, stimuli, {name: [self.site.cell]}, strict=False, **options)
        return result[name][..., 0], result.time


def _settings_of(stimulus: Stimulus) -> list[str]:
    return list(inspect.signature(stimulus).parameters)[1:]
