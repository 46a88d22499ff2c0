"""HMAX networks whose first layer is gated by a bottom-up saliency map.

A map has no orientation channels, which prototypes need. So it scales the Gabor magnitudes, at
every orientation and scale, before complex cells pool them.
"""

from __future__ import annotations

from typing import Any

from v1circuits.core.ggd import BETA
from v1circuits.models.cells import THRESHOLD, add_complex_cells, add_magnitude
from v1circuits.models.itti import add_itti_gate
from v1circuits.models.networks import C1, PYRAMID, RETINA, article_rules, gabor_front_end
from v1circuits.models.resemblance import add_resemblance
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.parts import Input
from v1circuits.spec.wiring import Wiring, excite


def resemblance_network(
    pooling: str = "sum", patch: int = 3, surround: int = 5, sigma: float = 0.07, **prototypes: Any
) -> Circuit:
    """Wire HMAX gated by the local self-resemblance circuit.

    The default windows are those of Seo & Milanfar's article.

    Parameters
    ----------
    pooling : {"sum", "max"}
        How C1 pools. "sum" is the mean.
    patch, surround : int
        Odd side lengths, as for `self_resemblance`.
    sigma : float
        As for `self_resemblance`.
    **prototypes
        The arguments of `article_rules`, such as ``c2="global"`` or ``select=True``.

    Returns
    -------
    Circuit
        The network as far as C1, with what it has yet to learn as rules.
    """
    kernels = Input("kernels", "steering-kernels", RETINA.size)
    wiring = Wiring("self-resemblance", gabor_front_end("self-resemblance").circuit(), kernels)
    add_resemblance(wiring, kernels, patch, surround, sigma)
    return _gate(wiring, pooling, prototypes)


def itti_network(pooling: str = "sum", **prototypes: Any) -> Circuit:
    """Wire HMAX gated by Itti, Koch & Niebur's map of the grey image.

    Parameters
    ----------
    pooling : {"sum", "max"}
        How C1 pools. "sum" is the mean.
    **prototypes
        The arguments of `article_rules`, such as ``c2="global"`` or ``select=True``.

    Returns
    -------
    Circuit
        The network as far as C1, with what it has yet to learn as rules.
    """
    wiring = gabor_front_end("itti")
    add_itti_gate(wiring, "saliency", RETINA.name)
    return _gate(wiring, pooling, prototypes)


def _gate(wiring: Wiring, pooling: str, prototypes: dict[str, Any]) -> Circuit:
    add_magnitude(wiring, "filter", BETA, THRESHOLD)
    wiring.add("gate", "rectify(s) ** beta", s=excite("saliency", PYRAMID), beta=BETA)
    wiring.add("s1", "u * g", u=excite("magnitude"), g=excite("gate"))
    wiring.declare("gate", "compressed", "saliency")
    wiring.declare("s1", "gated", "magnitude", "gate")
    add_complex_cells(wiring, "c1", "s1", C1, pooling)
    return wiring.circuit(learning=article_rules(**prototypes))
