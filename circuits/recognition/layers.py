"""Read any layer of a circuit as one row of numbers an image."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from v1circuits.backends.devices import Device
from v1circuits.backends.shown import Response
from v1circuits.backends.streams import program_on
from v1circuits.errors import V1CircuitsError, WiringError, unknown
from v1circuits.spec.circuit import Circuit

Resolution = int | str | None
Blocks = list[tuple[str, int, int, int, int]]
MAX_GRID = 1000
_STAGES = ("s1", "c1", "s2", "c2")


def find_layers(circuit: Circuit, layers: str | Iterable[str]) -> tuple[str, ...]:
    """Give the populations that these names mean, those still to be learned among them.

    Beside a population's own name, "S1", "C1", "S2" and "C2" mean that stage of every pathway.
    """
    names = [*circuit.names, *(name for rule in circuit.learning for name in rule.adds())]

    def stage(wanted: str) -> list[str]:
        if wanted in names:
            return [wanted]
        found = [n for n in names if n.endswith(f"_{wanted}") or n.startswith(f"{wanted}_")]
        if not found and wanted == "s1":  # The simple cells are those that C1 pools.
            found = [p.source for p in circuit.projections if p.target in stage("c1")]
        return found

    chosen = []
    for layer in [layers] if isinstance(layers, str) else layers:
        found = [layer] if layer in names else layer.lower() in _STAGES and stage(layer.lower())
        if not found:
            raise WiringError(f"{circuit.name!r} has an {unknown('layer', layer, names)}")
        chosen += found
    return tuple(dict.fromkeys(chosen))


def rules_for(circuit: Circuit, layers: Iterable[str]) -> Circuit:
    """Drop the learning rules that only build what comes after these populations."""
    missing = set(layers).difference(circuit.names)
    for count, rule in enumerate(circuit.learning):
        if rule.adds() and not missing:
            return circuit.replace(learning=circuit.learning[:count])
        missing.difference_update(rule.adds())
    return circuit


def square_shapes(circuit: Circuit, names: Iterable[str]) -> dict[str, np.ndarray]:
    """The (y, x) of these populations' sheets, for a square image."""
    square = {i.name: (i.channels or 1, *[i.size or MAX_GRID] * 2) for i in circuit.inputs}
    layouts = circuit._inference._square(MAX_GRID) or circuit.layouts(square)
    return {name: layouts[name].shapes for name in names}


class LayerReader:
    """Gives populations' rates end to end: each sheet in turn, on (channel, y, x).

    Parameters
    ----------
    grid
        How a sheet is made the same size for images of any shape. By default it is averaged by
        area onto the cells that a square image has, which changes nothing for a square image or
        for C2. A number n averages it onto n × n cells at most. "native" leaves it as it is.
    """

    def __init__(
        self,
        circuit: Circuit,
        layers: Iterable[str] | None = None,
        grid: Resolution = None,
        device: Device = None,
    ) -> None:
        if grid not in (None, "native") and not (isinstance(grid, int) and 0 < grid <= MAX_GRID):
            raise V1CircuitsError(f"grid is {grid!r}: give 'native' or a number, 1 to {MAX_GRID}")
        self.circuit, self.grid = circuit, grid
        self.program = program_on(device, circuit, layers)
        #: The (y, x) of each population's sheets, unless they follow the image.
        self.shapes: dict[str, np.ndarray] = {}
        if isinstance(grid, int) or (grid is None and all(i.size for i in circuit.inputs)):
            for name, shapes in square_shapes(circuit, self.program.record).items():
                self.shapes[name] = shapes if grid is None else np.minimum(shapes, grid)

    def __call__(self, image: Any) -> tuple[np.ndarray, Blocks]:
        """Give the row, and the population, scale, channels, height and width of each block."""
        inputs = self.program.encode(image)
        return self.row(Response(self.program.run(inputs), self.program.layouts(inputs)))

    def row(self, response: Response) -> tuple[np.ndarray, Blocks]:
        """As calling it, for a response that is at hand."""
        (rates, layouts, _), parts, blocks = response, [], []
        for name in self.program.record:
            for scale, sheet in enumerate(layouts[name].split(rates[name])):
                height, width = self.shapes[name][scale] if self.shapes else sheet.shape[1:]
                if sheet.shape[1:] != (height, width):
                    # Here, so that opening a model does not wait for Numba
                    from v1circuits.imaging.resample import average

                    sheet = average(sheet, (height, width))
                parts.append(sheet.ravel())
                blocks.append((name, scale, len(sheet), int(height), int(width)))
        return np.concatenate(parts), blocks
