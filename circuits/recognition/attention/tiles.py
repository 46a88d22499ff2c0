"""Run the top-down circuit on a large picture in tiles, which bounds its memory."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from v1circuits.backends.fast.program import Program, recent_program
from v1circuits.backends.shown import Response
from v1circuits.geometry import Pyramid
from v1circuits.recognition.attention.cells import CELL, RATIO, searching
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.wiring import Wiring, excite

#: A tile's side in cells, less its margins
TILE = 112
#: How many cells the layers below reach past a template
_REACH = 5


def respond(cells: Circuit, picture: np.ndarray, scales: int) -> Response:
    """Give the rates at this many sizes, of which the first is the picture's own."""
    whole = recent_program(searching(cells, None, scales), cells.outputs)
    inputs = whole.encode(picture)
    layouts = whole.layouts(inputs)
    if inputs["image"][0].size <= (TILE * CELL) ** 2:
        return Response(whole.run(inputs), layouts)

    single = recent_program(searching(cells, None, 1), cells.outputs)
    template = cells.afferents("saliency")[0].geometry.weights  # type: ignore[attr-defined]
    margins = [side // 2 + _REACH for side in template.shape[2:]]
    rates = {
        name: np.empty((layouts[name].channels, layouts[name].positions), np.float32)
        for name in cells.outputs
    }
    for scale in range(scales):
        wiring = Wiring("scaled", whole.circuit.inputs[0])
        wiring.add("sheet", "x", x=excite("image", Pyramid(1, RATIO, RATIO**scale)))
        shape = layouts["pyramid"].sheets[scale].shape
        sheet = Program(wiring.circuit()).run(inputs)["sheet"].reshape(-1, *shape)
        for spans in product(*map(_spans, shape, margins)):
            pixels, kept, place = ((..., *both) for both in zip(*spans, strict=True))
            tile = {"image": np.ascontiguousarray(sheet[pixels])}
            for name, own in single.run(tile).items():
                (part,) = single.layouts(tile)[name].split(own)
                layouts[name].split(rates[name])[scale][place] = part[kept]
    return Response(rates, layouts)


def _spans(pixels: int, margin: int) -> Iterator[tuple[slice, slice, slice]]:
    """On one axis: each tile's pixels, the cells that are kept of it, and their place."""
    # Every tile has the same pixels to spare as the whole, so that its cells lie on that grid.
    last, spare = divmod(pixels - 1, CELL)
    for first in range(0, last + 1, TILE):
        start, end = max(first - margin, 0), min(first + TILE + margin, last)
        yield (
            slice(start * CELL, end * CELL + spare + 1),
            slice(first - start, first - start + TILE),
            slice(first, first + TILE),
        )
