"""A learning rule as a circuit holds it: data that says what is yet to be learned."""

from __future__ import annotations

from typing import Self

from v1circuits.core.records import Record


class RuleSpec(Record):
    """What a circuit must know of a rule to check it. `learning.Rule` adds how it is applied."""

    def reads(self) -> tuple[str, ...]:
        """The populations that must exist when it is applied."""
        return ()

    def adds(self) -> tuple[str, ...]:
        """The populations that it adds."""
        return ()

    def prototypes(self) -> int | None:
        """How many prototypes the circuit has after it, if it decides that."""
        return None

    def scaled(self, wanted: int, own: int) -> Self:
        """The rule for a circuit that ends with `wanted` prototypes instead of its `own`."""
        return self
