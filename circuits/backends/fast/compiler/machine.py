"""From terms to machine code. LLVM alone takes hundredths of a second, and Numba seconds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core.compiler_lock import global_compiler_lock

from v1circuits.backends.fast.compiler.elementary import Elementary
from v1circuits.backends.fast.compiler.terms import Term
from v1circuits.runtime.simd import FEATURES, VECTOR

INDEX, FLOATS = ir.IntType(64), ir.FloatType().as_pointer()


def place(b: Any, array: Any, *offsets: Any) -> Any:
    """The address of an array's item."""
    for offset in offsets:
        array = b.gep(array, [INDEX(offset) if isinstance(offset, int) else offset])
    return array


def vector(b: Any, array: Any, *offsets: Any) -> Any:
    """The address of the vector that starts there."""
    return b.bitcast(place(b, array, *offsets), VECTOR.as_pointer())


def emit(b: Any, term: Term, knowns: Sequence[dict[Term, Any]]) -> list[Any]:
    """Emit a term once for each set of values of its leaves and of its parts that do not vary.

    They take turns, so that the processor need not wait for one to go on with the next.
    """
    functions = Elementary(b)
    for part in term.parts():
        contract = part.loose and part.function in ("add", "subtract", "multiply")
        for known in knowns:
            if part not in known:
                operands = [known[operand] for operand in part.operands]
                known[part] = getattr(functions, part.function)(*operands, *["contract"] * contract)
    return [known[term] for known in knowns]


def loop(
    b: Any, start: Any, stop: Any, state: list[Any], body: Callable[[Any, list[Any]], list[Any]]
) -> list[Any]:
    """Emit ``for i in range(start, stop): state = body(i, state)``, which runs once or more."""
    entry, top = b.block, b.append_basic_block()
    b.branch(top)
    b.position_at_end(top)
    index, *carried = merged = [b.phi(value.type) for value in (start, *state)]
    after = body(index, carried)
    following, done = b.add(index, INDEX(1)), b.append_basic_block()
    for phi, first, later in zip(merged, (start, *state), (following, *after), strict=True):
        phi.add_incoming(first, entry)
        phi.add_incoming(later, b.block)
    b.cbranch(b.icmp_signed("<", following, stop), top, done)
    b.position_at_end(done)
    return after


def machine_code(module: ir.Module) -> tuple[int, Any]:
    """The address of a module's function "run", and the engine that owns its code."""
    with global_compiler_lock:
        return _compile(str(module))


@lru_cache(maxsize=256)
def _compile(text: str) -> tuple[int, Any]:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    name = numba.config.CPU_NAME or binding.get_host_cpu_name()  # type: ignore[attr-defined]
    target = binding.Target.from_triple(binding.get_process_triple())
    machine = target.create_target_machine(name, FEATURES, opt=2, jit=True)
    module = binding.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    engine = binding.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine.get_function_address("run"), engine
