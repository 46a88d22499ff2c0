"""The populations of a pathway from ``<name>_s2`` to ``<name>_c2``."""

from __future__ import annotations

import numpy as np

from v1circuits.geometry import AcrossChannels, Mirror, Repeat, SoftGrid, WholeField
from v1circuits.spec.wiring import Wiring, divide, excite, inhibit

_SIGNED_ROOT = "sqrt(rectify(x)) - sqrt(rectify(-x))"


def add_pool(wiring: Wiring, name: str, regions: SoftGrid) -> None:
    pooled = wiring.add(f"{name}_pooled", _SIGNED_ROOT, x=excite(f"{name}_s2", regions))
    wiring.declare(pooled, "signed-root", f"{name}_s2")


def add_adapted_pool(
    wiring: Wiring, name: str, regions: SoftGrid, patterns: np.ndarray, adaptation: float
) -> None:
    """Each prototype's cells drive one that inhibits them back, both by its usual pattern."""
    depth, pattern = patterns.shape[1], patterns.ravel()
    summed = wiring.add(f"{name}_summed", "x", x=excite(f"{name}_s2", regions))
    usual = wiring.add(f"{name}_usual", "u * x", x=excite(summed), u=pattern)
    familiarity = wiring.add(f"{name}_familiarity", "x", x=excite(usual, AcrossChannels(depth)))
    expected = wiring.add(
        f"{name}_expected", "u * x", x=excite(familiarity, Repeat(depth)), u=pattern
    )
    drive = [excite(summed), inhibit(expected, weight=adaptation)]
    pooled = wiring.add(f"{name}_pooled", _SIGNED_ROOT, x=drive)

    wiring.declare(summed, "linear", f"{name}_s2")
    wiring.declare(usual, "weighted", summed)
    wiring.declare(familiarity, "linear", usual)
    wiring.declare(expected, "weighted", familiarity)
    wiring.declare(pooled, "adapted-root", summed, expected, adaptation=adaptation)


def normalize(wiring: Wiring, name: str, depth: int, faint: float) -> None:
    """Divide each prototype's `depth` cells by their norm, plus half of the mean norm."""
    pooled = f"{name}_pooled"
    power = wiring.add(f"{name}_power", "x**2", x=excite(pooled))
    run = excite(power, AcrossChannels(depth))
    if faint:
        norm = wiring.add(f"{name}_norm", "sqrt(x) + sigma", x=run, sigma=faint)
    else:
        norm = wiring.add(f"{name}_norm", "sqrt(x)", x=run)
    level = wiring.add(f"{name}_level", "x", x=excite(norm, AcrossChannels(), "mean"))
    pools = divide(norm, Repeat(depth)), divide(level, WholeField(), "mean", 0.5)
    normalized = wiring.add(f"{name}_normalized", "x", x=[excite(pooled), *pools])

    wiring.declare(power, "square", pooled)
    wiring.declare(norm, "patch-norm" if faint else "root", power)
    wiring.declare(level, "channel-mean", norm)
    wiring.declare(normalized, "run-normalized", pooled, norm, level)


def add_c2(
    wiring: Wiring, name: str, signs: np.ndarray, pairs: int, mirroring: float, gain: float
) -> str:
    """Each cell pools its mirror twin, which `pairs` prototypes later has one of these `signs`."""
    normalized, depth = f"{name}_normalized", len(signs)
    twins = np.roll(np.arange(2 * pairs * depth), pairs * depth)
    twin = excite(normalized, Mirror(twins, np.tile(signs, 2 * pairs)), weight=mirroring)
    c2 = wiring.add(f"{name}_c2", "gain * x", x=[excite(normalized), twin], gain=gain)
    return wiring.declare(c2, "mirror-pooled", normalized, mirroring=mirroring)
