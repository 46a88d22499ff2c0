"""Seo & Milanfar's local self-resemblance as wiring: a divisive normalization by look-alikes."""

from __future__ import annotations

from v1circuits.geometry import AcrossChannels, Neighbours, Window
from v1circuits.imaging import checks
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.parts import Input
from v1circuits.spec.wiring import Wiring, divide, excite


def add_resemblance(wiring: Wiring, kernels: Input, patch: int, surround: int, sigma: float) -> str:
    """Wire S(p) = 1 / Σ_q exp((ρ(p, q) − 1)/σ²) onto steering kernels, as "saliency".

    From "overlap" to "density", each channel is one neighbour q of the surround.
    """
    patch, surround = checks.odd_side("patch", patch), checks.odd_side("surround", surround)
    # Mirrored twice, as in the released program.
    wiring.add("centre", "k", k=excite(kernels.name, Neighbours(1, patch // 2)))
    wiring.add("surround", "k", k=excite("centre", Neighbours(1, surround // 2)))

    wiring.add("match", "p * q", p=excite("centre"), q=excite("surround", Neighbours(surround)))
    wiring.add("overlap", "m", m=excite("match", AcrossChannels(kernels.channels)))

    wiring.add("square", "k * k", k=excite("surround"))
    wiring.add("energy", "s", s=excite("square", AcrossChannels()))
    wiring.add("norm", "sqrt(s)", s=excite("energy", Window(patch)))
    own = excite("norm", Neighbours(1, -(surround // 2)))
    wiring.add("norms", "p * q", p=own, q=excite("norm", Neighbours(surround)))

    # ρ is the matrix cosine similarity. It can pass 1 while the pools are still rising.
    wiring.add(
        "density",
        "exp((minimum(rho, 1) - 1) * gain)",
        rho=[excite("overlap", Window(patch)), divide("norms")],
        gain=checks.positive("sigma", sigma) ** -2,
    )
    wiring.add("likeness", "d", d=excite("density", AcrossChannels()))
    wiring.add("tonic", "1")
    wiring.add("saliency", "s", s=[excite("tonic"), divide("likeness")])

    wiring.declare("centre", "linear", kernels.name)
    wiring.declare("surround", "linear", "centre")
    wiring.declare("match", "neighbour-products", "centre", "surround")
    wiring.declare("overlap", "linear", "match")
    wiring.declare("square", "square", "surround")
    wiring.declare("energy", "linear", "square")
    wiring.declare("norm", "root", "energy")
    wiring.declare("norms", "norm-products", "norm")
    wiring.declare("density", "cosine-kernel", kernels.name, "match")
    wiring.declare("likeness", "channel-sum", "density")
    wiring.declare("tonic", "one")
    return wiring.declare("saliency", "ratio", "tonic", "likeness")


def local_resemblance(
    patch: int = 9,
    surround: int = 7,
    sigma: float = 0.07,
    size: int | None = 32,
    channels: int | None = None,
) -> Circuit:
    """Wire the circuit whose steady state is `self_resemblance`.

    Parameters
    ----------
    patch, surround : int
        Odd side lengths, as for `self_resemblance`.
    sigma : float
        As for `self_resemblance`.
    size : int or None
        The shorter side that a picture is scaled to, in pixels. Each pixel costs 9·surround² cells.
    channels : int, optional
        Take any kernels as a signal on (channel, y, x), such as the 27 of a colour image. By
        default the circuit takes a picture, and its input is the grey kernels.

    Returns
    -------
    Circuit
        Its output is "saliency".
    """
    if channels is None:
        kernels = Input("kernels", "steering-kernels", size)
    else:
        kernels = Input("kernels", "signal", channels=channels)
    wiring = Wiring("local-resemblance", kernels)
    add_resemblance(wiring, kernels, patch, surround, sigma)
    return wiring.circuit()
