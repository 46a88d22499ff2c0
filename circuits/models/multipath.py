"""Four pathways from one retina, each with second-order S2 and C2."""

from __future__ import annotations

from typing import Any

import numpy as np

from v1circuits.geometry import FilterBank, Pyramid, SoftGrid
from v1circuits.imaging.images import LUMA
from v1circuits.learning.pathways import LearnPathways, Pathway
from v1circuits.models.contours import EVEN, ODD, add_c1, add_s1, bank_labels, opposite, wavelets
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.parts import Input
from v1circuits.spec.wiring import Wiring, excite

_COLOURS = "luminance", "red-green", "yellow-blue"
OPPONENTS = np.array([LUMA, [1.05, -1.05, 0], [0.6, 0.6, -1.2]])
_SIZE, _MAGNIFICATION = 200, 4
_SHARED: dict[str, Any] = {"inhibition": 0.7, "mirroring": 0.4, "adaptation": 0.8, "faint": 0.02}
_ORIENTED = {**_SHARED, "whitening": 0.4, "salient": True, "noise": 1.3}
_CENTRAL = SoftGrid(3, span=0.87, focus=0.6)


def multipath(colour: bool = True, *, size: int | None = None, prototypes: int = 512) -> Circuit:
    """Wire the network of four pathways: texture, shape, shading and surface.

    Parameters
    ----------
    colour : bool
        Without it, the network sees every image as grey.
    size : int, optional
        Images are scaled to the area of a square with this side, in pixels. By default it is 200,
        or less if that would enlarge the training images more than 4 times.
    prototypes : int
        Their total, shared evenly among the pathways.

    Returns
    -------
    Circuit
        The network as far as C1, with what it has yet to learn as rules.

    Examples
    --------
    >>> multipath(colour=False).outputs
    ('texture_c1', 'shape_c1', 'shading_c1', 'surface_c1')
    """
    name, encoding = ("multipath", "rgb-area") if colour else ("multipath-grey", "grey-area")
    opponents = OPPONENTS if colour else np.ones((1, 1))
    wiring = Wiring(name, Input("image", encoding, _SIZE if size is None else size))
    labels = {"colour": _COLOURS[: len(opponents)]}
    mixture = FilterBank(opponents[..., None, None], labels=labels)
    wiring.add("opponent", "x", x=excite("image", mixture))
    wiring.declare("opponent", "linear", "image")
    pathways = (
        *_contour_pathways(wiring, len(opponents)),
        _shading_pathway(wiring, opponents[:1]),
        _surface_pathway(wiring, len(opponents)),
    )
    return wiring.circuit(
        outputs=[pathway.source for pathway in pathways],
        learning=LearnPathways(pathways, prototypes, _MAGNIFICATION if size is None else None),
        attends=True,
        standardize=False,
    )


def _contour_pathways(wiring: Wiring, channels: int) -> tuple[Pathway, Pathway]:
    """Edges of either sign in any opponent channel, and bright and dark bars, pooled two ways."""
    edges, bars = wavelets(8, 0.8, 5, ODD), wavelets(4, 0.8, 5, EVEN)
    filters, is_edge = np.concatenate([edges, bars, -bars]), np.repeat([1.0, 0.0], 8)
    pyramid = wiring.add("contour_pyramid", "x", x=excite("opponent", Pyramid(3, 2**0.5)))
    drives, labels = {}, bank_labels((8, ODD), (4, EVEN), (4, EVEN + 180))
    for channel, term in enumerate(("light", "red", "yellow")[:channels]):
        weights = np.zeros((len(filters), channels, *filters.shape[1:]))
        weights[:, channel] = filters * (is_edge[:, None, None] if channel else 1)
        drives[term] = excite(pyramid, FilterBank(weights, padding="mirror", labels=labels))
    light = "maximum(light, -is_edge * light)"
    formula = f"sqrt({light}**2 + red**2 + yellow**2)" if channels > 1 else light
    wiring.add("contour_drive", formula, is_edge=is_edge, **drives)
    wiring.declare(pyramid, "linear", "opponent")
    s1 = add_s1(wiring, "contour", wiring.declare("contour_drive", "contour-energy", pyramid))
    partners = (*opposite(8), *opposite(4, 8), *opposite(4, 12))
    fine, coarse = add_c1(wiring, "texture", s1, 3), add_c1(wiring, "shape", s1, 5)
    return (
        Pathway("texture", fine, partners, depth=40, magnitudes=40, gain=0.9, **_ORIENTED),
        Pathway("shape", coarse, partners, size=4, magnitudes=40, regions=_CENTRAL, **_ORIENTED),
    )


def _shading_pathway(wiring: Wiring, luminance: np.ndarray) -> Pathway:
    """Larger edges and bars of luminance, with ON and OFF kept apart."""
    edges, bars = wavelets(4, 1.1, 4, ODD), wavelets(4, 1.1, 4, EVEN)
    labels = bank_labels((4, ODD), (4, ODD + 180), (4, EVEN), (4, EVEN + 180))
    weights = np.concatenate([edges, -edges, bars, -bars])[:, None]
    filters = FilterBank(weights, padding="mirror", labels=labels)
    wiring.add("luminance", "x", x=excite("image", FilterBank(luminance[..., None, None])))
    wiring.add("shading_pyramid", "x", x=excite("luminance", Pyramid(5, 2**0.25, first=1.5)))
    wiring.add("shading_drive", "rectify(x)", x=excite("shading_pyramid", filters))
    wiring.declare("luminance", "linear", "image")
    wiring.declare("shading_pyramid", "linear", "luminance")
    wiring.declare("shading_drive", "half-wave", "shading_pyramid")
    c1 = add_c1(wiring, "shading", add_s1(wiring, "shading", "shading_drive"), 5)
    partners = (*opposite(8), *opposite(4, 8), *opposite(4, 12))
    return Pathway(
        "shading", c1, partners, size=4, magnitudes=16, regions=_CENTRAL, gain=0.65, **_ORIENTED
    )


def _surface_pathway(wiring: Wiring, channels: int) -> Pathway:
    """Patches of brightness and colour, at a third of the resolution and below."""
    c1 = wiring.add(
        "surface_c1",
        "gain * (x - grey)",
        x=excite("opponent", Pyramid(3, 2**0.5, first=3)),
        grey=np.array([0.5, 0, 0])[:channels],
        gain=np.array([1, 0.7, 0.7])[:channels],
    )
    wiring.declare(c1, "centred", "opponent")
    whitening: dict[str, Any] = {
        "whitening": 0.5,
        "floor": 0.01,
        "contrast": 0.3,
        "saturation": 0.1,
    }
    return Pathway(
        "surface",
        c1,
        tuple(range(channels)),
        size=5,
        depth=32,
        magnitudes=16,
        gain=0.5,
        **whitening,
        **_SHARED,
    )
