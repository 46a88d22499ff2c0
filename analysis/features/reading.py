"""Fit a model to a set of stimuli, and read a layer's responses to them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from v1circuits.analysis.features.rdm import check_rdm, distances
from v1circuits.analysis.features.result import Features, check_output
from v1circuits.analysis.features.round_off import flat_rows
from v1circuits.backends.devices import Device, identity_of
from v1circuits.errors import DataError, ImageError
from v1circuits.imaging.images import image_name
from v1circuits.recognition import training
from v1circuits.recognition.dictionaries import (
    OWN,
    dictionary_of,
    is_bottom_up,
    other_size,
    with_fixed_dictionary,
)
from v1circuits.recognition.extraction import extract
from v1circuits.recognition.layers import (
    Blocks,
    LayerReader,
    Resolution,
    find_layers,
    rules_for,
    square_shapes,
)
from v1circuits.recognition.rows import naming
from v1circuits.recognition.settings import configured
from v1circuits.recognition.sizes import at_size, working_sizes
from v1circuits.recognition.stimuli import find_stimuli, table_paths
from v1circuits.recognition.training import training_set
from v1circuits.runtime.checkpoints import resumable
from v1circuits.runtime.files import PathLike, refuse_inputs
from v1circuits.spec.circuit import Circuit


def features(
    images: Any,
    model: Circuit | PathLike = "hmax",
    layer: str | Iterable[str] | None = None,
    *,
    labels: Any = None,
    learn: bool = False,
    size: int | None = None,
    degrees: float | None = None,
    pixels_per_degree: float | None = None,
    resolution: float | None = None,
    grid: int | str | None = None,
    rdm: str | None = None,
    out: PathLike | None = None,
    n_prototypes: int | None = None,
    c2: str | None = None,
    seed: int = 0,
    device: Device = None,
    n_jobs: int | None = -1,
    scheduler: str | None = None,
    progress: bool = False,
) -> Features:
    """Give a layer's responses, one row an image.

    A bottom-up model has a fixed dictionary of prototypes, so an image's row does not depend on the
    other images. With other settings than its own, it learns one from the shipped pictures. A
    top-down model is tuned to the classes of `images`, and so learns from them.

    Parameters
    ----------
    images
        A path, an array, a stack, a list, a folder or a table of stimuli.
    model : Circuit, str or path
        A circuit, a shipped model's name, a dictionary's such as "hmax@1", or a wiring file.
    layer : str or iterable of str, optional
        "S1", "C1", "S2", "C2" or a population's name. By default, the model's output.
    labels : array_like (image,) or path, optional
        Only top-down models need them. A table is matched by file. By default, those of the table
        or the folder of classes, which may hold no image outside them.
    learn : bool
        Learn the prototypes from `images`. Every row then depends on the whole set.
    size : int, optional
        The working size in pixels, as for `at_size`, instead of the model's own.
    degrees : float, optional
        The width of every image, in degrees of visual angle. It sets the working size.
    pixels_per_degree : float, optional
        Or the images' own pixels to a degree, so that a larger image covers a larger angle.
    resolution : float, optional
        With either of those, the model's pixels to a degree. By default, 32.
    grid : int or "native", optional
        How sheets are made one size for images of any shape. By default each is averaged onto the
        cells that a square image has. A number n averages it onto n × n cells at most, and "native"
        leaves it as it is.
    rdm : str, optional
        Also give the dissimilarity matrix, under this metric of `dissimilarity`.
    out : path, optional
        Also save the result to this ``.npz`` or ``.mat`` file, which may not be one of the inputs.
    n_prototypes : int, optional
        How many prototypes to learn, instead of the model's own number.
    c2 : {"limited", "global"}, optional
        Where C2 pools, instead of the model's own choice.
    seed : int
        Decides what learning samples. The frozen dictionaries are those of seed 0.
    device : str or torch.device, optional
        Run in PyTorch on this device, such as "cuda". By default, on the CPU's fast path.
    n_jobs : int, optional
        Threads. -1 is every core.
    scheduler : str, optional
        The address of a Dask cluster to spread the work over.
    progress : bool
        Show the time left.

    Returns
    -------
    Features
        Its ``values`` are on (image, feature).
    """
    circuit = configured(model, n_prototypes, c2)
    names = None if layer is None else find_layers(circuit, layer)
    circuit = circuit if names is None else rules_for(circuit, names)
    identity_of(device)
    found, classes, groups, loose = find_stimuli(images, labels)
    refuse_inputs([out], [model, labels, *found, *table_paths(images), *table_paths(labels)])
    if loose:
        raise DataError(f"{loose}. To go without labels, list the images instead of their folder")
    if rdm is not None:
        check_rdm(rdm, len(found))
    check_output(out, 4 * len(found) ** 2 * (rdm is not None))
    sizes = working_sizes(circuit, found, size, degrees, pixels_per_degree, resolution)
    if sizes is None and (own := other_size(circuit)):
        sizes = [own] * len(found)  # A dictionary's name alone would stand for its own size.
    with resumable():
        if not circuit.learning:
            if (dictionary := dictionary_of(circuit)) and learn:
                raise DataError(f"{circuit.name!r} is fitted: to learn, give a model that is not")
        elif is_bottom_up(circuit) and not learn:
            circuit, dictionary = with_fixed_dictionary(circuit, seed, n_jobs, progress, device)
        else:
            least = circuit if sizes is None else at_size(circuit, min(sizes))
            data = training_set(circuit, found, classes, n_jobs, progress)
            circuit, dictionary = training.learn(least, data, seed, n_jobs, progress, device), OWN
        readers, blocks, row_bytes = _readers(circuit, found, sizes, names, grid, device)
        check_output(out, row_bytes * len(found))
        work = {"device": device, "n_jobs": n_jobs, "scheduler": scheduler, "progress": progress}
        values = _rows(readers, found, names, grid=grid, **work)
        files = [image_name(image, index) for index, image in enumerate(found)]
        matrix = (
            None if rdm is None else distances(values, rdm, flat_rows(readers, found, values, rdm))
        )
        result = Features(
            *(values, files, blocks, readers[0].circuit, classes, matrix, rdm, dictionary, groups),
            sizes=None if sizes is None else np.array(sizes),
        )
        if out is not None:
            result.save(out)
    return result


def _readers(
    circuit: Circuit,
    images: list[Any],
    sizes: list[int] | None,
    names: Iterable[str] | None,
    grid: Resolution,
    device: Device,
) -> tuple[list[LayerReader], Blocks, int]:
    """A reader for each image, which those of one working size share; and a row's form."""
    readers: dict[int | None, LayerReader] = {}
    own: list[int | None] = [*sizes] if sizes else [None] * len(images)
    forms = []
    for index, (image, size) in enumerate(zip(images, own, strict=True)):
        if size in readers:
            continue
        sized = circuit if size is None else at_size(circuit, size)
        with naming(image, index):
            readers[size] = LayerReader(sized, names, grid, device)
            row, blocks = readers[size](image)
        forms.append(blocks)
        if blocks != forms[0]:
            raise ImageError(
                f"{image_name(images[0], 0)} and {image_name(image, index)} have working sizes of "
                f"{own[0]} and {size} pixels, so their rows would differ in length: "
                f"{_grid_advice(circuit, sizes or [], [block[0] for block in blocks])}"
            )
    return [readers[size] for size in own], blocks, row.nbytes


def _grid_advice(circuit: Circuit, sizes: list[int], names: list[str]) -> str:
    """Name the finest grid that fits every sheet whose shape changes with the working size."""
    small, large = (
        np.concatenate(list(square_shapes(at_size(circuit, size), names).values()))
        for size in (min(sizes), max(sizes))
    )
    pad = "pad the images to one size"
    if small.shape != large.shape or np.array_equal(small, large):
        return pad
    return f"give --grid {small[small != large].min()}, the finest that fits them all, or {pad}"


def _rows(
    readers: list[LayerReader], images: list[Any], names: Iterable[str] | None, **options: Any
) -> np.ndarray:
    members: dict[LayerReader, list[int]] = {}
    for index, reader in enumerate(readers):
        members.setdefault(reader, []).append(index)
    if len(members) == 1:
        return extract(readers[0].circuit, images, names, **options)
    parts = [extract(r.circuit, [images[i] for i in members[r]], names, **options) for r in members]
    return np.concatenate(parts)[np.argsort(np.concatenate(list(members.values())))]
