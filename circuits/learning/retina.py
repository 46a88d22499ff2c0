"""The size to which a circuit scales its images."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import numpy as np

from v1circuits.errors import WiringError
from v1circuits.imaging.images import image_shape
from v1circuits.spec.circuit import Circuit

#: Below this side, a filter or a patch would span the whole retina.
LEAST_SIZE = 48
_MEASURED = 1_000


def resized(circuit: Circuit, size: int) -> Circuit | None:
    """Give a copy with this working size for good, or None if its filters do not fit."""
    first = circuit.inputs[0].size
    sizes = [round(size * i.size / first) if i.size and first else size for i in circuit.inputs]
    inputs = [i.replace(size=max(1, own)) for i, own in zip(circuit.inputs, sizes, strict=True)]
    rules = [
        rule.replace(magnification=None) if "magnification" in rule.fields() else rule
        for rule in circuit.learning
    ]
    try:
        return circuit.replace(inputs=inputs, learning=rules)
    except WiringError:
        return None


def least_size(circuit: Circuit, sizes: range) -> int:
    """Give the first of these working sizes that its filters fit, or else their end."""
    return sizes.start + bisect_left(sizes, True, key=lambda size: bool(resized(circuit, size)))


def side_seen(circuit: Circuit, shape: tuple[int, int]) -> float:
    """The side of an image that a circuit scales: the shorter, or a square's of that area."""
    by_area = circuit.inputs[0].encoding.endswith("-area")
    return math.sqrt(shape[0] * shape[1]) if by_area else min(shape)


def fit_retina(circuit: Circuit, images: Sequence[Any], magnification: float | None) -> Circuit:
    """Shrink the working size, so that the median image is enlarged by no more than a factor."""
    own = circuit.inputs[0].size
    if magnification is None or own is None:
        return circuit
    sample = range(0, len(images), -(-len(images) // _MEASURED))
    side = float(np.median([side_seen(circuit, image_shape(images[i])) for i in sample]))
    wanted = max(round(magnification * side), LEAST_SIZE)
    if wanted >= own:
        return circuit
    return resized(circuit, least_size(circuit, range(wanted, own))) or circuit
