"""Adds S2 and C2, with prototypes sampled from the training images."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from v1circuits.backends.fast import Program
from v1circuits.backends.shown import Response
from v1circuits.core.layout import Layout
from v1circuits.errors import DataError, ImageError
from v1circuits.geometry import Prototypes, Region
from v1circuits.geometry.prototypes import POSITION_TOLERANCE
from v1circuits.learning.noise_floor import with_noise_floor
from v1circuits.learning.rule import Rule, Training
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.wiring import Wiring, excite

MAX_PROTOTYPES = 200_000
RBF = "exp(-d / (2 * sigma**2))"
#: Enough for a median, and a thirtieth of a Caltech101 split's training images.
_WIDTH_IMAGES = 100
#: A difference below this share of a rate is round-off. It is about 100 steps of float32.
_RESOLUTION = 1e-5


@dataclass(frozen=True, eq=False)
class ImprintPrototypes(Rule):
    """Adds "s2" and "c2", with patches of the training images as the centres of RBF cells.

    Patches are taken at random scales and places. In a top-down circuit, a prototype reads the
    first layer as tuned to its own image's class.

    Parameters
    ----------
    source : str
        The population that patches are taken from.
    count : int
        The number of prototypes, shared evenly among `sizes`.
    sizes : tuple of int
        The patches' sides, in cells of `source`.
    c2 : {"limited", "global"}
        "limited" pools near where a prototype was sampled, and "global" pools everywhere.
    sparse : bool
        Keep only the strongest channel at each position of a patch.
    width : float
        Each RBF's sigma, as a multiple of the median over training images of the distance from its
        prototype to the nearest patch in its C2 region. So it follows the layer's own scale.
    tolerance : float
        How far limited C2 pools, as a fraction of the image's height and width.
    sigma : float, optional
        Fix each RBF's sigma at ``sigma * n / 4`` for a patch of side n, as Mutch & Lowe do with 1.
        `width` then plays no part.
    noise_floor : bool
        As for `LearnScales`. A circuit that has learned its scales keeps the threshold with which
        it learned them.
    """

    source: str = "c1"
    count: int = 4075
    sizes: tuple[int, ...] = (4, 8, 12, 16)
    c2: str = "limited"
    sparse: bool = False
    width: float = 0.75
    tolerance: float = POSITION_TOLERANCE
    sigma: float | None = None
    noise_floor: bool = False

    def __post_init__(self) -> None:
        self._text("source")
        self._integer("count", most=MAX_PROTOTYPES)
        self._integers("sizes", most=64)
        self._choice("c2", ("limited", "global"))
        self._flag("sparse")
        self._flag("noise_floor")
        self._number("width", above=0)
        self._number("tolerance", above=0, below=10)
        if self.sigma is not None:
            self._number("sigma", above=0)

    def reads(self) -> tuple[str, ...]:
        """Name the populations that must exist when it is applied.

        Returns
        -------
        tuple of str
            `source` alone.
        """
        return (self.source,)

    def adds(self) -> tuple[str, ...]:
        """Name the populations that it adds.

        Returns
        -------
        tuple of str
            "s2" and "c2".
        """
        return "s2", "c2"

    def prototypes(self) -> int:
        """Say how many prototypes the circuit has after it.

        Returns
        -------
        int
            `count`.
        """
        return self.count

    def scaled(self, wanted: int, own: int) -> Self:
        """Give the rule for a circuit that ends with another number of prototypes.

        Parameters
        ----------
        wanted, own : int
            How many the circuit should end with, and how many it would now.

        Returns
        -------
        ImprintPrototypes
            A copy with `count` in proportion.
        """
        return self.replace(count=wanted if own == self.count else self.count * wanted // own)

    def apply(self, circuit: Circuit, training: Training) -> Circuit:
        """Sample the prototypes, and tune each one's width on up to 100 images.

        Parameters
        ----------
        circuit : Circuit
            It has the populations that `reads` names.
        training : Training
            The images, their labels and the random generator.

        Returns
        -------
        Circuit
            A copy with "s2" and "c2".
        """
        if self.noise_floor and not circuit.classes:
            circuit = with_noise_floor(circuit, training)
        prototypes, anchors = self._sample(circuit, training)
        region = Region(
            prototypes.sizes,
            anchors if self.c2 == "limited" else None,
            position_tolerance=self.tolerance,
        )

        def with_s2(formula: str, **parameters: np.ndarray) -> Circuit:
            wiring = Wiring(circuit.name, circuit)
            wiring.add("s2", formula, d=excite(self.source, prototypes), **parameters)
            wiring.add("c2", "x", x=excite("s2", region, "max"))
            wiring.declare("s2", "rbf", self.source)
            wiring.declare("c2", "max", "s2")
            return wiring.circuit()

        if self.sigma is not None:
            return with_s2(RBF, sigma=fixed_widths(self.sigma, prototypes.sizes))
        chosen = training.rng.permutation(len(training.images))[:_WIDTH_IMAGES]
        nearest = training.responses(with_s2("-d"), ["c2"], c2_rates, chosen, "Tuning S2")
        squares = -np.array(list(nearest), float)
        # Most images may match exactly, as blank ones do. The RBF must then tell the rest apart.
        typical, mean = np.median(squares, axis=0), squares.mean(axis=0)
        noise = self._round_off(circuit, prototypes, training.images[chosen[0]])
        typical = np.where(typical > np.maximum(1e-3 * mean, noise), typical, mean)
        # If every image matches, there is no distance to follow. The width is far above round-off.
        typical = np.where(typical > noise, typical, np.maximum(1, 1e6 * noise))
        return with_s2(RBF, sigma=self.width * np.sqrt(typical))

    def _round_off(self, circuit: Circuit, prototypes: Prototypes, image: Any) -> np.ndarray:
        """For each prototype, the squared distance that the fast path cannot tell from 0."""
        depth = prototypes.depth if prototypes.channels is None else 1
        counts = depth * prototypes.sizes.astype(np.int64) ** 2
        squares = prototypes.values.astype(float) ** 2
        own = _RESOLUTION**2 * np.add.reduceat(squares, np.cumsum(counts) - counts)
        # A patch may be nothing but round-off, of terms that cancelled. Its own size hides that.
        single = circuit.tuned_to(circuit.classes[0]) if circuit.classes else circuit
        rough, exact = (
            Program(single, [self.source], tuned=False, dtype=dtype).features(image)
            for dtype in (np.float32, np.float64)
        )
        error = max(30 * np.median(np.abs(rough - exact)), 1e-6 * np.sqrt(squares.mean()))
        return np.maximum(np.maximum(own, counts * error**2), 1e-20)

    def _sample(self, circuit: Circuit, training: Training) -> tuple[Prototypes, np.ndarray]:
        order = training.rng.permutation(len(training.images))
        groups = np.zeros(len(order), int)
        pools = tuple(
            p.name
            for p in circuit.populations
            if any(np.ndim(value) == 2 for value in p.parameters.values())
            and p.name in circuit.upstream([self.source])
        )
        if pools:
            labels, indices = training.classes(f"the top-down circuit {circuit.name!r}")
            for label in set(map(str, labels)).difference(circuit.classes):
                raise DataError(f"{circuit.name!r} has no scales for the class {label!r}")
            groups = np.array([circuit.classes.index(str(label)) for label in labels])[indices]
            order = _in_turn(order, groups, training.rng)
        # One class's first layer serves them all, when it is handed the right class's pools.
        single = circuit.tuned_to(circuit.classes[0]) if pools else circuit
        pooling = Program(circuit, pools)
        sizes = np.array(self.sizes)[np.arange(self.count) * len(self.sizes) // self.count]
        draws = training.rng.random((self.count, 3))

        def own_pools(turn: int, inputs: Any) -> dict[str, np.ndarray]:
            return {
                name: np.split(rates, len(circuit.classes))[groups[order[turn]]]
                for name, rates in (pooling.run(inputs) if pools else {}).items()
            }

        def sample(response: Response) -> list[tuple[int, np.ndarray, np.ndarray]]:
            rates, layout = response.rates[self.source], response.layouts[self.source]
            own = range(response.label, self.count, len(order))
            return [(p, *self._cut(rates, layout, sizes[p], draws[p])) for p in own]

        job = single, [self.source], sample, order[: self.count], "Sampling prototypes"
        found = [item for items in training.responses(*job, (pools, own_pools)) for item in items]
        _, patches, anchors = zip(*sorted(found, key=lambda item: item[0]), strict=True)
        origins = groups[np.resize(order, self.count)].tolist()
        return Prototypes.from_patches(patches, origins, self.sparse), np.array(anchors)

    def _cut(
        self, rates: np.ndarray, layout: Layout, n: int, draw: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A patch and its anchor, from three numbers on 0..1."""
        fitting = np.flatnonzero(layout.shapes.min(axis=1) >= n)
        if not len(fitting):
            raise ImageError(
                f"no prototype of size {n} fits in {self.source!r}, which has {layout}"
            )
        scale = fitting[int(draw[0] * len(fitting))]
        y, x = corner = (draw[1:] * (layout.shapes[scale] - n + 1)).astype(int)
        centre = [
            (axis.origin + axis.step * (first + (n - 1) / 2) + 0.5) / extent
            for axis, first, extent in zip(layout.sheets[scale], corner, layout.field, strict=True)
        ]
        patch = layout.split(rates)[scale][:, y : y + n, x : x + n]
        return patch.copy(), np.array([scale, *centre])


def fixed_widths(sigma: float, sizes: np.ndarray) -> np.ndarray:
    """Mutch & Lowe's widths, which grow with a patch so that its number of cells cancels."""
    return sigma * sizes / 4


def c2_rates(response: Response) -> np.ndarray:
    return response.rates["c2"].ravel()


def _in_turn(order: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Reorder images so that the classes take turns, and so get equal shares of each size."""
    rank = np.empty(len(order), int)
    for group in np.unique(groups):
        members = order[groups[order] == group]
        rank[members] = np.arange(len(members))
    return np.lexsort((rng.permutation(groups.max() + 1)[groups], rank))
