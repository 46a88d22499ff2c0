"""Simulate any circuit on any stimulus, on either backend."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from v1circuits.backends.brian.plan import Census, Plan
from v1circuits.backends.time import Inputs, Timing, check_shapes
from v1circuits.errors import ImageError, LimitError, V1CircuitsError, WiringError, unknown
from v1circuits.geometry import Prototypes, Region
from v1circuits.models.catalogue import get_circuit
from v1circuits.runtime.memory import available_memory
from v1circuits.simulation.frames import Frames, blank_field, encode, positive
from v1circuits.simulation.responses import Responses, Sweep

if TYPE_CHECKING:
    from v1circuits.backends.brian.network import BrianCircuit

__all__ = ["BACKENDS", "Census", "Frames", "build", "estimate", "simulate", "sweep"]

BACKENDS = ("brian2", "fast")
#: With no `record`, only the outputs are kept if the other populations have this many rates.
RECORD_ALL_BELOW = 10**8
#: Stimuli run side by side in copies of the circuit, up to about this many synapses in all. Past
#: that a step's overhead no longer counts, and the rest follow in turn through the same copies.
_BATCH_SYNAPSES = 400_000

Record = str | Iterable[str] | None


def simulate(
    circuit: Any,
    stimulus: Any,
    backend: str = "brian2",
    record: Record = None,
    duration: float | None = None,
    **options: Any,
) -> Responses:
    """The steady state or the time course of a circuit's populations.

    Parameters
    ----------
    circuit : a Circuit, the name of a shipped one, or a wiring file.
    stimulus : an image or signal, or `Frames`. Several pictures are frames of 40 ms.
    backend : "brian2", or "fast", which has no dynamics and gives each frame's steady state.
    record : the populations to keep. Brian2 builds only the cells that these depend on. By default
        all but S2, or the outputs alone if that would be more than 100 million rates.
    duration : run for this many ms from the stimulus's onset. Frames run to their end by default.
    dt : the longest step in ms. By default a tenth of the shortest tau, or a fiftieth in a loop.
    sample : the time between samples, 1 ms by default.
    noise : standard deviations by population name, of Gaussian noise in each cell's rate.
    seed : for the noise, 0 by default.
    blank : the stimulus that it rests on before the onset: by default mid grey, or a zero signal.
        "first" is its own first frame. With False, every rate starts at 0.
    max_memory : in bytes. A larger job is refused. By default, what the machine has free.
    strict : with False, NaN and infinite rates are returned rather than refused.

    Examples
    --------
    >>> from v1circuits import cell
    >>> llr = cell("llr", filters=None, alpha_target=4, alpha_null=1)
    >>> simulate(llr, [0, 16])["llr"].round(3)
    array([[[-1.386,  0.614]]])
    """
    job = _Job(circuit, [stimulus], record, backend, duration, **options)
    rates = {name: values[0] for name, values in job.run().items()}
    return Responses(rates, job.layouts, job.times, job.info())


def sweep(
    circuit: Any,
    stimuli: Iterable[Any],
    cells: Mapping[str, Any] | Record = None,
    backend: str = "brian2",
    duration: float | None = None,
    **options: Any,
) -> Sweep:
    """The responses of chosen cells to many stimuli of one size, from one network.

    `cells` maps a population's name to its cells' indices (see `Layout.index`), or to None for all
    of them. The result maps it to an array on (stimulus, cell), or on (stimulus, time, cell) with
    the times in its ``time``. The other arguments are those of `simulate`.
    """
    if isinstance(stimuli, str | Frames | Mapping) or not isinstance(stimuli, Iterable):
        raise ImageError(f"a sweep takes a list of stimuli, not {stimuli!r:.60}")
    job = _Job(circuit, stimuli, cells, backend, duration, **options)
    rates = job.run()
    return Sweep({n: r[:, 0] for n, r in rates.items()} if job.times is None else rates, job.times)


def estimate(
    circuit: Any,
    stimulus: Any,
    record: Record = None,
    duration: float | None = None,
    **options: Any,
) -> Census:
    """The cells, synapses and memory that `simulate` would take in Brian2. Nothing is built."""
    job = _Job(circuit, [stimulus], record, "brian2", duration, **options)
    return job.plan().census(samples=job.samples)


def build(
    circuit: Any,
    stimulus: Any,
    record: Mapping[str, Any] | Record = None,
    *,
    dt: float = 0.1,
    name: str | None = None,
    **options: Any,
) -> BrianCircuit:
    """The circuit's Brian2 objects for a Network of your own: at rest, with the stimulus just on.

    `name` starts each object's name, and is new for each call by default. `blank` and `max_memory`
    are as for `simulate`.
    """
    from v1circuits.backends.brian.protocols import at_rest

    for option in options.keys() - {"blank", "max_memory"}:
        raise V1CircuitsError(unknown("option", option, ("dt", "name", "blank", "max_memory")))
    job = _Job(circuit, [stimulus], record, "brian2", None, dt=dt, **options)
    if job.times is not None:
        raise ImageError("build takes one frame: show the others with its present method")
    plan = job.plan()
    plan.census().refuse_beyond(job.limit, job.circuit.name)
    built = at_rest(plan, job.dt, job.blanks(), name)
    built.set_inputs(job.movies[0].frames[0])
    return built


class _Job:
    """A checked request."""

    def __init__(
        self,
        circuit: Any,
        stimuli: Iterable[Any],
        cells: Mapping[str, Any] | Record,
        backend: str,
        duration: float | None,
        *,
        dt: float | None = None,
        sample: float | None = None,
        noise: Mapping[str, float] | None = None,
        seed: int = 0,
        blank: Any = None,
        max_memory: float | None = None,
        strict: bool = True,
        **others: Any,
    ) -> None:
        for option in others:
            options = ("dt", "sample", "noise", "seed", "blank", "max_memory", "strict")
            raise V1CircuitsError(unknown("option", option, (*options, "duration", "record")))
        if backend not in BACKENDS:
            raise V1CircuitsError(unknown("backend", backend, BACKENDS))
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise V1CircuitsError(f"seed must be a whole number, 0 or more, not {seed!r:.60}")
        self.circuit, self.backend = get_circuit(circuit), backend
        self.seed, self.strict, self._blank = int(seed), strict, blank
        if max_memory is not None and not (isinstance(max_memory, Real) and float(max_memory) > 0):
            raise V1CircuitsError(f"max_memory must be a number of bytes, not {max_memory!r:.60}")
        self.limit = available_memory() if max_memory is None else max_memory
        self.noise = self._check_noise({} if noise is None else noise)
        self.movies = [encode(self.circuit, stimulus) for stimulus in stimuli]
        if not self.movies:
            raise ImageError("a sweep needs one stimulus or more")
        first = self.movies[0].frames[0]
        self.layouts = self.circuit.layouts({name: a.shape for name, a in first.items()})
        for number, movie in enumerate(self.movies):
            for k, frame in enumerate(movie.frames):
                label = f"frame {k} of " * bool(movie.interval) + f"stimulus {number}"
                check_shapes(frame, self.layouts, label)
        self._set_times(duration, dt, sample)
        self.wanted = self._check_cells(cells)

    def _check_noise(self, noise: Mapping[str, float]) -> dict[str, float]:
        if not isinstance(noise, Mapping):
            raise V1CircuitsError(
                f"noise maps populations to standard deviations, as in "
                f"{{{self.circuit.outputs[0]!r}: 0.1}}, not {noise!r:.60}"
            )
        self.circuit.check_names(noise, "noise")
        for name, deviation in noise.items():
            if not isinstance(deviation, Real) or not 0 <= float(deviation) < math.inf:
                raise V1CircuitsError(f"the noise of {name!r} must be 0 or more, not {deviation!r}")
        if self.backend == "fast" and any(noise.values()):
            raise V1CircuitsError("the fast path has no noise: use the brian2 backend")
        return {name: float(noise[name]) for name in self.circuit.names if noise.get(name)}

    def _set_times(self, duration: float | None, dt: float | None, sample: float | None) -> None:
        intervals = {movie.interval for movie in self.movies if movie.interval}
        length = max(len(movie.frames) * (movie.interval or 0) for movie in self.movies)
        length = length if duration is None else positive("duration", duration)
        self.timing: Timing | None = None
        self.times: np.ndarray | None = None
        if self.backend == "fast":
            if length and not intervals:
                raise V1CircuitsError(
                    "the fast path gives steady states: for a duration, use the brian2 backend"
                )
            if intervals:
                step = min(intervals)
                frames = math.ceil(length / step - 1e-9)
                self.times = Timing.covering(frames * step, step, step).times[:-1]
        else:
            # A loop's feedback is one step old, so in time it is accurate only to first order.
            steps = 50 if length and self.circuit.loop() else 10
            tau = min(population.tau for population in self.circuit.populations)
            self.dt = min([tau / steps, *intervals]) if dt is None else positive("dt", dt)
            if length:
                sample = 1.0 if sample is None else positive("sample", sample)
                self.timing = Timing.covering(length, sample, self.dt)
                self.dt, self.times = self.timing.dt, self.timing.times
        self.samples = 1 if self.times is None else len(self.times)

    def _check_cells(self, cells: Mapping[str, Any] | Record) -> dict[str, np.ndarray | None]:
        if cells is None:
            cells = self._default_record()
        if not isinstance(cells, Mapping):
            cells = dict.fromkeys([cells] if isinstance(cells, str) else cells)
        if not cells:
            raise WiringError("record names no population: leave it out to record them all")
        self.circuit.check_names(cells, "record")
        wanted: dict[str, np.ndarray | None] = dict.fromkeys(cells)
        for name, given in cells.items():
            if given is not None:
                index, size = np.ravel(given), self.layouts[name].size
                whole = index.size and index.dtype.kind in "iu"
                if not whole or index.min() < 0 or index.max() >= size:
                    raise WiringError(
                        f"the cells of {name!r} are whole numbers from 0 to {size - 1}, "
                        f"not {given!r:.60}"
                    )
                wanted[name] = index.astype(np.int64)
        return wanted

    def _default_record(self) -> Iterable[str]:
        circuit = self.circuit
        # Limited C2 reads few of S2's cells, and all of them would be billions of synapses.
        s2 = {p.target for p in circuit.projections if isinstance(p.geometry, Prototypes)}
        s2 &= {p.source for p in circuit.projections if isinstance(p.geometry, Region)}
        names = [name for name in circuit.names if name not in s2 or name in circuit.outputs]
        rates = sum(self.layouts[name].size for name in names) * self.samples * len(self.movies)
        return names if rates < RECORD_ALL_BELOW else circuit.outputs

    def plan(self) -> Plan:
        return Plan(self.circuit, self.layouts, self.wanted, self.limit)

    def blanks(self) -> list[Inputs] | None:
        """What precedes each stimulus."""
        if self._blank is False:
            return None
        if isinstance(self._blank, str) and self._blank == "first":
            return [movie.frames[0] for movie in self.movies]
        if self._blank is None:
            blank = blank_field(self.circuit, self.movies[0].frames[0])
        else:
            blank = self.circuit.encode(self._blank)
            check_shapes(blank, self.layouts, "the blank")
        return [blank] * len(self.movies)

    def info(self) -> dict[str, Any]:
        info = {"circuit": self.circuit.name, "fingerprint": self.circuit.fingerprint()}
        settings = {"dt": self.timing and self.dt, "noise": self.noise, "seed": self.seed}
        pictures = [i.name for i in self.circuit.inputs if i.encoding in ("grey", "rgb")]
        return {**info, "backend": self.backend, "pictures": pictures, **settings}

    def run(self) -> dict[str, np.ndarray]:
        """Rates on (stimulus, sample, cell)."""
        results = self._run_fast() if self.backend == "fast" else self._run_brian2()
        for name in self.circuit.upstream(results) if self.strict else ():
            if (
                name in results
                and not np.isfinite([results[name].min(), results[name].max()]).all()
            ):
                raise WiringError(
                    f"population {name!r} has NaN or infinite rates: its formula, or one before "
                    "it, overflows or is given a value outside its domain. To see them, pass "
                    "strict=False"
                )
        return results

    def _results(self, dtype: Any) -> dict[str, np.ndarray]:
        sizes = {n: self.layouts[n].size if c is None else len(c) for n, c in self.wanted.items()}
        count = len(self.movies) * self.samples * sum(sizes.values())
        if count * np.dtype(dtype).itemsize > self.limit:
            raise LimitError(
                f"recording {count:,} rates is past the {self.limit / 1e9:,.1f} GB available: "
                "record fewer populations or samples, or use a smaller stimulus"
            )
        return {n: np.empty((len(self.movies), self.samples, k), dtype) for n, k in sizes.items()}

    def _run_fast(self) -> dict[str, np.ndarray]:
        from v1circuits.backends.fast import Program

        program, results = Program(self.circuit, self.wanted), self._results(np.float32)
        for number, movie in enumerate(self.movies):
            times = np.zeros(1) if self.times is None else self.times
            shown = np.array([movie.frame_at(time + 1e-6) for time in times])
            for frame in np.unique(shown):
                for name, rates in program.run(movie.frames[frame]).items():
                    cells, flat = self.wanted[name], rates.ravel()
                    results[name][number, shown == frame] = flat if cells is None else flat[cells]
        return results

    def _run_brian2(self) -> dict[str, np.ndarray]:
        plan, count = self.plan(), len(self.movies)
        one = plan.census()
        rounds = math.ceil(count / max(1, _BATCH_SYNAPSES // (one.n_synapses + one.n_cells)))
        copies = math.ceil(count / rounds)
        plan.census(copies, self.samples * count).refuse_beyond(self.limit, self.circuit.name)

        from v1circuits.backends.brian.protocols import run_sweep

        results = self._results(np.float64)
        protocol = self.movies, self.blanks(), self.timing, results
        run_sweep(plan, *protocol, dt=self.dt, copies=copies, noise=self.noise, seed=self.seed)
        return results
