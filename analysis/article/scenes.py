"""What a photographic figure shows, and what its top-down cells learn from."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from v1circuits.analysis.article.items import Options
from v1circuits.analysis.stimuli.shapes import shapes, shapes_scene
from v1circuits.analysis.verification.probes import PHOTOGRAPHS, photograph
from v1circuits.imaging.images import find_images, load_image
from v1circuits.models.networks import RETINA

#: A box's top, bottom, left and right, as fractions of the image.
Box = tuple[float, float, float, float]
_MIDDLE: Box = 0.25, 0.75, 0.25, 0.75
_EXAMPLES = 20
_OBJECTS: dict[str, Box] = {
    "china": (0.25, 0.75, 0.12, 0.48),
    "flower": (0.22, 0.88, 0.27, 0.70),
    "grace_hopper": (0.10, 0.90, 0.25, 0.75),
}


class Scene(NamedTuple):
    """A grey image, and the examples of each class, at the scale that the networks see.

    Attributes
    ----------
    box : the rows and columns of `image` that are the target's example, if any are.
    source : where the examples come from, in words.
    """

    image: np.ndarray
    target: list[np.ndarray]
    null: list[np.ndarray]
    box: tuple[slice, slice] | None
    source: str


def shipped_photographs() -> list[np.ndarray]:
    return [photograph(name) for name in PHOTOGRAPHS]


def scene(options: Options, default: str) -> Scene:
    """The user's image, or else the first of their target's, or else the photograph `default`.

    With no target images, a box in the image is the target and the rest of it the null class.
    Target images with no null images are set against the shipped photographs.
    """
    target, null = (_load(images) for images in (options.target, options.null))
    nulls = _count(null, "null")
    if target:
        if options.image is not None:
            image = load_image(options.image, size=RETINA.size)
        else:
            image, target = target[0], target[1:] or target
        against = nulls if null else "the sample photographs"
        source = f"Learned from {_count(target, 'target')}, against {against}"
        return Scene(image, target, null or _load(shipped_photographs()), None, source)

    own = options.image is not None
    image = load_image(options.image if own else photograph(default), size=RETINA.size)
    edges = np.multiply(_MIDDLE if own else _OBJECTS[default], np.repeat(image.shape, 2))
    top, bottom, left, right = edges.round().astype(int)
    rows, columns = slice(top, bottom), slice(left, right)
    around = [image[:top], image[bottom:], image[rows, :left], image[rows, right:]]
    source = f"Learned from the box, against {nulls if null else 'the rest of the image'}"
    return Scene(image, [image[rows, columns]], null or around, (rows, columns), source)


def unseen_scene(options: Options) -> Scene:
    """As `scene` for the user's images. With none, a new star among other shapes."""
    if options.has_images:
        return scene(options, "china")
    images, labels = shapes(_EXAMPLES, options.seed)
    target, null = list(images[labels == "star"]), list(images[labels != "star"][::2])
    source = f"Learned from {len(target)} other stars, against {len(null)} other shapes"
    return Scene(shapes_scene(options.seed)[0], target, null, None, source)


def _load(images: Any) -> list[np.ndarray]:
    return [] if images is None else [load_image(i, size=RETINA.size) for i in find_images(images)]


def _count(images: list[np.ndarray], kind: str) -> str:
    return f"{len(images)} {kind} image{'s' * (len(images) != 1)}"
