"""Adds second-order S2 and C2 to any number of pathways, with prototypes that compete."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from v1circuits.backends.shown import Response
from v1circuits.core.layout import Layout
from v1circuits.core.records import Record
from v1circuits.geometry import (
    AcrossChannels,
    Border,
    FilterBank,
    GaussianWindow,
    Repeat,
    SoftGrid,
    WeightMatrix,
    WholeField,
)
from v1circuits.learning.competition import compete, decorrelate, expect
from v1circuits.learning.pathway_c2 import add_adapted_pool, add_c2, add_pool, normalize
from v1circuits.learning.retina import fit_retina
from v1circuits.learning.rule import Rule, Training
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.wiring import Wiring, divide, excite, inhibit

MAX_PROTOTYPES = 8192
_IMAGES = 500
_PATCHES = 30_000
#: The share of a patch's energy that the noise floor always leaves
_LEAK = 0.05


@dataclass(frozen=True, eq=False)
class Pathway(Record):
    """How patches of one population become the population ``<name>_c2``.

    Parameters
    ----------
    name : str
        The prefix of the populations that it adds.
    source : str
        The population that patches are taken from.
    partners : tuple of int
        For each channel of `source`, the channel that prefers its mirror image.
    size, spacing : int
        A patch has `size` × `size` cells, `spacing` cells apart.
    depth : int
        How many principal components describe a patch, at most.
    whitening, floor : float
        A component's gain is ``(variance + floor * mean variance) ** -whitening``.
    contrast, saturation : float
        The semi-saturation constants of a patch, and of its components.
    inhibition : float
        The fraction of the best match that is taken from every match at a position.
    regions : SoftGrid
        Where C2 pools.
    mirroring : float
        The weight, on 0..1, with which a C2 cell pools its mirror twin.
    gain : float
        Scales C2, and so sets the pathway's share in the readout.
    salient : bool
        Each patch counts in C2 by its energy. Otherwise all count alike.
    noise : float
        This multiple of the quietest place's energy is first taken from each patch's.
    magnitudes : int
        S2 also carries the magnitudes of so many of the first components.
    adaptation : float
        The fraction, on 0..1, of a prototype's usual pattern that is taken from its pooled cells.
    faint : float
        The semi-saturation constant of C2. Without one, it scales any response up to full size.
    """

    name: str
    source: str
    partners: tuple[int, ...]
    size: int = 3
    spacing: int = 1
    depth: int = 48
    whitening: float = 0.25
    floor: float = 0.1
    contrast: float = 1.0
    saturation: float = 0.5
    inhibition: float = 0.6
    regions: SoftGrid = SoftGrid(3, span=0.87)  # noqa: RUF009 (it is frozen)
    mirroring: float = 0.22
    gain: float = 1.0
    salient: bool = False
    noise: float = 0.0
    magnitudes: int = 0
    adaptation: float = 0.0
    faint: float = 0.0

    def __post_init__(self) -> None:
        self._text("name")
        self._text("source")
        self._integers("partners", least=0)
        own = self.partners
        paired = all(p < len(own) and own[p] == channel for channel, p in enumerate(own))
        self._require(paired, "partners", "channel numbers that name each other")
        self._integer("size", most=16)
        self._integer("spacing", most=16)
        self._integer("depth", most=1024)
        for field in ("floor", "contrast", "saturation", "gain"):
            self._number(field, above=0)
        for field in ("whitening", "inhibition", "mirroring", "adaptation", "faint"):
            self._number(field)
            self._require(0 <= getattr(self, field) <= 1, field, "from 0 to 1")
        self._require(isinstance(self.regions, SoftGrid), "regions", "a SoftGrid")
        self._require(isinstance(self.salient, bool), "salient", "True or False")
        self._number("noise")
        self._require(
            self.noise == 0 or (self.salient and self.noise > 0),
            "noise",
            "0, or above it if salient",
        )
        self._integer("magnitudes", least=0, most=1024)

    @property
    def stages(self) -> tuple[str, ...]:
        """The populations that it adds, in order, each without the prefix."""
        return (
            *("bordered", "square", "contrast", "components", "energy", "pool", "match"),
            *(["activity", "calm", "floor"] if self.noise else []),
            *(["saliency"] if self.salient else []),
            "gate",
            *(["signals"] if self.magnitudes else []),
            "s2",
            *(["summed", "usual", "familiarity", "expected"] if self.adaptation else []),
            *("pooled", "power", "norm", "level", "normalized", "c2"),
        )

    @property
    def side(self) -> int:
        """How many cells a patch spans."""
        return (self.size - 1) * self.spacing + 1

    @property
    def border(self) -> Border:
        """The margin round `source` that lets patches reach its edges."""
        return Border((self.side - 1) // 2)

    @property
    def _field(self) -> FilterBank:
        """Sums a patch."""
        return self.bank(np.ones((1, len(self.partners) * self.size**2)))

    def bank(self, filters: np.ndarray) -> FilterBank:
        """Turn rows of weights on a patch into receptive fields on `source`.

        Parameters
        ----------
        filters : ndarray, shape (filter, channel * size * size)
            Each row is on (channel, y, x).

        Returns
        -------
        FilterBank
            Filters that span `side` cells, with zeros between the patch's own.
        """
        weights = np.zeros((len(filters), len(self.partners), self.side, self.side))
        taps = weights[..., :: self.spacing, :: self.spacing]
        taps[:] = filters.reshape(taps.shape)
        return FilterBank(weights)

    def patches(self, rates: np.ndarray, layout: Layout, draws: np.ndarray) -> np.ndarray:
        """Cut patches from the response to one image.

        Parameters
        ----------
        rates : ndarray, shape (channel, position)
            The rates of `source`.
        layout : Layout
            Where those cells lie.
        draws : ndarray, shape (patch,)
            Numbers from 0 to below 1, each of which chooses among the patches of all scales.

        Returns
        -------
        ndarray, shape (patch, channel * size * size)
            Each row is on (channel, y, x).
        """
        rates, layout = self.border.apply(rates, layout, "sum"), self.border.layout(layout)
        corners = self._field.layout(layout)
        _, sheet, y, x = corners.locate((draws[:, None] * corners.positions).astype(int))
        channel, dy, dx = np.indices((len(rates), self.size, self.size)).reshape(3, -1)
        return rates.take(
            layout.index(channel, sheet, y + dy * self.spacing, x + dx * self.spacing)
        )

    def learn(
        self, wiring: Wiring, patches: np.ndarray, pairs: int, rng: np.random.Generator
    ) -> str:
        """Add the pathway's populations, with weights learned from patches.

        Parameters
        ----------
        wiring : Wiring
            It has `source`, and is changed in place.
        patches : ndarray, shape (patch, channel * size * size)
            As `Pathway.patches` gives them.
        pairs : int
            How many mirror pairs of prototypes to learn.
        rng : numpy.random.Generator
            Chooses where the prototypes start.

        Returns
        -------
        str
            The last population's name, ``<name>_c2``.
        """
        columns = np.arange(patches.shape[1]).reshape(-1, self.size, self.size)
        mirrored = columns[list(self.partners), :, ::-1].ravel()
        patches = _normalized(patches, self.contrast)
        filters, mean, signs = decorrelate(
            patches, mirrored, self.depth, self.whitening, self.floor
        )
        samples = _normalized(patches @ filters.T - mean, self.saturation)
        prototypes = compete(samples, signs, pairs, rng)
        self._add_components(wiring, filters, mean)
        self._add_gates(wiring, prototypes)
        # A magnitude is the same for a patch and its mirror image.
        signals = np.hstack([samples, np.abs(samples[:, : self.magnitudes])])
        signs = np.pad(signs, (0, signals.shape[1] - len(signs)), constant_values=1)
        self._add_s2(wiring, len(mean), len(signs))
        if self.adaptation:
            usual = expect(samples @ prototypes.T, self.inhibition, signals, signs)
            add_adapted_pool(wiring, self.name, self.regions, usual, self.adaptation)
        else:
            add_pool(wiring, self.name, self.regions)
        normalize(wiring, self.name, len(signs), self.faint)
        return add_c2(wiring, self.name, signs, pairs, self.mirroring, self.gain)

    def _add_components(self, wiring: Wiring, filters: np.ndarray, mean: np.ndarray) -> None:
        name, field = self.name, self._field
        bordered = wiring.add(f"{name}_bordered", "x", x=excite(self.source, self.border))
        square = wiring.add(f"{name}_square", "x**2", x=excite(bordered))
        contrast = wiring.add(
            f"{name}_contrast", "sqrt(x) + sigma", x=excite(square, field), sigma=self.contrast
        )
        drive = [excite(bordered, self.bank(filters)), divide(contrast)]
        components = wiring.add(f"{name}_components", "x - mean", x=drive, mean=mean)
        energy = wiring.add(f"{name}_energy", "x**2", x=excite(components))
        # Squared, because it normalizes both factors of S2 through the gate.
        pool = wiring.add(
            f"{name}_pool",
            "(sqrt(x) + sigma)**2",
            x=excite(energy, AcrossChannels()),
            sigma=self.saturation,
        )

        wiring.declare(bordered, "linear", self.source)
        wiring.declare(square, "square", bordered)
        wiring.declare(contrast, "patch-norm", square)
        wiring.declare(components, "components", bordered, contrast)
        wiring.declare(energy, "square", components)
        wiring.declare(pool, "squared-length", components)

    def _add_gates(self, wiring: Wiring, prototypes: np.ndarray) -> None:
        name, tuning = self.name, FilterBank(prototypes[..., None, None])
        components, pool = f"{name}_components", f"{name}_pool"
        match = wiring.add(f"{name}_match", "x", x=excite(components, tuning))
        wiring.declare(match, "linear", components)
        rivals = inhibit(match, AcrossChannels(), "max", self.inhibition)
        drive = [excite(match), rivals, divide(pool)]
        if not self.salient:
            gate = wiring.add(f"{name}_gate", "rectify(x)", x=drive)
            wiring.declare(gate, "competition", match, pool, inhibition=self.inhibition)
            return
        saliency = self._add_saliency(wiring)
        gate = wiring.add(f"{name}_gate", "s * rectify(x)", x=drive, s=excite(saliency))
        wiring.declare(
            gate, "salient-competition", match, pool, saliency, inhibition=self.inhibition
        )

    def _add_saliency(self, wiring: Wiring) -> str:
        name, square = self.name, f"{self.name}_square"
        energy = excite(square, self._field)
        if not self.noise:
            return wiring.declare(wiring.add(f"{name}_saliency", "x", x=energy), "linear", square)
        # Noise is everywhere, so the quietest place of each scale shows how strong it is.
        level = excite(self.source, AcrossChannels(), "mean")
        activity = wiring.add(f"{name}_activity", "x", x=level)
        calm = wiring.add(f"{name}_calm", "-x", x=excite(activity, GaussianWindow(2)))
        floor = wiring.add(f"{name}_floor", "x**2", x=excite(calm, WholeField("each"), "max"))
        weight = self.noise * len(self.partners) * self.size**2
        # A texture that fills the image is its own floor, and must not be silenced.
        above, least = "maximum(x - f, leak * x)", excite(floor, weight=weight)
        saliency = wiring.add(f"{name}_saliency", above, x=energy, f=least, leak=_LEAK)

        wiring.declare(activity, "channel-mean", self.source)
        wiring.declare(calm, "calm", activity)
        wiring.declare(floor, "least-energy", calm)
        return wiring.declare(saliency, "above-floor", square, floor, weight=weight)

    def _add_s2(self, wiring: Wiring, depth: int, total: int) -> None:
        name = self.name
        gate, signals = f"{name}_gate", f"{name}_components"
        if self.magnitudes:
            components, copies = signals, np.eye(depth)[np.arange(total) % depth]
            signals = wiring.add(
                f"{name}_signals",
                "maximum(x, sign * x)",
                x=excite(components, WeightMatrix(copies)),
                sign=np.where(np.arange(total) < depth, 1, -1),
            )
            wiring.declare(signals, "with-magnitudes", components)
        s2 = wiring.add(f"{name}_s2", "g * x", g=excite(gate, Repeat(total)), x=excite(signals))
        wiring.declare(s2, "products", gate, signals)


@dataclass(frozen=True, eq=False)
class LearnPathways(Rule):
    """Learns each pathway's components and prototypes from training patches.

    It uses no label.

    Parameters
    ----------
    pathways : tuple of Pathway
        Each with a name of its own.
    count : int
        The number of prototypes, rounded up so that each pathway has as many mirror pairs.
    magnification : float, optional
        Shrink the retina to this many times the training images' side, if that is smaller.
    """

    pathways: tuple[Pathway, ...]
    count: int = 512
    magnification: float | None = None

    def __post_init__(self) -> None:
        self._records("pathways", Pathway)
        names = {pathway.name for pathway in self.pathways}
        self._require(0 < len(names) == len(self.pathways), "pathways", "of different names")
        self._integer("count", most=MAX_PROTOTYPES)
        if self.magnification is not None:
            self._number("magnification", above=0)

    def reads(self) -> tuple[str, ...]:
        """Name the populations that must exist when it is applied.

        Returns
        -------
        tuple of str
            Each pathway's source.
        """
        return tuple(pathway.source for pathway in self.pathways)

    def adds(self) -> tuple[str, ...]:
        """Name the populations that it adds.

        Returns
        -------
        tuple of str
            Every stage of each pathway, as ``<name>_<stage>``.
        """
        return tuple(f"{p.name}_{stage}" for p in self.pathways for stage in p.stages)

    def prototypes(self) -> int:
        """Say how many prototypes the circuit has after it.

        Returns
        -------
        int
            `count`, before it is rounded up.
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
        LearnPathways
            A copy with `count` in proportion.
        """
        return self.replace(count=max(1, self.count * wanted // own))

    def apply(self, circuit: Circuit, training: Training) -> Circuit:
        """Learn every pathway from patches of up to 500 images.

        Parameters
        ----------
        circuit : Circuit
            It has the populations that `reads` names.
        training : Training
            The images, their labels and the random generator.

        Returns
        -------
        Circuit
            A copy whose outputs are the pathways' C2.
        """
        for pathway in self.pathways:
            channels = circuit.channels[pathway.source]
            pathway._require(len(pathway.partners) == channels, "partners", f"{channels} numbers")
        circuit = fit_retina(circuit, training.images, self.magnification)
        chosen = training.rng.permutation(len(training.images))[:_IMAGES]
        pairs = -(-self.count // (2 * len(self.pathways)))
        draws = training.rng.random((len(chosen), min(_PATCHES, 500 * pairs) // len(chosen) + 1))

        def sample(response: Response) -> list[np.ndarray]:
            rates, layouts, turn = response
            return [
                p.patches(rates[p.source], layouts[p.source], draws[turn]) for p in self.pathways
            ]

        sources = dict.fromkeys(self.reads())
        found = zip(
            *training.responses(circuit, sources, sample, chosen, "Sampling patches"), strict=True
        )
        wiring = Wiring(circuit.name, circuit)
        outputs = [
            pathway.learn(wiring, np.concatenate(patches), pairs, training.rng)
            for pathway, patches in zip(self.pathways, found, strict=True)
        ]
        return wiring.circuit(outputs=outputs)


def _normalized(rows: np.ndarray, sigma: float) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + sigma)
