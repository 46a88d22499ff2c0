"""Finds a drive that rises and falls between the instants that a step evaluates.

Inputs are smooth over a step where a formula need not be. So each input is taken as a cubic, and
interval arithmetic bounds the formula over it. Only where the bound leaves room for more than the
ends show is the step divided, until the room is gone or a drive is found in it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from v1circuits.core.formula import DEFINITIONS, Formula, Node, call, count_of, parse

#: The key of what is added to a formula's value. No formula can use it as a name.
ADDED = "+"

_PARTS = 4
#: Four to this power of a step is the resolution of float64.
_LEVELS = 26
#: Terms that cancel, as in ``abs(x) - x``, leave room everywhere. A cell keeps its roomiest pieces.
_PIECES = 16
_BATCH = 16_384

#: The least and the greatest value. They are one object where it is constant.
Bound = tuple[Any, Any]


def _bernstein(shares: np.ndarray) -> np.ndarray:
    s, k = shares[:, None], np.arange(4)
    return np.array([1, 3, 3, 1]) * s**k * (1 - s) ** (3 - k)


#: From a cubic's control points, between which it lies, to those of its parts: (point, part, point)
_SPLIT = np.stack(
    [
        np.linalg.solve(_bernstein(np.arange(4) / 3), _bernstein((k + np.arange(4) / 3) / _PARTS))
        for k in range(_PARTS)
    ],
    axis=1,
)


def can_flash(formula: Formula, inputs: Collection[str]) -> bool:
    """Whether it is more than a quadratic in these inputs, which is as smooth as they are."""

    def degree(node: Node) -> float:
        if not node.operands:
            return node.kind == "name" and node.value in inputs
        degrees = [degree(operand) for operand in node.operands]
        if node.value in ("add", "subtract", "negative") or not any(degrees):
            return max(degrees)
        if node.value == "multiply" or (node.value == "divide" and not degrees[1]):
            return sum(degrees)
        if node.value == "pow" and node.operands[1] == Node("number", 2.0):
            return 2 * degrees[0]
        return math.inf

    return degree(formula.tree) > 2


def _is_monotonic(node: Node, inputs: Collection[str]) -> bool:
    """Whether it reads one input once, through functions that never turn."""
    moving = [operand for operand in node.operands if operand.names().intersection(inputs)]
    if len(moving) != 1:
        return not moving
    first = moving[0] is node.operands[0]
    if node.value in ("abs", "xlogx", "sin", "cos") or (node.value == "divide" and not first):
        return False
    if node.value == "pow" and not (first and moving[0][:2] == ("call", "rectify")):
        return False
    return _is_monotonic(moving[0], inputs)


class Search:
    """Searches one formula's drives, given at four `nodes`, which are shares of a step."""

    def __init__(
        self, formula: Formula, inputs: Collection[str], nodes: np.ndarray, roughness: np.ndarray
    ) -> None:
        self.formula, self._roughness = formula, roughness
        self._to_points = np.linalg.inv(_bernstein(nodes))
        self._monotonic = _is_monotonic(formula.tree, inputs)

    def finds(
        self,
        inputs: Mapping[str, np.ndarray],
        constants: Mapping[str, Any],
        drives: np.ndarray,
        length: float,
        allowed: np.ndarray,
        noise: np.ndarray,
    ) -> bool:
        """Whether a drive that the nodes missed would move a rate by more than is `allowed`.

        `inputs` and `drives` are on (node, cell and copy), and `length` is the step's, in taus.
        An input that moves by no more than `noise` is still. That and `allowed` are by copy.
        """
        batch = len(allowed) * max(1, _BATCH // len(allowed))
        for first in range(0, drives.shape[1], batch):
            cells = slice(first, first + batch)
            cubics, peaked = {}, False
            for name, values in inputs.items():
                cubics[name], turns = self._cubic(values[:, cells], noise)
                peaked |= turns
            if self._monotonic and not peaked:
                continue
            own = _take(constants, cells)
            seen = drives[:, cells] - own.pop(ADDED) if ADDED in own else drives[:, cells]
            limits = allowed[None].repeat(seen.shape[1] // len(allowed), axis=0).ravel()
            if self._finds(cubics, own, seen, length, limits):
                return True
        return False

    def _cubic(self, values: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, bool]:
        """Control points, and whether any cell's input may turn."""
        points = self._to_points @ (moves := values - values[0])
        points[0] = 0
        half, doubt = points[3] / 2, np.abs(self._roughness @ moves)
        offsets = points[1:3] - half
        reach = np.abs(offsets) + doubt
        if peaked := bool((turning := reach > np.abs(half)).any()):
            floor = (1e-13 * np.abs(values[0]).reshape(-1, len(noise)) + noise).ravel()
            moving = reach > floor
            # The true peak may be higher than the cubic's, or lie where the cubic has none.
            offsets += np.copysign(doubt * turning, offsets)
            points[1:3], peaked = half + offsets * moving, bool((turning & moving).any())
        points += values[0]
        points[3] = values[3]
        return points, peaked

    def _finds(
        self,
        cubics: dict[str, np.ndarray],
        constants: dict[str, Any],
        drives: np.ndarray,
        length: float,
        allowed: np.ndarray,
    ) -> bool:
        cells, ends, fitted = np.arange(len(allowed)), drives[::3], drives
        # The step's own error has counted this much already.
        counted = 2 * np.abs(self._roughness @ drives)
        for level in range(_LEVELS):
            bounds = {name: (x.min(axis=0), x.max(axis=0)) for name, x in cubics.items()}
            low, high = _bound(
                self.formula.tree, bounds | {n: (x, x) for n, x in constants.items()}
            )
            room = np.maximum(high - ends.max(axis=0), ends.min(axis=0) - low)
            limit = counted + allowed / -math.expm1(-length)
            kept = (~(room <= limit) & np.isfinite(ends[0] + ends[1] + limit)).nonzero()[0]
            if not len(kept):
                break
            if _PARTS**level > _PIECES:
                kept = kept[np.lexsort((-np.nan_to_num(room[kept], nan=np.inf), cells[kept]))]
                kept = kept[np.arange(len(kept)) - cells[kept].searchsorted(cells[kept]) < _PIECES]
            fitted = _split(fitted[:, kept] if level else self._to_points @ drives[:, kept])
            cubics = {name: _split(x[:, kept]) for name, x in cubics.items()}
            parents, length = np.tile(kept, _PARTS), length / _PARTS
            cells, counted, allowed = cells[parents], counted[parents], allowed[parents]
            constants = _take(constants, parents)
            starts = self.formula.evaluate(constants | {n: x[0] for n, x in cubics.items()})
            if (np.abs(starts - fitted[0]) > counted + allowed / -math.expm1(-length)).any():
                return True
            ends = np.array([starts, np.concatenate([starts[len(kept) :], ends[1, kept]])])
        return False


def _take(constants: Mapping[str, Any], cells: np.ndarray | slice) -> dict[str, Any]:
    return {name: x[cells] if np.ndim(x) else x for name, x in constants.items()}


def _split(points: np.ndarray) -> np.ndarray:
    # From the first point, so that a constant stays exactly so
    return (_SPLIT @ (points - points[0]) + points[0]).reshape(4, -1)


def _bound(node: Node, values: Mapping[str, Bound]) -> Bound:
    """Of the values within the formula's domain. NaN says that nothing is known."""
    kind, value, operands = node
    if kind == "number":
        return (np.float64(value),) * 2
    if not operands:
        return values[value if kind == "name" else count_of(value)]
    bounds = [_bound(operand, values) for operand in operands]
    if bounds[0][0] is bounds[0][1] and bounds[-1][0] is bounds[-1][1] and value not in DEFINITIONS:
        return (call(value, *(low for low, _ in bounds)),) * 2
    if value == "multiply" and operands[0] == operands[1]:
        return _power(bounds[0], (np.float64(2),) * 2)
    if value in _RULES:
        return _RULES[value](*bounds)
    # All the others rise with each operand.
    lows, highs = zip(*bounds, strict=True)
    if value in _EDGES:
        lows = (np.maximum(lows[0], _EDGES[value]),)
    function = _RISING.get(value) or getattr(np, value)
    return function(*lows), function(*highs)


def _defined(function: str, x: Any) -> Any:
    return parse(DEFINITIONS[function]).evaluate({"x": x})


def _multiply(a: Bound, b: Bound) -> Bound:
    a, b = (b, a) if a[0] is a[1] else (a, b)
    p, q = a[0] * b[0], a[1] * b[0]
    if b[0] is b[1]:
        return (p, q) if not np.ndim(b[0]) and b[0] > 0 else (np.fmin(p, q), np.fmax(p, q))
    r, s = a[0] * b[1], a[1] * b[1]
    return np.fmin(np.fmin(p, q), np.fmin(r, s)), np.fmax(np.fmax(p, q), np.fmax(r, s))


def _inverse(x: Bound) -> Bound:
    if x[0] is x[1]:
        return (1 / x[0],) * 2
    pole = (x[0] < 0) & (x[1] >= 0)
    return np.where(pole, -np.inf, 1 / x[1]), np.where(pole, np.inf, 1 / x[0])


def _abs(x: Bound) -> Bound:
    return np.maximum(np.maximum(x[0], -x[1]), 0), np.maximum(-x[0], x[1])


def _power(x: Bound, power: Bound) -> Bound:
    if power[0] is not power[1]:
        low, high = _multiply(power, (np.log(np.maximum(x[0], 0)), np.log(x[1])))
        return np.exp(low), np.exp(high)
    p, q = call("pow", x[0], power[0]), call("pow", x[1], power[0])
    low, high = np.fmin(p, q), np.fmax(p, q)
    if np.any(through := (x[0] < 0) & (x[1] >= 0)):
        turn = np.where(through, np.float64(0) ** power[0], low)
        low, high = np.fmin(low, turn), np.fmax(high, turn)
        low = np.where(through & (power[0] < 0) & (p < 0), -np.inf, low)
    return low, high


def _xlogx(x: Bound) -> Bound:
    """It falls until 1/e, and then rises."""
    least = _defined("xlogx", np.clip(1 / math.e, *x))
    return least, np.maximum(_defined("xlogx", x[0]), _defined("xlogx", x[1]))


def _wave(function: Callable[[Any], Any], crest: float, x: Bound) -> Bound:
    def passes(phase: float) -> Any:
        return np.floor((x[1] - phase) / math.tau) >= (x[0] - phase) / math.tau

    p, q = function(x[0]), function(x[1])
    low = np.where(passes(crest + math.pi), -1.0, np.minimum(p, q))
    return low, np.where(passes(crest), 1.0, np.maximum(p, q))


_EDGES = {"sqrt": 0.0, "log": 0.0, "log1p": -1.0}
_RISING: dict[str, Callable[..., Any]] = {
    "rectify": lambda x: np.maximum(x, 0.0),
    "sigmoid": lambda x: 1 / (1 + np.exp(-np.maximum(x, -700.0))),
    "softplus": lambda x: _defined("softplus", x),
}
_RULES: dict[str, Callable[..., Bound]] = {
    "negative": lambda x: (-x[1], -x[0]),
    "subtract": lambda a, b: (a[0] - b[1], a[1] - b[0]),
    "multiply": _multiply,
    "divide": lambda a, b: _multiply(a, _inverse(b)),
    "pow": _power,
    "abs": _abs,
    "step": lambda x: (1.0 * (x[0] >= 0), 1.0 - (x[1] < 0)),
    "xlogx": _xlogx,
    "sin": lambda x: _wave(np.sin, math.pi / 2, x),
    "cos": lambda x: _wave(np.cos, 0, x),
}
