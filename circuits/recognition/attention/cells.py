"""The top-down circuit: for each class, a saliency cell at every place and size.

It is one small second-order pathway, whose C2 is pooled about every place and not in a few
regions. A saliency cell reads a window of those cells by its class's template.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from v1circuits.geometry import AcrossChannels, FilterBank, GaussianWindow, Pyramid
from v1circuits.imaging.images import BACKGROUND
from v1circuits.learning import fit
from v1circuits.learning.pathways import LearnPathways, Pathway
from v1circuits.models.contours import EVEN, ODD, add_c1, add_s1, opposite, wavelets
from v1circuits.models.multipath import OPPONENTS
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.parts import Input
from v1circuits.spec.wiring import Wiring, divide, excite

#: An object is seen at the area of a square of this side, on cells that are this far apart.
WINDOW, CELL = 72, 8
#: Between one size and the next
RATIO = 2**0.25
#: The populations that a template reads
FEATURES = "form", "surface"

_C1_STEP, _PROTOTYPES, _DEPTH, _COMPONENTS = 2, 32, 16, 128
_FIRST, _POOL, _WHITENING, _SURFACE = 0.3, 0.5, 0.25, 0.5
#: The share of priority that is for an object of any class
_ANY = 0.6


def first_layers(colour: bool, pictures: Sequence[Any], seed: Any, n_jobs: int | None) -> Circuit:
    """Wire it as far as its normalized C2, with prototypes from some pictures."""
    opponents = OPPONENTS if colour else np.ones((1, 1))
    wiring = Wiring("top-down", Input("image", "rgb-area" if colour else "grey-area", None))
    wiring.add("opponent", "x", x=excite("image", FilterBank(opponents[..., None, None])))
    wiring.add("pyramid", "x", x=excite("opponent", Pyramid(1, RATIO)))
    edges, bars = wavelets(8, 0.8, 5, ODD), wavelets(4, 0.8, 5, EVEN)
    filters = np.zeros((16, len(opponents), *edges.shape[1:]))
    filters[:, 0] = np.concatenate([edges, bars, -bars])
    drive = excite("pyramid", FilterBank(filters, padding="mirror"))
    wiring.add("drive", "maximum(x, -is_edge * x)", x=drive, is_edge=np.repeat([1.0, 0.0], 8))
    c1 = add_c1(wiring, "contour", add_s1(wiring, "contour", "drive"), _C1_STEP)
    partners = (*opposite(8), *opposite(4, 8), *opposite(4, 12))
    rule = LearnPathways(
        (Pathway("contour", c1, partners, depth=_DEPTH, contrast=0.5),), _PROTOTYPES
    )
    fitted = fit(wiring.circuit(learning=rule), pictures, seed=seed, n_jobs=n_jobs)

    wiring, step = Wiring("top-down", fitted.up_to("contour_s2")), CELL // _C1_STEP
    # In two steps, since a product that has few axons is quickly pooled
    pool = GaussianWindow(_FIRST * step, step)
    wiring.add("summed", "x", x=excite("contour_s2", pool))
    wider = excite("summed", GaussianWindow(_POOL))
    wiring.add("pooled", "sqrt(rectify(x)) - sqrt(rectify(-x))", x=wider)
    wiring.add("power", "x**2", x=excite("pooled"))
    wiring.add("norm", "sqrt(x) + sigma", x=excite("power", AcrossChannels()), sigma=0.05)
    wiring.add("c2", "x", x=[excite("pooled"), divide("norm")])
    # In the same two steps, so that its cells lie where C2's do
    wiring.add("blurred", "x", x=excite("pyramid", GaussianWindow(0.9, _C1_STEP)))
    grey = np.array([BACKGROUND, 0, 0])[: len(opponents)]
    wiring.add("surface", "gain * (x - grey)", x=excite("blurred", pool), grey=grey, gain=_SURFACE)
    return wiring.circuit(outputs=["c2"])


def with_form(circuit: Circuit, samples: np.ndarray) -> Circuit:
    """Add the principal components of C2, from samples on (channel, sample)."""
    variances, axes = np.linalg.eigh(np.cov(samples))
    variances, axes = np.maximum(variances[-_COMPONENTS:], 0), axes[:, -_COMPONENTS:]
    gains = (variances + 0.01 * variances.mean()) ** -_WHITENING
    filters = (axes * gains).T / np.sqrt(gains**2 @ variances)
    wiring = Wiring(circuit.name, circuit)
    drive = excite("c2", FilterBank(filters[..., None, None]))
    wiring.add("form", "x - mean", x=drive, mean=filters @ samples.mean(axis=1))
    return wiring.circuit(outputs=FEATURES)


def with_templates(circuit: Circuit, templates: np.ndarray, bias: np.ndarray) -> Circuit:
    """Add the saliency cells, from weights on (class, channel of `FEATURES`, y, x).

    The last template is for an object of any class. It joins the most salient class in `priority`,
    which says where to look when no class is asked for.
    """
    wiring = Wiring(circuit.name, circuit)
    for name, own in ("saliency", slice(-1)), ("object", slice(-1, None)):
        parts = np.split(templates[own], [circuit.channels[FEATURES[0]]], axis=1)
        drive = [
            excite(source, FilterBank(weights, padding="zero"))
            for source, weights in zip(FEATURES, parts, strict=True)
        ]
        wiring.add(name, "rectify(x + bias)", x=drive, bias=bias[own])
    best = excite("saliency", AcrossChannels(), "max", 1 - _ANY)
    wiring.add("priority", "x", x=[best, excite("object", weight=_ANY)])
    return wiring.circuit(outputs=["saliency", "object", "priority"])


def searching(circuit: Circuit, side: int | None, scales: int) -> Circuit:
    """Give it this many sizes, on images that are scaled to the area of a square, or not at all."""
    projections = [
        p.replace(geometry=Pyramid(scales, RATIO)) if p.target == "pyramid" else p
        for p in circuit.projections
    ]
    return circuit.replace(inputs=[circuit.inputs[0].replace(size=side)], projections=projections)
