"""A learning rule as a circuit holds it: data that says what is yet to be learned."""

from __future__ import annotations

from typing import Self

from v1circuits.core.records import Record


class RuleSpec(Record):
    """What a circuit must know of a rule to check it. `learning.Rule` adds how it is applied."""

    def reads(self) -> tuple[str, ...]:
        """Name the populations that must exist when it is applied.

        Returns
        -------
        tuple of str
        """
        return ()

    def adds(self) -> tuple[str, ...]:
        """Name the populations that it adds.

        Returns
        -------
        tuple of str
        """
        return ()

    def prototypes(self) -> int | None:
        """Say how many prototypes the circuit has after it.

        Returns
        -------
        int or None
            None if it does not decide that.
        """
        return None

    def scaled(self, wanted: int, own: int) -> Self:
        """Give the rule for a circuit with another number of prototypes.

        Parameters
        ----------
        wanted, own : int
            The number that the circuit should end with, and the number that it would.

        Returns
        -------
        Rule
        """
        return self
