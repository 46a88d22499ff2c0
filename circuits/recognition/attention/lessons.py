"""What the top-down circuit is shown: each class's objects, and a null class of all else."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from v1circuits.imaging.images import load_image
from v1circuits.models.dictionary_files import FOLDER
from v1circuits.recognition.attention.cells import CELL, WINDOW
from v1circuits.recognition.attention.frame import Frame, lay

NULL = -1
_CLUTTERED, _NOISE, _JITTER = 0.7, 0.06, 0.1
#: A window that is this far from an object, as a share of its side, has missed it.
_MISSED = 1 / 3


class Lesson(NamedTuple):
    """A picture, the first cells of some windows on it, on (window, axis), and their class."""

    picture: np.ndarray
    corners: np.ndarray
    code: int


class Lessons:
    """Draws each lesson from its own seed, so that threads may take them in any order."""

    def __init__(self, images: Sequence[Any], codes: np.ndarray, frame: Frame, seed: Any) -> None:
        self.images, self.codes, self.frame = images, codes, frame
        self.seed = np.ravel(seed).tolist()
        stretch = np.exp(np.median(np.log(frame.objects[:, 0] / frame.objects[:, 1])) / 2)
        sides = WINDOW / CELL * np.clip(stretch, 1 / 3, 3) ** np.array([1, -1])
        #: A template's height and width in cells, both odd
        self.cells = 2 * (sides // 2).astype(int) + 1

    def of_object(self, index: int, turn: int = 0) -> Lesson:
        """A training image's object, which fills the one window."""
        rng = np.random.default_rng([*self.seed, 0, index, turn])
        side = WINDOW * 2 ** rng.uniform(-_JITTER, _JITTER)
        picture = self._shown(*self.frame.object_in(self.images[index], side), self.cells + 2, rng)
        return Lesson(picture, np.ones((1, 2), int), self.codes[index])

    def of_null(self, turn: int, windows: int) -> Lesson:
        """In turn: an object missed, one of the wrong size, a photograph, and a crop of that."""
        rng = np.random.default_rng([*self.seed, 1, turn])
        cells = 2 * self.cells + 1
        corners = np.indices(self.cells + 2).reshape(2, -1).T
        off = (np.abs(corners - (self.cells + 1) / 2) / self.cells).max(axis=1)
        image, kind = self.images[int(rng.integers(len(self.images)))], turn % 4
        if kind == 0:
            picture = self._shown(*self.frame.object_in(image, WINDOW), cells, rng)
            corners = corners[off >= _MISSED]
        elif kind == 1:
            side = WINDOW * rng.choice([0.5, 0.66, 1.5, 2, 3]) * 2 ** rng.uniform(-0.1, 0.1)
            picture = self._shown(*self.frame.object_in(image, side), cells, rng)
        elif kind == 2 or not self.frame.filled:
            picture = _noisy(photograph((cells - 1) * CELL + 1, rng), rng)
        else:  # A crop's cut edge is no sign of an object.
            opacity = self.frame.object_in(image, WINDOW)[1]
            picture = self._shown(photograph(opacity.shape, rng), opacity, cells, rng)
        # The window in the middle comes first, since it is the likeliest to be mistaken.
        order = np.lexsort(
            (rng.random(len(corners)), (corners != (self.cells + 1) // 2).any(axis=1))
        )
        return Lesson(picture, corners[order[:windows]], NULL)

    def blank(self) -> Lesson:
        picture = np.full((*(self.cells + 1) * CELL + 1, 3), self.frame.ground, np.float32)
        return Lesson(picture, np.ones((1, 2), int), NULL)

    def _shown(
        self, figure: np.ndarray, opacity: np.ndarray, cells: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """In the middle of a picture. Its ground varies, so that no template leans on that."""
        shape = (cells - 1) * CELL + 1
        corner = (shape - figure.shape[:2]) // 2
        if rng.random() < _CLUTTERED:
            canvas = photograph(shape, rng)
        else:  # Its edges are drawn out, which leaves a blank ground blank.
            rows, columns = (
                np.clip(np.arange(side) - first, 0, own - 1)
                for side, first, own in zip(shape, corner, figure.shape, strict=False)
            )
            canvas = figure[rows][:, columns]
        lay(canvas, figure, opacity, corner)
        return _noisy(canvas, rng)


def _noisy(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if (sigma := rng.uniform(-_NOISE, _NOISE)) > 0:
        picture = picture + sigma * rng.standard_normal((*picture.shape[:2], 1), np.float32)
    return picture.clip(0, 1)


def photograph(shape: Any, rng: np.random.Generator) -> np.ndarray:
    """A part of a shipped picture, which may be mirrored or turned."""
    pictures = _pictures()
    picture = pictures[rng.integers(len(pictures))]
    if rng.random() < 0.6:
        picture = picture.transpose(Image.Transpose(rng.choice([0, 0, 0, 1, 2, 3, 4])))
    size = np.array(shape[::-1])
    sides = size * (picture.size / size).min() * 0.999 * 0.2 ** rng.random()
    corner = rng.random(2) * (picture.size - sides)
    part = picture.resize(size.tolist(), Image.Resampling.BICUBIC, (*corner, *(corner + sides)))
    return np.asarray(part, np.float32) / 255


@cache
def _pictures() -> list[Image.Image]:
    files = sorted((FOLDER / "pictures").glob("*.jpg"))
    return [Image.fromarray(np.rint(255 * load_image(f, True)).astype(np.uint8)) for f in files]
