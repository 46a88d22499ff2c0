"""Where objects lay in the training images, and the routing of any window to that place."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from PIL import Image

from v1circuits.errors import DataError
from v1circuits.imaging.images import BACKGROUND, ImageSource, image_shape, load_image
from v1circuits.runtime.threads import thread_map

_CELLS = 96  # On a side of the spotlight
_BLANK, _ROUNDING = 0.5 / 255, 1e-5
#: A smaller object is framed with some of its ground, or a search would magnify the image too far.
_LEAST_EXTENT = 1 / 3
#: Past this share of the image, objects are taken to fill it.
_FULL = 0.9
#: No network scales its images to more pixels a side.
_SIDE = 320
_MEASURED = 50


class Window(NamedTuple):
    """A centre, in fractions of an image's height and width, and a size.

    That is the root of the window's share of the image's area.
    """

    y: float
    x: float
    size: float


@dataclass(frozen=True, eq=False)
class Frame:
    """How objects lay in a classifier's training images.

    Attributes
    ----------
    spotlight : ndarray, shape (y, x)
        From 0, where every training image was blank, to 1 where objects were. It is 1 throughout
        for photographs.
    ground : ndarray, shape (3,)
        The colour of the blank.
    shapes : ndarray, shape (class, 2)
        The median height and width of each class's images, in pixels.
    anchored : ndarray of bool, shape (class,)
        The classes that differ from another only by their place or size. Attention leaves them
        where they are.
    lead : float
        How far the readout's score for the right class usually is above the next, held out.
    ripple : float
        How far the blank strayed from its colour, as it does in the tails of a Gaussian.
    """

    spotlight: np.ndarray
    ground: np.ndarray
    shapes: np.ndarray
    anchored: np.ndarray
    lead: float = 1.0
    ripple: float = 0.0

    def arrays(self) -> dict[str, np.ndarray]:
        """Give what a model's archive holds of it."""
        return {f"frame_{f.name}": np.asarray(getattr(self, f.name)) for f in fields(self)}

    @classmethod
    def from_arrays(cls, members: Mapping[str, np.ndarray]) -> Self | None:
        """Read what `arrays` gave, if the archive has that."""
        own = [members.get(f"frame_{f.name}") for f in fields(cls)]
        if all(array is None for array in own):
            return None
        spotlight, ground, shapes, anchored, lead, ripple = (np.asarray(array) for array in own)
        numbers = spotlight, ground, shapes, lead, ripple
        if not (
            all(array.dtype.kind == "f" and np.isfinite(array).all() for array in numbers)
            and (spotlight.ndim, ground.shape, anchored.dtype) == (2, (3,), bool)
            and lead.shape == ripple.shape == ()
            and shapes.shape == (*anchored.shape, 2)
            and min(spotlight.max(initial=0), shapes.min(initial=1), lead) > 0
        ):
            raise DataError("it is damaged (its attention is incomplete): copy or train it again")
        return cls(spotlight, ground, shapes, anchored, float(lead), float(ripple))

    @cached_property
    def digest(self) -> str:
        """Of all that routing depends on."""
        return hashlib.sha256(b"".join(a.tobytes() for a in self.arrays().values())).hexdigest()

    @cached_property
    def filled(self) -> bool:
        """Whether objects filled their images."""
        return bool(self.spotlight.all())

    @cached_property
    def bounds(self) -> np.ndarray:
        """The first and last edge of the objects on each axis, in fractions of the image."""
        return _bounds(self.spotlight > 0)

    @cached_property
    def home(self) -> Window:
        """The window in which objects were learned."""
        y, x = self.bounds.mean(axis=1).tolist()
        return Window(y, x, float(np.diff(self.bounds).prod() ** 0.5))

    @cached_property
    def objects(self) -> np.ndarray:
        """The height and width of each class's objects, in pixels."""
        return self.shapes * np.diff(self.bounds).ravel()

    def home_box(self, shape: Sequence[int]) -> np.ndarray:
        """The top, left, height and width of home in an image."""
        edges = self.bounds * np.array(shape[:2])[:, None]
        return np.concatenate([edges[:, 0], np.diff(edges).ravel()])

    def box(self, window: Window, code: int, shape: Sequence[int]) -> np.ndarray:
        """Give a window a class's proportions: its top, left, height and width in an image."""
        own = self.objects[code]
        sides = own * window.size * (shape[0] * shape[1] / own.prod()) ** 0.5
        return np.concatenate([np.multiply(window[:2], shape[:2]) - sides / 2, sides])

    def routed(self, source: ImageSource, window: Window | None, code: int = 0) -> ImageSource:
        """Show a window of an image as a class's training images showed their objects.

        With no window, the image stays in its place. The spotlight is used only against clutter
        or noise, so an object on a plain ground of any colour comes back as it is.
        """
        # The spotlight's edge would be a false cue where only place or size tells the classes.
        if window is None and (self.filled or self.anchored.all()):
            return source
        shape = image_shape(source)
        box = np.array([0, 0, *shape], float)
        if window is not None:
            box = self.box(window, code, shape)
            box[2:] /= np.diff(self.bounds).ravel()
            box[:2] -= self.bounds[:, 0] * box[2:]
        shrink = min(1, _SIDE / box[2:].prod() ** 0.5)
        # An array is cut first, since this may be one of many windows on a large one.
        whole = source if isinstance(source, np.ndarray) else load_image(source, True)
        part = cut(whole, box)
        part = load_image(part, True, max(1, round(min(part.shape[:2]) * shrink)))
        if self.filled:
            return part
        start, sides = _pixels(box * shrink)
        corner, light = np.maximum(-start, 0), scaled(self.spotlight, sides)
        within = light[corner[0] :, corner[1] :][: len(part), : part.shape[1]]
        around = part[: len(within), : within.shape[1]][within == 0]
        ground = np.median(around[::7], axis=0) if len(around) else self.ground
        marks = (np.abs(around - ground).max(axis=1) > self.ripple + _ROUNDING).sum()
        # The object itself may reach where none did in training, and must not be cut.
        plain = marks <= min(np.count_nonzero(light), len(around) / 2)
        if plain and window is None:
            return source
        view = np.full((*sides, 3), ground if plain else self.ground, np.float32)
        lay(view, part, 1, corner)
        return view if plain else self.ground + light[..., None] * (view - self.ground)

    def object_in(self, source: ImageSource, side: float) -> tuple[np.ndarray, np.ndarray]:
        """Cut a training image's object out, at the area of a square, and give its opacity."""
        shape = np.array(image_shape(source))
        zoom = side / (self.home.size * shape.prod() ** 0.5)
        picture = load_image(source, True, max(1, round(shape.min() * zoom)))
        box = self.home_box(picture.shape)
        return cut(picture, box), cut(scaled(self.spotlight, picture.shape), box)


def learn_frame(images: Sequence[Any], codes: np.ndarray, n_jobs: int | None) -> Frame:
    """Find the part of the field that any image used. One photograph settles that at once."""
    shapes = [
        np.median([image_shape(images[i]) for i in np.flatnonzero(codes == c)[:_MEASURED]], axis=0)
        for c in range(codes.max() + 1)
    ]
    rest = np.array(shapes), np.zeros(len(shapes), bool)
    filled = Frame(np.ones((1, 1), np.float32), np.full(3, BACKGROUND, np.float32), *rest)
    power, grounds, ripple = np.zeros((_CELLS, _CELLS)), [], 0.0
    with closing(thread_map(_figure, images, n_jobs=n_jobs)) as figures:  # type: ignore[type-var]
        for ground, own, figure in figures:
            power += figure
            ripple = max(ripple, own)
            grounds.append(ground)
            if (power > 0).mean() > _FULL:
                return filled
    if not power.any():
        return filled
    # Whole where objects have half of their usual contrast, so that it fades as their edges do
    spotlight = np.minimum(2 * np.sqrt(power / np.median(power[power > 0])), 1)
    return Frame(spotlight.astype(np.float32), np.median(grounds, axis=0), *rest, ripple=ripple)


def _figure(source: ImageSource) -> tuple[np.ndarray, float, np.ndarray]:
    """An image's ground, its ripple, and its power on the spotlight's cells: 0 where blank."""
    picture = load_image(source, True, min(*image_shape(source), _SIDE))
    border = np.concatenate([picture[0], picture[-1], picture[:, 0], picture[:, -1]])
    ground = np.median(border, axis=0)
    contrast = np.abs(picture - ground).max(axis=2)
    power = Image.fromarray(np.where(contrast > _BLANK, contrast**2, np.float32(0)))
    cells = np.asarray(power.resize((_CELLS, _CELLS), Image.Resampling.BOX))
    ripple = np.quantile(np.where(contrast > _BLANK, 0, contrast), 0.95)
    return ground, float(ripple), cells / (cells.sum() or 1)


def _bounds(used: np.ndarray) -> np.ndarray:
    edges = []
    for places, cells in zip(np.nonzero(used), used.shape, strict=True):
        first, last = places.min() / cells, (places.max() + 1) / cells
        half = max(last - first, _LEAST_EXTENT) / 2
        centre = np.clip((first + last) / 2, half, 1 - half)
        edges.append([centre - half, centre + half])
    return np.array(edges)


def _pixels(box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.rint(box[:2]).astype(int), np.maximum(np.rint(box[2:]).astype(int), 1)


def cut(picture: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The whole pixels of a picture that lie in a box."""
    start, sides = _pixels(box)
    first = np.clip(start, 0, np.subtract(picture.shape[:2], 1))
    last = np.clip(start + sides, first + 1, picture.shape[:2])
    return picture[first[0] : last[0], first[1] : last[1]]


def lay(canvas: np.ndarray, picture: np.ndarray, opacity: Any, corner: np.ndarray) -> None:
    """Lay a picture on a canvas, which may hold only a part of it."""
    first = np.maximum(corner, 0)
    last = np.maximum(np.minimum(corner + picture.shape[:2], canvas.shape[:2]), first)
    seen = tuple(map(slice, first - corner, last - corner))
    behind = canvas[tuple(map(slice, first, last))]
    behind += np.broadcast_to(opacity, picture.shape[:2])[seen][..., None] * (
        picture[seen] - behind
    )


def scaled(plane: np.ndarray, shape: Sequence[int] | np.ndarray) -> np.ndarray:
    """Resize a map of weights, with no overshoot."""
    size = shape[1], shape[0]
    return np.asarray(Image.fromarray(plane).resize(size, Image.Resampling.BILINEAR))
