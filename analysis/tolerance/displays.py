"""Displays of an object in a field of grey: moved, resized, noisy or in clutter."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from v1circuits.analysis.stimuli.checks import number
from v1circuits.errors import ImageError
from v1circuits.imaging.images import BACKGROUND, ImageSource, image_shape, load_image

#: The side of a display, and the diameter of an object as it is learned, in pixels.
FIELD, DISC = 200, 100
#: The outer share of a disc's radius, over which it fades into what lies behind it.
EDGE = 0.2
_LEAVES, _LEAF_RADII = 6000, (2, 60)


@dataclass(frozen=True)
class Condition:
    """How an object is shown. By default, as it is learned: centred and clean.

    Attributes
    ----------
    shift : float
        Pixels from the centre along both axes, towards a corner that is drawn for each display.
    size : float
        The disc's diameter, in pixels.
    noise : float
        The standard deviation of Gaussian noise on every pixel, where white is 1.
    clutter : float
        The contrast of the picture behind the object: 0 is plain grey, and 1 is its own.
    """

    shift: float = 0
    size: float = DISC
    noise: float = 0
    clutter: float = 0

    def __post_init__(self) -> None:
        number("size", self.size, 4, FIELD)
        number("noise", self.noise, 0, 1)
        number("clutter", self.clutter, 0, 1)
        if round(number("shift", self.shift, 0, FIELD)) > (FIELD - round(self.size)) // 2:
            raise ImageError(
                f"a disc of {self.size:g} pixels that is moved by {self.shift:g} leaves the field "
                f"of {FIELD}: move it less"
            )


CLEAN = Condition()
#: The protocol's five conditions, and the object moved in clutter.
CONDITIONS = {
    "clean": CLEAN,
    "moved": Condition(shift=45),
    "smaller": Condition(size=70),
    "noisy": Condition(noise=0.05),
    "in clutter": Condition(clutter=1),
    "moved in clutter": Condition(shift=45, clutter=1),
}


def display(
    image: ImageSource,
    condition: Condition = CLEAN,
    seed: int | Sequence[int] = 0,
    clutter: Sequence[ImageSource] | None = None,
) -> np.ndarray:
    """Squeeze an image into a soft-edged disc, in a field of mid grey.

    Parameters
    ----------
    image : path or ndarray
        The object, as `load_image` takes it. It is shown in grey.
    condition : Condition
        Its place and size, and the noise and clutter.
    seed : int or sequence of int
        Decides the corner, the noise and the picture behind, alike in every condition.
    clutter : sequence of images, optional
        Photographs, of which one is drawn. By default, `dead_leaves`.

    Returns
    -------
    ndarray (200, 200)
        As float32 on 0..1, to which noise is clipped.

    Examples
    --------
    >>> shown = display(np.ones((30, 50)), Condition(size=70))
    >>> float(shown[100, 100]), float(shown[100, 140])
    (1.0, 0.5)
    """
    for_place, for_clutter, for_noise = np.random.default_rng(seed).spawn(3)
    field = np.full((FIELD, FIELD), BACKGROUND, np.float32)
    if condition.clutter:
        field += np.float32(condition.clutter) * (_backdrop(clutter, for_clutter) - field)
    size = round(condition.size)
    top, left = (FIELD - size) // 2 + round(condition.shift) * for_place.choice([-1, 1], 2)
    _lay(field, image, top, left, size)
    if condition.noise:
        field += condition.noise * for_noise.standard_normal(field.shape, np.float32)
    return field.clip(0, 1)


def display_of_four(images: Sequence[ImageSource]) -> np.ndarray:
    """Show four objects at the size at which they are learned, one in each quarter of a field.

    Parameters
    ----------
    images : sequence of four images
        Top left, top right, bottom left and bottom right.

    Returns
    -------
    ndarray (200, 200)
        As float32 on 0..1.
    """
    if len(images) != 4:
        raise ImageError(f"a display of four needs four images, not {len(images)}")
    field = np.full((FIELD, FIELD), BACKGROUND, np.float32)
    for quarter, image in enumerate(images):
        _lay(field, image, quarter // 2 * DISC, quarter % 2 * DISC, DISC)
    return field


def dead_leaves(seed: Any = 0) -> np.ndarray:
    """Draw clutter that shows no object: grey discs that hide each other.

    The density of their radii falls as the cube, so that there are edges at every scale, as in
    photographs.

    Parameters
    ----------
    seed : int, sequence of int or numpy.random.Generator
        Decides the discs.

    Returns
    -------
    ndarray (200, 200)
        As float32, with greys drawn evenly from 0.1 to 0.9.
    """
    rng = np.random.default_rng(seed)
    least, most = _LEAF_RADII
    radii = rng.uniform(most**-2, least**-2, _LEAVES) ** -0.5
    centres = rng.uniform(-least, FIELD + least, (_LEAVES, 2))
    # Drawn at twice the size, for smooth edges
    canvas = Image.new("F", (2 * FIELD, 2 * FIELD), BACKGROUND)
    pen = ImageDraw.Draw(canvas)
    for centre, radius, grey in zip(centres, radii, rng.uniform(0.1, 0.9, _LEAVES), strict=True):
        pen.circle(tuple(2 * centre), 2 * radius, fill=grey)
    return np.asarray(canvas.reduce(2))


def reduced(image: ImageSource) -> np.ndarray:
    """An image in grey, with a shorter side of 200 pixels at most. It gives the same displays."""
    return load_image(image, size=FIELD if min(image_shape(image)) > FIELD else None)


def _backdrop(clutter: Sequence[ImageSource] | None, rng: np.random.Generator) -> np.ndarray:
    if clutter is None:
        return dead_leaves(rng)
    picture = load_image(clutter[int(rng.integers(len(clutter)))], size=FIELD)
    top, left = ((side - FIELD) // 2 for side in picture.shape)
    return picture[top : top + FIELD, left : left + FIELD]


def _lay(field: np.ndarray, image: ImageSource, top: int, left: int, size: int) -> None:
    squeezed = Image.fromarray(reduced(image)).resize((size, size), Image.Resampling.BICUBIC)
    axis = (2 * np.arange(size) + 1) / size - 1
    inside = np.clip((1 - np.hypot(axis[:, None], axis)) / EDGE, 0, 1)
    behind = field[top : top + size, left : left + size]
    behind += np.sin(inside * np.pi / 2) ** 2 * (np.asarray(squeezed).clip(0, 1) - behind)
