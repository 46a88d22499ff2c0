"""A circuit in small, with one cell for each population, in which `guards` tries out round-off.

Each sum that can cancel is a **site**. A trial sets one site to 0, to round-off or to a response,
and the sketch's rates show what follows downstream.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from v1circuits.core.formula import DEFINITIONS, Node, call, count_of, parse, summands
from v1circuits.core.records import Record
from v1circuits.core.rounding import FINE, RESOLUTION
from v1circuits.geometry import FilterBank, OneToOne, Prototypes, Window
from v1circuits.runtime.installation import is_shipped
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.parts import Population, Projection

#: What float32 leaves of a sum that cancels, as a share of its terms
_ROUND_OFF = 4 * RESOLUTION

# The sketch's rates lie on (grey, variant, contrast, trial).
_GREYS = np.array([0.5, 0.937]).reshape(-1, 1, 1, 1)
_CONTRASTS = np.array([0, _ROUND_OFF, -_ROUND_OFF, 0.02, -0.02, 0.4, -0.4]).reshape(-1, 1)
#: Variants take the least or the greatest of each array of parameters.
_GREATEST = np.array([False, False, True, True]).reshape(-1, 1, 1)
#: Terms of opposite signs see different parts of a pattern, so either may be the larger.
_RAISING, _LOWERING = np.array([[1, 0.1, 1, 0.1], [0.1, 1, 0.1, 1]]).reshape(2, -1, 1, 1)
#: The share of its weights by which a filter answers a pattern
_MATCH = 0.3
#: The share of a pattern that a luminance's divisor sees
_SURROUND = 0.1
#: What a sum is set to in its trials, as shares of its terms: 0, and then with either sign
#: round-off, `MORE` times as much, and a response
MORE = 16
_SHARES = np.array([0, *np.outer([_ROUND_OFF, MORE * _ROUND_OFF, _MATCH], [1, -1]).flat])
_LOOP_PASSES = 3
#: The trials of `Shaken`, as shares of each input
_SHAKES = np.array([0, 1e-4, -1e-4])

#: A population's name, and which of its sums: a projection's name, an input or a formula's node.
Site = tuple[str, Hashable]


def by_trial(values: np.ndarray) -> np.ndarray:
    """With the trials on (site, share), or on (1, 1) if none reached them."""
    if values.shape[-1] == 1:
        return values[..., None]
    return values[..., 1:].reshape(*values.shape[:-1], -1, len(_SHARES))


def _full(value: Any) -> np.ndarray:
    return np.array(value, float, copy=None, ndmin=4)


def _blank(values: np.ndarray) -> np.ndarray:
    return values[:, :, :1, :1]


def _follows_grey(values: np.ndarray) -> bool:
    return bool((_blank(values) != _blank(values)[:1]).any())


def _is_luminance(values: np.ndarray) -> bool:
    dark, light = _blank(values)[[0, -1]]
    return bool(((dark > 0) & (light > dark)).all())


def _counts(projection: Projection) -> bool:
    """Whether it sums many synapses of weight 1."""
    plain = "max" in projection.geometry.reductions and projection.reduction == "sum"
    return plain and not isinstance(projection.geometry, OneToOne)


def _mixes(geometry: Record) -> bool:
    """Whether it combines the channels at one place."""
    return isinstance(geometry, FilterBank) and geometry.weights.shape[2:] == (1, 1)


def filters_in(value: Any) -> Iterator[np.ndarray]:
    """The weights in a shipped geometry, each array on (filter, tap)."""
    if isinstance(value, np.ndarray) and value.ndim > 1 and value.dtype.kind == "f":
        yield value.reshape(len(value), -1)
    elif isinstance(value, Record | tuple):
        for part in value.fields().values() if isinstance(value, Record) else value:
            yield from filters_in(part)


def _sums_of(geometry: Record) -> tuple[np.ndarray, np.ndarray] | None:
    """The sum of each filter's weights, and of their sizes, for the filters that have any."""
    if "_sums" not in vars(geometry):
        found = None
        if banks := [*filters_in(geometry)]:
            sizes = np.concatenate([np.abs(bank).sum(axis=1) for bank in banks])
            found = (
                np.concatenate([bank.sum(axis=1) for bank in banks])[sizes > 0],
                sizes[sizes > 0],
            )
        vars(geometry)["_sums"] = found
    return vars(geometry)["_sums"]


class Sketch:
    """One cell for each population. Trial 0 is left alone, and then each of `tried` has its own.

    Attributes
    ----------
    rates : dict of str to ndarray
    divisors : dict of str to list of ndarray
        Those of each population's inputs.
    sites : dict of Site to bool
        The sums that can cancel, and whether they do on a uniform field.
    """

    def __init__(self, circuit: Circuit, tried: Sequence[Site]) -> None:
        self._circuit, self._tried = circuit, {site: k for k, site in enumerate(tried)}
        self.rates = {source.name: self._stimulus() for source in circuit.inputs}
        self.sites: dict[Site, bool] = {}
        # Those that read a luminance summed over many synapses, which the sketch does not count
        self._uncounted: set[str] = set()
        # A quotient of such luminances may rest at any constant, such as 1 / 3.
        self._fractions: set[str] = set()
        order = [name for name in circuit.upstream(circuit.names) if name not in self.rates]
        for _ in range(_LOOP_PASSES if circuit.loop() else 1):
            self.divisors: dict[str, list[np.ndarray]] = {}
            for name in order:
                self.rates[name] = self._respond(circuit.population(name))

    def _stimulus(self) -> np.ndarray:
        return _GREYS + _CONTRASTS

    def _respond(self, population: Population) -> np.ndarray:
        if population.clamp is not None:
            return _full(population.clamp)
        name, afferents = population.name, self._circuit.afferents(population.name)
        for p in afferents:
            uncounted = _counts(p) or p.source in self._uncounted
            if uncounted and _is_luminance(self.rates.get(p.source, _full(0))):
                self._uncounted.add(name)
        values = {key: self._extremes(value) for key, value in population.parameters.items()}
        for key in population.inputs:
            own = [p for p in afferents if p.input == key]
            total = self._input((name, key), [p for p in own if p.role != "divisive"])
            if divisive := [p for p in own if p.role == "divisive"]:
                divisor = self._input((name, (key, "divisor")), divisive)
                if _is_luminance(total) and _is_luminance(divisor):
                    # One luminance over another is a contrast, since they see different parts.
                    divisor = divisor - (1 - _SURROUND) * (divisor[..., :1] - _blank(divisor))
                    if name in self._uncounted:
                        self._fractions.add(name)
                total = total / (divisor + (divisor == 0))
                self.divisors.setdefault(name, []).append(divisor)
            values[key], values[count_of(key)] = total, _full(1)
        return self._formula(name, population.drive.tree, values)

    @staticmethod
    def _extremes(value: Any) -> np.ndarray:
        return _full(np.where(_GREATEST, value.max(), value.min()) if np.ndim(value) else value)

    def _input(self, site: Site, projections: Sequence[Projection]) -> np.ndarray:
        terms = [
            self._delivery(p) * (-p.weight if p.role == "inhibitory" else p.weight)
            for p in projections
        ]
        # The sketch does not count synapses, so it cannot tell whether such sums balance.
        pooled = any(_counts(p) or p.source in self._uncounted for p in projections)
        shares = {p.weight for p in projections}
        return self._sum(site, terms or [_full(0)], pooled, len(shares) == 1)

    def _delivery(self, projection: Projection) -> np.ndarray:
        rates, geometry = self.rates.get(projection.source, _full(0)), projection.geometry
        blank, site = _blank(rates), (projection.target, (projection.name,))
        if isinstance(geometry, Prototypes):
            return (rates - blank) ** 2
        if not is_shipped(type(geometry)) and projection.reduction != "max":
            means, size = np.array([0.0, 1.0]), 1.0  # Its weights may be any.
        elif sums := _sums_of(geometry):
            means, sizes, size = sums[0].copy(), sums[1], sums[1].max(initial=0)
            if (np.abs(means) >= sizes * (1 - 1e-9)).all():
                return self._pooled(projection, rates * (self._extremes(means) if size else 0))
            means[np.abs(means) < _ROUND_OFF * sizes] = 0
            # Channels that rest at different rates are a pattern, which such a mixture cancels
            # only by chance. Among many learned ones, some sum is always near 0.
            if means.all() and _mixes(geometry) and np.ptp(blank, axis=1).any():
                return _MATCH * size * rates
        else:
            return self._pooled(projection, rates)
        uniform = (means == 0).any() and blank.any()
        total = blank * self._extremes(np.abs(means)) + _MATCH * size * (rates - blank)
        return self._tried_at(site, total, size * np.abs(rates), uniform)

    def _pooled(self, projection: Projection, rates: np.ndarray) -> np.ndarray:
        """Weights of one sign cancel too, on a linear cell's response to a grating."""
        sums = projection.reduction != "max" and not isinstance(projection.geometry, OneToOne)
        light, dark = rates[:, :, -2:-1, 0], rates[:, :, -1:, 0]
        if not (sums and light.any() and (np.abs(light + dark) <= 1e-9 * np.abs(light)).all()):
            return rates
        return self._tried_at((projection.target, (projection.name,)), rates, np.abs(rates), False)

    def _formula(self, name: str, node: Node, values: Mapping[str, np.ndarray]) -> np.ndarray:
        kind, value, operands = node
        if not operands:
            return _full(value if kind == "number" else values[node.key])
        if len(parts := summands(node)) > 1:
            terms = [sign * self._formula(name, part, values) for sign, part in parts]
            return self._sum((name, node), terms, name in self._uncounted)
        arguments = [self._formula(name, operand, values) for operand in operands]
        if value in DEFINITIONS:
            return parse(DEFINITIONS[value]).evaluate({"x": arguments[0]})
        result = call(value, *arguments)
        if value == "log" and result.shape[2] > 1 and (np.abs(_blank(result)) < _ROUND_OFF).any():
            # Near 1, it is its argument less 1.
            return self._tried_at((name, node), result, _full(1), uniform=True)
        return result

    def _sum(
        self, site: Site, terms: Sequence[np.ndarray], uncounted: bool = False, even: bool = True
    ) -> np.ndarray:
        total: Any = sum(terms[1:], terms[0])
        moving = [term for term in terms if term.shape[2] > 1]
        levels = sum(map(_follows_grey, moving))
        # A constant that is taken from a rate that rests at 0 is a threshold.
        if len(terms) == 1 or (len(moving) < 2 and not any(_blank(t).any() for t in moving)):
            return total
        # Channels with constants of their own do not all cancel at once.
        alike = len(moving) > 1 or not any(np.ptp(_blank(t), axis=1).any() for t in terms)
        plain = np.stack(np.broadcast_arrays(*(term[..., :1] for term in terms)))
        if not ((plain > 0).any(axis=0) & (plain < 0).any(axis=0)).any():
            return total
        size: Any = sum(map(np.abs, terms))
        cancels = np.abs(total[..., :1]) < _ROUND_OFF * size[..., :1]
        balanced = _blank(cancels).any() or (
            len(moving) == 1 and not self._fractions.isdisjoint(self._circuit.upstream([site[0]]))
        )
        if len(moving) < 2 and not (levels or balanced):
            return total
        if len(moving) > 1:
            total = _blank(total) + sum(
                np.where(term[:, :, -2:-1, :1] < 0, _LOWERING, _RAISING) * (term - _blank(term))
                for term in moving
            )
        uniform = alike and (balanced or (uncounted and levels > 1))
        if not ((even and alike) or uncounted or cancels.any()):
            return total
        return self._tried_at(site, total, size, uniform)

    def _tried_at(
        self, site: Site, total: np.ndarray, size: np.ndarray, uniform: Any
    ) -> np.ndarray:
        self.sites[site] = self.sites.get(site, False) or bool(uniform)
        if site not in self._tried:
            return total
        shares = np.full(1 + len(self._tried) * len(_SHARES), np.nan)
        shares[1:].reshape(-1, len(_SHARES))[self._tried[site]] = _SHARES
        return np.where(np.isnan(shares), total, shares * size)


class Shaken(Sketch):
    """A sketch whose trials move the inputs a little each way, as rounding does.

    Attributes
    ----------
    squares : set of Site
        The sums that move by only the square of that, as a variance does. A picture's rounding
        leaves next to nothing in them, and so does faint contrast, which must not be lost.
    """

    def __init__(self, circuit: Circuit) -> None:
        self.squares: set[Site] = set()
        self._fields: list[tuple[Any, ...]] = []
        super().__init__(circuit, ())

    def _stimulus(self) -> np.ndarray:
        return super()._stimulus() * (1 + _SHAKES)

    def _pooled(self, projection: Projection, rates: np.ndarray) -> np.ndarray:
        """Each receptive field passes its own share of a shake."""
        if isinstance(projection.geometry, OneToOne):
            return rates
        if isinstance(projection.geometry, Window) and projection.reduction == "sum":
            rates = rates * np.max(projection.geometry.size) ** 2
        if (field := (projection.geometry, projection.reduction)) not in self._fields:
            self._fields.append(field)
        return rates[..., :1] + (rates - rates[..., :1]) / (2 + self._fields.index(field))

    def _sum(
        self, site: Site, terms: Sequence[np.ndarray], uncounted: bool = False, even: bool = True
    ) -> np.ndarray:
        total: Any = sum(terms[1:], terms[0])
        size: Any = sum(map(np.abs, terms))
        self._judge(site, total, size, sum(term.shape[2] > 1 for term in terms) > 1)
        return total

    def _tried_at(
        self, site: Site, total: np.ndarray, size: np.ndarray, uniform: Any
    ) -> np.ndarray:
        if isinstance(site[1], Node):
            self._judge(site, total, size, False)
        return total

    def _judge(self, site: Site, total: np.ndarray, size: np.ndarray, several: bool) -> None:
        """Several rates can cancel on a pattern too, whereas one meets its constant on a blank."""
        self.squares.discard(site)
        if total.shape[-1] == 1:
            return
        own = total if several else total[:, :, :1]
        still, up, down = np.moveaxis(own, -1, 0)
        least = FINE * RESOLUTION * size[:, :, : own.shape[2], 0]
        curved = np.abs(up + down - 2 * still)
        level = (np.abs(still) < least) & (np.abs(up - down) < 0.01 * curved + least)
        # Two rates that the sketch cannot tell apart do not move at all, and may differ in fact.
        if (level | (least == 0)).all() and not (several and (curved <= least).all()):
            self.squares.add(site)
