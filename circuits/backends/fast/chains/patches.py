"""Compiles a term into code that pools it over patches, with one copy in each lane."""

from __future__ import annotations

import math
from typing import Any

from llvmlite import ir
from numba import types

from v1circuits.backends.fast.compiler.elementary import number
from v1circuits.backends.fast.compiler.machine import (
    FLOATS,
    INDEX,
    emit,
    loop,
    machine_code,
    place,
    vector,
)
from v1circuits.backends.fast.compiler.terms import Term
from v1circuits.runtime.simd import LANES, intrinsic, pick, spread

# cells, the step between leaves, width, rows, cuts, patches, constants, out. True if it met NaN.
_ARGUMENTS = FLOATS, INDEX, INDEX, INDEX, INDEX.as_pointer(), INDEX, FLOATS, FLOATS
_SIGNATURE = ir.FunctionType(INDEX, _ARGUMENTS)
#: A longer term is not written out for each vector of copies, but runs once for each.
_UNROLLED_COST = 240


def _is_number(term: Term) -> bool:
    return term.function == "constant" and not term.value.ndim and abs(term.value) < math.inf


class Compiled:
    """Pools a band of rows between each two cuts, for `vectors` vectors of a block of copies.

    Attributes
    ----------
    cells : list of Term
        The leaves whose rates it reads, in order.
    constants : list of Term
        The parts that are the same at every position. It reads them on (part, copy in block).
    """

    def __init__(
        self, term: Term, cells: list[Term], vectors: int, block: int, is_max: bool
    ) -> None:
        self._block = block
        self._term, self._vectors, self._is_max = term, vectors, is_max
        self._parts = term.parts()
        self.cells = cells
        self.constants = [p for p in self._parts if not p.varies and not _is_number(p)]
        self._code: tuple[int, Any] | None = None

    def address(self) -> int:
        """For `pool_patches`. It is compiled at the first call, and lasts as long as this does."""
        self._code = self._code or machine_code(self._module())
        return self._code[0]

    def _module(self) -> ir.Module:
        module = ir.Module()
        function = ir.Function(module, _SIGNATURE, "run")
        cells, step, width, rows, cuts, patches, constants, out = function.args
        b, block = ir.IRBuilder(function.append_basic_block()), self._block
        together = self._vectors if self._term.cost() <= _UNROLLED_COST else 1
        lanes = range(0, together * LANES, LANES)
        numbers = {part: number(part.value) for part in self._parts if _is_number(part)}
        checked = self._is_max and _may_be_nan(self._term)

        def each_vector(v: Any, state: list[Any]) -> list[Any]:
            first = b.mul(v, INDEX(LANES))
            known = [
                {
                    part: b.load(vector(b, constants, first, k * block + lane), align=4)
                    for k, part in enumerate(self.constants)
                }
                for lane in lanes
            ]

            def each_cell(x: Any, y: Any, state: list[Any]) -> list[Any]:
                (seen, *sums), at = state, b.add(b.mul(y, width), x)
                shared = {
                    part: spread(b, b.load(place(b, cells, at, b.mul(step, INDEX(k)))))
                    for k, part in enumerate(self.cells)
                }
                values = emit(b, self._term, [numbers | own | shared for own in known])
                if checked:  # The processor's max drops NaN, but a sum keeps it.
                    total = values[0]
                    for value in values[1:]:
                        total = b.fadd(total, value)
                    seen = b.fadd(seen, total)
                if self._is_max:
                    return [seen, *map(lambda v, s: pick(">")(b, v, s), values, sums)]
                return [seen, *map(lambda v, s: b.fadd(v, s, flags=["contract"]), values, sums)]

            def each_patch(patch: Any, state: list[Any]) -> list[Any]:
                def each_column(x: Any, state: list[Any]) -> list[Any]:
                    return loop(b, INDEX(0), rows, state, lambda y, s: each_cell(x, y, s))

                empty = number(-math.inf if self._is_max else 0)
                left, right = (b.load(place(b, cuts, patch, k)) for k in (0, 1))
                seen, *sums = loop(b, left, right, [*state, *[empty] * together], each_column)
                for lane, total in zip(lanes, sums, strict=True):
                    b.store(total, vector(b, out, b.mul(patch, INDEX(block)), first, lane), align=4)
                return [seen]

            return loop(b, INDEX(0), patches, state, each_patch)

        (seen,) = loop(b, INDEX(0), INDEX(self._vectors // together), [number(0)], each_vector)
        nan = b.bitcast(b.fcmp_unordered("uno", seen, seen), ir.IntType(LANES))
        b.ret(b.zext(nan, INDEX))
        return module


def _may_be_nan(term: Term) -> bool:
    """From finite leaves. Overflow alone gives none: it takes two infinities, or one and a zero."""
    for part in term.parts():
        varying = [operand for operand in part.operands if operand.varies]
        if not varying or part.function in ("maximum", "minimum", "abs", "negative", "step"):
            continue
        scaled = varying[0].function == "cell" or any(map(_is_number, part.operands))
        safe = part.function in ("add", "subtract") or (part.function == "multiply" and scaled)
        if not safe or len(varying) > 1 or any(operand.equals(0) for operand in part.operands):
            return True
    return False


@intrinsic
def pool_patches(
    _: Any, address: Any, cells: Any, first: Any, step: Any, width: Any, rows: Any,
    cuts: Any, patches: Any, constants: Any, out: Any, lane: Any,
) -> Any:  # fmt: skip
    """Call a `Compiled` from a kernel, on the band of `cells` from `first`, and from `lane` on."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, cells, first, *rest, constants, out, lane = (
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, args, strict=True)
        )
        ends = [place(builder, array, lane) for array in (constants, out)]
        function = builder.inttoptr(address, _SIGNATURE.as_pointer())
        return builder.call(function, [place(builder, cells, first), *rest, *ends])

    whole = types.int64
    return whole(
        whole, cells, whole, whole, whole, whole, cuts, whole, constants, out, whole
    ), build
