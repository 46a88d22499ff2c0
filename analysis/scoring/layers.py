"""The maps of each layer that is to be scored: a circuit's, or the user's own."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from v1circuits.analysis.recordings import Recordings
from v1circuits.analysis.scoring.fields import Map, Maps, grid_for
from v1circuits.analysis.scoring.own_maps import is_own, own_layers
from v1circuits.core.layout import Axis
from v1circuits.errors import DataError, WiringError
from v1circuits.imaging.images import image_shape
from v1circuits.models.catalogue import get_circuit
from v1circuits.recognition.dictionaries import is_bottom_up, with_fixed_dictionary
from v1circuits.recognition.extraction import extract
from v1circuits.recognition.layers import LayerReader, find_layers, rules_for
from v1circuits.recognition.rows import naming
from v1circuits.recognition.sizes import at_size, working_sizes
from v1circuits.spec.circuit import Circuit

MAX_GRID = 128


def whole(name: str, value: Any, least: int, most: int) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise DataError(f"{name} is {value!r}: give a whole number from {least} to {most:,}")


def model_name(model: Any) -> str:
    """What a report calls it."""
    if isinstance(model, str | os.PathLike):
        return Path(model).name
    return getattr(getattr(model, "circuit", model), "name", "own maps")


def layers_of(
    model: Any,
    recordings: Recordings,
    layer: str | Iterable[str] | None,
    size: int | Iterable[int] | None,
    grid: int,
    **work: Any,
) -> Iterator[tuple[str, Maps]]:
    """Each layer's name and maps, made only as they are asked for. `work` is for `extract`."""
    whole("grid", grid, 1, MAX_GRID)
    names = [layer] if isinstance(layer, str) else list(dict.fromkeys(layer or ()))
    sizes = list(dict.fromkeys(size)) if isinstance(size, Iterable) else [size]
    if is_own(model):
        if any(sizes):
            raise DataError("size scales the images that a circuit sees: give none with own maps")
        yield from own_layers(model, recordings, names, grid)
        return
    if not recordings.images:
        raise DataError("the recordings have no images to show a circuit: add them, or --stimuli")
    circuit = _circuit(model, None if any(sizes) else recordings.pixels_per_degree)
    joined = {name: find_layers(circuit, name.split("+")) for name in names}
    circuit = _fitted(circuit, [name for own in joined.values() for name in own], work)
    outputs = circuit.outputs
    joined = joined or {"+".join(outputs) if len(outputs) < 3 else "outputs": outputs}
    sized = {own: _sized(circuit, own, recordings) for own in sizes or [None]}
    for own, name in product(sized, joined):
        maps = _maps(sized[own], recordings.images, joined[name], grid, work)
        yield name if own is None else f"{name} at {own}", maps
        del maps


def _circuit(model: Any, pixels_per_degree: float | None) -> Circuit:
    if isinstance(model, str) and model == "cortex" and pixels_per_degree:
        from v1circuits.models.cortex import cortex

        return cortex(pixels_per_degree)
    for holder in ("circuit_", "circuit"):  # A fitted estimator, a classifier or a fit
        model = getattr(model, holder, model)
    if not isinstance(model, Circuit | str | os.PathLike):
        raise DataError(
            f"the model is {type(model).__name__}: give a circuit, a trained model, or feature "
            "maps on (image, channel, y, x)"
        )
    return get_circuit(model)


def _sized(circuit: Circuit, size: int | None, recordings: Recordings) -> Circuit:
    """With no size, a circuit that is wired in degrees gets the images at its own scale."""
    ours, theirs = circuit.pixels_per_degree, recordings.pixels_per_degree
    if size is None and (not ours or not theirs or ours == theirs):
        return circuit
    if ours:
        circuit = circuit.replace(
            inputs=[i.replace(pixels_per_degree=None) for i in circuit.inputs]
        )
    if size is None:
        size, *others = set(
            working_sizes(circuit, recordings.images, None, None, theirs, ours) or ()
        )
        if others:
            raise DataError(
                f"{circuit.name!r} is wired for {ours:g} pixels a degree, and the images have "
                f"{theirs:g} and differ in size: pad them to one size, or wire it for {theirs:g}"
            )
    return at_size(circuit, size)


def _fitted(circuit: Circuit, names: list[str], work: dict[str, Any]) -> Circuit:
    """With its fixed dictionary if it has one. Nothing is learned from the recordings' images."""
    needed = rules_for(circuit, names) if names else circuit
    if is_bottom_up(needed):
        return with_fixed_dictionary(needed, 0, work["n_jobs"], work["progress"], work["device"])[0]
    if needed.learning and (not names or not set(names) <= set(circuit.names)):
        raise WiringError(
            f"{circuit.name!r} learns from classes, and has not yet: give a trained model, or a "
            f"layer that it has already, such as {circuit.outputs[0]!r}"
        )
    return needed.replace(learning=())


def _maps(
    circuit: Circuit, images: Sequence[Any], names: Sequence[str], grid: int, work: dict[str, Any]
) -> Maps:
    program = LayerReader(circuit, names, "native").program
    with naming(images[0], 0):
        layouts = program.layouts(program.encode(images[0]))
    shapes = [(layouts[name].channels, *side) for name in names for side in layouts[name].sides]
    side: Any = grid_for(shapes, len(images), grid)
    signals = any(source.encoding == "signal" for source in circuit.inputs)
    if side >= max(max(shape[1:]) for shape in shapes) and (signals or _are_alike(images)):
        side = "native"
    reader = LayerReader(circuit, names, side)
    blocks = reader(images[0])[1]
    if signals:  # `extract` would take each for a stack of pictures.
        rows = np.array([reader(signal)[0] for signal in images], np.float32)
    else:
        rows = extract(circuit, images, names, grid=side, **work)
    maps, start = [], 0
    for name, scale, *shape in blocks:
        values = rows[:, start : (start := start + int(np.prod(shape)))].reshape(-1, *shape)
        edges = map(_edges, layouts[name].sheets[scale], layouts[name].field)
        maps.append(Map.over(values, *edges))
    return Maps.of_image(maps, *max(layouts[name].field for name in names))


def _edges(axis: Axis, side: int) -> tuple[float, float]:
    """Where a row of cells starts and ends, as fractions of the image."""
    start = axis.origin + 0.5 - axis.step / 2
    stop = start + axis.size * axis.step
    # Cells that have no place in the image, as those of C2, are spread over all of it.
    return (start / side, stop / side) if side > 1 and axis.size > 1 else (0, 1)


def _are_alike(images: Sequence[Any]) -> bool:
    shapes = set()
    for index, image in enumerate(images):
        with naming(image, index):
            shapes.add(image_shape(image))
    return len(shapes) == 1
