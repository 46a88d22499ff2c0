"""What a population is meant to compute, as data that `verify` holds it to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from v1circuits.core.records import FrozenMap, Record
from v1circuits.geometry import Geometry


@dataclass(frozen=True, eq=False)
class Declaration(Record):
    """What a population is meant to compute. It changes no rate, and no fingerprint.

    `Wiring.declare` and `Circuit.declare` make one.

    Parameters
    ----------
    quantity : str
        One that verification has an oracle for, in either case.
    of : sequence of str
        The populations that it is a function of, each as it is `known_as`.
    parameters : mapping of str to float, array_like or Geometry
        What the oracle is to assume, such as ``beta`` or ``alpha``.
    known_as : str
        What other declarations call this population, so that they find it after a renaming.
    """

    quantity: str
    of: tuple[str, ...] = ()
    parameters: Mapping[str, Any] = field(default_factory=dict)
    known_as: str = ""

    def __post_init__(self) -> None:
        self._text("quantity")
        self._set("quantity", self.quantity.lower())
        self._records("of", str)
        self._text("known_as")
        self._require(isinstance(self.parameters, Mapping), "parameters", "a mapping of names")
        parameters = {}
        for name, value in self.parameters.items():
            self._require(name.isidentifier(), "parameters", "a mapping of names")
            if not isinstance(value, Geometry):
                value = self._frozen(f"parameter {name!r}", value)
                value = value if value.ndim else float(value)
            parameters[name] = value
        self._set("parameters", FrozenMap(parameters))
