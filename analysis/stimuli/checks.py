"""Refuse a stimulus's setting that is out of range."""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import Any

from v1circuits.errors import ImageError


def number(name: str, value: Any, least: float = -1e9, most: float = 1e9) -> float:
    if not isinstance(value, Real) or not least <= float(value) <= most:
        raise ImageError(
            f"a stimulus's {name} must be a number from {least:g} to {most:g}, not {value!r:.40}"
        )
    return float(value)


def extent(name: str, value: Any) -> float:
    return number(name, value, 0, math.inf)


def whole(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise ImageError(
            f"a stimulus's {name} must be a whole number, {least} or more, not {value!r:.40}"
        )
    return int(value)
