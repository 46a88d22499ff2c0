"""The article's networks with the published settings in place of ours."""

from __future__ import annotations

from v1circuits.errors import WiringError
from v1circuits.geometry import FilterBank, Neighbours
from v1circuits.learning import ImprintPrototypes
from v1circuits.learning.noise_floor import without_noise_floor
from v1circuits.models.networks import PYRAMID
from v1circuits.spec.circuit import Circuit

__all__ = ["published"]

#: Of Mutch's released package: limited C2's reach, and the RBF's width for a patch of side 4.
REACH = 0.0575
SIGMA = 1.0
READOUT = "svm-pairs"


def published(circuit: Circuit, c2: str = "global") -> Circuit:
    """Give one of the article's networks the settings of Mutch & Lowe (2008), which it used.

    S1 lies only where its whole filter fits and has no noise floor, the RBF's sigma is 1, limited
    C2 reaches 5.75% of the image, and the readout is a vote among linear SVMs for all pairs of
    classes. A name such as "ec-llr-published" gives the same for a shipped network.

    Parameters
    ----------
    circuit : Circuit
        A network that starts with `gabor_front_end`, and has yet to be fitted.
    c2 : {"global", "limited"}
        Only Mutch & Lowe's enhanced networks are limited.

    Returns
    -------
    Circuit
        A copy, with "-published" after its name.

    Examples
    --------
    >>> from v1circuits.models.networks import saliency_network
    >>> published(saliency_network("ec-mi", pooling="max")).name
    'ec-mi-published'
    """
    imprints = any(isinstance(rule, ImprintPrototypes) for rule in circuit.learning)
    if not imprints or all(p.geometry != PYRAMID for p in circuit.projections):
        raise WiringError(
            f"{circuit.name!r} has no published settings: they are for the article's networks, "
            "before fitting. For Serre's, give the path of universal_patch_set.mat as the model"
        )
    circuit = imprinting(published_s1(circuit), c2=c2, tolerance=REACH, sigma=SIGMA)
    name = f"{circuit.name.removesuffix('-published')}-published"
    return circuit.replace(name=name, readout=READOUT)


def imprinting(circuit: Circuit, **changes: object) -> Circuit:
    """Change some fields of its `ImprintPrototypes`."""
    rules = circuit.learning
    return circuit.replace(
        learning=[r.replace(**changes) if isinstance(r, ImprintPrototypes) else r for r in rules]
    )


def published_s1(circuit: Circuit) -> Circuit:
    """Keep only the S1 cells whose filters lie wholly on the image, and learn no noise floor."""
    filters = circuit.projection("pyramid->filter").geometry
    assert isinstance(filters, FilterBank)
    projections = []
    for projection in circuit.projections:
        geometry = projection.geometry
        if projection.target in ("filter", "pool") and isinstance(geometry, FilterBank):
            geometry = geometry.replace(padding="valid")
        elif projection.source == "gate":  # A saliency map loses the same border.
            geometry = Neighbours(1, -(filters.weights.shape[-1] // 2))
        projections.append(projection.replace(geometry=geometry))
    return without_noise_floor(circuit).replace(projections=projections)
