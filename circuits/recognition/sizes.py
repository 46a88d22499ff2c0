"""The size at which a circuit sees its images: chosen in pixels, or set by degrees."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from v1circuits.errors import DataError, ImageError, LimitError, WiringError
from v1circuits.imaging.checks import positive
from v1circuits.imaging.images import image_shape
from v1circuits.learning.retina import least_size, resized, side_seen
from v1circuits.models.catalogue import get_circuit
from v1circuits.recognition.rows import naming
from v1circuits.runtime.files import PathLike
from v1circuits.spec.circuit import Circuit

#: A convention. It makes the networks' 140 pixels 4.4°, and tunes "v1" to 4 cycles a degree.
RESOLUTION = 32.0
MAX_SIZE = 4096


def at_size(circuit: Circuit | PathLike, size: int) -> Circuit:
    """Give a circuit that scales its images to another working size.

    Filters and prototypes keep their size in pixels, so they cover less of a larger image.

    Parameters
    ----------
    circuit : Circuit, str or path-like
        Any that takes pictures, fitted or not.
    size : int
        The images' shorter side in pixels. For a circuit that scales by area, such as "multipath",
        it is the side of a square of that area.

    Returns
    -------
    Circuit
        A copy. If its inputs differ in size, they keep their proportions to the first. The size
        no longer follows the training images'.

    Examples
    --------
    >>> at_size("hmax", 200).inputs[0].size
    200
    """
    circuit = get_circuit(circuit)
    if any(source.encoding == "signal" for source in circuit.inputs):
        raise WiringError(f"{circuit.name!r} takes signals, which are not scaled: give no size")
    if isinstance(size, bool) or not isinstance(size, Integral) or not 0 < int(size) <= MAX_SIZE:
        raise DataError(f"size is {size!r}: give a whole number of pixels, from 1 to {MAX_SIZE}")
    if (sized := resized(circuit, size)) is None:
        least = least_size(circuit, range(size, MAX_SIZE))
        raise ImageError(
            f"a working size of {size} pixels is too small for {circuit.name!r}, which needs "
            f"{least}: give a larger size or resolution, or set the stimuli on a wider background"
        )
    return sized


def working_sizes(
    circuit: Circuit,
    images: Sequence[Any],
    size: int | None = None,
    degrees: float | None = None,
    pixels_per_degree: float | None = None,
    resolution: float | None = None,
) -> list[int] | None:
    """Each image's `size` for `at_size`, or None if the circuit's own is to stand."""
    given = {"size": size, "degrees": degrees, "pixels_per_degree": pixels_per_degree}
    if len(named := [name for name, value in given.items() if value is not None]) > 1:
        raise DataError(f"{' and '.join(named)} each set the images' scale: give one of them")
    if degrees is None and pixels_per_degree is None:
        if resolution is not None:
            raise DataError("resolution needs the images' degrees, or their pixels per degree")
        return None if size is None else [size] * len(images)
    stated = positive(named[0], given[named[0]])
    resolution = RESOLUTION if resolution is None else positive("resolution", resolution)
    sizes = []
    for index, image in enumerate(images):
        with naming(image, index):
            height, width = image_shape(image)
            side = side_seen(circuit, (height, width))
            angle = side * stated / width if pixels_per_degree is None else side / stated
            if not 1 <= angle * resolution <= MAX_SIZE:
                raise LimitError(
                    f"a width of {angle * width / side:.4g}° at {resolution:g} pixels a degree "
                    f"makes a working size that is not from 1 to {MAX_SIZE} pixels: check the "
                    "angle, or give another resolution"
                )
        sizes.append(round(angle * resolution))
    return sizes
