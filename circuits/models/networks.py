"""HMAX networks. Each is wired as far as C1, and has the rules that learn the rest."""

from __future__ import annotations

from typing import Any

from v1circuits.core.ggd import BETA
from v1circuits.errors import WiringError, unknown
from v1circuits.geometry import AcrossChannels, FilterBank, Geometry, Pyramid, ScaledFilters, Window
from v1circuits.imaging.gabor import disc, gabor_bank
from v1circuits.learning import ImprintPrototypes, LearnScales, SelectPrototypes
from v1circuits.learning.rule import Rule
from v1circuits.models.cells import (
    BOTTOM_UP,
    RISKS,
    THRESHOLD,
    add_complex_cells,
    add_magnitude,
    add_simple_cells,
)
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.parts import Input
from v1circuits.spec.wiring import Wiring, divide, excite, inhibit

# Mutch & Lowe (2008)
RETINA = Input("image", size=140)
PYRAMID = Pyramid(scales=10, ratio=2**0.25)
C1 = Window(size=10, stride=5, scales=2)
CANDIDATES = 12_000
# Serre et al. (2007): the sides of S1's filters, and of C1's windows
SERRE_S1 = tuple(range(7, 38, 2))
SERRE_C1 = tuple(range(8, 23, 2))
SERRE_BANDS = Window(SERRE_C1, tuple(size // 2 for size in SERRE_C1), scales=2, scale_stride=2)


def prototype_rules(select: bool = False, **options: Any) -> tuple[Rule, ...]:
    """Give the rules that learn S2 and C2.

    Parameters
    ----------
    select : bool
        Imprint 12,000 candidates, and keep the best 4,075. That needs labels.
    **options
        The arguments of `ImprintPrototypes`, but for ``count`` with `select`.

    Returns
    -------
    tuple of Rule
        `ImprintPrototypes`, and with `select` also `SelectPrototypes`.
    """
    if select:
        return ImprintPrototypes(count=CANDIDATES, **options), SelectPrototypes()
    return (ImprintPrototypes(**options),)


def article_rules(noise_floor: bool = True, **options: Any) -> tuple[Rule, ...]:
    """Give `prototype_rules` for a first layer that has ON and OFF cells.

    Parameters
    ----------
    noise_floor : bool
        Raise their threshold above faint noise, if the training images are largely blank.
    **options
        The arguments of `prototype_rules`.

    Returns
    -------
    tuple of Rule
        As `prototype_rules` gives them.
    """
    return prototype_rules(noise_floor=noise_floor, **options)


def gabor_front_end(name: str, orientations: int = 4) -> Wiring:
    """Start a network with Mutch & Lowe's retina, pyramid and Gabor filters.

    A grey image is scaled to a shorter side of 140 pixels, and then to ten scales. Each is mirrored
    at its borders, so an object that fills the picture keeps its outline.

    Parameters
    ----------
    name : str
        The circuit's name.
    orientations : int
        How many Gabor filters there are, evenly spaced in angle.

    Returns
    -------
    Wiring
        It has "image", "pyramid" and "filter", and is ready for more.

    Examples
    --------
    >>> gabor_front_end("mine", orientations=8).circuit().channels["filter"]
    8
    """
    wiring = Wiring(name, RETINA)
    wiring.add("pyramid", "x", x=excite("image", PYRAMID))
    wiring.add(
        "filter", "x", x=excite("pyramid", FilterBank(gabor_bank(orientations), padding="mirror"))
    )
    wiring.declare("pyramid", "linear", "image")
    wiring.declare("filter", "linear", "pyramid")
    return wiring


def saliency_network(
    risk: str = "ec-llr",
    pooling: str = "sum",
    *,
    orientations: int = 4,
    beta: float = BETA,
    **prototypes: Any,
) -> Circuit:
    """Wire HMAX with a risk of Table 1, or the rare feature detector, as its first layer.

    Parameters
    ----------
    risk : {"ec-llr", "ec-mi", "ellr", "mi", "enll", "rfd"}
        All but the last two are top-down, and learn their scales from labelled images.
    pooling : {"sum", "max"}
        How C1 pools. "sum" is the mean.
    orientations : int
        How many Gabor filters there are, evenly spaced in angle.
    beta : float
        The GGD's shape, from 0.05 to 20.
    **prototypes
        The arguments of `article_rules`, such as ``c2="global"`` or ``select=True``.

    Returns
    -------
    Circuit
        The network as far as C1, with what it has yet to learn as rules.

    Examples
    --------
    >>> [type(rule).__name__ for rule in saliency_network("ec-mi", pooling="max").learning]
    ['LearnScales', 'ImprintPrototypes']
    """
    if risk not in (*RISKS, "rfd"):
        raise WiringError(unknown("risk", risk, (*RISKS, "rfd")))
    wiring = gabor_front_end(risk, orientations)
    add_magnitude(wiring, "filter", beta, THRESHOLD)
    simple = add_simple_cells(wiring, RISKS.get(risk, risk), beta)
    add_complex_cells(wiring, "c1", simple, C1, pooling)
    rules = article_rules(**prototypes)
    if risk not in BOTTOM_UP:
        rules = LearnScales(beta=beta, noise_floor=rules[0].fields()["noise_floor"]), *rules
    return wiring.circuit(learning=rules)


def add_s1(
    wiring: Wiring, pixels: str, field: Geometry, name: str = "s1", threshold: float = THRESHOLD
) -> str:
    """Add the absolute normalized dot product of the population "filter".

    Parameters
    ----------
    wiring : Wiring
        The network so far.
    pixels : str
        The population that the filters read.
    field : Geometry
        The patch under each filter, whose norm a pool holds.
    name : str
        The new population's.
    threshold : float
        Filter responses below this are ignored.

    Returns
    -------
    str
        `name`.
    """
    add_magnitude(wiring, "filter", 1.0, threshold)
    wiring.add("square", "x**2", x=excite(pixels))
    wiring.add("pool", "sqrt(energy)", energy=excite("square", field))
    wiring.add(name, "x", x=[excite("magnitude"), divide("pool")])
    wiring.declare("square", "square", pixels)
    wiring.declare("pool", "root", "square")
    return wiring.declare(name, "normalized-dot-product", "filter", "pool")


def _add_inhibition(wiring: Wiring, name: str, source: str) -> str:
    """Silence the orientations that lie below halfway from the weakest to the strongest."""
    across = AcrossChannels()
    negated = wiring.add(f"{name}_negated", "x", x=inhibit(source))
    level = wiring.add(
        f"{name}_level",
        "(high + low) / 2",
        high=excite(source, across, "max"),
        low=inhibit(negated, across, "max"),
    )
    wiring.add(name, "x * step(margin)", x=excite(source), margin=[excite(source), inhibit(level)])
    wiring.declare(negated, "negative", source)
    wiring.declare(level, "midrange", source)
    return wiring.declare(name, "lateral-inhibition", source)


def hmax(
    pooling: str | None = "max",
    *,
    name: str = "hmax",
    orientations: int = 4,
    sigmoid: bool = False,
    inhibition: bool = False,
    **prototypes: Any,
) -> Circuit:
    """Wire plain HMAX, whose S1 is the absolute normalized dot product.

    Its C2 is limited by default. Mutch & Lowe's base model is ``published(hmax())``.

    Parameters
    ----------
    pooling : {"max", "sum", None}
        How C1 pools. With None there are no complex cells: "c1" samples S1 at C1's spacing.
    name : str
        The circuit's name.
    orientations : int
        How many Gabor filters there are, evenly spaced in angle.
    sigmoid : bool
        Pass S1 through a sigmoid.
    inhibition : bool
        Add lateral inhibition among the orientations, in S1 and in C1.
    **prototypes
        The arguments of `article_rules`, such as ``c2="global"`` or ``select=True``.

    Returns
    -------
    Circuit
        The network as far as C1, with what it has yet to learn as rules.
    """
    wiring = gabor_front_end(name, orientations)
    simple = add_s1(wiring, "pyramid", FilterBank(disc(11)[None, None], padding="mirror"))
    if sigmoid:
        wiring.add("saturated", "sigmoid(x)", x=excite(simple))
        simple = wiring.declare("saturated", "sigmoid", simple)
    if inhibition:
        simple = _add_inhibition(wiring, "s1_inhibited", simple)
    region = C1 if pooling else Window(size=1, stride=5)
    add_complex_cells(wiring, "c1_pooled" if inhibition else "c1", simple, region, pooling or "sum")
    if inhibition:
        _add_inhibition(wiring, "c1", "c1_pooled")
    return wiring.circuit(learning=article_rules(**prototypes))


def sigmoid() -> Circuit:
    """Wire filtering and a sigmoid, with no pooling.

    Returns
    -------
    Circuit
        The network as far as C1, with what it has yet to learn as rules.
    """
    return hmax(None, name="sigmoid", sigmoid=True)


def mutch_lowe() -> Circuit:
    """Wire Mutch & Lowe's full model.

    It is `hmax` with 12 orientations, sparse S2, inhibition, limited C2 and feature selection.

    Returns
    -------
    Circuit
        The network as far as C1, with what it has yet to learn as rules.
    """
    return hmax(name="mutch-lowe", orientations=12, sparse=True, inhibition=True, select=True)


def serre2007() -> Circuit:
    """Wire the model of Serre et al. (2007).

    It has 16 sizes of filter on one image, 8 bands of C1, and global C2, with our borders and RBF
    widths. `serre.pytorch_hmax` gives the rates of the program that most studies run.

    Returns
    -------
    Circuit
        The network as far as C1, with what it has yet to learn as rules.
    """
    wiring = Wiring("serre2007", RETINA)
    wiring.add("filter", "x", x=excite("image", serre_filters()))
    wiring.declare("filter", "linear", "image")
    discs = ScaledFilters(tuple(FilterBank(disc(size)[None, None]) for size in SERRE_S1))
    add_complex_cells(wiring, "c1", add_s1(wiring, "image", discs), SERRE_BANDS, "max")
    return wiring.circuit(learning=article_rules(c2="global"))


def serre_filters(balance: str = "disc") -> ScaledFilters:
    """Make Serre et al.'s 16 sizes of Gabor filter.

    Parameters
    ----------
    balance : str
        How each one's mean is taken out, as for `gabor_bank`.

    Returns
    -------
    ScaledFilters
        Each size has 4 orientations.
    """
    banks = []
    for step, size in enumerate(SERRE_S1):
        wavelength = 2 * size / (4 - 0.05 * step)
        banks.append(FilterBank(gabor_bank(4, size, wavelength, 0.8 * wavelength, balance=balance)))
    return ScaledFilters(tuple(banks))
