"""A class's top-down saliency, at the size of the picture."""

import numpy as np

from v1circuits.analysis.explanation.tracing import image_layouts
from v1circuits.backends.fast import evaluate
from v1circuits.imaging.images import ImageSource
from v1circuits.imaging.resample import spread
from v1circuits.recognition.layers import find_layers
from v1circuits.spec.circuit import Circuit


def top_down_saliency(
    cells: Circuit, label: str, image: ImageSource, shape: tuple[int, ...]
) -> np.ndarray:
    """Sum C1 over its channels (eq. 13), and average its scales."""
    # Its prototypes read every class's channels, which a circuit tuned to one does not have.
    tuned = cells.up_to(*find_layers(cells, "C1")).tuned_to(label)
    layouts, maps = image_layouts(tuned, image), []
    for name, rates in evaluate(tuned, image, tuned.outputs).items():
        layout = layouts[name]
        for sheet, values in zip(layout.sheets, layout.split(rates.sum(axis=0)), strict=True):
            maps.append(spread(values, sheet, layout.field, shape[:2]))
    return np.mean(maps, axis=0)
