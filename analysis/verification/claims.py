"""Claims: the quantity that a population should compute, and how the oracles find it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from v1circuits.analysis.verification import oracles, regions
from v1circuits.errors import WiringError, unknown
from v1circuits.geometry import Geometry, OneToOne, WholeField
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.parts import Projection

_SCALES = {"": "alpha", "target_": "alpha_target", "null_": "alpha_null"}
_RECTIFIED = ("on", "off", "magnitude")
#: What a population can be said to compute.
QUANTITIES = (
    *_RECTIFIED,
    *(side + part for side in _SCALES for part in ("pool", "constant")),
    *oracles.SIMPLE,
    *oracles.RISKS,
)


class NoOracle(Exception):
    """Says why a population cannot be held to a quantity."""


def require_known(geometry: Geometry) -> None:
    if not regions.knows(geometry):
        raise NoOracle(f"there is no oracle for your own geometry {type(geometry).__name__}")


class Evidence(NamedTuple):
    """One stimulus's rates on (channel, position): an oracle's, or else a backend's."""

    rates: dict[str, np.ndarray]
    layouts: Mapping[str, Any]

    def gather(self, source: str, geometry: Geometry, reduction: str = "sum") -> np.ndarray:
        rates, layout = self.rates[source], self.layouts[source]
        return regions.flatten(regions.gather(rates, layout, geometry, reduction))


class Claim(NamedTuple):
    """`oracle` gives rates on (channel, position). Cells that are too close to call are masked.

    A `stated` claim is a user's own, and errors in it are theirs to see. It is a function of the
    populations that it `reads`, under the statistics that it `uses`. The channels of a `tuned` one
    lie decades apart, so each is also held to its own peak.
    """

    quantity: str
    oracle: Callable[[Evidence], np.ndarray]
    stated: bool = False
    reads: tuple[str, ...] = ()
    uses: frozenset[str] = frozenset()
    tuned: bool = False


@dataclass(frozen=True)
class Assumptions:
    """The statistics that claims are made under. `verify` describes them."""

    source: str
    beta: float = 0.5
    alpha: Any = WholeField()  # noqa: RUF009 - immutable
    alpha_target: Any = None
    alpha_null: Any = None
    prior: float = 0.5
    eta: float = 1.0
    nu: float = 1e-3
    threshold: float = 0.0

    @classmethod
    def check(cls, settings: Mapping[str, Any]) -> None:
        """Refuse what a user cannot have meant."""
        known = [field.name for field in fields(cls)]
        bounds = {"beta": (0.05, 20), "prior": (1e-12, 1 - 1e-12)}
        for name, value in settings.items():
            if name not in known:
                raise WiringError(unknown("setting", name, known))
            if name.startswith("alpha") and not isinstance(value, Geometry):
                scale = np.asarray(value)
                if (
                    scale.dtype.kind not in "iuf"
                    or not scale.size
                    or not 0 < scale.min() <= scale.max() < np.inf
                ):
                    raise WiringError(f"{name} must be positive, or a geometry, not {value!r:.60}")
            elif name != "source" and not name.startswith("alpha"):
                low, high = bounds.get(name, (0, 1e30))
                if not isinstance(value, Real) or not low <= float(value) <= high:
                    raise WiringError(
                        f"{name} must lie between {low:g} and {high:g}, not {value!r}"
                    )

    def responses(self, evidence: Evidence) -> np.ndarray:
        x = evidence.rates[self.source]
        return x - np.clip(x, -self.threshold, self.threshold)

    def scale(self, name: str, evidence: Evidence) -> regions.Sheets:
        """One of the three alphas, on its pool's own sheets."""
        given = getattr(self, name)
        if not isinstance(given, Geometry):
            return [np.reshape(given, (-1, 1, 1)).astype(float)]
        u, layout = np.abs(self.responses(evidence)) ** self.beta, evidence.layouts[self.source]
        sums = zip(*(regions.gather(v, layout, given) for v in (u, np.ones_like(u))), strict=True)
        return [oracles.map_scale(total, n, self.beta, self.eta, self.nu) for total, n in sums]

    def simple(self, quantity: str, evidence: Evidence) -> np.ndarray:
        """One of `oracles.SIMPLE`, for each of the source's cells."""
        names, layout = _scales_of(quantity), evidence.layouts[self.source]
        x, *scales = tiled(
            self.responses(evidence),
            *(regions.spread(self.scale(name, evidence), layout) for name in names),
        )
        alphas = dict(zip(names, scales, strict=True))
        return oracles.SIMPLE[quantity](x, oracles.Densities(self.beta, prior=self.prior, **alphas))


def tiled(*arrays: np.ndarray) -> list[np.ndarray]:
    """Repeat channels in turn, as a circuit does to give each class its copy."""
    most = max(map(len, arrays))
    return [np.tile(array, (most // len(array), 1)) for array in arrays]


def _scales_of(quantity: str) -> tuple[str, ...]:
    if quantity in _RECTIFIED:
        return ()
    if quantity.endswith(("pool", "constant")):
        return (_SCALES[quantity.removesuffix("pool").removesuffix("constant")],)
    bottom_up = oracles.RISKS.get(quantity, quantity) in ("nll", "rfd")
    return ("alpha",) if bottom_up else ("alpha_target", "alpha_null")


def pooling_of(circuit: Circuit, population: str) -> Projection | None:
    """The first projection onto a population that is not one-to-one, cut or not."""
    aimed = (p for p in circuit.projections if p.target == population)
    return next((p for p in aimed if type(p.geometry) is not OneToOne), None)


def pooled(quantity: str, assumed: Assumptions, region: Geometry, reduction: str) -> Claim:
    """A complex cell, which takes the mean or the max of one of `oracles.SIMPLE`."""
    reduction = "max" if reduction == "max" else "mean"

    def oracle(evidence: Evidence) -> np.ndarray:
        rates, layout = assumed.simple(quantity, evidence), evidence.layouts[assumed.source]
        return regions.flatten(regions.gather(rates, layout, region, reduction))

    return Claim(f"the {reduction} of {quantity}", oracle)


def claim(circuit: Circuit, population: str, quantity: Any, assumed: Assumptions) -> Claim:
    """That `population` computes one of `QUANTITIES`, or a function of the source's responses."""
    made = _claim(circuit, population, quantity, assumed)
    return made._replace(reads=(assumed.source,), uses=_uses(quantity, assumed))


def _uses(quantity: Any, assumed: Assumptions) -> frozenset[str]:
    """The statistics that a quantity's oracle depends on."""
    if callable(quantity):
        return frozenset()
    scales = _scales_of(quantity)
    used = {"beta", *scales}
    if any(isinstance(getattr(assumed, name), Geometry) for name in scales):
        used |= {"eta", "nu", "threshold"}
    if not quantity.endswith(("pool", "constant")):
        used.add("threshold")
    if oracles.RISKS.get(quantity, quantity) in ("posterior", "information", "llrc", "ic"):
        used.add("prior")
    return frozenset(used)


def _claim(circuit: Circuit, population: str, quantity: Any, assumed: Assumptions) -> Claim:
    if callable(quantity):
        name = getattr(quantity, "__name__", "<lambda>")
        label = "the given function" if name == "<lambda>" else name
        return Claim(
            label, lambda evidence: _apply(quantity, assumed.source, evidence), stated=True
        )
    if quantity not in QUANTITIES:
        raise WiringError(unknown("quantity", quantity, QUANTITIES))
    needed = _scales_of(quantity)
    for name in needed:
        scale, channels = getattr(assumed, name), circuit.channels[assumed.source]
        if scale is None:
            option = name.replace("_", "-")
            raise WiringError(f"{quantity!r} needs {name}: give {name}=... or --{option}")
        if isinstance(scale, Geometry):
            require_known(scale)
        elif np.size(scale) % channels and np.size(scale) != 1:
            raise WiringError(f"{name} has {np.size(scale)} values for {channels} channels")
    if quantity in oracles.RISKS:
        projection = pooling_of(circuit, population)
        if projection is None:
            return pooled(oracles.RISKS[quantity], assumed, WholeField(), "mean")
        require_known(projection.geometry)
        return pooled(oracles.RISKS[quantity], assumed, projection.geometry, projection.reduction)

    def oracle(evidence: Evidence) -> np.ndarray:
        if quantity in oracles.SIMPLE:
            return assumed.simple(quantity, evidence)
        if quantity in _RECTIFIED:
            x = assumed.responses(evidence)
            side = {"on": x > 0, "off": x < 0, "magnitude": True}[quantity]
            return np.abs(x) ** assumed.beta * side
        alpha = regions.flatten(assumed.scale(needed[0], evidence))
        is_pool = quantity.endswith("pool")
        return alpha**assumed.beta if is_pool else oracles.surprise(0.0, alpha, assumed.beta)

    return Claim(quantity, oracle)


def _apply(function: Callable[[np.ndarray], Any], source: str, evidence: Evidence) -> np.ndarray:
    """A user's function of (channel, y, x), on each sheet."""
    sheets = regions.unflatten(evidence.rates[source].copy(), evidence.layouts[source])
    results = [np.array(function(sheet), float, ndmin=1) for sheet in sheets]
    # Two axes are one map, with the channels pooled.
    return regions.flatten([rates[None] if rates.ndim == 2 else rates for rates in results])
