"""Walks a circuit's graph. It knows no model by name."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from v1circuits.backends.fast.sharing import SharedImage, SharedInputs
from v1circuits.backends.fast.steps import (
    Layouts,
    Rates,
    Step,
    parameters_of,
    plain_step,
    respond,
    rows,
)
from v1circuits.core.formula import count_of
from v1circuits.errors import LimitError, WiringError
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.parts import Projection

#: The most cells of one population that are held at once: 4 GB of float32.
MAX_CELLS = 10**9
_SIZES_KEPT = 512

# glibc hands freed memory back to the system unless it has seen a block this large, and a layer's
# arrays would then be faulted in again for every image. No page of this one is ever touched.
np.empty(31 << 20, np.uint8)

Plan = list[tuple[str, Callable[[Rates], np.ndarray], list[str]]]


class Program:
    """A circuit made ready for many stimuli. Threads may share one.

    Parameters
    ----------
    record : the populations to return. By default, the circuit's outputs. Cells that these do not
        depend on are skipped.
    tuned : whether to use compiled kernels, and to fuse populations that are not recorded.
        Without them, each geometry's own NumPy operation runs.
    given : populations whose rates `run` is handed.
    dtype : float64 is for checking, and is never tuned.
    """

    def __init__(
        self,
        circuit: Circuit,
        record: Iterable[str] | None = None,
        *,
        tuned: bool = True,
        dtype: Any = np.float32,
        given: tuple[str, ...] = (),
    ) -> None:
        self.circuit = circuit
        self.record = tuple(circuit.outputs if record is None else record)
        self.dtype = np.dtype(dtype)
        if loop := circuit.loop(self.record):
            raise WiringError(
                f"the fast path cannot run the recurrent loop {' -> '.join(loop)}: "
                "use the brian2 backend"
            )
        self._tuned = tuned and self.dtype == np.float32
        self._given = (*given, *(i.name for i in circuit.inputs))
        self._steps: dict[str, list[Step]] = {}
        for name in self.record:
            self._schedule(name)
        self._plan = lru_cache(maxsize=_SIZES_KEPT)(self._make_plan)
        self._halves = lru_cache(maxsize=1)(self._halve)

    def __reduce__(self) -> tuple[Any, ...]:
        return _program, (self.circuit, self.record, self._tuned, self.dtype)

    def __call__(self, stimulus: Any) -> dict[str, np.ndarray]:
        """The recorded populations' rates, each on (channel, position)."""
        return self.run(self.encode(stimulus))

    def encode(self, stimulus: Any) -> dict[str, np.ndarray]:
        """`Circuit.encode`, but a `SharedImage` is decoded only once."""
        if isinstance(stimulus, SharedImage):
            return SharedInputs(self.circuit, stimulus)
        return self.circuit.encode(stimulus)

    def features(self, stimulus: Any) -> np.ndarray:
        """Those rates, end to end."""
        return np.concatenate([rates.ravel() for rates in self(stimulus).values()])

    def layouts(self, inputs: Mapping[str, np.ndarray]) -> Layouts:
        """Every population's layout, for encoded inputs."""
        return self._plan(tuple((name, array.shape) for name, array in inputs.items()))[0]

    def run(
        self, inputs: Mapping[str, np.ndarray], given: Rates | None = None
    ) -> dict[str, np.ndarray]:
        """As calling it, for inputs that `Circuit.encode` has made."""
        if isinstance(inputs, SharedInputs) and not given:
            work, path = inputs.image.work, inputs.image.path
            if work.front and (halves := self._halves(work.front)):
                (first, second), (name,) = halves, work.front.outputs
                output = work.output(path, lambda: first._run(inputs, {})[name])
                return second._run(inputs, {name: output})
        return self._run(inputs, given or {})

    def _halve(self, front: Circuit) -> tuple[Program, Program] | None:
        """The programs up to a shared front end's output and after it, if this one has that."""
        (name,) = front.outputs
        if not self._tuned or name not in self._steps or self.circuit.up_to(name) != front:
            return None
        return Program(front), Program(self.circuit, self.record, given=(name,))

    def _run(self, inputs: Mapping[str, np.ndarray], given: Rates) -> dict[str, np.ndarray]:
        _, plan = self._plan(tuple((name, array.shape) for name, array in inputs.items()))
        with np.errstate(all="ignore"):
            rates = {
                name: np.ascontiguousarray(array, self.dtype).reshape(len(array), -1)
                for name, array in inputs.items()
            }
            rates.update(given)
            for name, compute, finished in plan:
                rates[name] = compute(rates)
                for done in finished:
                    del rates[done]
        # A population that only relays another shares its array, which a caller must not see.
        results: dict[str, np.ndarray] = {}
        for name in self.record:
            result = rows(rates[name])
            shared = any(
                np.may_share_memory(result, a) for a in (*results.values(), *inputs.values())
            )
            results[name] = result.copy() if shared or not result.flags.writeable else result
        return results

    def _schedule(self, name: str) -> None:
        if name in self._steps or name in self._given:
            return
        steps = [self._step(projection) for projection in self.circuit.afferents(name)]
        for step in steps:
            for source in step.reads:
                self._schedule(source)
        self._steps[name] = steps

    def _step(self, projection: Projection) -> Step:
        if self._tuned:
            from v1circuits.backends.fast.dispatch import tuned_step

            return tuned_step(self.circuit, projection, self.record) or plain_step(projection)
        return plain_step(projection)

    def _make_plan(self, shapes: tuple[tuple[str, tuple[int, ...]], ...]) -> tuple[Layouts, Plan]:
        layouts = self.circuit.layouts(dict(shapes))
        last_reader = {
            source: name for name, steps in self._steps.items() for s in steps for source in s.reads
        }
        plan: Plan = []
        for name in self._steps:
            if layouts[name].size > MAX_CELLS:
                raise LimitError(
                    f"population {name!r} would have {layouts[name].size:,} cells, past the limit "
                    f"of {MAX_CELLS:,}: use a smaller stimulus"
                )
            finished = [
                s for s, last in last_reader.items() if last == name and s not in self.record
            ]
            plan.append((name, self._prepare(name, layouts), finished))
        return layouts, plan

    def _prepare(self, name: str, layouts: Layouts) -> Callable[[Rates], np.ndarray]:
        population, afferents = self.circuit.population(name), self.circuit.afferents(name)
        layout, dtype = layouts[name], self.dtype
        constants = parameters_of(population, layout.channels, dtype)
        routes = []
        for projection, step in zip(afferents, self._steps[name], strict=True):
            source = layouts[projection.source]
            part = projection.geometry.layout(source)
            averaged = projection.reduction == "mean" and not step.averages
            counted = projection.input in population.drive.counted and projection.role != "divisive"
            count = (
                projection.geometry.fan_in(source).astype(dtype) if averaged or counted else None
            )
            if counted and count is not None:
                key = count_of(projection.input)
                spread = np.broadcast_to(count, (len(count), part.positions))
                constants[key] = constants.get(key, 0) + layout.broadcast(spread, part)
            divisor = np.maximum(count, 1) if averaged and count is not None else None
            routes.append((step.prepare(layouts), part, divisor))

        if population.drive.tree.kind == "name" and len(afferents) == 1:
            (transmit, part, divisor), only = routes[0], afferents[0]
            unchanged = divisor is None and (only.role, only.weight) == ("excitatory", 1)
            if unchanged and part.size == layout.size:
                return transmit

        def compute(rates: Rates) -> np.ndarray:
            arriving = []
            for transmit, part, divisor in routes:
                value = rows(transmit(rates))
                arriving.append(
                    layout.broadcast(value if divisor is None else value / divisor, part)
                )
            result = respond(population, afferents, arriving, constants, dtype)
            shape = layout.channels, layout.positions
            return result if np.shape(result) == shape else np.broadcast_to(result, shape).copy()

        return compute


@lru_cache(maxsize=8)
def _program(circuit: Circuit, record: tuple[str, ...], tuned: bool, dtype: Any) -> Program:
    return Program(circuit, record, tuned=tuned, dtype=dtype)


def evaluate(
    circuit: Circuit,
    stimulus: Any,
    record: Iterable[str] | None = None,
    *,
    tuned: bool = True,
    dtype: Any = np.float32,
) -> dict[str, np.ndarray]:
    """Steady rates on (channel, position), of every population or of those in `record`."""
    return _program(circuit, tuple(record or circuit.names), tuned, np.dtype(dtype))(stimulus)
