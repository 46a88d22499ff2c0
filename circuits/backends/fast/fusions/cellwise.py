"""A population's formula in one pass, with those of the populations that only it reads."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from v1circuits.backends.arrays.program import Work
from v1circuits.backends.arrays.steps import Rates
from v1circuits.backends.fast.compiler.machine import (
    FLOATS,
    INDEX,
    emit,
    loop,
    machine_code,
    place,
    vector,
)
from v1circuits.backends.fast.compiler.terms import Term, Terms
from v1circuits.backends.fast.compiler.tracing import Opaque, Tracer, reading, traced
from v1circuits.backends.fast.graph import Graph
from v1circuits.runtime.simd import LANES, spread
from v1circuits.spec.parts import Projection

#: For a shorter formula, array code is about as quick and needs no compiling.
_LEAST_STEPS = 3


class _Kernel:
    """A term on (channel, position), with vectors along the positions."""

    def __init__(self, term: Term, tracer: Tracer, channels: int) -> None:
        self.leaves, self.populations = tracer.leaves, tracer.populations
        self._term, self._channels = term, channels
        self._cells = [part for part in term.parts() if part.function == "cell"]
        # Numbers are read too, so that a change of parameters needs no new code.
        self._fixed = [part for part in term.parts() if not part.varies]
        self._rows = np.hstack(
            [self.leaves[cell.value].channels for cell in self._cells], dtype="i8"
        )
        known = all(part.function == "constant" for part in self._fixed)
        self._constants = self._arrange([]) if known else None
        self._code: tuple[Any, Any] | None = None

    def _arrange(self, leaves: Sequence[np.ndarray]) -> np.ndarray:
        constants = np.empty((self._channels, len(self._fixed), 1), np.float32)
        for k, part in enumerate(self._fixed):
            constants[:, k] = part.evaluate(leaves)
        return constants

    def __call__(self, leaves: Sequence[np.ndarray], positions: int) -> np.ndarray:
        """From all the channels of each leaf that varies, and the others on (channel, 1)."""
        cells = [np.ascontiguousarray(leaves[cell.value], np.float32) for cell in self._cells]
        constants = self._arrange(leaves) if self._constants is None else self._constants
        out = np.empty((self._channels, positions), np.float32)
        if self._code is None:
            address, engine = machine_code(self._module())
            kinds = [ctypes.c_int64] * 2 + [ctypes.c_void_p] * (3 + len(cells))
            self._code = ctypes.CFUNCTYPE(None, *kinds)(address), engine
        self._code[0](*out.shape, *[x.ctypes.data for x in (self._rows, constants, out, *cells)])
        return out

    def _module(self) -> ir.Module:
        module, kinds = ir.Module(), [INDEX, INDEX, INDEX.as_pointer(), FLOATS, FLOATS]
        signature = ir.FunctionType(ir.VoidType(), kinds + [FLOATS] * len(self._cells))
        function = ir.Function(module, signature, "run")
        channels, positions, rows, constants, out, *cells = function.args
        b = ir.IRBuilder(function.append_basic_block())
        last = b.sub(positions, INDEX(LANES))

        def each_channel(channel: Any, _: list[Any]) -> list[Any]:
            def item(table: Any, width: int, k: int) -> Any:
                return b.load(place(b, table, b.mul(channel, INDEX(width)), k))

            fixed = {
                p: spread(b, item(constants, len(self._fixed), k))
                for k, p in enumerate(self._fixed)
            }
            starts = [b.mul(item(rows, len(cells), k), positions) for k in range(len(cells))]

            def each_vector(number: Any, _: list[Any]) -> list[Any]:
                # The last vector overlaps the one before it, rather than pass the end.
                at = b.mul(number, INDEX(LANES))
                at = b.select(b.icmp_signed("<", at, last), at, last)
                known = {
                    part: b.load(vector(b, rates, start, at), align=4)
                    for part, rates, start in zip(self._cells, cells, starts, strict=True)
                }
                (value,) = emit(b, self._term, [fixed | known])
                b.store(value, vector(b, out, b.mul(channel, positions), at), align=4)
                return []

            count = b.udiv(b.add(positions, INDEX(LANES - 1)), INDEX(LANES))
            return loop(b, INDEX(0), count, [], each_vector)

        loop(b, INDEX(0), channels, [], each_channel)
        b.ret_void()
        return module


def _group(graph: Graph, name: str) -> set[str]:
    """A population, and those of its own size that nothing else reads."""
    circuit, group = graph.program.circuit, {name}
    needed = [
        p for target in circuit.upstream(graph.program.record) for p in circuit.afferents(target)
    ]
    for source in reversed(circuit.upstream([name])):
        if (
            graph.fusible(source)
            and graph.layouts[source].size == graph.layouts[name].size
            and all(
                p.target in group and not graph.operations(p) for p in needed if p.source == source
            )
            and not _relays(graph, source)
        ):
            group.add(source)
    return group


def _relays(graph: Graph, name: str) -> bool:
    circuit = graph.program.circuit
    return circuit.population(name).drive.tree.kind == "name" and len(circuit.afferents(name)) == 1


def cellwise_work(graph: Graph, name: str) -> Work | None:
    """For a large population that is not recorded. Its arithmetic is the plain one, in order."""
    layout = graph.layouts[name]
    if layout.positions < LANES or not graph.fusible(name):
        return None

    def trace(seen: dict[str, Projection]) -> _Kernel | None:
        tracer = Tracer(graph, Terms(finite=False), _group(graph, name).__contains__, seen)
        try:
            term = tracer.population(name, np.arange(layout.channels)[:, None])
        except Opaque:
            return None
        steps = sum(part.varies and bool(part.operands) for part in term.parts())
        return _Kernel(term, tracer, layout.channels) if steps >= _LEAST_STEPS else None

    kernel = traced(graph, graph.program.circuit.population(name), None, trace)
    if kernel is None:
        return None
    readings = [(leaf, *reading(graph, leaf)) for leaf in kernel.leaves]
    readers = [(leaf, step.transmit, part) for leaf, step, part in readings]

    def compute(rates: Rates) -> np.ndarray:
        leaves = []
        for leaf, transmit, part in readers:
            values = transmit(rates)
            if not leaf.varies:
                values = values[leaf.channels, 0]
            elif part.positions != layout.positions:
                values = layout.with_sheets(layout.sheets, part.channels).broadcast(values, part)
            leaves.append(values)
        return kernel(leaves, layout.positions)

    steps = {leaf.name: step for leaf, step, _ in readings}
    return Work(compute, steps, "compiled into one pass", kernel.populations[:-1])
