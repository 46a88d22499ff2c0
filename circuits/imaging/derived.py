"""Encodings that hand a saliency model's stage to a circuit, as its input population."""

from typing import Any

import numpy as np

from v1circuits.imaging.colour import unit_grey
from v1circuits.imaging.images import load_image
from v1circuits.imaging.itti import itti
from v1circuits.imaging.recipes import STILL
from v1circuits.imaging.resample import resize, stretched
from v1circuits.imaging.steering import kernel_field


def steering_kernels(stimulus: Any, size: int | None) -> np.ndarray:
    """The released recipe's nine kernel values at each pixel of the stretched grey image."""
    return kernel_field(unit_grey(load_image(stimulus, size=size)), STILL["released"])


def itti_map(stimulus: Any, size: int | None) -> np.ndarray:
    """Itti, Koch & Niebur's map of the grey image, on 0..1."""
    grey = load_image(stimulus, size=size)
    return resize(stretched(itti(grey)), grey.shape)[None]
