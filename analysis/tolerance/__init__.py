"""How well a model knows objects that are moved, resized, noisy or in clutter."""

from v1circuits.analysis.tolerance.displays import (
    CONDITIONS,
    Condition,
    dead_leaves,
    display,
    display_of_four,
)

__all__ = ["CONDITIONS", "Condition", "dead_leaves", "display", "display_of_four"]
