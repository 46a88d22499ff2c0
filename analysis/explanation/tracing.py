"""Follow a cell back to the part of the image that drove it."""

from collections.abc import Callable, Iterator

import numpy as np

from v1circuits.core.layout import Layout
from v1circuits.geometry import FilterBank, Prototypes
from v1circuits.imaging.images import ImageSource
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.parts import Projection

TUNED = FilterBank, Prototypes

#: Top, left, bottom and right, as fractions of the image.
Box = tuple[float, float, float, float]


def image_layouts(circuit: Circuit, image: ImageSource) -> dict[str, Layout]:
    return circuit.layouts({name: rates.shape for name, rates in circuit.encode(image).items()})


def excitatory_chain(circuit: Circuit, name: str) -> Iterator[Projection]:
    """Go back from a population by the first excitatory projection onto each."""
    while inputs := [p for p in circuit.afferents(name) if p.role == "excitatory"]:
        yield inputs[0]
        name = inputs[0].source


def trace(
    circuit: Circuit,
    layouts: dict[str, Layout],
    rates: Callable[[str], np.ndarray],
    name: str,
    cell: int,
) -> tuple[Box, str | None]:
    """Follow a cell's excitation back: through the winner of each pool, to the patch it read."""
    for projection in excitatory_chain(circuit, name):
        geometry, source = projection.geometry, layouts[projection.source]
        part = geometry.layout(source)
        own = layouts[name].broadcast_index(np.array([cell]), part)
        _, pre, weight, _ = geometry.synapses(source, own)
        if not len(pre):
            break
        if len(np.unique(pre % source.positions)) == 1:
            cell = pre[0]
        elif isinstance(geometry, TUNED):
            origin = None
            if isinstance(geometry, Prototypes) and circuit.classes:
                origin = circuit.classes[geometry.groups[own[0] // part.positions]]
            return _box(source, pre), origin
        else:
            drive = weight * rates(projection.source)[pre]
            cell = pre[(drive if projection.reduction == "max" else np.abs(drive)).argmax()]
        name = projection.source
    return _box(layouts[name], np.array([cell])), None


def _box(layout: Layout, cells: np.ndarray) -> Box:
    _, sheets, *places = layout.locate(cells)
    edges = []
    for axis, place, extent in zip(layout.sheets[sheets[0]], places, layout.field, strict=True):
        centres = axis.centres[place[sheets == sheets[0]]] + 0.5
        edges.append(np.array([centres.min() - axis.step, centres.max() + axis.step]) / extent)
    top, left, bottom, right = np.clip(np.transpose(edges), 0, 1).ravel().tolist()
    return top, left, bottom, right
