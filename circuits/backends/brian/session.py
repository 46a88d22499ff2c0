"""Runs a built circuit: to its steady state, or through time.

A routine is a generator that yields whenever the network should take a step. So one call of
`Network.run`, and one round of code generation, serves any number of stimuli.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from v1circuits.backends.brian import internals
from v1circuits.backends.brian.internals import brian2, values
from v1circuits.backends.brian.network import BrianCircuit
from v1circuits.backends.pruning import Pruning
from v1circuits.backends.time import Inputs, Movie, Timing
from v1circuits.errors import WiringError

Routine = Iterator[None]

#: A loop has settled when every drive is this near its rate, relative to the rate.
TOLERANCE = 1e-10
#: How many of its longest time constants a loop is given to settle.
PATIENCE = 500
_MAX_SETTLING_STEPS = 200_000
_INSTANT = 1e-300  # A time constant beside which any step is long
_FOREVER = 2**39  # steps
_SERIAL = itertools.count()


class Session:
    """A built circuit, and the routines that run it."""

    def __init__(
        self, built: BrianCircuit, noise: Mapping[str, float] | None = None, seed: Any = 0
    ) -> None:
        self.built, self.pruning = built, built.pruning
        self.noise = {name: sd for name, sd in (noise or {}).items() if name in built.groups}
        self.rng = np.random.default_rng(seed)
        self.dt = built.clock.dt_ * 1000
        self.looped = looped(built.pruning)
        self._from_inputs: list[Any] = []
        self._recorded = {
            name: slice(None) if cells is None else np.searchsorted(built.cells(name), cells)
            for name, cells in built.pruning.wanted.items()
        }

    def run(self, routine: Routine) -> None:
        """Run a routine in a Network, and then free the objects."""
        built, finished = self.built, False

        def advance() -> None:
            nonlocal finished
            if finished := bool(next(routine, True)):
                network.stop()

        operation = brian2.NetworkOperation(advance, clock=built.clock, when="end", name="routine")
        network = brian2.Network(built.objects, operation, name="circuit")
        try:
            # What an input sends changes only with the frame, so `show` delivers it.
            inputs = [built.groups.get(i.name) for i in self.pruning.circuit.inputs]
            for synapses in built.objects:
                if isinstance(synapses, brian2.Synapses) and synapses.source in inputs:
                    self._from_inputs += internals.sums_on_demand(synapses)
            if not next(routine, True):
                with internals.no_full_collection():
                    network.run(_FOREVER * built.clock.dt, namespace={})
                if not finished:  # Brian2's handler of Ctrl-C, where it is set, just stops a run.
                    raise KeyboardInterrupt
        finally:
            internals.dismantle([*built.objects, *built.subgroups, operation, network])

    def rehearse(self, routine: Routine) -> None:
        """Run a routine outside any Network, since an object may only ever run in one."""
        step = internals.stepper(self.built.objects)
        for _ in routine:
            step()

    def show(self, batch: Sequence[Inputs], noisy: bool = True) -> None:
        """Give each copy its stimulus. Spare copies repeat the last."""
        for copy in range(self.built.copies):
            self.built.set_inputs(batch[min(copy, len(batch) - 1)], copy)
        for source in self.pruning.circuit.inputs:
            if noisy and source.name in self.noise:
                rates = self.built.rates(source.name)
                rates += self.rng.normal(0, self.noise[source.name], rates.shape)
        for update in self._from_inputs:
            update()

    def _draw_noise(self, scale: float | None) -> None:
        """With no `scale`, white noise, as strong as gives each rate its standard deviation."""
        for name, deviation in self.noise.items():
            if name in self.built.taus:
                gain = math.tanh(self.dt / self.built.taus[name] / 2) ** -0.5
                noise = values(self.built.groups[name], "noise")
                noise[:] = self.rng.normal(0, deviation, len(noise))
                noise *= gain if scale is None else scale

    def _reset(self) -> None:
        for name in self.built.taus:
            group = self.built.groups[name]
            values(group)[:] = 0
            if internals.has_variable(group, "last_drive"):
                values(group, "last_drive")[:] = 0

    def _settle(self) -> Routine:
        """Populations outside loops follow their drives at once: with no loop, one step."""
        taus = {name: values(self.built.groups[name], "tau") for name in self.built.taus}
        for name in taus.keys() - self.looped:
            taus[name][:] = _INSTANT
        yield
        if self.looped:
            yield from self._converge()
        for name, tau in taus.items():
            tau[:] = self.built.taus[name] / 1000

    def _converge(self) -> Routine:
        taus = {name: self.built.taus[name] for name in self.looped}
        rates = {name: self.built.rates(name) for name in self.looped}
        limit, calm = min(PATIENCE * max(taus.values()), _MAX_SETTLING_STEPS * self.dt), 0
        for _ in range(math.ceil(limit / self.dt)):
            before = {name: now.copy() for name, now in rates.items()}
            yield
            moving = False
            round_off = 1e-20 + 1e-14 * max(np.abs(now).max() for now in rates.values())
            for name, now in rates.items():
                size = np.abs(now)
                if not np.isfinite(size.max()):
                    raise self._unsettled(f"the rates of {name!r} run away")
                gap = np.abs(now - before[name]) / -math.expm1(-self.dt / taus[name])
                moving |= (gap > TOLERANCE * (size + 1e-4 * size.max(axis=0)) + round_off).any()
            calm = 0 if moving else calm + 1
            if calm > 1:
                return
        raise self._unsettled(f"it is still changing after {limit:g} ms")

    def _unsettled(self, problem: str) -> WiringError:
        circuit = self.pruning.circuit
        loop = " -> ".join(circuit.loop(self.pruning.order))
        return WiringError(
            f"the loop {loop} of circuit {circuit.name!r} has no steady state: {problem}. Weaken "
            f"the loop, take a dt below {self.dt:g} ms, or give a duration to see its time course"
        )

    def rest(self, blanks: Sequence[Inputs] | None) -> Routine:
        """Settle on blank fields. With none, silence every cell."""
        self._reset()
        self._draw_noise(0)
        if blanks is not None:
            self.show(blanks, noisy=False)
            yield from self._settle()

    def steady(self, batch: Sequence[Inputs], blanks: Sequence[Inputs] | None) -> Routine:
        # Where a loop has several steady states, it is the one reached from rest.
        yield from self.rest(blanks if self.looped else None)
        self.show(batch)
        self._draw_noise(1)
        yield from self._settle()

    def record(self, results: Mapping[str, np.ndarray], first: int, sample: int) -> None:
        for name, result in results.items():
            rows = result[first : first + self.built.copies, sample]
            rows[:] = self.built.rates(name)[self._recorded[name], : len(rows)].T

    def sweep(
        self,
        movies: Sequence[Movie],
        blanks: Sequence[Inputs] | None,
        timing: Timing | None,
        results: Mapping[str, np.ndarray],
    ) -> Routine:
        """Fill `results`, on (stimulus, sample, cell), with one stimulus in each copy at a time."""
        for first in range(0, len(movies), self.built.copies):
            batch = movies[first : first + self.built.copies]
            before = blanks and blanks[first : first + self.built.copies]
            if timing is None:
                yield from self.steady([movie.frames[0] for movie in batch], before)
                self.record(results, first, 0)
                continue
            yield from self.rest(before)
            self.record(results, first, 0)
            shown = None
            for step in range(timing.steps):
                frames = [movie.frame_at((step + 0.5) * timing.dt) for movie in batch]
                if frames != shown:
                    self.show([movie.frames[k] for movie, k in zip(batch, frames, strict=True)])
                    shown = frames
                self._draw_noise(None)
                yield
                if (step + 1) % timing.stride == 0:
                    self.record(results, first, (step + 1) // timing.stride)


def looped(pruning: Pruning) -> list[str]:
    """The populations that feed back on themselves."""
    circuit = pruning.circuit
    if not circuit.loop(pruning.order):
        return []
    return [
        name
        for name in pruning.order
        if name in circuit.upstream(projection.source for projection in circuit.afferents(name))
    ]


def run_sweep(
    pruning: Pruning,
    movies: Sequence[Movie],
    blanks: Sequence[Inputs] | None,
    timing: Timing | None,
    results: Mapping[str, np.ndarray],
    *,
    dt: float,
    copies: int,
    noise: Mapping[str, float],
    seed: Any,
) -> None:
    with internals.quietly(), internals.quick_code_generation():
        session = Session(BrianCircuit(pruning, dt, copies, noise), noise, seed)
        session.run(session.sweep(movies, blanks, timing, results))


def at_rest(
    pruning: Pruning, dt: float, blanks: Sequence[Inputs] | None, prefix: str | None
) -> BrianCircuit:
    """Objects for a user's own Network."""
    with internals.quietly(), internals.quick_code_generation():
        session = Session(BrianCircuit(pruning, dt, prefix=prefix or f"v1c{next(_SERIAL)}"))
        session.rehearse(session.rest(blanks))
    return session.built
