"""How well a model knows objects that are moved, resized, noisy or in clutter."""

from v1circuits.analysis.tolerance.displays import (
    CONDITIONS,
    Condition,
    dead_leaves,
    display,
    display_of_four,
)
from v1circuits.analysis.tolerance.experiment import tolerance
from v1circuits.analysis.tolerance.intervals import Estimate
from v1circuits.analysis.tolerance.result import Tolerance

__all__ = [
    "CONDITIONS",
    "Condition",
    "Estimate",
    "Tolerance",
    "dead_leaves",
    "display",
    "display_of_four",
    "tolerance",
]
